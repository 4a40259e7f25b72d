"""`fluxcrawl rank`: the PageRank of every page, or one page's with the links behind it."""

import argparse
import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from crawlkit.urls import address_of, mark_of, method_of, normalize
from crawlstore.folder import CrawlFolder
from crawlstore.graph.links import LinkDatabase, LinkedPage
from crawlstore.graph.ranks import Ranks, save_ranks
from crawlstore.processing.links import Links
from crawlstore.processing.runs import process_folder
from fluxcrawl import results
from fluxcrawl.cli import logs
from fluxcrawl.cli.commands import options
from fluxcrawl.errors import CommandError, UsageError

SHOWN = 20


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, "rank", "compute PageRank and show the best pages; or one URL's links", run
    )
    add = parser.add_argument
    add("directory", type=Path, metavar="DIR", help="a crawl folder")
    add("url", nargs="?", metavar="URL", help="show the links to and from this page")
    add(
        "--limit",
        type=options.at_least(1),
        metavar="N",
        help=f"how many to show (default: {SHOWN}, or all with --json)",
    )
    add("--json", action="store_true", help="print one JSON object for each page")
    add("--prioritize", action="store_true", help="fetch the best-linked waiting URLs first")


def run(args: argparse.Namespace) -> None:
    folder, url = results.open_folder(args.directory), args.url and normalize(args.url)
    if args.url is not None and not url:
        raise UsageError(f"{args.url} is not a URL such as https://example.com/.")
    url = url and url + mark_of(args.url)
    several_crawls = _rank(folder, prioritize=args.prioritize) > 1
    limit = args.limit or (None if args.json else SHOWN)
    with contextlib.closing(Ranks(folder.ranks)) as ranks:
        pages = _linked(folder, ranks, url) if url else _best(ranks, limit)
        for page in pages:
            for line in [json.dumps(page)] if args.json else _lines(page, limit, several_crawls):
                print(logs.printable(line))


def _rank(folder: CrawlFolder, *, prioritize: bool) -> int:
    """Returns the number of crawls."""
    # numpy takes a while to import, which `fluxcrawl --help` should not.
    from crawlstore.graph.pagerank import Ranking, read_crawls
    from fluxcrawl.crawling import priorities

    frontier = folder.frontier() if prioritize else None
    if prioritize and not (frontier and frontier.is_dir()):
        raise UsageError(f"--prioritize needs an embedded frontier, and {folder.path} has none.")
    rankings = {crawl_id: Ranking(crawl) for crawl_id, crawl in read_crawls(folder).items()}
    save_ranks(folder.ranks, rankings)
    pages, links = (
        sum(map(len, rankings.values())),
        sum(ranking.link_count for ranking in rankings.values()),
    )
    logs.say(f"Pages ranked: {pages:,}. Links between them: {links:,}.")
    if frontier:
        logs.say(f"Waiting URLs given a priority: {priorities.prioritize(frontier, rankings):,}.")
    return len(rankings)


def _best(ranks: Ranks, limit: int | None) -> Iterator[dict[str, Any]]:
    for rank in ranks.best(limit):
        yield _named(rank.url) | {"score": rank.score, "crawl_id": rank.crawl_id}


def _linked(folder: CrawlFolder, ranks: Ranks, url: str) -> Iterator[dict[str, Any]]:
    process_folder(folder, [Links()])
    with contextlib.closing(LinkDatabase(folder.links)) as links:
        if not (crawl_ids := links.crawls_with(url)):
            raise CommandError(f"{url} was not fetched, and no page links to it.")
        for crawl_id in crawl_ids:
            page = links.page_for(url, crawl_id)
            rank = ranks.of(page, crawl_id)
            yield _named(page) | {
                "score": rank.score if rank else None,
                "crawl_id": crawl_id,
                "inlinks": list(map(_other_end, links.inlinks(page, crawl_id))),
                "outlinks": list(map(_other_end, links.outlinks(page, crawl_id))),
            }


def _named(link: str) -> dict[str, Any]:
    mark = mark_of(link)
    return {"url": address_of(link)} | ({"request_id": mark[1:]} if mark else {})


def _other_end(link: LinkedPage) -> dict[str, Any]:
    return _named(link.url) | {"anchor": link.anchor}


def _shown(page: dict[str, Any]) -> str:
    method = method_of(f"#{page.get('request_id')}")
    return f"{page['url']} ({method})" if method else str(page["url"])


def _lines(page: dict[str, Any], limit: int | None, several_crawls: bool) -> Iterator[str]:
    score = "not a page" if page["score"] is None else f"{page['score']:.8f}"
    yield f"{score}  {_shown(page)}" + f"  (crawl {page['crawl_id']})" * several_crawls
    for key in ("inlinks", "outlinks") if "inlinks" in page else ():
        yield ""
        yield f"{key.title()}: {len(page[key]):,}"
        yield from (f"  {_shown(link)}  {link['anchor']}".rstrip() for link in page[key][:limit])
        if limit and len(page[key]) > limit:
            yield f"  and {len(page[key]) - limit:,} more"
