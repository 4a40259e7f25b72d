"""A service on Kafka: coordinators and workers with a folder each, and their two lasting topics."""

import asyncio
import contextlib
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from crawlstore.pages import Content, Visit
from fluxcrawl.errors import UsageError
from fluxcrawl.service.jobs.coordinator import new_id
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.replication import page_batches
from fluxcrawl.service.state.backends import make_state_store
from fluxcrawl.service.state.store import StateUnavailableError
from tests.command import Running, fluxcrawl, settings
from tests.gate import GrowingSite
from tests.service.serving import LOOPBACK_ONLY, Service, eventually
from tests.service.test_encryption import files_with, use_a_login_in_every_way
from tests.service.test_state_store import Note
from tests.topology.kafka.broker import create_topics, produce, records
from tests.web import flat_site, page, redirect

pytestmark = pytest.mark.usefixtures("secret_key")
PACED = {"fetcher.server.delay": 0.5, "fetcher.threads.per.queue": 1}


class Nodes:
    def __init__(self, cluster, cleanup):
        self._cluster, self._cleanup = cluster, cleanup
        self.config = cluster.config | LOOPBACK_ONLY | {"topology.workers": 1}
        del self.config["crawl.dir"]

    def arguments(self, name):
        folder = ["--dir", self._cluster.out / name, "--flux", self._cluster.flux]
        return ["serve", *folder, *settings(self.config)]

    def coordinator(self, name, roles="coordinator"):
        flags = ["--flux", self._cluster.flux, "--roles", roles]
        service = Service(self._cluster.out / name, *flags, config=self.config)
        return self._cleanup.enter_context(service)

    def worker(self, name):
        return self._cleanup.enter_context(Running(*self.arguments(name), "--roles", "worker"))


@pytest.fixture
def nodes(cluster):
    with contextlib.ExitStack() as cleanup:
        yield Nodes(cluster, cleanup)


def node_states(api):
    return [(*node["roles"], node["alive"], node["leader"]) for node in api.items("/nodes")]


def test_a_job_outlives_the_leading_coordinator_and_takes_on_workers(web, cluster, nodes, broker):
    words = random.Random(0).randbytes(1_500_000).hex()
    huge = web.site({"/": page("/moved", body=words), "/moved": redirect("/missing")})
    sites = [web.site() for _ in range(8)]
    growing = [GrowingSite(site, width=4) for site in sites]
    first = nodes.coordinator("first")
    first.wait_for_log("This coordinator leads")
    second = nodes.coordinator("second")
    client = first.new_client()
    api = second.client(client.key)
    job = client.create(huge.url(), *(site.url() for site in sites), config=PACED)
    assert api.job(job)["state"] == "running"
    assert "No worker" in api.call("GET", "/topology")["bottleneck"]["reason"]

    workers = [nodes.worker("early")]
    eventually(lambda: api.job(job)["counts"]["fetched"] >= 10)
    first.signal_group(signal.SIGKILL)
    workers.append(nodes.worker("late"))
    workers[1].wait_for_log("Worker 2 of 2 runs")
    second.wait_for_log("This coordinator leads")
    assert api.job(job)["state"] == "running"
    for site in growing:
        site.stop()
    api.wait_for(job)

    rows = api.export(job)
    expected = {huge.url(), *(site.url(path) for site in sites for path in site.pages)}
    assert {url for url, row in rows.items() if row["status"] == "FETCHED"} == expected
    assert [rows[huge.url(path)]["http_status"] for path in ("/moved", "/missing")] == [301, 404]
    assert rows[huge.url()]["text"].startswith(words)
    assert {path for site in sites for path in site.repeats()} <= {"/robots.txt"}
    assert all((cluster.out / name / "jobs" / job / "warc").exists() for name in ("early", "late"))
    assert node_states(second.api) == [
        *[("worker", True, False)] * 2,
        ("coordinator", True, True),
        ("coordinator", False, False),
    ]

    # One with an empty folder, and the killed one again: both have it all, and honour the link.
    link = api.call("POST", f"/jobs/{job}/export-link")["url"].partition("/downloads/")[2]
    latecomers = [nodes.coordinator("third"), nodes.coordinator("first")]
    for service in latecomers:
        same_client = service.client(client.key)
        assert same_client.export(job) == rows
        download = service.client(None).get(f"{service.url}/downloads/{link}")
        assert len(download.raise_for_status().content.splitlines()) == len(rows)

    assert len({record.partition for record in records(broker, f"{cluster.prefix}pages")}) >= 2
    api.call("DELETE", f"/jobs/{job}", 204)
    eventually(lambda: not list(cluster.out.glob("*/jobs/*")))

    def surviving_records():
        compacted = {
            (record.partition, record.key): record.value
            for record in records(broker, f"{cluster.prefix}pages")
        }
        assert compacted
        return [key for key, value in compacted.items() if value is not None]

    eventually(lambda: not surviving_records())
    for node in (*workers, second, *latecomers):
        node.signal_group(signal.SIGTERM)
    for node in (*workers, second, *latecomers):
        assert "Traceback" not in node.finish()


