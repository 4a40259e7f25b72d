"""The frontier interface."""

from frontier_client.interface import (
    Frontier,
    FrontierError,
    FrontierStats,
    FrontierUrl,
    KnownUrl,
)

__all__ = ["Frontier", "FrontierError", "FrontierStats", "FrontierUrl", "KnownUrl"]
