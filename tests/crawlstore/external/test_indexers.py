"""The search servers as StormCrawler's indexers, with its class names and its schemas."""

import asyncio
import json

import pytest
import yaml

import bolts
from crawlstore.database import StoreError
from tests.command import FAST, fluxcrawl
from tests.crawlstore.external.driving import deletion, document, driving, url
from tests.crawlstore.external.servers import OpenSearch, Solr, aside, http, on
from tests.web import Reply, page
from topology.components import settings_class

ID_KEY = '<uniqueKey>id</uniqueKey>\n  <field name="id" type="string" required="true"/>'
URL_KEY = '<uniqueKey>url</uniqueKey><field name="url" type="string"/>'
ANY_FIELD = '<dynamicField name="*" type="text_general"/>'
ONLY_TEXT = [(ID_KEY, URL_KEY + ANY_FIELD), ('name="*_', 'name="*_unused')]
"""A schema of the shape that StormCrawler ships."""


def indexing_flux(place):
    def bolt(name, class_name):
        return {"id": name, "className": f"org.apache.stormcrawler.{class_name}"}

    def stream(source, target, name="default"):
        return {"from": source, "to": target, "grouping": {"type": "SHUFFLE", "streamId": name}}

    shelf = {"each": "li", "fields": {"name": "b", "sold.on": "i"}}
    return {
        "config": place.config | {"extractors": {"shelf": shelf}, "crawl.scope": "host"},
        "spouts": [bolt("spout", "urlfrontier.Spout")],
        "bolts": [
            bolt("fetcher", "bolt.FetcherBolt"),
            bolt("parse", "bolt.JSoupParserBolt"),
            bolt("index", f"{place.name}.bolt.IndexerBolt"),
            bolt("status", "urlfrontier.StatusUpdaterBolt"),
            bolt("deleter", f"{place.name}.bolt.DeletionBolt"),
        ],
        "streams": [
            *(stream("spout", "fetcher"), stream("fetcher", "parse"), stream("parse", "index")),
            *(stream(source, "status", "status") for source in ("fetcher", "parse", "index")),
            stream("status", "deleter", "deletion"),
        ],
    }


@on(Solr, OpenSearch)
def test_an_indexer_reports_its_pages_and_keeps_their_records(place, web, tmp_path):
    if place.name == "opensearch":  # An index that guesses dates, as StormCrawler's does.
        http(place.index, "PUT", {"settings": {"number_of_replicas": 0}})
    site = web.site()
    site.pages |= {
        "/": page("/a", "/quiet", body="<li><b>Tea</b><i>2024-01-02</i>"),
        "/a": page(body="<li><b>Jam</b><i>never</i><li><b>Rye</b>"),
        "/quiet": Reply('<meta name="robots" content="noindex"><title>Quiet</title>'),
    }
    (tmp_path / "t.flux").write_text(yaml.safe_dump(indexing_flux(place)))
    crawl = ["crawl", site.url(), "--flux", "t.flux", *FAST]

    log = fluxcrawl(*crawl, cwd=tmp_path).stderr

    assert "no status" not in log
    assert "3 fetched" in log
    pages = {page["url"]: page for page in place.pages()}
    assert pages.keys() == {site.url(), site.url("/a")}
    records = pages[site.url("/a")]["records"]
    if place.name == "solr":
        records = json.loads(*records)
        found = [page["url"] for page in place.search("records_shelf_name_txt:rye")]
    else:
        hits = json.loads(http(f"{place.index}/_search?q=records.shelf.name:rye"))["hits"]["hits"]
        found = [hit["_source"]["url"] for hit in hits]
    assert records == {"shelf": [{"name": "Jam", "sold_on": "never"}, {"name": "Rye"}]}
    assert found == [site.url("/a")]

    site.pages["/a"] = Reply("gone", 410)
    fluxcrawl(*crawl, "--out", "again", cwd=tmp_path)
    assert [page["url"] for page in place.pages()] == [site.url()]


