"""Scrapy as its manual teaches it, with `LinkExtractor`. Usage: stock_scrapy.py SEEDS OUT"""

import sys
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from scrapy import Request, Spider
from scrapy.crawler import CrawlerProcess
from scrapy.http import HtmlResponse, Response
from scrapy.linkextractors import LinkExtractor
from tuned_scrapy import SETTINGS, record


class StockSpider(Spider):
    name = "stock"

    def __init__(self, seeds: list[str]) -> None:
        super().__init__()
        self.seeds = seeds
        self.links = LinkExtractor(allow_domains={urlsplit(seed).netloc for seed in seeds})

    async def start(self) -> AsyncIterator[Request]:
        for seed in self.seeds:
            yield Request(seed)  # `start_urls` bypass the filter, and would be fetched twice.

    def parse(self, response: Response) -> Iterator[Request | dict[str, str]]:
        if isinstance(response, HtmlResponse):
            yield from response.follow_all(self.links.extract_links(response))
            yield record(response)


def main(seeds: Path, out: Path) -> None:
    process = CrawlerProcess({**SETTINGS, "FEEDS": {out: {"format": "jsonlines"}}})
    process.crawl(StockSpider, seeds=seeds.read_text().split())
    process.start()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
