"""The least a Python crawler can do: no robots.txt, archive, retries or durable state.

It shows what the libraries alone cost. Usage: bare_loop.py SEEDS OUT
"""

import asyncio
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import aiohttp
import can_ada
import uvloop
from selectolax.lexbor import LexborHTMLParser
from yarl import URL

CONNECTIONS_PER_HOST = 8


def links(url: str, tree: LexborHTMLParser) -> Iterator[str]:
    base = can_ada.parse(url)
    if base_tag := tree.head.css_first("base[href]"):
        base += base_tag.attrs["href"]
    hrefs = (node.attrs["href"] or "" for node in tree.css("a[href], area[href]"))
    for href in dict.fromkeys(href.partition("#")[0] for href in hrefs):
        try:
            yield (base + href).href
        except ValueError:
            continue


def record(url: str, tree: LexborHTMLParser) -> str:
    tree.strip_tags(["script", "style"])
    title = tree.css_first("title")
    text = tree.body.text(separator=" ", strip=True) if tree.body else ""
    return json.dumps({"url": url, "title": title.text() if title else "", "text": text}) + "\n"


async def crawl(seeds: list[str], out: TextIO) -> None:
    scope = tuple(f"{can_ada.parse(seed).origin}/" for seed in seeds)
    seen = set(seeds)

    async def visit(url: str) -> None:
        async with session.get(URL(url, encoded=True)) as response:
            body = await response.read()
        if response.status != 200 or response.content_type != "text/html":
            return
        tree = LexborHTMLParser(body)
        for link in links(url, tree):
            if link not in seen and link.startswith(scope):
                seen.add(link)
                visits.create_task(visit(link))
        out.write(record(url, tree))

    # The connector's waiting line for each host is the only queue.
    connector = aiohttp.TCPConnector(limit=0, limit_per_host=CONNECTIONS_PER_HOST)
    async with aiohttp.ClientSession(connector=connector) as session, asyncio.TaskGroup() as visits:
        for seed in seeds:
            visits.create_task(visit(seed))


def main(seeds: Path, out: Path) -> None:
    with out.open("w", encoding="utf-8") as file:
        uvloop.run(crawl(seeds.read_text().split(), file))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
