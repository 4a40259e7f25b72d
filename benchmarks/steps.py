"""What follows a crawl: each export, and `index`. Each step comes with a check of its output."""

import base64
import csv
import gzip
import json
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import verify
from benchmarks.expected import Page
from benchmarks.features import EXTRACTOR, MOST_PAGES
from benchmarks.meter import measure
from benchmarks.race import FailedRun
from benchmarks.site import Site

TIMEOUT_S = 300
SEARCHES = 3


class Cost(NamedTuple):
    cpu_s: float
    peak_rss_mb: float  # Of the largest process.


@dataclass(frozen=True)
class Crawled:
    """A finished crawl, and the truth about its site."""

    site: Site
    expected: Mapping[str, Page]
    not_found: set[str]  # The URLs that the server answered with 404.
    program: Sequence[str]
    folder: Path

    @classmethod
    def just_now(
        cls, site: Site, expected: Mapping[str, Page], program: Sequence[str], folder: Path
    ) -> "Crawled":
        """The server's log must still be that of this crawl."""
        unlinked = "/robots.txt", "/sitemap.xml"
        failed = (request for request in site.log.read() if request.status == 404)
        not_found = {request.url for request in failed if request.path not in unlinked}
        return cls(site, expected, not_found, program, folder)


@dataclass(frozen=True)
class Step:
    name: str
    options: str  # Of `fluxcrawl export`, which the path of the output follows.
    output: str
    faults: Callable[[Path, Crawled], list[str]]
    query: str = ""  # For the same export from a service, if that has it.


def rows_of(file: Path) -> Iterable[dict[str, Any]]:
    match file.suffix:
        case ".parquet":
            import pyarrow.parquet

            return pyarrow.parquet.read_table(file).to_pylist()
        case ".csv":
            csv.field_size_limit(1 << 30)
            with file.open(newline="", encoding="utf-8") as lines:
                return list(csv.DictReader(lines))
        case ".json":
            return json.loads(file.read_bytes())
        case ".gz":
            return map(json.loads, gzip.decompress(file.read_bytes()).splitlines())
    return map(json.loads, file.read_bytes().splitlines())


def _pages(file: Path, crawl: Crawled) -> list[str]:
    rows = [row for row in rows_of(file) if row["url"] in crawl.expected]
    return verify.titles_and_text(rows, crawl.expected)


def _records(file: Path, crawl: Crawled) -> list[str]:
    return verify.filled(list(rows_of(file)), {"title": MOST_PAGES}, len(crawl.expected))


def _links(file: Path, crawl: Crawled) -> list[str]:
    targets = {row["target"] for row in rows_of(file)} | set(crawl.site.seeds)
    return verify.fault("pages that no link leads to", crawl.expected.keys() - targets)


def _broken_links(file: Path, crawl: Crawled) -> list[str]:
    rows = list(rows_of(file))
    listed = {row["url"] for row in rows if row.get("kind") != "fragment"}
    fragments = {row["url"] for row in rows} - listed
    made_up = [url for url in fragments if _has_place(crawl, *url.split("#", 1))]
    return [
        *verify.fault("broken links missing or made up", crawl.not_found ^ listed),
        *verify.fault("fragments that do exist", made_up),
    ]


def _has_place(crawl: Crawled, url: str, name: str) -> bool:
    attribute = rf"""\b(?:id|<a name)=["']?{re.escape(name)}["' >]"""
    return bool(re.search(attribute.encode(), crawl.site.html(url) or b""))


def _report(file: Path, crawl: Crawled) -> list[str]:
    text = file.read_text(encoding="utf-8")
    largest = max(crawl.expected, key=lambda url: len(crawl.site.html(url) or b""))
    faults = [] if f'href="{largest}"' in text else [f"{largest} is not among the largest pages"]
    if f"<b>{len(crawl.not_found):,}</b> Broken links" not in text:
        faults.append(f"it does not count {len(crawl.not_found):,} broken links")
    return faults


def _raw(file: Path, crawl: Crawled) -> list[str]:
    return _same_bytes((base64.b64decode(row["content"]) for row in rows_of(file)), crawl)


def _mirror(root: Path, crawl: Crawled) -> list[str]:
    return _same_bytes((file.read_bytes() for file in root.rglob("*.html")), crawl)


