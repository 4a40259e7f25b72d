"""Scores our main text and trafilatura's against public references, and times both.

    python -m benchmarks.main_text WCXB [--split test] [--articles FOLDER] [--snippets FOLDER]

`docs/main-content.md` names the data sets. Times are CPU times from HTML to text; ours
include the links and the whole text, which the parser always reads.
"""

import argparse
import gzip
import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import turbohtml
from turbohtml import Element

from crawlkit.parsing.html import parse_html
from crawlkit.parsing.main_content import main_content
from crawlkit.parsing.text import text_of, tidy
from crawlkit.parsing.tree import parse_tree

Extractor = Callable[[str], str]


class Sample(NamedTuple):
    name: str
    group: str
    html: str
    reference: str


def wcxb(folder: Path, split: str) -> Iterator[Sample]:
    """The pages of a split. Those of `test` that are in `dev` too are left out."""
    for file in sorted((folder / split / "ground-truth").glob("*.json")):
        if split == "test" and (folder / "dev" / "ground-truth" / file.name).exists():
            continue
        entry = json.loads(file.read_bytes())
        page_type = entry["_internal"]["page_type"]
        group = page_type if isinstance(page_type, str) else page_type["primary"]
        html = unzipped(folder / split / "html" / f"{file.stem}.html.gz")
        reference = entry["ground_truth"].get("main_content") or ""
        yield Sample(file.stem, group.replace("category", "collection"), html, reference)


def articles(folder: Path) -> Iterator[Sample]:
    for name, entry in json.loads((folder / "ground-truth.json").read_bytes()).items():
        html = unzipped(folder / "html" / f"{name}.html.gz")
        yield Sample(name, "article", html, entry["articleBody"])


def unzipped(file: Path) -> str:
    return gzip.decompress(file.read_bytes()).decode(errors="replace")


def visible_body(html: str) -> tuple[Element, str]:
    """A page as `main_content` gets it, and its title."""
    content_type = "text/html; charset=utf-8"
    parsed = parse_html("https://site.example/", html.encode(), content_type, "", keep_body=True)
    return parsed.body or Element("body"), parsed.title


def ours(html: str) -> str:
    return text_of(main_content(*visible_body(html)))


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def word_f1(text: str, reference: str) -> float:
    """WCXB's measure, which counts words in any order."""
    found, wanted = Counter(words(text)), Counter(words(reference))
    total = found.total() + wanted.total()
    return 2 * (found & wanted).total() / total if total else 1


def print_word_f1(samples: Iterable[Sample], extractors: dict[str, Extractor]) -> None:
    scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    seconds: dict[str, list[float]] = defaultdict(list)
    for sample in samples:
        for name, extract in extractors.items():
            started = time.process_time()
            text = extract(sample.html)
            seconds[name].append(time.process_time() - started)
            for group in sample.group, "all":
                scores[group][name].append(word_f1(text, sample.reference))
    print_row("Word F1", "pages", *extractors)
    for group in sorted(scores, key=lambda group: (group == "all", group)):
        columns = scores[group].values()
        print_row(group, len(scores[group]["ours"]), *(f"{mean(f1):.3f}" for f1 in columns))
    print_row("ms a page", "", *(f"{1000 * mean(times):.2f}" for times in seconds.values()))


def print_own_time(pages: Iterable[str]) -> None:
    """The time of `main_content` alone, beside that of building the tree."""
    parsing, choosing = [], []
    for html in pages:
        body, title = visible_body(html)
        started = time.process_time()
        main_content(body, title)
        chosen = time.process_time()
        parse_tree(html)
        choosing.append(chosen - started)
        parsing.append(time.process_time() - chosen)
    print_row("ms a page", "pages", "main_content", "parse_tree")
    print_row("mean", len(parsing), *(f"{1000 * mean(times):.2f}" for times in (choosing, parsing)))


def print_snippet_f1(folder: Path, extractors: dict[str, Extractor]) -> None:
    """Each page has a few phrases that its text must hold, and a few that it must not."""
    pages, hits, errors = 0, Counter[str](), Counter[str]()
    for entry in json.loads((folder / "tests" / "evaldata.json").read_bytes()).values():
        paths = (folder / "tests" / place / entry["file"] for place in ("eval", "cache"))
        if file := next(filter(Path.exists, paths), None):
            pages += 1
            html = decoded(file.read_bytes())
            for name, extract in extractors.items():
                text = tidy(extract(html))
                found = sum(tidy(phrase) in text for phrase in entry["with"])
                hits[name] += found
                errors[name] += len(entry["with"]) - found
                errors[name] += sum(tidy(phrase) in text for phrase in entry["without"])
    print_row("Phrase F1", "pages", *extractors)
    print_row(
        "all", pages, *(f"{2 * hits[name] / (2 * hits[name] + errors[name]):.3f}" for name in hits)
    )


def decoded(html: bytes) -> str:
    try:
        return html.decode()
    except UnicodeDecodeError:
        encoding = turbohtml.parse(html, detect_encoding=True).encoding
        return html.decode(encoding or "cp1252", errors="replace")


def print_row(name: str, *cells: object) -> None:
    print(f"{name:<14}", *(f"{cell:>12}" for cell in cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("wcxb", type=Path, nargs="?", help="a clone of the WCXB repository")
    parser.add_argument("--split", choices=["dev", "test"], default="dev")
    parser.add_argument("--articles", type=Path, help="a clone of article-extraction-benchmark")
    parser.add_argument("--snippets", type=Path, help="a clone of trafilatura")
    parser.add_argument("--pages", type=Path, nargs="+", help="folders of pages to time only")
    parser.add_argument("--alone", action="store_true", help="do not run trafilatura")
    options = parser.parse_args()
    extractors: dict[str, Extractor] = {"ours": ours}
    if not options.alone:
        import trafilatura

        extractors["trafilatura"] = lambda html: trafilatura.extract(html) or ""
    if options.pages:
        files = (file for folder in options.pages for file in sorted(folder.rglob("*.html")))
        print_own_time(decoded(file.read_bytes()) for file in files)
    if options.wcxb:
        print_own_time(sample.html for sample in wcxb(options.wcxb, options.split))
        print_word_f1(wcxb(options.wcxb, options.split), extractors)
    if not options.alone:  # Only WCXB wants a forum's posts, which trafilatura calls comments.
        extractors["trafilatura"] = lambda html: (
            trafilatura.extract(html, include_comments=False) or ""
        )
    if options.articles:
        print_word_f1(articles(options.articles), extractors)
    if options.snippets:
        print_snippet_f1(options.snippets, extractors)


if __name__ == "__main__":
    main()