@on(Solr)
async def test_a_schema_with_the_url_as_its_key_keeps_each_page(place):
    await aside(place.create, *ONLY_TEXT)
    odd, named = "a?b=${c},d\\e", {"canonical": [url("main")]}
    async with driving(place) as driver:
        await driver.write(document(odd, "New"), document("copy", metadata=named), document("x"))
        await driver.write(document(odd, "Old", age_s=10), document("main", "Main"), deletion("x"))
    titles = [(url(odd), "New"), (url("copy"), "Title"), (url("main"), "Main")]
    assert await aside(place.titles) == titles
    [copy] = await aside(place.search, "canonical_url:*")
    assert (copy["url"], copy["canonical_url"]) == (url("copy"), [url("main")])


@on(Solr)
async def test_two_tasks_fill_a_new_core_that_has_an_update_log(place):
    log = "<updateHandler><updateLog/></updateHandler></config>"
    version = '<field name="_version_" type="plong" indexed="false" stored="false"/>'
    await aside(place.create, ("</config>", log), (ID_KEY, ID_KEY + version))
    async with driving(place) as first, driving(place) as second:
        await asyncio.gather(first.write(document("a", "New")), second.write(document("b")))
        await second.write(document("a", "Old", age_s=10), deletion("b"))
        await first.write(document("b", "Late"))
    assert await aside(place.titles) == [(url("a"), "New")]


@on(Solr)
async def test_a_page_is_found_without_a_commit_by_the_user(place):
    async with driving(place) as driver:
        await driver.write(document("a", "1984"), document("b", "Green tea"))
    async with asyncio.timeout(60):
        while not (found := await aside(place.search, "title:tea")):
            await asyncio.sleep(0.1)
    assert [page["url"] for page in found] == [url("b")]


@on(Solr)
async def test_a_value_that_solr_refuses_blocks_nothing(place, caplog):
    await aside(place.create, (ID_KEY, ID_KEY + '<field name="title" type="plong"/>'))
    async with driving(place) as driver:
        await driver.write(document("a", "1"), document("b", "words"), document("c", "3"))
    await aside(http, f"{place.core}/update?commit=true")
    assert [page["url"] for page in await aside(place.search, "*:*")] == [url("a"), url("c")]
    assert f"solr will not take {url('b')}: " in caplog.text


@on(Solr)
@pytest.mark.parametrize(
    ("changes", "suffix", "cause"),
    [
        ([('"text_general"', '"words"')], "", "its schema needs the fields content, title, url"),
        ([(ID_KEY, ID_KEY + '<field name="n" type="pint" required="true"/>')], "", "every page"),
        ([], "-absent", "there is no core or collection at http://127.0.0.1"),
    ],
)
async def test_a_core_that_can_take_no_page_stops_the_crawl(place, changes, suffix, cause):
    await aside(place.create, *changes)
    with pytest.raises(StoreError, match=cause):
        async with driving(place, {"solr.indexer.url": place.core + suffix}) as driver:
            await driver.write(document("a"))


@on(Solr)
async def test_a_page_of_a_later_format_is_not_replaced(place):
    await aside(place.create, *ONLY_TEXT)
    later = {"url": url("a"), "fluxcrawl_format_i": 2}
    await aside(http, f"{place.core}/update?commit=true", "POST", [later])
    with pytest.raises(StoreError, match="Upgrade fluxcrawl"):
        async with driving(place) as driver:
            await driver.write(document("a"))


@pytest.mark.parametrize(
    ("given", "urls"),
    [
        ("search", ["http://search:9200"]),
        ("a:9201; b", ["http://a:9201", "http://b:9200"]),
        (["[::1]", "https://c"], ["http://[::1]:9200", "https://c"]),
    ],
)
def test_stormcrawlers_short_addresses_are_read(given, urls):
    settings = settings_class(bolts.OpenSearchBolt).read({"opensearch.indexer.addresses": given})
    assert settings.addresses == urls
