"""Processors: each looks at every page, in a live crawl or over a finished folder."""

from crawlstore.processing.processor import Processor

__all__ = ["Processor"]
