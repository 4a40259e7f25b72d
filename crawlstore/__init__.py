"""What a crawl keeps: WARC files, pages, hosts, the link graph and the search index."""

__all__: list[str] = []
