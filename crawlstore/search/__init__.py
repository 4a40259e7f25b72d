"""The search index.

Start with `building.py` to write one and `searching.py` to query it. `scorers.py` has the class
that users extend. tantivy is an extra, so only the modules that need it import it.
"""

from crawlstore.search.scorers import Scorer, Standing

__all__ = ["Scorer", "Standing"]
