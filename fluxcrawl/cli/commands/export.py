"""`fluxcrawl export`: what a crawl found, as rows or as a folder tree."""

import argparse
import dataclasses
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from crawlstore.folder import CrawlFolder
from crawlstore.pages import Visit
from fluxcrawl import results
from fluxcrawl.cli import logs
from fluxcrawl.cli.commands import options
from fluxcrawl.errors import UsageError
from fluxcrawl.export import chunks, tree
from fluxcrawl.export.changes import changes, history, revisions
from fluxcrawl.export.dates import parse_date
from fluxcrawl.export.delimited import Dialect
from fluxcrawl.export.formats import COMPRESSIONS, FORMATS, Format
from fluxcrawl.export.links import links
from fluxcrawl.export.markdown import MarkdownStyle
from fluxcrawl.export.output import write_file, writing
from fluxcrawl.export.pages import pages
from fluxcrawl.export.raw import raw
from fluxcrawl.export.records import ALL, NoRecordsError, record_changes, records
from fluxcrawl.export.requisites import requisites
from fluxcrawl.export.table import ColumnType, Table, choices
from fluxcrawl.export.truncation import TruncationReport
from topology.settings import split_words

if TYPE_CHECKING:
    from fluxcrawl.export.offline import OfflineLinks

_LINE_ENDS = {"crlf": "\r\n", "lf": "\n"}
_SIGNS = {"tab": "\t", "\\t": "\t", "\\n": "\n"}


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, "export", "write a crawl's pages, records, links or content", run
    )
    parser.add_argument(
        "directories", nargs="*", type=Path, metavar="DIR", help="several are read as one crawl"
    )
    parser.add_argument(
        "--from",
        dest="store",
        type=str.lower,
        metavar="STORE",
        help="in place of DIR: mongodb, kafka, redis, cassandra or hbase",
    )
    parser.add_argument("--crawl-id", metavar="ID", help="only this crawl, if there are several")

    what = parser.add_argument_group("what (default: a row for each URL)")
    add = what.add_mutually_exclusive_group().add_argument
    add(
        "--records",
        nargs="?",
        const=ALL,
        metavar="NAME",
        help="those of this extractor or function (default: of all)",
    )
    add("--links", action="store_true", help="every link, followed or not")
    add("--broken-links", action="store_true", help="with the pages that point to them")
    add("--requisites", action="store_true", help="the files that each page needs")
    add("--chunks", action="store_true", help="Markdown, split at headings for a retrieval index")
    add("--raw", action="store_true", help="headers and bytes, from the WARC files")
    add("--mirror", type=Path, metavar="FOLDER", help="those bytes as a tree of files")
    add("--markdown", type=Path, metavar="FOLDER", help="Markdown as a tree of files")
    add("--wacz", type=Path, metavar="FILE", help="the WARC files and an index, for replay")
    what.add_argument(
        "--since",
        metavar="DATE",
        help="only the pages, records, chunks or Markdown that are new, changed or gone since "
        "2026-03-01, or 7d",
    )

    add = parser.add_argument_group("Markdown and chunks").add_argument
    add("--front-matter", action="store_true", help="start each file with its URL and title")
    add("--no-link-targets", action="store_true", help="keep only the text of links and images")
    add(
        "--chunk-size",
        type=options.at_least(chunks.LEAST_SIZE),
        metavar="N",
        help=f"in characters (default: {chunks.DEFAULT_SIZE})",
    )

    add = parser.add_argument_group("how").add_argument
    add(
        "-o",
        "--output",
        metavar="FILE",
        help="or s3://BUCKET/KEY; its name sets the next two: pages.csv.gz",
    )
    add("--format", choices=FORMATS, type=str.lower, help="default: jsonl")
    add("--compress", choices=COMPRESSIONS, type=str.lower, help="default: none")
    add("--columns", action="append", metavar="A,B", help="only these, in this order")
    add("--offline", action="store_true", help="point a mirror's links at its own files")

    add = parser.add_argument_group("CSV", argument_default=argparse.SUPPRESS).add_argument
    add("--delimiter", type=_sign, metavar="SIGN", help="between cells, or tab (default: ,)")
    add("--quote", metavar="SIGN", help='around cells that need it (default: ")')
    add(
        "--multi-delimiter", type=_sign, metavar="TEXT", help="between a cell's values (default: |)"
    )
    add("--first-value", action="store_true", help="only the first of a cell's values")
    add("--no-header", dest="header", action="store_false", help="no line of column names")
    add("--line-end", choices=_LINE_ENDS, type=str.lower, help="default: crlf")
    add("--bom", action="store_true", help="start with the mark by which Excel knows UTF-8")
    options.add_settings_options(parser)


