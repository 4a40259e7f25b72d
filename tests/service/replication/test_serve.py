"""`fluxcrawl serve` on one machine: its node, its topology, how it ends, and what it refuses."""

import os
import signal

import pytest

from tests.command import Running, fluxcrawl, free_port
from tests.service.serving import Service, eventually
from tests.web import flat_site

NO_BROKER = ["-c", f"topology.kafka.brokers=127.0.0.1:{free_port()}"]
FRONTIER = ["-c", f"urlfrontier.address=127.0.0.1:{free_port()}"]


def test_a_polite_crawl_shows_its_rates_and_its_limit(web, tmp_path):
    config, imports = {"fetcher.server.delay": 0.1}, {"PYTHONPROFILEIMPORTTIME": "1"}
    with Service(tmp_path, config=config, env=imports) as service:
        api = service.api
        assert "no work" in api.call("GET", "/topology")["bottleneck"]["reason"]
        api.create(web.site(flat_site(2000)).url())

        def under_way():
            view = api.call("GET", "/topology")
            rates = {(edge["from"], edge["to"]): edge["per_s"] for edge in view["edges"]}
            polite = "Politeness" in str(view["bottleneck"])
            return polite and rates["parser", "store"] and (view, rates)

        view, rates = eventually(under_way)
        [node] = api.items("/nodes")

        assert rates["parser", "store"] < 15
        assert view["bottleneck"]["component"] == "fetcher"
        assert {"id": "spout", "kind": "spout"}.items() <= view["components"][0].items()
        assert (node["roles"], node["alive"], node["leader"]) == (
            ["coordinator", "worker"],
            True,
            True,
        )
        assert node["load"]["processes"] == 1
        assert node["load"]["memory_bytes"] > 10_000_000
        assert api.call("GET", f"/nodes/{node['id']}")["started_at"] == node["started_at"]
        api.call("GET", "/nodes/nobody", 404)
        assert "fluxcrawl.service.nodes.heartbeats" in service.log
        assert "aiokafka" not in service.log
        assert "fluxcrawl.service.replication" not in service.log

    with Service(tmp_path) as again:  # The first was killed.
        assert [listed["id"] == node["id"] for listed in again.api.items("/nodes")] == [False]
        for directory, port, words in (
            (tmp_path, free_port(), "is in use"),
            (tmp_path / "other", again.port, "cannot listen on"),
        ):
            env = os.environ | {"FLUXCRAWL_API_KEY": ""}
            refused = fluxcrawl("serve", "--dir", directory, "--address", port, expect=1, env=env)
            [line] = refused.stderr.splitlines()
            assert words in line
        again.signal_group(signal.SIGINT)
        assert "Traceback" not in again.finish()

    refused = fluxcrawl("serve", "--dir", tmp_path, *NO_BROKER, *FRONTIER, expect=2)
    assert "belongs to a service without Kafka" in refused.stderr


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--roles", "worker"], 2, "a worker alone needs Kafka"),
        (["--roles", "boss"], 2, "not coordinator, worker, or both"),
        (["--address", "nowhere"], 2, "is not an address"),
        (["-c", "service.max.jobs=0"], 2, "service.max.jobs must be at least 1"),
        (["-c", "service.max.job=5"], 2, "Did you mean 'service.max.jobs'?"),
        (NO_BROKER, 2, "fluxcrawl frontier serve"),
        ([*NO_BROKER, *FRONTIER, "--roles", "worker", "--address", "1"], 2, "serves no API"),
        ([*NO_BROKER, *FRONTIER, "-c", "topology.kafka.connect.secs=0"], 1, "cannot reach Kafka"),
    ],
)
def test_mistakes_are_named(tmp_path, flags, code, words):
    refused = fluxcrawl("serve", "--dir", tmp_path, *flags, expect=code)

    assert words in refused.stderr.splitlines()[-1]


def test_a_signal_ends_the_wait_for_a_broker(tmp_path):
    patient = ["-c", "topology.kafka.connect.secs=600"]
    with Running("serve", "--dir", tmp_path, *NO_BROKER, *FRONTIER, *patient) as node:
        node.wait_for_log("Waiting for Kafka")
        node.signal_group(signal.SIGTERM)

        assert "Traceback" not in node.finish()


def test_a_flux_that_cannot_serve_jobs_is_refused(tmp_path):
    (tmp_path / "two.flux").write_text(
        "includes: [{resource: true, file: /crawler.flux}]\n"
        "bolts: [{id: second, className: bolts.FetcherBolt}]\n"
        "streams: [{from: partitioner, to: second, grouping: {type: FIELDS, args: [key]}},\n"
        "  {from: second, to: parser, grouping: {type: LOCAL_OR_SHUFFLE}},\n"
        "  {from: second, to: status, grouping: {type: LOCAL_OR_SHUFFLE, streamId: status}}]\n"
    )

    refused = fluxcrawl("serve", "--dir", "out", "--flux", "two.flux", cwd=tmp_path, expect=2)

    assert "two.flux: all jobs share one fetcher" in refused.stderr
