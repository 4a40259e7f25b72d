"""A cluster changes without stopping: what stays is left alone, and what moves stays polite."""

import contextlib
import itertools
import re
import signal
import threading

from aiokafka import TopicPartition

from tests.command import fetched, free_port
from tests.gate import GrowingSite
from tests.topology.conftest import eventually
from tests.topology.kafka.broker import ThreeBrokers, leaders
from tests.topology.kafka.conftest import Cluster
from tests.topology.kafka.test_cluster import get
from tests.topology.kafka.test_faults import IN_FLIGHT, Crawl
from tests.web import Reply, flat_site, in_turn, page, robots
from topology.groupings import stable_task
from topology.kafka.placement import KEY_GROUPS, tasks_of_groups

WITNESS = """
import os, topology
class Witness(topology.Bolt):
    async def open(self): self.note("opened")
    async def close(self): self.note("closed")
    def process(self, record): pass
    def note(self, event):
        with open({path!r}, "a") as journal:
            print(self.context.component, event, os.getppid(), file=journal)
"""


def sites_of_task(web, task, tasks):
    """New sites whose fetcher, among so many workers, is that of the worker that came `task`-th."""
    owners = tasks_of_groups(frozenset(range(tasks)))
    hosts = (f"127.0.2.{number}" for number in range(1, 255))
    return (web.site(host=host) for host in hosts if owners[stable_task(host, KEY_GROUPS)] == task)


def held_back(reply):
    """An answer that waits for the event."""
    event = threading.Event()
    return event, lambda _handler: event.wait(120) and reply


def advance(web, sites, pages):
    counts = {site: len(site.paths) + pages for site in sites}
    web.wait_until(lambda: all(len(site.paths) >= count for site, count in counts.items()))


def test_only_what_moves_is_touched_when_a_worker_joins_and_leaves(web, cluster, tmp_path):
    journal = tmp_path / "journal"
    (tmp_path / "witness.py").write_text(WITNESS.format(path=str(journal)))
    with cluster.flux.open("a") as flux:
        flux.write(
            "bolts:\n"
            "- {id: everywhere, className: witness.Witness, parallelism: workers}\n"
            "- {id: single, className: witness.Witness}\n"
            "streams:\n"
            "- {from: partitioner, to: everywhere, grouping: {type: FIELDS, args: [key]}}\n"
            "- {from: partitioner, to: single, grouping: {type: GLOBAL}}\n"
        )
    cluster.folders = []
    cluster.config |= {"fetcher.server.delay": 0.1, "topology.message.timeout.secs": 120}
    cluster.config |= {"http.timeout": 100_000, "urlfrontier.idle.horizon.secs": 5}
    staying, (moving, slow, angry, paced) = (
        next(sites_of_task(web, 0, 2)),
        itertools.islice(sites_of_task(web, 1, 2), 4),
    )
    growing = [GrowingSite(site, 4) for site in (staying, moving)]
    answer, slow_reply = held_back(page())
    refuse, refusal = held_back(Reply(status=429, headers={"Retry-After": 600}))
    slow.pages |= {"/": page("/a", "/b", "/c"), "/a": slow_reply, "/b": page(), "/c": page()}
    angry.pages |= {"/": page("/a", "/b", "/c"), "/a": refusal}
    paced.pages |= flat_site(3) | {"/robots.txt": robots("User-agent: *\nCrawl-delay: 2")}
    everything = [staying, moving, slow, angry, paced]
    [first] = cluster.start_together([site.url() for site in everything], 1)
    web.wait_until(lambda: "/a" in slow.paths and "/a" in angry.paths)

    second = cluster.start()
    # The new worker has to read robots.txt, so this shows that the host has moved.
    web.wait_until(moving.repeats)
    advance(web, [staying, moving], 5)
    assert slow.paths == angry.paths == ["/", "/a"]
    assert not staying.repeats()
    refuse.set()
    answer.set()
    web.wait_until(lambda: len(slow.paths) == 4)
    old, new = first.process.pid, second.process.pid
    before = [f"everywhere opened {old}", f"single opened {old}", f"everywhere opened {new}"]
    assert journal.read_text().splitlines() == before

    first.process.terminate()
    first.finish()
    advance(web, [staying], 5)
    after = journal.read_text().splitlines()[3:]
    for site in growing:
        site.stop()
    second.finish()

    assert after.index(f"single closed {old}") < after.index(f"single opened {new}")
    assert len(after) == 3
    assert f"everywhere closed {old}" in after
    assert angry.paths == ["/", "/a"]
    assert min(paced.gaps()) >= 2
    for site in everything:
        assert set(site.repeats()) <= {"/robots.txt"}
        assert min(site.gaps()) >= 0.1
    assert len(fetched(*cluster.folders)) == sum(len(site.paths) for site in everything) - 1


