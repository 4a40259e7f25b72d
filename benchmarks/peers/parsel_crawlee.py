"""Crawlee's `ParselCrawler`, with its storage in memory. Usage: parsel_crawlee.py SEEDS OUT"""

import json
import sys
from pathlib import Path
from typing import TextIO

import uvloop
from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler, ParselCrawlingContext
from crawlee.storage_clients import MemoryStorageClient
from lxml.etree import strip_elements

CONNECTIONS = 24  # Crawlee has no limit for each host, so it gets that of three hosts.


async def crawl(seeds: list[str], out: TextIO) -> None:
    crawler = ParselCrawler(
        storage_client=MemoryStorageClient(),
        # Left to itself it starts lower, and holds back on a busy machine.
        concurrency_settings=ConcurrencySettings(
            min_concurrency=CONNECTIONS,
            desired_concurrency=CONNECTIONS,
            max_concurrency=CONNECTIONS,
        ),
        max_request_retries=0,
        use_session_pool=False,
        retry_on_blocked=False,
        ignore_http_error_status_codes=[404],  # Or each broken link costs a logged traceback.
        configure_logging=False,
    )

    @crawler.router.default_handler
    async def visit(context: ParselCrawlingContext) -> None:
        response, page = context.http_response, context.selector
        if response.status_code != 200 or "text/html" not in response.headers["content-type"]:
            return
        await context.enqueue_links(selector="a")
        await context.enqueue_links(selector="area")
        strip_elements(page.root, "script", "style", with_tail=False)
        row = {
            "url": context.request.url.partition("#")[0],
            "title": page.xpath("normalize-space(//title)").get(""),
            "text": page.xpath("normalize-space(/html/body)").get(""),
        }
        out.write(json.dumps(row) + "\n")

    await crawler.run(seeds)


def main(seeds: Path, out: Path) -> None:
    with out.open("w", encoding="utf-8") as file:
        uvloop.run(crawl(seeds.read_text().split(), file))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
