"""A fast, polite web crawler that resumes where it stopped.

`crawl` runs a crawl, `open` reads its folder, and `fetch` gets a single page. They are in `api/`.

`cli/` parses each command. `crawling/` runs a crawl in its folder, `results.py` reads what it
stored and `export/` writes that to files. `inspect/` tries out a single page, and `service/` is the
REST API with its web UI.
"""

import importlib

TYPE_CHECKING = False  # Importing `typing` would take longer than all the rest.
if TYPE_CHECKING:
    from crawlkit.callbacks.page import WebPage
    from fluxcrawl.api.fetching import fetch
    from fluxcrawl.api.reading import Crawl, open
    from fluxcrawl.api.running import crawl, crawl_async
    from fluxcrawl.errors import CrawlError, UsageError

__all__ = ["Crawl", "CrawlError", "UsageError", "WebPage", "crawl", "crawl_async", "fetch", "open"]

_MODULES = {
    **dict.fromkeys(("crawl", "crawl_async"), "fluxcrawl.api.running"),
    **dict.fromkeys(("open", "Crawl"), "fluxcrawl.api.reading"),
    **dict.fromkeys(("CrawlError", "UsageError"), "fluxcrawl.errors"),
    "fetch": "fluxcrawl.api.fetching",
    "WebPage": "crawlkit.callbacks.page",
}
_PACKAGES = "bolts", "crawlkit", "crawlstore", "flux", "spouts", "topology"


def __getattr__(name: str) -> object:
    """Load each name when it is first used, so that the import is quick."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    _refuse_namesakes()
    return getattr(importlib.import_module(_MODULES[name]), name)


def _refuse_namesakes() -> None:
    """A script `flux.py` would be imported in place of our package, and start itself for ever."""
    from importlib.util import find_spec
    from pathlib import Path

    root = Path(__file__).resolve().parents[1]
    for package in _PACKAGES:
        origin = (spec := find_spec(package)) and spec.origin
        if origin and Path(origin).resolve().parent != root / package:
            raise ImportError(f"{origin} hides fluxcrawl's own package `{package}`. Rename it.")


def __dir__() -> list[str]:
    return __all__
