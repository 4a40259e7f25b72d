"""The application. Its interface is the command line.

`cli/` parses each command; start there. `crawling/` runs a crawl in its folder, `results.py` reads
what it stored and `export/` writes that to files. `inspect/` tries out a single page, and
`service/` is the REST API with its web UI.
"""

__all__: list[str] = []
