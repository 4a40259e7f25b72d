"""StormCrawler's configuration files and stock filter classes, so that its projects run here.

`url_filters` runs urlfilters.json, `parse_filters` runs the parse and JSoup filters, and `indexing`
applies the `indexer.*` settings.
"""