def test_a_worker_that_runs_out_of_time_to_leave_repeats_only_its_own_request(web, cluster):
    cluster.folders = []
    cluster.config |= {"http.timeout": 100_000, "topology.message.timeout.secs": 120}
    cluster.config["topology.drain.secs"] = 3
    staying, leaving = (next(sites_of_task(web, task, 2)) for task in (0, 1))
    answer, slow_reply = held_back(page())
    staying.pages["/"], leaving.pages["/"] = slow_reply, in_turn(slow_reply, page())
    first, second = cluster.start_together([staying.url(), leaving.url()], 2)
    web.wait_until(lambda: staying.paths and leaving.paths)

    second.process.terminate()
    second.finish()
    web.wait_until(lambda: len(leaving.paths) == 2)
    answer.set()
    first.finish()

    assert staying.paths == ["/"]
    assert fetched(*cluster.folders) == {staying.url(), leaving.url()}


def test_a_spout_that_dies_while_it_hands_over_leaves_no_lease_behind(web, cluster):
    cluster.folders = []
    cluster.config |= {"http.timeout": 100_000, "urlfrontier.delay.requestable": 3600}
    cluster.config |= {"topology.message.timeout.secs": 120, "topology.drain.secs": 100}
    site, other = next(sites_of_task(web, 0, 2)), web.site({"/": page()})
    answer, slow_reply = held_back(page())
    site.pages["/"] = in_turn(slow_reply, page())
    first, second = cluster.start_together([site.url()], 2)
    web.wait_until(lambda: site.paths)

    first.process.terminate()
    second.wait_for_log("Worker 1 of 1 runs spout")
    cluster.inject(other.url())
    web.wait_until(lambda: other.paths)
    first.signal_group(signal.SIGKILL)
    second.finish(timeout=60)
    answer.set()

    assert fetched(*cluster.folders) == {site.url(), other.url()}


def test_a_page_limit_is_met_exactly_though_the_spouts_worker_leaves(web, cluster):
    cluster.folders = []
    cluster.config |= {"fetcher.server.delay": 1, "crawl.max.pages": 24}
    cluster.config |= {"topology.message.timeout.secs": 120, "topology.kafka.session.secs": 30}
    sites = [site for task in (0, 1) for site in itertools.islice(sites_of_task(web, task, 2), 2)]
    for site in sites:
        site.pages |= flat_site(20)
    first, second = cluster.start_together([site.url() for site in sites], 2)
    advance(web, sites, 2)

    first.process.terminate()
    first.finish()
    second.finish()

    assert len(fetched(*cluster.folders)) == sum(len(site.paths) for site in sites) == 24
    assert all(min(site.gaps()) >= 1 for site in sites)


