"""StormCrawler's names for classes and settings, and what they mean here."""

from dataclasses import replace
from typing import Any

from flux.loading.document import FluxDocument

_PACKAGES = ("org.apache.stormcrawler.", "com.digitalpebble.stormcrawler.")

COUNTERPARTS = {
    "urlfrontier.Spout": "spouts.FrontierSpout",
    "urlfrontier.StatusUpdaterBolt": "bolts.StatusUpdaterBolt",
    "urlfrontier.QueueRegulatorBolt": "bolts.QueueRegulatorBolt",
    "urlfrontier.HostBlockBolt": "bolts.QueueRegulatorBolt",
    "bolt.URLPartitionerBolt": "bolts.PartitionerBolt",
    "bolt.FetcherBolt": "bolts.FetcherBolt",
    "bolt.SimpleFetcherBolt": "bolts.FetcherBolt",
    "bolt.JSoupParserBolt": "bolts.ParserBolt",
    "bolt.SiteMapParserBolt": "bolts.SitemapBolt",
    "bolt.FeedParserBolt": "bolts.FeedBolt",
    "bolt.URLFilterBolt": "bolts.UrlFilterBolt",
    "tika.RedirectionBolt": "bolts.ShuntBolt",
    "tika.ParserBolt": "bolts.ParserBolt",
    "indexing.StdOutIndexer": "bolts.StdOutIndexerBolt",
    "indexing.DummyIndexer": "bolts.DummyIndexerBolt",
    "opensearch.bolt.IndexerBolt": "bolts.OpenSearchBolt",
    "opensearch.bolt.DeletionBolt": "bolts.OpenSearchBolt",
    "elasticsearch.bolt.IndexerBolt": "bolts.OpenSearchBolt",
    "elasticsearch.bolt.DeletionBolt": "bolts.OpenSearchBolt",
    "solr.bolt.IndexerBolt": "bolts.SolrBolt",
    "solr.bolt.DeletionBolt": "bolts.SolrBolt",
    "persistence.StdOutStatusUpdater": "bolts.StdOutStatusBolt",
    "persistence.MemoryStatusUpdater": "bolts.StatusUpdaterBolt",
    "spout.FileSpout": "spouts.FileSpout",
    "spout.MemorySpout": "spouts.MemorySpout",
    "warc.WARCSpout": "spouts.WarcSpout",
    "warc.WARCHdfsBolt": "bolts.WarcBolt",
    "warc.WARCFileNameFormat": "crawlstore.warc.policies.FileNameFormat",
    "warc.FileTimeSizeRotationPolicy": "crawlstore.warc.policies.RotationPolicy",
    "util.URLStreamGrouping": "bolts.UrlGrouping",
}
STORM_CLASSES = {
    "org.apache.storm.hdfs.bolt.rotation.FileSizeRotationPolicy": (
        "crawlstore.warc.policies.RotationPolicy"
    ),
    "org.apache.storm.hdfs.bolt.sync.CountSyncPolicy": "crawlstore.warc.policies.SyncPolicy",
}
BACKENDS = ("aws", "elasticsearch", "opensearch", "solr", "sql")
"""Packages of StormCrawler whose other classes have no counterpart."""


def frontier_class(short: str) -> str | None:
    """The URLFrontier class that replaces a back end's spout or status updater."""
    if short.partition(".")[0] not in BACKENDS:
        return None
    if short.endswith("StatusUpdaterBolt"):
        return "urlfrontier.StatusUpdaterBolt"
    return "urlfrontier.Spout" if short.endswith("Spout") else None


def short_name(class_name: str) -> str | None:
    """The part after StormCrawler's package, for a name that has one."""
    return next(
        (class_name[len(package) :] for package in _PACKAGES if class_name.startswith(package)),
        None,
    )


def with_memory_queue(document: FluxDocument) -> FluxDocument:
    """Replace the queue from a MemoryStatusUpdater to a MemorySpout by the embedded frontier."""
    members = dict(document.members)
    kinds = {name: short_name(member.definition.class_name) for name, member in members.items()}
    if "persistence.MemoryStatusUpdater" not in kinds.values():
        return document
    for name in (name for name, kind in kinds.items() if kind == "spout.MemorySpout"):
        seeded = "spouts.seeded_frontier.SeededFrontierSpout"
        definition = members[name].definition._replace(class_name=seeded)
        members[name] = members[name]._replace(definition=definition)
    return replace(document, members=members, embeds_frontier=True)


class JavaMap(dict[Any, Any]):
    """Stands in for Java's HashMap, which flux files fill by calling `put`."""

    def put(self, key: Any, value: Any) -> None:
        self[key] = value


JAVA_CLASSES = {"java.util.HashMap": JavaMap, "java.util.LinkedHashMap": JavaMap}


