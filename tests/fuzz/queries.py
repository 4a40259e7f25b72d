import atexit
import functools
import tempfile
from pathlib import Path

from crawlkit.records import Document
from crawlstore.folder import CrawlFolder
from crawlstore.search.indexer import Indexer
from crawlstore.search.layout import plan, publish
from crawlstore.search.scorers import HtmlScorer
from crawlstore.search.searching import search
from crawlstore.search.settings import SearchSettings
from crawlstore.search.shards import locked
from crawlstore.search.syntax import QueryError
from tests.fuzz import target

TEXTS = "Create an index in C++ with std::vector", "数据库索引优化 backup", "café's dump, restore"


@functools.cache
def _folder():
    place = tempfile.TemporaryDirectory()
    atexit.register(place.cleanup)
    folder, scorers = CrawlFolder(Path(place.name)), [HtmlScorer()]
    with locked(folder):
        layout = plan(folder, SearchSettings(), scorers)
        indexer = Indexer(folder, layout, scorers, whole=True)
        for number, text in enumerate(TEXTS):
            indexer.add(Document(f"http://a.example/{number}", text=text, language="en"))
        indexer.shards.commit()
        indexer.close()
        publish(folder, layout)
    return folder


def _found(query):
    try:
        total, hits = search(_folder(), query)
    except QueryError as error:
        str(error).encode()
        return None
    assert total == len(hits)
    for hit in hits:
        assert all(0 <= start < end <= len(hit.snippet) for start, end in hit.highlights)
    return {hit.url for hit in hits}


@target(
    b'"create an" index -sqlite title:x OR std::vector C++',
    b"backup OR dump AND host:a.example lang:en-US -site:*.b.example",
    "数据库优化 “café's” http://a.example/1".encode(),
)
def search_query(data):
    query = data.decode(errors="surrogateescape")  # As in an argument of the command.
    if found := _found(query):
        assert (_found(f"{query} -backup") or set()) <= found - {"http://a.example/1"}
