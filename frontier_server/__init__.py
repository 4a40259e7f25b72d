"""The embedded frontier. Its gRPC server is in `frontier_server.grpc.server`, which loads grpc."""

from frontier_server.embedded import EmbeddedFrontier

__all__ = ["EmbeddedFrontier"]
