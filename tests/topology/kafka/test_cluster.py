"""Crawls on several workers, their topics, and what a worker refuses."""

import asyncio
import os
import random
import signal
import urllib.error
import urllib.request

import msgspec
import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberMetadata

from tests.command import export, fetched, fluxcrawl, free_port
from tests.end_to_end.complete.test_crawl import warc_responses
from tests.gate import Gate
from tests.topology.conftest import eventually
from tests.topology.kafka.broker import create_topics, produce, records
from tests.web import flat_site, gzipped, maze, page


def test_three_workers_share_a_crawl_and_keep_pages_off_the_broker(web, cluster, broker):
    sites = [web.site(maze(60, seed)) for seed in range(9)]

    logs = [worker.finish() for worker in cluster.start_together([site.url() for site in sites])]

    assert len(fetched(cluster.out)) == len(list(warc_responses(cluster.out))) == 540
    assert not any(site.repeats() for site in sites)
    assert not any(": 0 fetched" in log or "warning" in log for log in logs)
    assert sum("runs spout" in log.rpartition("Worker ")[2] for log in logs) == 1
    used = {record.topic.removeprefix(cluster.prefix) for record in records(broker, cluster.prefix)}
    assert used == {"acks", "control", "partitioner.default.fetcher"}


def test_downloaders_and_parsers_as_separate_services_pass_a_huge_page(web, cluster, tmp_path):
    words = random.Random(0).randbytes(2_000_000).hex()
    huge = gzipped(page("/behind", body=words))
    site = web.site(flat_site(20) | {"/p3": huge, "/behind": page()})
    cluster.use("services.flux")
    cluster.inject(site.url())
    services = ["spout,partitioner,status,regulator,warc", "fetcher", "sitemap,feed,parser,store"]
    folders = [tmp_path / f"service{number}" for number in range(3)]

    def start(number):
        return cluster.start("--components", services[number], "-c", f"crawl.dir={folders[number]}")

    workers = [start(0), start(1)]
    workers[0].wait_for_log("Waiting for a worker that runs sitemap, feed, parser, store")
    assert not site.hits
    for worker in [*workers, start(2)]:
        worker.finish()

    assert not site.repeats()
    assert export(folders[2])[site.url("/p3")]["text"].startswith(words)
    assert len(fetched(*folders)) == len(list(warc_responses(folders[0]))) == 22
    assert any(words.encode() in body for _, body in warc_responses(folders[0]))
    assert [(folder / "pages").exists() for folder in folders] == [False, False, True]


def test_records_that_cannot_be_decoded_go_to_the_dead_letters(web, cluster, broker):
    site = web.site({"/": page("/a"), "/a": page()})
    gate = Gate(site)
    junk = [b"\x80\x04pickle?", b"FX\x09" + bytes(40), None]
    cluster.config["topology.kafka.partitions"] = 1
    (worker,) = cluster.start_together([site.url()], 1)

    web.wait_until(lambda: site.paths)
    produce(broker, f"{cluster.prefix}partitioner.default.fetcher", *junk)
    worker.wait_for_log("dead-letters", 3)
    gate.open()
    worker.finish()

    assert len(fetched(cluster.out)) == 2
    letters = records(broker, f"{cluster.prefix}dead-letters")
    assert [letter.value for letter in letters] == [*junk[:2], b""]
    assert b"format 9" in dict(letters[1].headers)["reason"]


def test_a_running_topology_refuses_another_graph_and_guards_its_topics(cluster):
    address = f"127.0.0.1:{free_port()}"
    worker = cluster.start("-c", f"metrics.address={address}", until_idle=False)
    assert eventually(lambda: get(address, "/healthz")) == 200
    assert get(address, "/readyz") == 503
    eventually(lambda: get(address, "/readyz") == 200)

    with cluster.flux.open("a") as flux:
        flux.write("bolts: [{id: parser, className: bolts.ParserBolt, parallelism: 2}]\n")
    refusal = cluster.command("run", expect=2).stderr

    assert "only here:    parser is ParserBolt, parallelism 2" in refusal
    assert "only running: parser is ParserBolt, parallelism workers" in refusal
    assert "add --upgrade" in refusal
    assert worker.log.count("Worker 1 of") == 1
    listed = " ".join(cluster.command("topics", "list").stdout.split())
    assert f"{cluster.prefix}partitioner.default.fetcher 4 1 1 h" in listed
    assert "Stop them first" in cluster.command("topics", "delete", expect=1).stderr
    worker.signal_group(signal.SIGINT)
    worker.finish()
    assert f"Deleted {cluster.prefix}acks" in cluster.command("topics", "delete").stdout
    eventually(lambda: cluster.command("topics", "list").stdout == "")