def test_a_coordinator_explains_changes_and_reruns_what_workers_have_crawled(web, nodes):
    blocked = web.site({"/": page()})
    site = web.site({"/": page("/a", blocked.url()), "/a": page("/b", "/c"), "/b": page()})
    api, worker = nodes.coordinator("coordinator").api, nodes.worker("early")
    worker.wait_for_log("Worker 1 of 1 runs")
    nodes.worker("late").wait_for_log("Worker 2 of 2 runs")
    job = api.create(site.url(), limits={"depth": 1, "pages_per_host": 3})
    api.wait_for(job)
    path = f"/jobs/{job}"
    [dropped] = api.call("GET", f"{path}/url", params={"url": "/b"})["not_followed"]
    assert (dropped["rule"], dropped["linked_from"]) == ("depth", site.url("/a"))
    api.call("GET", f"{path}/export", 409, params={"format": "wacz"})
    assert site.url() in api.get(f"{path}/export?format=report").raise_for_status().text

    api.call("POST", "/blocks", json={"host": blocked.host})
    extractors = {"titles": {"fields": {"title": "//title"}}}
    change = {"limits": {"depth": None}, "scope": "any", "extractors": extractors}
    [warning] = api.call("PATCH", path, json=change)["warnings"]
    assert "yet to be fetched" in warning
    api.wait_for(job)
    hosts = {host["host"]: host for host in api.items(f"{path}/hosts")}
    assert [hosts[each.host]["counts"]["waiting"] for each in (site, blocked)] == [1, 1]
    assert (hosts[blocked.host]["blocked_by_operator"], blocked.paths) == (True, [])

    api.call("DELETE", "/blocks", params={"host": blocked.host})
    api.call("POST", f"{path}/start")
    assert api.wait_for(job)["limit_reached"] == {"name": "pages_per_host", "value": 3}
    api.call("PATCH", path, json={"limits": {"pages_per_host": 9}})
    assert api.wait_for(job)["counts"]["failed"] == 1
    assert set(site.repeats()) <= {"/robots.txt"}
    site.pages["/c"] = page()
    api.call("POST", f"{path}/retry")
    assert api.wait_for(job)["counts"]["fetched"] == 5

    again = api.wait_for(api.call("POST", f"{path}/rerun")["id"])
    assert len(api.items(f"/jobs/{again['id']}/records/titles")) == 5
    assert "Traceback" not in worker.log


def test_coordinators_try_extractors_and_share_idempotency_keys(web, nodes):
    site, worker = web.site({"/": page(title="Wiki")}), nodes.worker("worker")
    client, second = nodes.coordinator("first").new_client(), nodes.coordinator("second")
    worker.wait_for_log("Worker 1 of 1 runs")
    job = {"seeds": [site.url()], "extractors": {"titles": {"fields": {"title": "//title"}}}}
    apis, headers = [client, second.client(client.key)] * 2, {"Idempotency-Key": "once"}

    with ThreadPoolExecutor(4) as threads:
        made = threads.map(lambda api: api.call("POST", "/jobs", json=job, headers=headers), apis)
    [job_id] = {answer["id"] for answer in made}
    assert client.wait_for(job_id)["seed_count"] == 1
    client.call("GET", f"/jobs/{job_id}/pages?status=DISCOVERED", 409)

    [found] = apis[1].call("POST", "/jobs/try", json=job)["extractors"]
    assert found["records"] == [{"title": "Wiki"}]
    assert [listed["id"] for listed in client.items("/jobs")] == [job_id]
    assert site.paths == ["/", "/"]


