import hashlib

import pytest

from bolts import ShuntBolt, StdOutIndexerBolt
from crawlkit.records import Document, Status
from crawlkit.stormcrawler.indexing import IndexerSettings, IndexMapping
from topology.settings import SettingsError

URL = "https://www.example.com/a"


def entry(metadata, config=()):
    document = Document(URL, metadata=metadata, text=" Some words ", title="Title")
    return IndexMapping(IndexerSettings.read(dict(config))).entry(document)


def test_the_usual_fields_need_no_parse_filter():
    fields = {"url": URL, "content": "Some words", "title": "Title"}
    assert entry({}) == (hashlib.sha256(URL.encode()).hexdigest(), fields, {})
    assert entry({"parse.title": ["Better"]}).fields["title"] == "Better"


def test_each_form_of_mapping():
    config = {
        "indexer.md.mapping": ["Tags", "tags[1] = second", "tags[2]=third", "og.*", "blank"],
        "indexer.url.fieldname": "",
        "indexer.text.fieldname": "body",
        "indexer.text.maxlength": 4,
        "indexer.ignore.empty.fields": True,
    }
    metadata = {"tags": ["a", "b"], "og.type": ["book"], "other": ["x"], "blank": [" "]}
    expected = {"Tags": ["a", "b"], "second": "b", "og.type": "book", "body": "Some"}
    assert entry(metadata, config).fields == expected


def test_pages_that_are_not_indexed():
    english = {"indexer.md.filter": "Lang=en"}
    assert entry({"lang": ["de", "en"]}, english)
    assert entry({"lang": ["de"]}, english) is None
    assert entry({"robots.noindex": ["true"]}) is None


@pytest.mark.parametrize(
    ("canonical", "indexed"),
    [
        ("//example.com/b", "https://example.com/b"),
        ("https://example.org/", URL),
        ("http://[", URL),
    ],
)
def test_a_canonical_url_counts_within_its_domain(canonical, indexed):
    found = entry({"canonical": [canonical]})
    assert (found.fields["url"], found.fields.get("page_url", URL)) == (indexed, URL)
    assert found.id == hashlib.sha256(URL.encode()).hexdigest()  # It overwrites no other page.


def test_metadata_can_give_the_id():
    found = entry({"sku": ["7"]}, {"indexer.md.docid": "SKU"})
    assert found.id == hashlib.sha256(b"7").hexdigest()


@pytest.mark.parametrize(
    "config",
    [{"indexer.md.mapping": "a*=b"}, {"indexer.md.mapping": "a[x]"}, {"indexer.md.filter": "a"}],
)
def test_bad_settings_are_refused(config):
    with pytest.raises(SettingsError, match=next(iter(config))):
        IndexerSettings.read(config)


async def test_printed_text_stays_in_its_column(capsys):
    bolt = StdOutIndexerBolt()
    await bolt.open()
    update = bolt.process(Document(URL, text="x" * 101, title="a\nurl\tb\x1b"))
    assert capsys.readouterr().out == f"title\ta url b \nurl\t{URL}\ncontent\t101 chars\n"
    assert update.status is Status.FETCHED


def test_only_unread_documents_are_shunted():
    documents = Document(URL), Document(URL, metadata={"parsed.by": ["html"]})
    assert [ShuntBolt().process(document).stream for document in documents] == ["tika", "default"]
