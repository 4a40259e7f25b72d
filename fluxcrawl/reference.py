"""Prints `docs/settings.md`, with the settings of the components and of both servers."""

from flux.settings_reference import render
from fluxcrawl.service.settings import ServiceSettings
from frontier_server.settings import ServerSettings

_MOST_USED = (
    *("crawl.scope", "crawl.max.depth", "crawl.max.pages", "crawl.max.run.secs", "filters.links"),
    *("http.agent.name", "http.agent.email", "fetcher.server.delay", "fetcher.threads.per.queue"),
    *("http.custom.headers", "http.proxy", "content.markdown", "content.main.text"),
    *("content.structured.data", "extractors", "render.mode", "fetchInterval.default"),
    *("metrics.address", "urlfrontier.address", "topology.kafka.brokers"),
)


def settings_page() -> str:
    return render(ServiceSettings, ServerSettings, first=_MOST_USED)


if __name__ == "__main__":
    print(settings_page(), end="")
