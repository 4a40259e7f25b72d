"""The Python API: `running` a crawl, `reading` its folder, and `fetching` a page."""
