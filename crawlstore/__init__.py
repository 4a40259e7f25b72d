"""What a crawl keeps: WARC files, pages, and what it has learnt about hosts."""

__all__: list[str] = []
