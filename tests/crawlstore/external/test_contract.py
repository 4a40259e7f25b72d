"""What every store promises, on its real server."""

import os
import subprocess

from crawlstore.external.reading import read_visits
from crawlstore.pages import Content
from tests.command import FAST, Running, export
from tests.crawlstore.external.driving import deletion, document, driving, flux_for, url
from tests.crawlstore.external.servers import KINDS, S3, Cassandra, HBase, Kafka, Mongo, aside, on
from tests.gate import Gate
from tests.web import maze

REPLACING = [kind for kind in KINDS if kind.replaces]
READABLE = [kind for kind in KINDS if kind.readable]


def read(place):
    return aside(lambda: list(read_visits(place.name, place.config)))


@on(*KINDS)
def test_the_server_listens_on_loopback_alone(place):
    sockets = subprocess.run(["ss", "-Hltnp"], capture_output=True, text=True, check=True).stdout
    ours = [
        line.split()[3]
        for line in sockets.splitlines()
        if f"pid={place.server.process.pid}," in line
    ]
    assert ours
    assert all("127.0.0.1" in address for address in ours), ours


@on(*KINDS)
async def test_a_hung_store_gets_no_ack_and_its_tuples_go_back_before_their_deadline(place):
    async with driving(place) as driver:
        await driver.write(document("before"))
        place.server.freeze()
        try:
            [ticket] = driver.offer(document("during"), timeout_s=1.5)
            await ticket.finished()
        finally:
            place.server.thaw()
        assert not ticket.acked
        assert ticket.failure == (f"{place.name} is not taking writes", False)
        await driver.write(document("after"))
    assert {url("before"), url("after")} <= dict(await aside(place.titles)).keys()


@on(*REPLACING)
async def test_the_newest_visit_wins_in_any_order(place):
    old, new = document("a", "Old", age_s=10), document("a", "New")
    async with driving(place) as driver:
        for visit in (old, new, new, old):
            await driver.write(visit)
        await driver.write(document("b", "New"), document("b", "Old", age_s=10))
    assert await aside(place.titles) == [(url("a"), "New"), (url("b"), "New")]


@on(*REPLACING)
async def test_each_crawl_has_its_own_item(place):
    async with driving(place) as driver:
        await driver.write(document("a", "Ours"), document("a", "Theirs", crawl_id="other crawl"))
        assert await aside(place.titles) == [(url("a"), "Ours"), (url("a"), "Theirs")]
        await driver.write(deletion("a"))
    assert await aside(place.titles) == [(url("a"), "Theirs")]


@on(*REPLACING)
async def test_only_a_later_visit_brings_a_deleted_page_back(place):
    async with driving(place) as driver:
        await driver.write(document("a"), document("b"))
        await driver.write(deletion("a"), deletion("b"), deletion("never stored"))
        await driver.write(document("a", "Late"), document("b", "Back", age_s=-7200))
    assert await aside(place.titles) == [(url("b"), "Back")]
    if place.readable:
        assert [visit.url for visit in await read(place)] == [url("b")]


@on(*READABLE)
async def test_a_page_reads_back_whole_and_without_stale_records(place):
    before = {"shoes": [{"name": "Boot"}, {"name": "Clog"}], "hats": [{"size": 7}]}
    page = document(
        "a?b=%20&c='",
        "Zoë \0 🎉",
        text='"Quoted"\nline',
        headers=[("Content-Type", "text/html")],
        metadata={"depth": ["1"]},
        links={"https://example.com/$a.b": "A"},
        headings=[(1, "Top")],
        json_ld=[{"@id": "x", "$where": 2**63}],
        microdata=[{"@type": "Thing", "$a.b": ["x", {"": "y"}]}],
        open_graph={"og:a.b": ["$x"]},
        author="Example Press",
        date="2024-03-05",
        description="About",
        language="en",
        records={"shoes": [{"name": "$title", "$price": 1.5, "a.b": None, "tags": ["x"]}]},
    )
    async with driving(place) as driver:
        await driver.write(page.replace(records=before, fetched_at=page.fetched_at - 10))
        await driver.write(page)
    [visit] = await read(place)
    assert visit[:5] == (page.url, "DEFAULT", page.fetched_at, "FETCHED", 200)
    kept = Content.of(page) if place.has_text else Content(page.title, records=page.records)
    assert visit.content() == kept


@on(Mongo, S3, Cassandra, HBase)
async def test_bodies_are_kept_byte_for_byte(place):
    body = b"<title>T</title>" + bytes(range(256))
    async with driving(place) as driver:
        await driver.write(document("a", content=body))
    assert [page["body"] for page in await aside(place.pages)] == [body]


@on(Mongo, Kafka, Cassandra, HBase)
async def test_a_page_at_the_limit_fits_and_one_beyond_it_blocks_nothing(place, caplog):
    limit = place.bolt.store_class.largest_item
    pages = [
        document(name, text=os.urandom(size // 2).hex())
        for name, size in (("fits", limit - 2000), ("huge", limit), ("small", 10))
    ]
    async with driving(place) as driver:
        await driver.write(*pages)
    assert sorted(visit.url for visit in await read(place)) == [url("fits"), url("small")]
    assert f"{place.name} will not take {url('huge')}: it has " in caplog.text


@on(*KINDS)
def test_a_kill_in_mid_crawl_leaves_one_item_a_page(place, web, out, tmp_path):
    site = web.site(maze(100))
    gate = Gate(site)
    flux = flux_for(tmp_path, place)
    patient = ["-c", "topology.message.timeout.secs=400"]  # Longer than any server's restart.
    with Running("crawl", site.url(), "--out", out, "--flux", flux, *FAST, *patient) as crawl:
        gate.advance(40, timeout=150)
        waits = crawl.log.count(f"Waiting for {place.name}")
        place.server.kill()
        gate.open()
        crawl.wait_for_log(f"Waiting for {place.name}", waits + 1)
        place.server.start()
        crawl.finish(timeout=300)
    assert place.titles() == sorted((site.url(path), f"Title {path}") for path in site.pages)
    assert not site.repeats()
    rows = export(out)
    assert {row["status"] for row in rows.values()} == {"FETCHED"}
    if place.readable:
        visits = list(read_visits(place.name, place.config))
        assert sorted(visit.url for visit in visits) == sorted(rows)
        if place.has_text:
            assert all(visit.content().text == rows[visit.url]["text"] for visit in visits)
