"""Warns where a valid topology does less than its settings lead one to expect."""

import contextlib
from collections.abc import Iterator, Sequence

from flux import stormcrawler
from flux.loading.document import FluxDocument
from topology.settings import ConfigError, Declaration, Problem

_URL_FILTERS = "urlfilters.config.file"
_STORES = {
    "cassandra.hosts": "CassandraBolt",
    "hbase.url": "HBaseBolt",
    "kafka.brokers": "KafkaTopicBolt",
    "mongodb.url": "MongoBolt",
    "opensearch.addresses": "OpenSearchBolt",
    "opensearch.indexer.addresses": "OpenSearchBolt",
    "redis.url": "RedisBolt",
    "solr.indexer.url": "SolrBolt",
    "solr.indexer.zkhost": "SolrBolt",
}
# Declared, and so not among the keys that are known to be unread.
WITHOUT_EFFECT = ("urlfrontier.throttling.time.msec",)


def idle_settings(document: FluxDocument, declarations: Sequence[Declaration]) -> Iterator[Problem]:
    for entry in document.entries:
        key = entry.key.lower()
        if not entry.typed_by_user or entry.value is None:
            continue
        if key in WITHOUT_EFFECT:
            yield Problem(f"StormCrawler's {key} has no effect.", key=key, warning=True)
        elif key in _STORES and not any(declared.matches(key) for declared in declarations):
            message = f"{key} has no effect, as the topology has no bolts.{_STORES[key]}."
            yield Problem(message, key=key, warning=True)
    if is_narrower_than_in_stormcrawler(document):
        yield Problem(
            "without a HostURLFilter, StormCrawler follows links to any host, and fluxcrawl stays "
            "on the linking page's. Set crawl.scope to any, domain or host.",
            key=_URL_FILTERS if _value(document, _URL_FILTERS) else None,
            component=_link_source(document),
            warning=True,
        )


def is_narrower_than_in_stormcrawler(document: FluxDocument) -> bool:
    """Whether the default scope applies to a crawl that was set up for StormCrawler."""
    file = _value(document, _URL_FILTERS)
    is_ours = not any(_short_names(document).values())
    if _value(document, "crawl.scope") or not (_link_source(document) or (file and is_ours)):
        return False
    if not file:
        return True
    from crawlkit.stormcrawler.url_filters import FilterChain

    with contextlib.suppress(ConfigError):  # The bolts report it.
        return not FilterChain(str(file), document.folders).limits_hosts
    return False


def _link_source(document: FluxDocument) -> str | None:
    """The first of StormCrawler's bolts that finds links."""
    finders = ("ParserBolt", "FetcherBolt")
    return next(
        (name for name, kind in _short_names(document).items() if kind.endswith(finders)), None
    )


def _short_names(document: FluxDocument) -> dict[str, str]:
    return {
        name: stormcrawler.short_name(member.definition.class_name) or ""
        for name, member in document.members.items()
    }


def _value(document: FluxDocument, key: str) -> object:
    return next((entry.value for entry in document.entries if entry.key.lower() == key), None)
