"""From metrics to heartbeats, and from those to the nodes, the graph and its bottleneck."""

import asyncio
import time
from collections import defaultdict

import pytest

import flux
from flux.files import resource
from flux.loading.building import build
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.nodes import listing
from fluxcrawl.service.nodes.heartbeats import FORGOTTEN_S, Heartbeat, HeartbeatSender
from fluxcrawl.service.nodes.rates import NodeLoad, RateMeter, TopologyRates
from fluxcrawl.service.state.encryption import SecretKey
from fluxcrawl.service.state.store import StateStore
from topology import Context
from topology.batching import BACKLOG, Batcher
from topology.metrics import REGISTRY, Family

DOCUMENT = flux.read_flux(resource("crawler.flux"))
BOLTS = [name for name, member in DOCUMENT.members.items() if member.role == "bolt"]


class MemoryStateStore(StateStore):
    secret_key = SecretKey("k" * 32, "a test")

    async def sync(self):
        pass

    async def _write(self, kind, entry_id, body):
        self._apply(kind, entry_id, body)


def snapshot(**metrics):
    """Each keyword is a real metric's name without its prefix."""
    families = {}
    for name, values in ({"bolt_queue_tuples": dict.fromkeys(BOLTS, 0)} | metrics).items():
        real = REGISTRY[f"fluxcrawl_{name}"]
        pairs = values.items() if isinstance(values, dict) else [("", values)]
        labelled = defaultdict(float, {tuple(labels.split()): pair for labels, pair in pairs})
        families[f"fluxcrawl_{name}"] = Family(real.kind, "", real.labels, values=labelled)
    return families


def beat(name, age_s=0, **metrics):
    """Of a worker with two processes, whose counters rose so in ten seconds."""
    meter = RateMeter(build(DOCUMENT.with_config({"topology.workers": 2})), 2)
    meter.read({}, 0)
    load, flow = meter.read(snapshot(**metrics), 10)
    sent = time.time() - age_s
    return Heartbeat(
        id=name, host="h", roles=["worker"], started=0, sent=sent, lasts_s=60, load=load, flow=flow
    )


def store_of(*entries):
    store = MemoryStateStore(None)
    for entry in entries:
        asyncio.run(store.put(entry))
    return store


JOB = Job(id="j", name="", owner="", created=0)


def test_live_nodes_are_summed_and_a_dead_one_is_shown_but_not_counted():
    figures = {
        "tuples_emitted_total": {"parser default": 300, "parser status": 40},
        "bolt_busy_seconds_total": {"parser": 10, "status": 2},
        "urls_finished_total": {"FETCHED ok": 290, "ERROR gone": 10},
        "fetches_active": 100,
        "fetcher_queue_urls": 7,
    }
    store = store_of(beat("a", **figures), beat("b", **figures), beat("c", 61, **figures))

    view = listing.topology(store, DOCUMENT)

    rates = {(edge.source, edge.target): edge.per_s for edge in view.edges if edge.per_s}
    assert rates == {("parser", "store"): 60, ("parser", "status"): 8}
    busy = {
        component.id: (component.busy, component.queued)
        for component in view.components
        if component.busy
    }
    assert busy == {"parser": (0.5, 0), "status": (0.2, 0), "fetcher": (0.25, 14)}
    shown = [(node.beat.id, node.alive, node.load.pages_per_s) for node in listing.nodes(store)]
    assert shown == [("c", False, 0), ("b", True, 30), ("a", True, 30)]


FULL = {"trees_pending": {"spout": 4000}, "frontier_urls": {"0 scheduled": 90_000}}


@pytest.mark.parametrize(
    ("metrics", "component", "words"),
    [
        ({"frontier_urls": {"0 scheduled": 500}}, "fetcher", "Politeness"),
        ({"fetches_active": 1}, "fetcher", "waits for its server"),
        (FULL, "spout", "topology.max.spout.pending"),
        (FULL | {"fetches_active": 400}, "fetcher", "fetcher.threads.number"),
        (
            FULL | {"worker_cpu_seconds_total": 19, "bolt_busy_seconds_total": {"parser": 12}},
            "parser",
            "parser takes the most of it (60%)",
        ),
        (FULL | {"bolt_busy_seconds_total": {"status": 9.5}}, "status", "more tasks"),
        (FULL | {"batch_backlog_items": {"store": 600}}, "store", "600 items wait"),
        (
            FULL | {"kafka_lag_records": {"fluxcrawl.crawler.feed.default.parser": 50}},
            "parser",
            "50 records wait in Kafka",
        ),
        (FULL | {"frontier_up": {"host:7071": 0}}, "spout", "cannot be reached"),
    ],
)
def test_the_bottleneck_is_named(metrics, component, words):
    found = listing.topology(store_of(JOB, beat("a", **metrics)), DOCUMENT).bottleneck

    assert found.component == component
    assert words in found.reason


def test_the_lack_of_work_or_of_workers_is_said():
    idle = listing.topology(
        store_of(JOB.replace(desired_state="paused"), beat("a")), DOCUMENT
    ).bottleneck
    alone = listing.topology(store_of(JOB, beat("a", 61)), DOCUMENT).bottleneck

    assert (idle.component, alone.component) == (None, None)
    assert "no work" in idle.reason
    assert "No worker" in alone.reason


def test_a_slow_store_shows_as_a_backlog_until_it_has_caught_up():
    async def scenario():
        disk = asyncio.Event()
        batcher = Batcher("test", lambda _: disk.wait(), Context("slow"), size=10)
        for item in range(35):
            batcher.add(item)
        await asyncio.sleep(0)
        behind = BACKLOG.values_in(REGISTRY)["slow",]
        disk.set()
        await batcher.close()
        return behind, BACKLOG.values_in(REGISTRY)["slow",]

    assert asyncio.run(scenario()) == (20, 0)


def test_the_leader_forgets_nodes_that_are_long_dead_and_signs_off_itself():
    store = store_of(beat("long dead", FORGOTTEN_S + 1), beat("just dead", 100))
    heart = HeartbeatSender(
        store,
        "own",
        ["coordinator"],
        lambda: (NodeLoad(), TopologyRates()),
        lambda: True,
        session_s=2,
    )

    async def scenario():
        async with asyncio.timeout(30), heart.beating():
            while store.get(Heartbeat, "long dead"):
                await asyncio.sleep(0.01)

    asyncio.run(scenario())

    assert list(store.all(Heartbeat)) == ["just dead"]
