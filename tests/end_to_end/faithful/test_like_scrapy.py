"""Spiders of the shapes that Scrapy's tutorial teaches give the same records in both crawlers."""

import json
import subprocess
import sys
import textwrap

import pytest

import fluxcrawl
from tests.web import Reply, redirect

# What follows the first line of `parse`, in Scrapy's words. `PORT` has all that a port changes.
QUOTES = """
for box in response.css("div.quote"):
    yield {
        "words": box.css("span.text::text").get(),
        "by": box.css("span small::text").get(),
        "tags": box.xpath("div/a[@class='tag']/text()").getall(),
    }
"""
SPIDERS = {
    "next page": QUOTES
    + """
if (further := response.css("li.next a::attr(href)").get()) is not None:
    yield scrapy.Request(response.urljoin(further), callback=self.parse)
""",
    "selected links": QUOTES
    + """
for link in response.css("li.next a"):
    yield response.follow(link, self.parse)
""",
    "authors": """
yield from response.follow_all(response.css(".author + a"), self.author)
yield from response.follow_all(response.css("li.next a::attr(href)"), callback=self.parse)
""",
}
AUTHOR = """
yield {part: response.css(f".author-{part}::text").get(default="").strip() for part in PARTS}
"""
PORT = {"self.": "", "callback=": "then=", "scrapy.Request": "response.follow"}


def quotes_site(web):
    names = ["Zoë Ångström", "O'Neil & Co", "李白", "Ann"]
    pages = {}
    for number in range(1, 6):
        boxes = "".join(
            f"""<div class="quote"><span class="text">“Saying {number}.{n} &lt;{name}&gt;”</span>
            <span>by <small class="author">{name}</small> <a href="/author/{n}">(about)</a></span>
            <div class="tags">{f'<a class="tag" href="/tag/{n}/">t&#233;{n}</a>' * n}</div></div>"""
            for n, name in enumerate(names)
        )
        further = f'<li class="next"><a href="../{number + 1}/">Next</a></li>' * (number < 5)
        pages[f"/page/{number}/"] = Reply(f'<!doctype html>{boxes}<ul class="pager">{further}</ul>')
    for n, name in enumerate(names):
        pages[f"/author/{n}"] = redirect(f"/author/{n}/")
        pages[f"/author/{n}/"] = Reply(
            f'<h3 class="author-title">{name}\n </h3><p class="author-bio">\r\n Born {n}.</p>'
        )
    return web.site(pages)


@pytest.mark.parametrize("name", SPIDERS)
def test_a_ported_spider_gives_scrapys_records(web, tmp_path, name):
    seed = quotes_site(web).url("/page/1/")
    bodies = {"parse": SPIDERS[name], "author": AUTHOR}
    methods = "".join(
        f"def {function}(self, response):{textwrap.indent(body, '    ')}"
        for function, body in bodies.items()
    )
    head = "PARTS = 'title', 'bio', 'missing'\n"
    spider = f"class Spider(scrapy.Spider):\n    name, start_urls = 'q', [{seed!r}]\n"
    (tmp_path / "theirs.py").write_text(
        f"import scrapy\n{head}{spider}{textwrap.indent(methods, '    ')}"
    )
    ported = methods.replace("self, ", "")
    for old, new in PORT.items():
        ported = ported.replace(old, new)
    (tmp_path / "ours.py").write_text(head + ported)
    quiet = "-s", "TELNETCONSOLE_ENABLED=0", "-s", "REMOTE_CONTROL_ENABLED=0"
    command = sys.executable, "-m", "scrapy", "runspider", "theirs.py", "-O", "items.json", *quiet
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    config = {"crawl.parse": f"{tmp_path}/ours.py:parse", "fetcher.server.delay": 0}

    ours = list(fluxcrawl.crawl(seed, tmp_path / "out", config=config).records())

    theirs = json.loads((tmp_path / "items.json").read_text())
    assert len(ours) == (4 if name == "authors" else 20)
    assert sorted(ours, key=str) == sorted(theirs, key=str)
