"""JSON-LD, microdata, and a page's author and date."""

import datetime

import msgspec

from crawlkit.parsing.settings import ContentSettings
from crawlkit.parsing.structured_data.document_fields import with_structured_data
from crawlkit.parsing.tree import parse_tree
from crawlkit.records import Document
from tests.fuzz import target

URL = "http://a.test/"
SCRIPT = b"<script type=application/ld+json>"


@target(
    SCRIPT + b'/*<![CDATA[*/{"author": [{"@id": "a"}, "B"], "datePublished": "2024-03-05",}',
    SCRIPT + b'// <!--\n[{"@graph": [{"@type": ["Article"], "mainEntity": {"a": "\\ud800\\d"}}]}]',
    b"<p itemscope itemref=a itemid=b><a itemprop='author url' href=c>C</a><p id=a itemprop=d>e",
    b"<meta property=og:image content=a><h1>T</h1>By A<time>5. Mai 2024</time><p class=author>B",
)
def structured_data(data):
    """Whatever is found can be stored."""
    tree = parse_tree(data.decode(errors="replace"))
    document = with_structured_data(Document(URL), tree, URL, ContentSettings(structured_data=True))
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(document), type=Document) == document
    assert not document.date or datetime.date.fromisoformat(document.date)
