"""Time `fluxcrawl rank` on made-up crawl folders of two sizes, with 20 links a page.

Exit 0: the larger is ranked in under 2 GB, in about ten times the time of the smaller. 1: not so.
"""

import argparse
import asyncio
import contextlib
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.meter import Usage, measure
from crawlkit.records import Status
from crawlstore.folder import CrawlFolder, CrawlManifest
from crawlstore.pages import Content, PageWriter, Visit

LINKS_PER_PAGE, PAGES_PER_HOST, WRITERS, BATCH = 20, 1000, 2, 5000
MAX_RSS_MB, MAX_GROWTH = 2000, 15


def url_of(page: int) -> str:
    return f"https://www.site-{page // PAGES_PER_HOST}.example/articles/archive/story-{page}.html"


def targets_of(sources: np.ndarray, pages: int, chance: np.random.Generator) -> np.ndarray:
    """Distinct other pages for each: half close by, and half anywhere but mostly popular."""
    shape = len(sources), LINKS_PER_PAGE
    targets, redo = np.empty(shape, np.int64), np.full(len(sources), True)
    while redo.any():
        near = (sources[:, None] + chance.integers(1, PAGES_PER_HOST, shape)) % pages
        popular = (pages * chance.random(shape) ** 3).astype(np.int64)
        targets[redo] = np.where(chance.random(shape) < 0.5, near, popular)[redo]
        redo = (np.diff(np.sort(np.column_stack([sources, targets]))) == 0).any(axis=1)
    return targets


async def write_folder(path: Path, pages: int) -> None:
    folder, chance = CrawlFolder(path), np.random.default_rng(0)
    urls = [url_of(page) for page in range(pages)]
    with contextlib.ExitStack() as stack:
        stack.enter_context(folder.locked())
        folder.write_manifest(CrawlManifest(finished=True))
        writers = [
            stack.enter_context(contextlib.closing(PageWriter(folder.page_file("store", task))))
            for task in range(WRITERS)
        ]
        # A crawl does not fetch pages in the order of their URLs.
        for turn, sources in enumerate(
            np.array_split(chance.permutation(pages), pages // BATCH + 2)
        ):
            visits = []
            for page, targets in zip(
                sources, targets_of(sources, pages, chance).tolist(), strict=True
            ):
                links = {urls[target]: f"Story {target}" for target in targets}
                packed = Content(f"Story {page}", "Some words. " * 80, links=links).pack()
                visits.append(Visit(urls[page], "DEFAULT", 1.0, Status.FETCHED, 200, packed=packed))
            await writers[turn % WRITERS].write(visits)


def rank(pages: int) -> Usage:
    with tempfile.TemporaryDirectory(prefix="ranking-") as temporary:
        crawl, output = Path(temporary, "crawl"), Path(temporary, "output")
        print(f"Writing {pages:,} pages", file=sys.stderr)
        asyncio.run(write_folder(crawl, pages))
        command = [sys.executable, "-m", "fluxcrawl", "rank", str(crawl)]
        usage = measure(command, cwd=Path.cwd(), output=output, timeout_s=3600)
        whole = f"Pages ranked: {pages:,}. Links between them: {pages * LINKS_PER_PAGE:,}."
        if usage.exit_code or whole not in output.read_text():
            sys.exit(f"The whole graph was not ranked:\n{output.read_text()}")
    return usage


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ranking", description=__doc__)
    parser.add_argument("--pages", type=int, default=1_000_000, help="default: %(default)s")
    pages = parser.parse_args().pages
    if pages < 10 * PAGES_PER_HOST:
        parser.error(f"--pages must be at least {10 * PAGES_PER_HOST}")
    usages = {size: rank(size) for size in (pages // 10, pages)}
    print("| Pages | Links | Wall s | CPU s | Peak RSS MB |\n|---|---|---|---|---|")
    for size, usage in usages.items():
        figures = f"{usage.wall_s:.1f} | {usage.cpu_s:.1f} | {usage.peak_rss_mb:.0f}"
        print(f"| {size:,} | {size * LINKS_PER_PAGE:,} | {figures} |")
    small, large = usages.values()
    growth = large.wall_s / small.wall_s
    print(f"\nTen times the graph takes {growth:.1f} times as long (target: {MAX_GROWTH} at most).")
    return 0 if large.peak_rss_mb < MAX_RSS_MB and growth <= MAX_GROWTH else 1


if __name__ == "__main__":
    sys.exit(main())
