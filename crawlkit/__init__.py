"""The web without a topology: URLs, robots.txt, politeness, HTTP, parsing and scheduling."""

from crawlkit.metadata import MetadataTransfer
from crawlkit.records import CrawlUrl, Document, Outlinks, Page, Status, StatusUpdate

__all__ = [
    "CrawlUrl",
    "Document",
    "MetadataTransfer",
    "Outlinks",
    "Page",
    "Status",
    "StatusUpdate",
]
