"""The web without a topology: what a crawler knows of URLs, HTTP and HTML.

Start with `records`, the tuples that travel between the bolts, and `metadata`, which each URL
carries. The packages follow a URL's way: `seeds`, `fetching` (with `robots` and `protocols`),
`parsing` and `extraction`, `links` and `discovery`, and then `revisits`. `stormcrawler` reads
StormCrawler's filter files.
"""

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
