"""The code in docs/components.md runs."""

import re

import topology
from crawlkit.records import CrawlUrl, Document
from tests.command import FAST, ROOT, fetched, fluxcrawl
from tests.web import page
from topology.batching import Batcher
from topology.metrics import REGISTRY, Counter
from topology.testing import RecordingTicket

MANUAL = (ROOT / "docs/components.md").read_text()
EXAMPLES = ROOT / "configs/examples"


def test_the_manual_shows_the_example_files():
    assert f"```python\n{(EXAMPLES / 'mentions.py').read_text()}```" in MANUAL
    assert f"```yaml\n{(EXAMPLES / 'mentions.flux').read_text()}```" in MANUAL


def test_the_example_crawls(web, out):
    site = web.site({"/": page("/tea", body="Coffee"), "/tea": page(body="Oolong, more oolong")})
    flux = "--flux", EXAMPLES / "mentions.flux", "-c", "mentions.word=oolong"
    log = fluxcrawl("crawl", site.url(), "--out", out, *flux, *FAST).stderr
    assert re.findall(r"(\S+) mentions 'oolong' (\d+)", log) == [(site.url("/tea"), "2")]
    assert fetched(out) == {site.url(), site.url("/tea")}


async def test_the_snippets_work(caplog):
    names = {name: getattr(topology, name) for name in topology.__all__}
    names |= {public.__name__: public for public in (Batcher, Counter, CrawlUrl, RecordingTicket)}
    for snippet in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL):
        exec(snippet, names)
    assert REGISTRY.pop("acme_titles_total").values == {("en",): 1}
    names["test_mentions"](caplog)
    await names["test_saver"]()
    assert [output.stream for output in names["Titles"]().process(Document("url"))] == ["blank"]
    spout = names["Fixed"]()
    await spout.open()
    assert len(await spout.poll(5)) == 1
    assert await spout.exhausted()
