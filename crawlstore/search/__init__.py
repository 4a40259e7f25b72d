"""The search index. Only the modules that use it import tantivy, which is an extra."""

from crawlstore.search.scorers import Scorer, Standing

__all__ = ["Scorer", "Standing"]
