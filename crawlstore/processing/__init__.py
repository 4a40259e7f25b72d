"""Processors, which look at every page, in a live crawl or over a finished folder.

`processor.py` has the class to extend, `stock.py` the built-in processors, and `runs.py` runs them.
"""

from crawlstore.processing.processor import Processor

__all__ = ["Processor"]