def test_a_keys_hosts_quota_and_secrets_hold_across_nodes(web, cluster, nodes, broker):
    del nodes.config["http.filter.ipaddress.exclude"]
    nodes.config["http.filter.ipaddress.allow"] = "127.0.1.0/24"
    service, worker = nodes.coordinator("coordinator"), nodes.worker("worker")
    growing = GrowingSite(site := web.site(host="127.0.2.1"), width=1)
    # Only the worker's archive has it, so the quota needs that node's figure.
    site.pages["/large"] = page(body=f"<!-- {random.Random(0).randbytes(900_000).hex()} -->")
    client = service.new_client(hosts=[site.host], quota_bytes=800_000)
    stranger = service.new_client()

    refused = stranger.wait_for(stranger.create(site.url()), "failed")
    assert "the key's `hosts`" in refused["error"] and not site.hits
    job = client.create(site.url(), site.url("/large"), config=PACED)
    assert "quota of 800 kB is used up" in client.wait_for(job, "paused")["paused_because"]
    client.call("POST", "/jobs", 403, json={"seeds": [site.url()]})
    growing.stop()
    service.api.call("PATCH", f"/keys/{client.id}", json={"quota_bytes": None})
    assert client.wait_for(job)["counts"]["fetched"] == len(site.pages)

    use_a_login_in_every_way(stranger, web)
    assert "-of-a-" not in service.log + worker.log
    for folder in (*broker.directory.glob(f"data/{cluster.prefix}*"), cluster.out.parent):
        assert not files_with(folder, "-of-a-")


def test_topics_spares_a_services_data_and_a_folder_knows_its_service(web, cluster, nodes):
    service = nodes.coordinator("node")
    job = service.api.create(web.site(flat_site(1)).url())

    assert f"{cluster.prefix}jobs 1 1 compacted" in " ".join(
        cluster.command("topics", "list").stdout.split()
    )
    assert f"Kept {cluster.prefix}jobs" in cluster.command("topics", "delete").stdout
    assert "still runs on" in cluster.command("topics", "delete", "--jobs", expect=1).stderr
    assert service.api.job(job)["id"] == job
    service.signal_group(signal.SIGTERM)
    service.finish()
    assert cluster.command("topics", "delete", "--jobs").stdout.count("Deleted") == 2

    assert "belongs to another service" in fluxcrawl(*nodes.arguments("node"), expect=2).stderr
    assert "a service on Kafka" in fluxcrawl("serve", "--dir", service.directory, expect=2).stderr
    assert (service.directory / "jobs" / job).exists()


def test_topics_of_format_1_are_read_and_the_pages_topic_grows(web, cluster, nodes, broker):
    site = web.site(flat_site(0))
    job = Job(id=new_id(), name="old", owner="operator", created=1)
    visit = Visit(site.url("/old"), job.id, 1.5, "FETCHED", 200, packed=Content("Old").pack())
    stored = {
        "jobs": [(f"job/{job.id}", msgspec.json.encode(job))],
        "pages": list(page_batches.pack(job.id, [visit], 10_000)),
    }

    async def write_as_format_1():
        for subject, entries in stored.items():
            name, compact = cluster.prefix + subject, {"cleanup.policy": "compact"}
            await create_topics(broker, NewTopic(name, 1, 1, topic_configs=compact))
            async with AIOKafkaProducer(bootstrap_servers=broker.address) as producer:
                for key, body in entries:
                    headers = [("fluxcrawl-format", b"1")]
                    await producer.send_and_wait(name, body, key.encode(), headers=headers)

    asyncio.run(write_as_format_1())
    api = nodes.coordinator("node").api
    nodes.config["topology.kafka.partitions"] = 8  # Too late: the pages keep to 4.
    nodes.worker("worker")
    login = {"http.basicauth.user": "me", "http.basicauth.password": "password-of-a-job"}
    new = api.create(site.url(), config=login | {"http.credentials.allow.insecure": True})
    api.call("POST", f"/jobs/{job.id}/seeds", json={"seeds": [site.url()]})
    for job_id in (job.id, new):
        api.wait_for(job_id)

    titles = {url: row["title"] for url, row in api.export(job.id).items()}
    assert (titles[site.url("/old")], set(titles)) == ("Old", {site.url("/old"), site.url()})
    listed = " ".join(cluster.command("topics", "list").stdout.split())
    assert f"{cluster.prefix}pages 4 1 compacted" in listed
    for folder in (*broker.directory.glob(f"data/{cluster.prefix}*"), cluster.out.parent):
        assert not files_with(folder, "password-of-a-job")


