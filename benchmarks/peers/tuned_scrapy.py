"""Scrapy as someone who has profiled it would run it. Usage: tuned_scrapy.py SEEDS OUT"""

import sys
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from urllib.parse import urljoin

from lxml.etree import strip_elements
from scrapy import Request, Spider
from scrapy.crawler import CrawlerProcess
from scrapy.http import HtmlResponse, Response

# From "Broad Crawls" in Scrapy's manual, and with everything off that the job does not need.
SETTINGS = {
    "ASYNCIO_EVENT_LOOP": "uvloop.Loop",
    "CONCURRENT_REQUESTS": 100,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 8,
    "COOKIES_ENABLED": False,
    "DOWNLOAD_DELAY": 0,
    "LOG_LEVEL": "WARNING",
    "REACTOR_THREADPOOL_MAXSIZE": 20,
    "REFERER_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "RETRY_ENABLED": False,
    "ROBOTSTXT_OBEY": False,
    "SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.DownloaderAwarePriorityQueue",
    "TELNETCONSOLE_ENABLED": False,
}


class TunedSpider(Spider):
    name = "tuned"

    def __init__(self, seeds: list[str]) -> None:
        super().__init__()
        self.seeds = seeds
        # Most links are repeats. Dropping them before a Request is built is the main tuning,
        # and makes Scrapy's own filter, which hashes each Request, needless.
        self.seen = set(seeds)

    async def start(self) -> AsyncIterator[Request]:
        for seed in self.seeds:
            yield Request(seed, dont_filter=True)

    def parse(self, response: Response) -> Iterator[Request | dict[str, str]]:
        if not isinstance(response, HtmlResponse):
            return
        scope = urljoin(response.url, "/")
        base_tag = response.selector.root.find(".//base[@href]")
        base = response.url if base_tag is None else urljoin(response.url, base_tag.get("href"))
        # Two queries, because libxml2 merges the sides of a union in quadratic time.
        hrefs = response.xpath("//a/@href").getall() + response.xpath("//area/@href").getall()
        for href in dict.fromkeys(href.partition("#")[0].strip() for href in hrefs):
            try:
                url = urljoin(base, href)
            except ValueError:
                continue
            if url not in self.seen and url.startswith(scope):
                self.seen.add(url)
                yield Request(url, dont_filter=True)
        yield self.record(response)

    def record(self, response: HtmlResponse) -> dict[str, str]:
        return record(response)


def record(response: HtmlResponse) -> dict[str, str]:
    # One string from libxml2: selecting text() would build a Selector for every node.
    strip_elements(response.selector.root, "script", "style", with_tail=False)
    return {
        "url": response.url,
        "title": response.xpath("normalize-space(//title)").get(""),
        "text": response.xpath("normalize-space(/html/body)").get(""),
    }


def main(seeds: Path, out: Path, spider: type[Spider] = TunedSpider) -> None:
    process = CrawlerProcess({**SETTINGS, "FEEDS": {out: {"format": "jsonlines"}}})
    process.crawl(spider, seeds=seeds.read_text().split())
    process.start()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