def run(args: argparse.Namespace) -> None:
    _check_combination(args)
    folders, truncation = _folders(args), TruncationReport()
    args.moment = None if args.since is None else parse_date(args.since, time.time())
    if args.wacz:
        _write_wacz(args, folders)
    elif args.mirror or args.markdown:
        _write_tree(args, folders, truncation)
    else:
        _write_table(args, folders, truncation)
    for warning in truncation.warnings():
        logs.say(f"warning: {warning}", logging.WARNING)


def _check_combination(args: argparse.Namespace) -> None:
    has_no_history = args.links or args.broken_links or args.requisites or args.raw or args.mirror
    if args.since is not None and (has_no_history or args.wacz):
        raise UsageError("--since goes with pages, --records, --chunks or --markdown.")
    if args.offline and not args.mirror:
        raise UsageError("--offline goes with --mirror FOLDER.")
    if args.front_matter and not args.markdown:
        raise UsageError("--front-matter goes with --markdown.")
    if args.no_link_targets and not (args.markdown or args.chunks):
        raise UsageError("--no-link-targets goes with --markdown or --chunks.")
    if args.chunk_size and not args.chunks:
        raise UsageError("--chunk-size goes with --chunks.")


def _write_table(
    args: argparse.Namespace, folders: list[CrawlFolder], truncation: TruncationReport
) -> None:
    file = "-" if args.output is None else args.output
    form = Format.for_file(file, args.format, args.compress, **_dialect(args))
    if (
        file == "-"
        and sys.stdout.isatty()
        and (form.name == "parquet" or form.compression != "none")
    ):
        raise UsageError("this output is not for a terminal. Add -o FILE.")
    write = _destination(file, args)
    table, names = _table(args, folders, truncation), split_words(args.columns or ())
    if args.records is None and "truncated" in table.columns:
        table = truncation.watch(table, names or table.columns)
    if names:
        table = table.select(names)
    write(form.chunks(table))


def _folders(args: argparse.Namespace) -> list[CrawlFolder]:
    if args.directories and args.store:
        raise UsageError("name a crawl folder, or a store with --from, but not both.")
    if not (args.directories or args.store):
        raise UsageError("name a crawl folder, as in: fluxcrawl export crawl")
    if not args.store:
        return results.open_folders(args.directories)
    if args.broken_links or args.since is not None or args.raw or args.mirror or args.wacz:
        raise UsageError(
            "--broken-links, --since, --raw, --mirror and --wacz need the crawl folder."
        )
    return []


def _destination(file: str, args: argparse.Namespace) -> Callable[[Iterable[bytes]], None]:
    if file.lower().startswith("s3://"):
        from fluxcrawl.export.stores import uploader

        return uploader(file, args)
    if file == "-":
        return sys.stdout.buffer.writelines
    return partial(write_file, Path(file).expanduser())


def _current(args: argparse.Namespace, folders: list[CrawlFolder]) -> Iterator[Visit]:
    if args.store:
        from fluxcrawl.export.stores import stored_visits

        return _of_crawl(stored_visits(args.store, args), args.crawl_id)
    return _of_crawl(
        results.current(*folders, content=not (args.raw or args.mirror)), args.crawl_id
    )


def _history(args: argparse.Namespace, folders: list[CrawlFolder]) -> tuple[Iterator[Visit], float]:
    """Every visit, and the time that --since names."""
    return _of_crawl(history(folders, args.moment), args.crawl_id), args.moment


