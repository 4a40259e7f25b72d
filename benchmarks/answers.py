"""Crawl the manuals, then check `rank` against networkx and `search` against a list.

Exit 0: the ranks agree and every question is answered. 1: not so. 2: it cannot run here.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import can_ada

from benchmarks import namespace, site
from benchmarks.prerequisites import SetupError, require_modules
from benchmarks.questions import QUESTIONS

TOLERANCE = 1e-6
PLACES = 3


def fluxcrawl(*arguments: object) -> list[dict]:
    command = [sys.executable, "-m", "fluxcrawl", *map(str, arguments)]
    output = subprocess.check_output(command, stdin=subprocess.DEVNULL)
    return [json.loads(line) for line in output.splitlines()]


def graph_of_files(served: site.Site) -> dict[str, set[str]]:
    """Every HTML file that links lead to from the seeds, with the others that it links to."""
    from selectolax.lexbor import LexborHTMLParser

    graph: dict[str, set[str]] = {}
    waiting = served.seeds
    while waiting:
        if (url := waiting.pop()) in graph:
            continue
        links = set()
        for node in LexborHTMLParser(served.html(url)).css("a[href], area[href]"):
            with contextlib.suppress(ValueError):
                links.add((can_ada.parse(url) + (node.attrs["href"] or "")).href.split("#")[0])
        graph[url] = {link for link in links - {url} if served.source(link)}
        waiting += graph[url]
    return graph


def ranks_agree(served: site.Site, out: Path) -> bool:
    import networkx

    graph = networkx.DiGraph(graph_of_files(served))
    expected = networkx.pagerank(graph, alpha=0.85, tol=1e-14, max_iter=1000)
    ours = {row["url"]: row["score"] for row in fluxcrawl("rank", out, "--json")}
    if differing := sorted(ours.keys() ^ expected.keys()):
        print(f"{len(differing)} pages are in only one of the graphs, such as {differing[:5]}.")
        return False
    worst = max(abs(score - expected[url]) for url, score in ours.items())
    size = f"{len(graph):,} pages and {graph.number_of_edges():,} links"
    print(f"On {size}, the largest difference from networkx is {worst:.1e}.")
    return worst <= TOLERANCE


def all_answered(served: site.Site, out: Path, shards: int) -> bool:
    fluxcrawl("index", out, "-c", f"search.shards={shards}")
    base = dict(zip(site.MANUALS, served.folders, strict=True))
    print("\n| Query | Place | First result |\n|---|---|---|")
    answered = 0
    for query, answers in QUESTIONS.items():
        right = {f"{base[manual]}{page}.html" for manual in answers for page in answers[manual]}
        urls = [hit["url"] for hit in fluxcrawl("search", out, query, "--json", "--limit", 50)]
        place = next((place for place, url in enumerate(urls, 1) if url in right), None)
        answered += (found := place is not None and place <= PLACES)
        shown = place if found else f"**{place or 'over 50'}**"
        print(f"| {query} | {shown} | {urls[0].split('/', 3)[3] if urls else ''} |")
    print(f"\n{answered} of {len(QUESTIONS)} have an answer in the top {PLACES}.")
    return answered == len(QUESTIONS)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.answers", description=__doc__)
    parser.add_argument("--shards", type=int, default=1, help="of the index (default: 1)")
    parser.add_argument("--out", type=Path, help="keep the crawl in this new folder")
    arguments = parser.parse_args()
    if arguments.out and arguments.out.exists():
        parser.error(f"{arguments.out} exists already")
    require_modules("networkx", "selectolax", "tantivy")
    namespace.enter()
    with site.serve() as served, tempfile.TemporaryDirectory(prefix="answers-") as temporary:
        out = arguments.out or Path(temporary, "crawl")
        fast = "-c", "fetcher.server.delay=0", "-c", "fetcher.threads.per.queue=8"
        fluxcrawl("crawl", *served.seeds, "--out", out, *fast)
        verdicts = ranks_agree(served, out), all_answered(served, out, arguments.shards)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SetupError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
