"""Everything that a crawl stores, apart from its frontier.

Start with `folder.py`, which lists the files of a crawl folder, and `pages.py`, the page store.

- `warc/` writes and reads the archives.
- `graph/` has the link database and PageRank, and `search/` the search index.
- `processing/` runs processors over pages.
- `external/` writes to MongoDB, Kafka, S3 and other servers.
"""

__all__: list[str] = []
