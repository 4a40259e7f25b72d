"""A real Prometheus watches a crawl in which a little of everything goes wrong."""

import contextlib
import re
import time
from urllib.error import URLError

import pytest

from tests.command import Running, fluxcrawl, free_port, settings
from tests.frontier_server.servers import our_server
from tests.operations.watching import ALERTS, DASHBOARDS, PANEL_QUERIES, Prometheus, get, promtool
from tests.web import Reply, in_turn, page

FLUX = """
name: watched
includes: [{file: /crawler.flux, resource: true}]
bolts: [{id: picky, className: picky.Picky}]
streams: [{from: parser, to: picky, grouping: {type: LOCAL_OR_SHUFFLE}}]
"""
PICKY = """
from topology import Bolt

class Picky(Bolt):
    def process(self, page):
        assert not page.url.endswith("/poison")
"""


def as_grafana_asks(query):
    return query.replace("$topology", "crawler").replace("$__rate_interval", "1m")


def without_thresholds(alert):
    """A healthy crawl fires nothing, so ask instead whether all that the alert judges is there."""
    alert = re.sub(r"(>|<|==) [\d.]+", "> -Inf", alert)
    return alert.replace("unless", "and").replace("absent(", "(")


def nothing_left(left, timeout=90):
    """Prometheus cannot tell us of a scrape, so ask until `left()` is empty."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with contextlib.suppress(URLError):  # It answers 503 while it starts.
            if not left():
                return
        time.sleep(0.5)
    assert not left()


def troubled_seeds(web):
    endless = web.site({"/": page("/1", "/poison", "/broken", "http://127.0.2.1:9/off-site")})
    endless.pages |= {"/poison": page(), "/broken": Reply(status=500)}
    endless.default = lambda request: page(f"/{int(request.path[1:]) + 1}")
    endless.pages["/robots.txt"] = Reply(status=404)
    busy = web.site({"/": in_turn(Reply(status=429, headers={"Retry-After": 2}), page("/gone"))})
    return f"{endless.url()}\n{busy.url()}\n"


@pytest.fixture
def job(tmp_path, monkeypatch):
    """A bundle, as a cluster runs it: each worker then has the classes at another path."""
    (tmp_path / "watched.flux").write_text(FLUX)
    (tmp_path / "picky.py").write_text(PICKY)
    fluxcrawl("bundle", tmp_path / "watched.flux", "-o", tmp_path / "job.zip")
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # Killed workers leave what they unpacked.
    return tmp_path / "job.zip"


@pytest.mark.parametrize(
    "runtime", ["local", pytest.param("kafka", marks=pytest.mark.xdist_group("kafka"))]
)
def test_every_panel_and_alert_has_data(web, job, out, tmp_path, request, runtime):
    queries = {*map(as_grafana_asks, PANEL_QUERIES), *map(without_thresholds, ALERTS.values())}
    frontier_metrics, *addresses = (f"127.0.0.1:{free_port()}" for _ in range(3))
    frontier = our_server(tmp_path / "frontier", "-c", f"metrics.address={frontier_metrics}")
    config = {
        "crawl.dir": str(out),
        "urlfrontier.address": frontier.address,
        "http.filter.ipaddress.exclude": "",
        "fetcher.server.delay": 0.1,
        "fetcher.retry.delays": [0.1],
    }
    if runtime == "kafka":
        config["topology.kafka.brokers"] = request.getfixturevalue("broker").address
    else:
        addresses = addresses[:1]
        queries = {query for query in queries if "fluxcrawl_kafka_" not in query}

    with contextlib.ExitStack() as stack:
        prometheus = stack.enter_context(Prometheus(tmp_path / "prometheus", frontier_metrics))
        commands = (
            Running("run", job, *settings(config | {"metrics.address": address}))
            for address in addresses
        )
        workers = list(map(stack.enter_context, commands))

        # The frontier comes late, and so there are frontier errors to show.
        def failures(address):
            return re.search(r"^fluxcrawl_frontier_up.* 0", get(address, "/metrics"), re.MULTILINE)

        nothing_left(lambda: not any(map(failures, addresses)))
        stack.enter_context(frontier)
        seeds = troubled_seeds(web)
        fluxcrawl("frontier", "inject", "-", "--address", frontier.address, input=seeds)

        def unanswered():
            assert all(process.process.poll() is None for process in workers), [
                process.log for process in workers
            ]
            queries.difference_update([query for query in queries if prometheus.values(query)])
            return sorted(queries)

        nothing_left(unanswered)
        nothing_left(lambda: prometheus.values(ALERTS["FrontierDown"]))
        nothing_left(lambda: prometheus.values("count(up == 1)") != [len(addresses) + 1])
        [group] = prometheus.api("rules")["groups"]
        assert {rule["name"]: rule["health"] for rule in group["rules"]} == dict.fromkeys(
            ALERTS, "ok"
        )
        for dashboard in DASHBOARDS.values():
            [variable] = dashboard["templating"]["list"]
            metric, label = re.fullmatch(
                r"label_values\((\w+), (\w+)\)", variable["query"]
            ).groups()
            assert prometheus.api(f"label/{label}/values", **{"match[]": metric}) == ["crawler"]
        for address in [*addresses, frontier_metrics]:
            promtool("check", "metrics", input=get(address, "/metrics"))