def _same_bytes(bodies: Iterable[bytes], crawl: Crawled) -> list[str]:
    written = Counter(map(hash, bodies))
    served = {url: hash(crawl.site.html(url)) for url in crawl.expected}
    missing = Counter(served.values()) - written
    return verify.fault("pages not as served", [url for url in served if served[url] in missing])


def _markdown(root: Path, crawl: Crawled) -> list[str]:
    files = [{"markdown": file.read_bytes()} for file in root.rglob("*.md")]
    return verify.filled(files, {"markdown": MOST_PAGES}, len(crawl.expected))


def _chunks(file: Path, crawl: Crawled) -> list[str]:
    by_page = {row["url"]: row for row in map(json.loads, file.read_bytes().splitlines())}
    return verify.filled(list(by_page.values()), {"markdown": MOST_PAGES}, len(crawl.expected))


def unfound(search: Callable[[str], Iterable[str]], expected: Mapping[str, Page]) -> list[str]:
    """Search for the titles of a few pages from all over the site. `search` gives URLs."""
    titles = Counter(page.title for page in expected.values())
    plain = [
        (url, page.title)
        for url, page in sorted(expected.items())
        if titles[page.title] == 1 and re.fullmatch(r"[A-Za-z ]{20,}", page.title)
    ]
    sample = plain[:: len(plain) // SEARCHES + 1]
    missed = [url for url, title in sample if url not in search(f'title:"{title}"')]
    return verify.fault("pages not found by their title", missed)


def _index(folder: Path, crawl: Crawled) -> list[str]:
    def search(query: str) -> list[str]:
        command = [*crawl.program, "search", "--json", str(folder), query]
        found = subprocess.run(command, capture_output=True, check=False).stdout
        return [json.loads(line)["url"] for line in found.splitlines()]

    return unfound(search, crawl.expected)


INDEX = Step("index", "", "crawl", _index)
REPORT = Step("report", "-o", "report.html", _report)
RAW = Step("export --raw", "--raw -o", "raw.jsonl", _raw)
MIRROR = Step("export --mirror", "--mirror", "mirror", _mirror)
STEPS = [
    Step("export, JSON lines", "-o", "pages.jsonl", _pages, "format=jsonl"),
    Step("export, gzipped", "-o", "pages.jsonl.gz", _pages),
    Step("export, JSON", "-o", "pages.json", _pages, "format=json"),
    Step("export, CSV", "-o", "pages.csv", _pages, "format=csv"),
    Step("export, Parquet", "-o", "pages.parquet", _pages, "format=parquet"),
    Step(
        "export --records",
        f"--records {EXTRACTOR} -o",
        "records.jsonl",
        _records,
        f"records={EXTRACTOR}",
    ),
    Step("export --links", "--links -o", "links.jsonl", _links),
    Step("export --broken-links", "--broken-links -o", "broken.jsonl", _broken_links),
    Step("export --since", "--since 1d -o", "changes.jsonl", _pages),
    Step("export --markdown", "--markdown", "markdown", _markdown),
    Step("export --chunks", "--chunks --no-link-targets -o", "chunks.jsonl", _chunks),
    RAW,
    MIRROR,
    REPORT,
    INDEX,
]


def run_step(step: Step, crawl: Crawled, *, check: bool = True) -> Cost:
    with tempfile.TemporaryDirectory(prefix="benchmark-step-") as temporary:
        home = Path(temporary)
        out, log = home / step.output, home / "output.log"
        if step is INDEX:
            shutil.copytree(crawl.folder, out)  # So that each run starts with no index.
            arguments = ["index", str(out)]
        else:
            command = "report" if step is REPORT else "export"
            arguments = [command, str(crawl.folder), *step.options.split(), str(out)]
        usage = measure([*crawl.program, *arguments], cwd=home, output=log, timeout_s=TIMEOUT_S)
        if usage.exit_code:
            raise FailedRun(f"exit code {usage.exit_code}\n{log.read_text()}")
        if check and (faults := step.faults(out, crawl)):
            raise FailedRun("\n".join(faults))
    return Cost(usage.cpu_s, usage.peak_rss_mb)