def test_a_topic_that_would_drop_jobs_is_refused(cluster, nodes, broker):
    async def create():
        admin = AIOKafkaAdminClient(bootstrap_servers=broker.address)
        await admin.start()
        both = {"cleanup.policy": "compact,delete"}
        await admin.create_topics([NewTopic(f"{cluster.prefix}jobs", 1, 1, topic_configs=both)])
        await admin.close()

    asyncio.run(create())

    [line] = fluxcrawl(*nodes.arguments("node"), expect=2).stderr.splitlines()
    assert "jobs has cleanup.policy=compact,delete" in line


@contextlib.asynccontextmanager
async def open_state_store(name, broker):
    store = make_state_store(name, {"topology.kafka.brokers": broker.address})
    await store.open()
    try:
        yield store
    finally:
        await store.close()


def test_the_state_store_skips_a_strangers_record_and_stops_at_a_later_format(broker):
    async def scenario():
        async with open_state_store("formats", broker) as store:
            await asyncio.to_thread(produce, broker, "fluxcrawl.formats.jobs", b"junk")
            await store.put(Note(id="a"))
            async with AIOKafkaProducer(bootstrap_servers=broker.address) as producer:
                headers = [("fluxcrawl-format", b"3")]
                await producer.send("fluxcrawl.formats.jobs", b"?", b"note/a", headers=headers)
            with pytest.raises(StateUnavailableError, match=r"format 3.*Upgrade"):
                await store.sync()
            assert store.all(Note) == {"a": Note(id="a")}

    asyncio.run(scenario())


async def test_a_node_needs_the_key_that_the_first_one_had(broker, monkeypatch):
    async def refusal(key):
        with monkeypatch.context() as patched, pytest.raises(UsageError) as refused:
            patched.setenv("FLUXCRAWL_SECRET_KEY", key)
            await open_state_store("keys", broker).__aenter__()
        return str(refused.value)

    assert "Give every node the same one" in await refusal("")
    async with open_state_store("keys", broker) as store:
        await store.put(Note(id="a"))
        assert "is missing" in await refusal("")
        assert "is not this service's" in await refusal("x" * 32)
    async with open_state_store("keys", broker) as store:
        assert list(store.all(Note)) == ["a"]


async def test_plain_text_of_format_1_leaves_the_brokers_files(broker):
    name, secrets = "fluxcrawl.plain.jobs", ["kept-password", "deleted-password"]
    # By its dirty ratio, Kafka would never compact it.
    config = {"cleanup.policy": "compact", "segment.ms": "200", "file.delete.delay.ms": "0"}
    config["min.cleanable.dirty.ratio"] = "1"
    await create_topics(broker, NewTopic(name, 1, 1, topic_configs=config))
    async with AIOKafkaProducer(bootstrap_servers=broker.address) as producer:
        for key, text in ("a", secrets[0]), ("b", secrets[1]), ("b", None):
            body = text and msgspec.json.encode(Note(id=key, text=text))
            old = {"headers": [("fluxcrawl-format", b"1")], "timestamp_ms": 10**12}
            await producer.send_and_wait(name, body, f"note/{key}".encode(), **old)
    folder = broker.directory / "data" / f"{name}-0"
    assert len(files_with(folder, *secrets)) == 2

    async with open_state_store("plain", broker) as store, asyncio.timeout(120):
        while files_with(folder, *secrets):
            await store.put(Note(id="c", text=secrets[0]))  # As heartbeats do, it ends a segment.
            await asyncio.sleep(0.3)
    async with open_state_store("plain", broker) as store:
        assert store.all(Note) == {key: Note(id=key, text=secrets[0]) for key in "ac"}


def test_the_state_store_gives_up_on_a_frozen_broker_and_goes_on_afterwards(broker):
    async def scenario():
        async with open_state_store("outage", broker) as store, asyncio.timeout(90):
            broker.freeze()
            try:
                calls = store.sync(), store.sync(), store.put(Note(id="perhaps"))
                errors = await asyncio.gather(*calls, return_exceptions=True)
            finally:
                broker.thaw()
            assert list(map(type, errors)) == [StateUnavailableError] * 3
            while not store.get(Note, "after"):
                with contextlib.suppress(StateUnavailableError):
                    await store.put(Note(id="after"))

    asyncio.run(scenario())
