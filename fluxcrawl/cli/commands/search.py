"""`fluxcrawl search`: ranked results from the index of a crawl folder."""

import argparse
import json
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from fluxcrawl import results
from fluxcrawl.cli import logs
from fluxcrawl.cli.commands import options

if TYPE_CHECKING:
    from crawlstore.search.searching import SearchHit

_BOLD, _PLAIN = "\x1b[1m", "\x1b[0m"
_SIMILAR_SHOWN = 3


def register(commands: options.Commands) -> None:
    parser = options.add_command(commands, "search", "search the index", run)
    parser.epilog = (
        'A page must have all the words. Also: "a phrase", one OR other, -unwanted, title:word, '
        'host:example.com, lang:en. Put a query in single quotes if it has a ".'
    )
    parser.add_argument("directory", type=Path, metavar="DIR", help="a crawl folder")
    parser.add_argument("words", nargs="+", metavar="QUERY", help="what to look for")
    add = parser.add_argument
    add("--limit", type=options.at_least(1), default=10, metavar="N", help="results (default: 10)")
    add("--offset", type=options.at_least(0), default=0, metavar="N", help="skip the first N")
    add("--crawl-id", metavar="ID", help="only this crawl's pages")
    add("--unfold", action="store_true", help="list duplicates as results of their own")
    add("--json", action="store_true", help="print one JSON object for each result")
    _allow_exclusions(parser)


def _allow_exclusions(parser: argparse.ArgumentParser) -> None:
    """argparse takes `-word` for an option, unless it has a space in it."""
    parse = parser.parse_known_args

    def parse_query(given: list[str], namespace: None) -> tuple[argparse.Namespace, list[str]]:
        end = [*given, "--"].index("--")
        words = [re.sub(r"^-(?!-|h$)", " -", word) for word in given[:end]]
        words += [re.sub(r"^-", " -", word) for word in given[end + 1 :]]
        args, rest = parse(words, namespace)
        args.words += [word for word in rest if not word.startswith("-")]  # Those after an option.
        return args, [word for word in rest if word.startswith("-")]

    parser.parse_known_args = parse_query  # type: ignore[assignment]


def run(args: argparse.Namespace) -> None:
    total, hits = results.search(
        results.open_folder(args.directory),
        " ".join(args.words),
        limit=args.limit,
        offset=args.offset,
        crawl_id=args.crawl_id,
        fold=not args.unfold,
    )
    if args.json:
        for hit in hits:
            print(json.dumps(msgspec.structs.asdict(hit)))  # All ASCII, so no control code.
        return
    styled = sys.stdout.isatty() and os.environ.get("TERM") != "dumb" and not os.getenv("NO_COLOR")
    for place, hit in enumerate(hits, args.offset + 1):
        lines = _one_line(hit.title) or "(no title)", _one_line(hit.url), _snippet(hit, styled)
        print(f"{place:>2}. " + "\n    ".join(filter(None, [*lines, *_similar(hit)])), end="\n\n")
    sys.stdout.flush()
    shown = f"Results {args.offset + 1:,} to {args.offset + len(hits):,}" if hits else "No results"
    logs.say(f"{shown} of {total:,}." if total else "No page matches.")


def _similar(hit: "SearchHit") -> list[str]:
    lines = [f"Similar: {_one_line(url)}" for url in hit.similar[:_SIMILAR_SHOWN]]
    if more := hit.similar_count - len(lines):
        lines.append(f"and {more:,} more, which --unfold lists")
    return lines


def _snippet(hit: "SearchHit", styled: bool) -> str:
    pieces: list[str] = []
    done = 0
    for start, end in hit.highlights if styled else ():
        pieces += (
            _one_line(hit.snippet[done:start]),
            _BOLD,
            _one_line(hit.snippet[start:end]),
            _PLAIN,
        )
        done = end
    return "".join([*pieces, _one_line(hit.snippet[done:])]).strip()


def _one_line(text: str) -> str:
    return logs.printable(re.sub(r"\s+", " ", text))
