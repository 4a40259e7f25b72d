"""The frontier interface, and its gRPC client, which loads grpc when it is first named."""

from typing import TYPE_CHECKING

from frontier_client.interface import (
    DEFAULT_CRAWL,
    Frontier,
    FrontierError,
    FrontierStats,
    FrontierUrl,
    KnownUrl,
)

if TYPE_CHECKING:
    from frontier_client.grpc.remote import RemoteFrontier
else:

    def __getattr__(name):
        if name != "RemoteFrontier":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from frontier_client.grpc.remote import RemoteFrontier

        return RemoteFrontier


__all__ = [
    "DEFAULT_CRAWL",
    "Frontier",
    "FrontierError",
    "FrontierStats",
    "FrontierUrl",
    "KnownUrl",
    "RemoteFrontier",
]
