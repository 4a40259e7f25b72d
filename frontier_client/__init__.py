"""The frontier interface and its gRPC client.

A frontier holds every URL that a crawl knows, in one queue for each host, and leases out those that
are due. Start with `interface.py`. `grpc/` is the client for a URLFrontier server; it is imported
only when `RemoteFrontier` is first used, because grpc is slow to load.
"""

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