def test_an_upgrade_waits_and_takes_over_while_a_slow_request_ends(web, cluster):
    crawl, slow = Crawl(web, cluster), web.site()
    answer, slow_reply = held_back(page())
    slow.pages |= {"/": page("/a", "/b"), "/a": slow_reply, "/b": page()}
    cluster.config |= {"http.timeout": 100_000, "topology.message.timeout.secs": 120}
    cluster.config |= {"topology.drain.secs": 100, "fetcher.thread.timeout": -1}
    cluster.config["topology.kafka.session.secs"] = 30  # A lease that lapses would repeat pages.
    old = crawl.begin(workers=2)

    with cluster.flux.open("a") as flux:
        flux.write("bolts: [{id: parser, className: bolts.ParserBolt, parallelism: 2}]\n")
    cluster.config["http.agent.name"] = "upgraded"
    new = cluster.start("--upgrade")
    new.wait_for_log("Ready to take over")
    cluster.inject(slow.url())  # Only now, or a slow start would use up the request's time.
    web.wait_until(lambda: "/a" in slow.paths)
    crawl.advance(30)

    def upgraded():
        return {hit.host for hit in web.hits if "upgraded" in hit.headers["User-Agent"]}

    assert not upgraded()
    for worker in old:
        worker.process.terminate()
    web.wait_until(lambda: upgraded() >= {site.host for site in crawl.sites})
    assert slow.paths == ["/", "/a"]
    answer.set()
    for worker in old:
        assert "Stopped" in worker.finish()

    crawl.sites.append(slow)
    crawl.verify([new], repeats=0)


def test_other_settings_are_named_unless_they_are_an_upgrade(web, cluster, broker, tmp_path):
    site, address = web.site(flat_site(1)), f"127.0.0.1:{free_port()}"
    cluster.folders = []
    cluster.manage("pause")
    cluster.inject(*(site.url(f"/{number}") for number in range(300)))
    first = cluster.start("-c", f"metrics.address={address}", until_idle=False)
    first.wait_for_log("Worker 1 of 1")
    odd = ["-c", "fetcher.server.delay=7", "-c", "filters.links={pattern: x}"]
    private = ["-c", "fetcher.threads.number=3", "-c", "http.custom.headers=X-Api-Key=sesame"]
    private += ["-c", f"http.credentials.hosts={site.host}"]

    second = cluster.start(*odd, *private, until_idle=False)
    waiting = cluster.start("--upgrade", "-c", "fetcher.server.delay=9", until_idle=False)

    keys = "fetcher.server.delay, filters.links, http.credentials.hosts"
    name = f":{second.process.pid}"
    first.wait_for_log(f"{name} differs from the others in {keys}.")
    second.wait_for_log(f"{name}, differs from the others in {keys}.")
    metric = re.compile(rf'fluxcrawl_kafka_differing_settings{{worker="\S+{name}"}} 3')
    eventually(lambda: metric.search(get(address, "/metrics", body=True)))
    waiting.wait_for_log("Ready to take over")
    second.wait_for_log(" 300 queued")  # It has no spout.
    assert "runs spout" not in second.log
    assert "runs" not in waiting.log
    for worker in (first, second):
        worker.process.terminate()
    waiting.wait_for_log("Worker 1 of 1 runs")


def test_workers_start_together_on_three_brokers_and_outlive_each(web, tmp_path):
    with ThreeBrokers(tmp_path / "brokers") as brokers, contextlib.ExitStack() as cleanup:
        cluster = Cluster(tmp_path, brokers, cleanup)
        # The lease is shorter than Kafka's change of leaders, as it is with the defaults of both.
        cluster.config |= {"topology.kafka.session.secs": 3, "topology.message.timeout.secs": 60}
        crawl = Crawl(web, cluster)
        workers = crawl.begin()
        offsets = TopicPartition("__consumer_offsets", 0)  # Its leader coordinates every group.

        for partition in (offsets, TopicPartition(f"{cluster.prefix}control", 0)):
            victim = brokers.nodes[leaders(brokers, partition)[0]]
            victim.kill()
            advance(web, crawl.sites, IN_FLIGHT + 2)  # More than a fetcher can have had in hand.
            victim.start()
            eventually(lambda: len(leaders(brokers, offsets)) == 3)

        workers[2].signal_group(signal.SIGTERM)
        workers.pop().finish()
        crawl.verify(workers, repeats=2)
        assert any("so it goes on" in worker.log for worker in workers)
        for worker in workers:
            assert "starts afresh" not in worker.log
            assert worker.log.count(" of 3 runs") == 1
        listed = cluster.command("topics", "list").stdout.splitlines()[1:]
        assert {line.split()[2] for line in listed} == {"3"}
