"""The embedded frontier. Its gRPC server is in `frontier_server.server`, which loads grpc."""

from frontier_server.embedded import EmbeddedFrontier
from frontier_server.reads import QueueInfo
from frontier_server.store import FrontierStore

__all__ = ["EmbeddedFrontier", "FrontierStore", "QueueInfo"]
