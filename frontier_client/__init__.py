"""The frontier interface. Its gRPC client is `frontier_client.remote`, which loads grpc."""

from frontier_client.interface import (
    DEFAULT_CRAWL,
    Frontier,
    FrontierError,
    FrontierStats,
    FrontierUrl,
    KnownUrl,
    StoredUrl,
)
from frontier_client.settings import ConnectionSettings, TlsSettings

__all__ = [
    "DEFAULT_CRAWL",
    "ConnectionSettings",
    "Frontier",
    "FrontierError",
    "FrontierStats",
    "FrontierUrl",
    "KnownUrl",
    "StoredUrl",
    "TlsSettings",
]
