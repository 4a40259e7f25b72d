"""The application: the Python API in `api/`, and the command line.

`cli/` parses each command; start there. `crawling/` runs a crawl in its folder, `results.py` reads
what it stored and `export/` writes that to files. `inspect/` tries out a single page, and
`service/` is the REST API with its web UI.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fluxcrawl.api.reading import Crawl, open

__all__ = ["Crawl", "open"]

_MODULES = {"Crawl": "api.reading", "open": "api.reading"}


def __getattr__(name: str) -> Any:
    """Each name is imported when it is first used, so that every command starts quickly."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
