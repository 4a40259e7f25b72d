"""The stock spouts. Each is imported when first named, so a topology loads only its own.

Start with `frontier`, the spout of every crawl; `leases`, `admission`, `budgets` and `outages` are
its parts. `seeds`, `warc` and `reparse` read a list once, and build on `finite`.
"""

from topology.lazy import lazy_exports

_MODULES = {
    "FileSpout": "seeds",
    "FrontierSpout": "frontier",
    "MemorySpout": "seeds",
    "WarcSpout": "warc",
}
__all__ = list(_MODULES)
__getattr__ = lazy_exports(__name__, _MODULES)
