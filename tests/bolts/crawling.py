"""Arguments for the real command."""

from tests.command import settings

QUICK = {"fetcher.server.delay": 0, "fetcher.threads.per.queue": 4, "topology.workers": 1}


def crawl(out, sites, config, *options):
    """A crawl from each site's front page."""
    return [
        "crawl",
        *(site.url() for site in sites),
        "--out",
        out,
        *settings(QUICK | config),
        *options,
    ]


def at(server):
    return {"urlfrontier.address": server.address}


def urls_of(site):
    return {site.url(path) for path in site.pages if path != "/robots.txt"}
