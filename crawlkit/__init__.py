"""The web without a topology: URLs, robots.txt, politeness, HTTP, parsing and scheduling."""

from crawlkit.metadata import MetadataTransfer
from crawlkit.protocols.base import Protocol, Request
from crawlkit.protocols.http.response import FetchError
from crawlkit.protocols.middlewares import Middleware
from crawlkit.records import (
    CrawlUrl,
    Document,
    Outlinks,
    Page,
    Postponed,
    QueueSignal,
    Status,
    StatusUpdate,
)

__all__ = [
    "CrawlUrl",
    "Document",
    "FetchError",
    "MetadataTransfer",
    "Middleware",
    "Outlinks",
    "Page",
    "Postponed",
    "Protocol",
    "QueueSignal",
    "Request",
    "Status",
    "StatusUpdate",
]