def get(address, path, *, body=False):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = direct.open(f"http://{address}{path}")
        return response.read().decode() if body else response.status
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None


def test_topics_that_do_not_fit_are_refused(cluster, broker):
    async def create():
        admin = AIOKafkaAdminClient(bootstrap_servers=broker.address)
        await admin.start()
        brief = {"retention.ms": "1000"}
        await admin.create_topics([NewTopic(f"{cluster.prefix}acks", 2, 1, topic_configs=brief)])
        await admin.close()

    asyncio.run(create())

    refusal = cluster.command("run", expect=2).stderr
    assert "keeps records for 1 s" in refusal
    assert "partitions" not in refusal  # Those that it lacked were added.
    eventually(lambda: "acks 4 1" in " ".join(cluster.command("topics", "list").stdout.split()))


def test_a_worker_does_not_join_those_of_the_first_release(cluster, broker):
    ours = {"worker": "old", "joined": 0.0, "components": [], "graph": ["wire format 1"]}

    class FirstRelease(RoundRobinPartitionAssignor):
        name = "fluxcrawl"

        @classmethod
        def metadata(cls, topics):
            return ConsumerProtocolMemberMetadata(0, list(topics), msgspec.msgpack.encode(ours))

    async def run_beside_it():
        control = f"{cluster.prefix}control"
        await create_topics(broker, NewTopic(control, 1, 1))
        options = {"group_id": cluster.prefix[:-1], "partition_assignment_strategy": [FirstRelease]}
        async with AIOKafkaConsumer(control, bootstrap_servers=broker.address, **options):
            return await asyncio.to_thread(cluster.command, "run", "--upgrade", expect=2)

    refusal = asyncio.run(run_beside_it()).stderr

    assert "only running: wire format 1" in refusal
    assert refusal.count("only here") == 1
    assert "Stop the running workers first" in refusal


def test_more_replicas_than_brokers_is_explained(cluster):
    cluster.config["topology.kafka.replication"] = 3

    assert "replication factor" in cluster.command("run", expect=1).stderr.lower()


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ([], 1, "cannot reach Kafka at 127.0.0.1:"),
        (["--components", "fetchr"], 2, "Did you mean 'fetcher'?"),
        (["-c", "urlfrontier.embedded.path=here"], 2, "fluxcrawl frontier serve"),
        (["--upgrade", "-c", "topology.kafka.brokers=[]"], 2, "needs Kafka"),
        (["-c", "topology.kafka.brokers=kafka://x:1"], 2, "HOST:PORT"),
        (["-c", "topology.kafka.security.protocol=sasl_ssl"], 2, "sasl.username"),
    ],
)
def test_mistakes_are_named(tmp_path, flags, code, message):
    (tmp_path / "a.flux").write_text("includes: [{resource: true, file: /crawler.flux}]")
    nobody = ["-c", f"topology.kafka.brokers=127.0.0.1:{free_port()}"]
    nobody += ["-c", "topology.kafka.connect.secs=0.5"]

    done = fluxcrawl("run", "a.flux", *nobody, *flags, cwd=tmp_path, expect=code)

    assert message in done.stderr


def test_a_session_that_the_broker_refuses_is_explained(cluster):
    cluster.config["topology.kafka.session.secs"] = 2

    assert "group.min.session.timeout.ms" in cluster.command("run", expect=1).stderr


def test_a_worker_that_was_frozen_through_the_end_ends_too(web, cluster):
    site = web.site(flat_site(3))
    cluster.manage("pause")
    cluster.inject(site.url())
    main, spare = cluster.start(), cluster.start("--components", "warc")
    spare.wait_for_log(" of 2 runs")

    spare.signal_group(signal.SIGSTOP)
    cluster.manage("resume")
    main.finish()
    os.kill(*spare.workers(), signal.SIGKILL)  # So that only its replacement can learn of the end.
    spare.signal_group(signal.SIGCONT)

    assert "Restarting it" in spare.finish()