def refusal(key: str, value: Any) -> str | None:
    """The reason to refuse a setting that no component reads, if ignoring it changes the crawl."""
    text = str(value).strip().lower()
    match key.lower():
        case _ if value is None:
            return None
        case "http.allow.redirects" if text != "false":
            return (
                "the client follows no redirect by itself. Remove the setting: a redirect's "
                "target is fetched like a link, within crawl.scope."
            )
        case "http.robots.parser.class" if (
            short_name(str(value)) != "protocol.HttpRobotRulesParser"
        ):
            return "robots.txt is read by RFC 9309, and no Java class runs. Remove the setting."
        case "http.skip.robots" if text != "false":
            return "this setting is now called http.robots.file.skip."
    return None


def _keys(table: str) -> tuple[str, ...]:
    """Expand a table of keys. Each line is a prefix and its endings, or one whole key."""
    keys: list[str] = []
    for prefix, *endings in map(str.split, table.strip().splitlines()):
        keys += [prefix + ending for ending in endings or [""]]
    return tuple(keys)


# Honoured ones are listed too: a key is "not honoured" only while no component declares it.
KEYS = _keys("""
    ai.llm.*
    cloudsearch.*
    detect. mimetype charset.maxlength charset.fast
    es.*
    feed. sniffContent filter.hours.since.published
    fetcher. queue.mode maxThreads.* timeout.queue metrics.time.bucket.secs
    fetcher.max. crawl.delay crawl.delay.force urls.in.queues queue.size throttle.sleep
    fetcher.server. delay min.delay delay.force
    fetcher.thread. timeout timeout.helpers
    fetcher.threads. number per.queue start.delay
    fetchInterval. default fetch.error error *=*
    file. protocol.root protocol.implementation
    http. accept accept.language timeout store.headers use.cookies custom.headers agent proxy
    http. retry.on.connection.failure trust.everything verify.hostnames
    http.agent. name version description url email
    http.allow. redirects redirects.max
    http.basicauth. user password
    http.content. limit partial.as.trimmed
    http.credentials. allow.insecure headers
    http.filter.ipaddress. exclude include
    http.protocol. versions implementation
    http.proxy. host port type user pass manager file rotation
    http.robots. agents 403.allow 5xx.allow file.skip headers.skip meta.skip content.limit
    http.robots. parser.class redirect.crossorigin.allow redirect.refused.allow
    http.skip.robots
    https.protocol.implementation
    indexer. url.fieldname text.fieldname text.maxlength canonical.name ignore.empty.fields
    indexer.md. mapping filter docid
    jsoup. filters.config.file treat.non.html.as.error ignore.meta.redirections
    max.fetch.errors
    metadata. persist transfer transfer.class track.path track.depth
    navigationfilters.config.file
    okhttp.protocol.connection.pool
    opensearch. concurrentRequests status.* metrics.* compression disable.tls.validation sniff
    opensearch. bulkActions flushInterval connect.timeout socket.timeout responseBufferSize
    opensearch.indexer. compression disable.tls.validation responseBufferSize
    opensearch.indexer. addresses create pipeline bulkActions flushInterval concurrentRequests sniff
    parsefilters.config.file
    parser. emitOutlinks emitOutlinks.max.per.page
    parser. mimetype.whitelist extract.embedded
    partition.url.mode
    playwright.*
    protocol. instances.num md.prefix delegator.config
    protocols
    redirections.allowed
    robots. cache.spec error.cache.spec noFollow.strict
    scheduler. class adaptive.setLastModified
    scheduler.adaptive.fetchInterval. min max rate.incr rate.decr
    selenium.*
    sitemap. discovery sniffContent offset.guess strict extensions
    sitemap. filter.hours.since.modified schedule.delay
    solr. status.* metrics.*
    solr.indexer. url zkhost collection threads queueSize batchUpdateSize flushAfterNoUpdatesMillis
    sql.*
    spout. min.delay.queries max.delay.queries ttl.purgatory reset.fetchdate.after
    status.updater. use.cache cache.spec unit.round.date normalise.hosts
    textextractor. class include.pattern exclude.tags no.text skip.after
    topology. workers message.timeout.secs max.spout.pending
    track.anchors
    urlbuffer.class
    urlfilters.config.file
    urlfrontier. host port address crawlid delay.requestable batch.size updater.max.messages
    urlfrontier. depth.metric.max depth.window.secs throttling.time.msec cache.expireafter.sec
    urlfrontier.backoff. status.codes base.secs factor max.secs decay.secs jitter on.exceptions
    urlfrontier.max. buckets urls.per.bucket messages.in.flight retry.after
    urlfrontier.robots. crawl.delay.enabled delay.max.secs delay.decay.secs
    urlfrontier.tls. enabled trust.cert.collection client.cert.chain
    urlfrontier.tls.client. private.key private.key.password
    warc.metadata.keys
""")

JVM_KEYS = _keys("""
    nimbus.*
    parse.tika.config.file
    parser.tika.config.file
    storm.*
    supervisor.*
    topology. kryo.* fall.back.on.java.serialization skip.missing.kryo.registrations classpath
    topology. debug metrics.consumer.register metrics.reporters name
    topology. acker.executors eventlogger.executors backpressure.* executor.* transfer.*
    topology.component. resources.onheap.memory.mb resources.offheap.memory.mb
    topology.worker. childopts gc.childopts logwriter.childopts max.heap.size.mb
    warc
    worker. childopts gc.childopts heap.memory.mb
""")