def _table(
    args: argparse.Namespace, folders: list[CrawlFolder], truncation: TruncationReport
) -> Table:
    if args.records is not None:
        return _records(args, folders, truncation)
    if args.chunks:
        size = args.chunk_size or chunks.DEFAULT_SIZE
        chunker = chunks.Chunker(truncation, size, not args.no_link_targets)
        if args.since is None:
            return chunker.table(_current(args, folders))
        return chunker.changes(revisions(*_history(args, folders)))
    if args.since is not None:
        return changes(*_history(args, folders))
    current = _current(args, folders)
    if args.requisites:
        return requisites(current)
    if args.raw:
        return raw(current, results.archives(*folders))
    if args.broken_links:
        from fluxcrawl.crawling.saved_settings import canonical_settings
        from fluxcrawl.export.broken_links import broken_links

        archives = results.archives(*folders)
        return broken_links(current, truncation, archives, canonical_settings(folders[0]))
    return links(current, truncation) if args.links else pages(current)


def _records(
    args: argparse.Namespace, folders: list[CrawlFolder], truncation: TruncationReport
) -> Table:
    try:
        if args.since is None:
            return records(partial(_current, args, folders), args.records, truncation)
        return record_changes(lambda: revisions(*_history(args, folders)), args.records, truncation)
    except NoRecordsError as error:
        if error.misspelt:
            raise
        logs.say(f"warning: {error}", logging.WARNING)
        return Table(dict.fromkeys(split_words(args.columns or ()) or ["url"], ColumnType.TEXT), [])


def _write_tree(
    args: argparse.Namespace, folders: list[CrawlFolder], truncation: TruncationReport
) -> None:
    if args.output or args.format or args.compress or args.columns or _dialect(args):
        raise UsageError("a tree of files takes no output file, format or columns.")
    offline = _offline_links(folders) if args.offline else None
    if args.mirror:
        current, archives = _current(args, folders), results.archives(*folders)
        root, files = args.mirror, tree.raw_files(current, archives, truncation, offline)
    else:
        root, files = args.markdown, _markdown_files(args, folders, truncation)
    count = tree.write_tree(root.expanduser(), files)
    logs.say(f"Wrote {count:,} file{'s' * (count != 1)} in {root}")
    if offline and offline.missing:
        logs.say(
            f"warning: the pages ask {offline.missing:,} times for a file that was not fetched, "
            f"such as {offline.first_missing}. `crawl --requisites` gets those that can be had.",
            logging.WARNING,
        )


def _offline_links(folders: list[CrawlFolder]) -> "OfflineLinks":
    from fluxcrawl.crawling.saved_settings import canonical_settings
    from fluxcrawl.export.offline import OfflineLinks

    return OfflineLinks(canonical_settings(folders[0]))


def _write_wacz(args: argparse.Namespace, folders: list[CrawlFolder]) -> None:
    from fluxcrawl.export.wacz import write_wacz

    if args.output or args.format or args.compress or args.columns or _dialect(args):
        raise UsageError("--wacz takes no other output file, format or columns.")
    if args.crawl_id is not None:
        raise UsageError("--wacz holds whole WARC files, so it cannot choose by --crawl-id.")
    with writing(args.wacz.expanduser()) as file:
        write_wacz(file, _current(args, folders), results.archives(*folders))
    logs.say(f"Wrote {args.wacz}")


def _markdown_files(
    args: argparse.Namespace, folders: list[CrawlFolder], truncation: TruncationReport
) -> Iterator[tree.File]:
    style = MarkdownStyle(args.front_matter, not args.no_link_targets)
    if args.since is None:
        return tree.markdown_files(_current(args, folders), truncation, style)
    changed = revisions(*_history(args, folders))
    return tree.changed_markdown_files(
        changed, truncation, style, lambda gone: print(args.markdown.expanduser() / gone)
    )


def _of_crawl(visits: Iterable[Visit], crawl_id: str | None) -> Iterator[Visit]:
    known = set()
    for visit in visits:
        known.add(visit.crawl_id)
        if crawl_id in (None, visit.crawl_id):
            yield visit
    if known and crawl_id is not None and crawl_id not in known:
        raise UsageError(f"there is no crawl {crawl_id!r}. {choices(crawl_id, sorted(known))}")


def _dialect(args: argparse.Namespace) -> dict[str, object]:
    given = {
        field.name: vars(args)[field.name]
        for field in dataclasses.fields(Dialect)
        if field.name in args
    }
    return given | ({"line_end": _LINE_ENDS[args.line_end]} if "line_end" in args else {})


def _sign(text: str) -> str:
    return _SIGNS.get(text.lower(), text)
