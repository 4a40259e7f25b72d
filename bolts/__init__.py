"""The stock bolts. Each is imported when first named, so a topology loads only its own.

A URL passes `partitioner`, `fetcher`, `sitemap`, `feed`, `parser` and `page_store`, and ends in
`status_updater`, which tells the frontier. Bolts hold the sockets and the clocks, and leave the
decisions to `crawlkit`.
"""

from topology.lazy import lazy_exports

_MODULES = {
    "CassandraBolt": "stores",
    "DummyIndexerBolt": "stdout",
    "DummyStatusBolt": "stdout",
    "FeedBolt": "feed",
    "FetcherBolt": "fetcher",
    "HBaseBolt": "stores",
    "KafkaTopicBolt": "stores",
    "MongoBolt": "stores",
    "OpenSearchBolt": "stores",
    "PageStoreBolt": "page_store",
    "ParserBolt": "parser",
    "PartitionerBolt": "partitioner",
    "ProcessorBolt": "processor",
    "QueueRegulatorBolt": "queue_regulator",
    "RedisBolt": "stores",
    "S3Bolt": "stores",
    "SearchIndexBolt": "search_index",
    "ShuntBolt": "shunt",
    "SitemapBolt": "sitemap",
    "SolrBolt": "stores",
    "StatusUpdaterBolt": "status_updater",
    "StdOutIndexerBolt": "stdout",
    "StdOutStatusBolt": "stdout",
    "UrlFilterBolt": "url_filter",
    "UrlGrouping": "partitioner",
    "WarcBolt": "warc",
}
__all__ = list(_MODULES)
__getattr__ = lazy_exports(__name__, _MODULES)
