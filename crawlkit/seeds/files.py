"""Reads a file of seeds, be it a list or a spreadsheet's table, as lines for `parse_seed`."""

import contextlib
import io
import itertools
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from crawlkit.byte_order_marks import encoding_of
from crawlkit.seeds.lines import MAX_LINE, URL_BEFORE_A_CELL, split_seeds
from crawlkit.user_files import foreign_format, unquoted
from topology.settings import ConfigError

Lines = Iterator[tuple[int, str]]

_DELIMITERS = "\t,;|"
_URL_HEADINGS = {"url", "uri", "link", "address", "website", "seed", "loc"}
_MAX_HEADING_WORDS = 3
_PAIR = re.compile(r"([\w.-]+)=[^\0\ufffd]*")  # A cell that is not UTF-8 must not cost its row.
_SAMPLE_ROWS = 20
_QUOTED_OR_EMPTY_CELL = re.compile(r'"[,;|]|[,;|]"|[,;|]$')
# Such lines may be whole URLs, but not if the lines around them have cells too.
_PATH_AND_CELL = re.compile(r"[^?#]*(?:/|\.html?)[,|]")
_URL_AND_TITLE = re.compile(r"[^?,;|]+[,;|](?![a-z\d_])\w[^/=_%+,;|]*(?:[,;|]|$)")


class _Header(NamedTuple):
    """A table's header row, and the columns in it that may hold the URLs."""

    delimiter: str
    cells: list[str]
    url_columns: list[int]
    fit: int
    """How surely the heading means the seeds: 3 for `url`, 2 for `Website`, 1 for `Web link`."""

    def yields_to(self, later: "_Header") -> bool:
        """A title gives way to the header below it, but a header not to a row like `Link Ltd,`."""
        is_title = sum(map(bool, self.cells)) == 1 or len(later.cells) != len(self.cells)
        return is_title or later.fit >= self.fit

    def heads(self, row: str) -> bool:
        """Whether it is more than a title above a list, such as `Seeds, March`."""
        return self.delimiter in row or "url" in (cell.strip().lower() for cell in self.cells)

    def has_url_in(self, row: str) -> bool:
        return not self.is_comment(_split(row, self.delimiter))

    def is_comment(self, cells: list[str]) -> bool:
        """Whether a row is a comment. One with a URL and a name such as `#1 Plumbing` is not."""
        if not cells[0].startswith("#"):
            return False
        if re.match(r"# +[^\d ]", cells[0]):
            return True
        urls = [cells[column] for column in self.url_columns if 0 < column < len(cells)]
        return not any(re.fullmatch(r"\S+[.:]\S+", url.strip()) for url in urls)


def numbered_lines(source: str) -> Lines:
    """Stream a plain or gzip file, or `-` for standard input, without blank and `#` lines."""
    return _contents(_all_lines(source))


def seed_lines(source: str, takes_key: Callable[[str], bool] = bool) -> Lines:
    """As `numbered_lines`. Of a table, each row gives its URL and its `key=value` cells.

    A cell whose key is not taken is ordinary text, and ignored like the others.
    """
    lines, header = _all_lines(source), None
    # The last line without a URL. The next may show it to be a header.
    above: list[tuple[int, str]] = []
    for number, line in lines:
        content = line.strip()
        if not content.strip(_DELIMITERS) or re.fullmatch(r'"?sep=.?"?[,;|]*', content):
            continue
        if content.startswith("#") and not (header and header.has_url_in(line)):
            header = _numbered_header(line, header) or header
            continue
        if above and (found := _header_by_row(above[0][1], line)):
            header, above = found, []
        yield from _contents(iter(above))
        above = []
        if (found := _header(line)) and (header is None or header.yields_to(found)):
            header = found
        elif header and header.heads(line):
            yield from _rows(_preceded((number, line), lines), header, source, takes_key)
        elif "://" not in content:
            above = [(number, line)]
        else:
            yield from _without_header(_preceded((number, line), lines), source, takes_key)
    yield from _contents(iter(above))


def is_csv_name(name: str) -> bool:
    return name.lower().endswith((".csv", ".csv.gz"))


def _preceded(first: tuple[int, str], rest: Lines) -> Lines:
    yield first
    yield from rest


def _contents(lines: Lines) -> Lines:
    for number, line in lines:
        content = line.strip()
        if content and not content.startswith("#"):
            yield number, content


def _without_header(lines: Lines, source: str, takes_key: Callable[[str], bool]) -> Lines:
    """Reads a list, or a table that has no header. The first lines tell which it is."""
    sample, header = [next(lines)], None
    if delimiter := _delimiter_of_row(sample[0][1].strip()):
        for number, line in itertools.islice(lines, _SAMPLE_ROWS):
            sample.append((number, line))
            if line.strip() and delimiter not in line and not line.startswith("#"):
                break
        header = _header_by_sample([line for _, line in _contents(iter(sample))], delimiter, source)
    lines = itertools.chain(sample, lines)
    if header is None:
        for number, text in _contents(lines):
            yield from ((number, seed) for seed in split_seeds(text))
    elif len(header.url_columns) > 1:
        fix = "Start the file with a header row that names the seeds' column 'url'"
        raise ConfigError(f"{_name(source)}:{sample[0][0]}: several columns have URLs. {fix}")
    else:
        yield from _rows(lines, header, source, takes_key)


def _delimiter_of_row(line: str) -> str | None:
    """What would separate the cells, if this line is a row with more than URLs and metadata."""
    if line.startswith("{"):  # A frontier's dump, in JSON.
        return None
    first, *others = line.split("\t")
    if others:
        if "://" in first and all("=" in cell for cell in filter(None, others)):
            return None
        delimiter = "\t"
    elif row := URL_BEFORE_A_CELL.match(line):
        delimiter = line[row.end()]
    else:
        delimiter = max(",;|", key=re.sub('"[^"]*"', "", line).count)
    cells = _split(line, delimiter)
    urls = _url_columns(cells)
    are_joined_urls = len(urls) > 1 and len(urls) == sum(map(bool, cells))
    return delimiter if urls and len(cells) > 1 and not are_joined_urls else None


def _header_by_sample(sample: list[str], delimiter: str, source: str) -> _Header | None:
    """A header without names, if these lines are a table's rows and not URLs with commas."""
    import csv

    texts = (line[: MAX_LINE // _SAMPLE_ROWS] for line in sample)  # An open quote joins them all.
    rows = list(csv.reader(texts, delimiter=delimiter, skipinitialspace=True))
    columns, is_even = _url_columns(rows[0]), all(len(row) > 1 for row in rows)
    has_title = any(_URL_AND_TITLE.match(line) or _PATH_AND_CELL.match(line) for line in sample)
    if not columns or all(len(row) < 2 for row in rows):
        return None
    if columns[0] > 0:
        is_table = True
    elif delimiter == "\t":
        is_table = is_even and not any("=" in row[1] for row in rows)
    else:
        # A single line with one comma is even by itself, which says nothing.
        is_regular = is_even and (len(rows) > 1 or len(rows[0]) > 2 or is_csv_name(source))
        is_table = is_regular + has_title + is_csv_name(source) > 1 or any(
            URL_BEFORE_A_CELL.match(line) or _QUOTED_OR_EMPTY_CELL.search(line)
            for line in (sample if is_even else sample[:1])
        )
    if not is_table:
        return None
    widths = sorted(len(row) for row in rows if len(row) > 1)
    return _Header(delimiter, [""] * max(widths, key=widths.count), columns, 0)


def _split(line: str, delimiter: str) -> list[str]:
    import csv

    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _url_columns(cells: list[str]) -> list[int]:
    return [column for column, cell in enumerate(cells) if re.match(r"\W?\w+://", cell)]


def _header(line: str) -> _Header | None:
    if "://" in line or line.startswith("{") or re.fullmatch(r"[\w-]+\.[\w./-]+", line.strip()):
        return None  # A seed, if only one without its scheme.
    delimiter = max(_DELIMITERS, key=re.sub('"[^"]*"', "", line).count)
    cells = _split(line, delimiter)
    names = [re.findall(r"[\w./@]+", cell.lower().replace("_", " ")) for cell in cells]
    fits = {
        column: 1 + (len(words) == 1) + (words == ["url"])
        for column, words in enumerate(names)
        if len(words) <= _MAX_HEADING_WORDS
        and "=" not in cells[column]
        and any({word, word.removesuffix("s")} & _URL_HEADINGS for word in words)
    }
    best = max(fits.values(), default=0)
    columns = [column for column, fit in fits.items() if fit == best]
    return _Header(delimiter, cells, columns, best) if columns else None


def _header_by_row(line: str, row: str) -> _Header | None:
    """A header such as `Page,Title`, known by the row below: as wide, and with a single URL."""
    delimiter = max(_DELIMITERS, key=re.sub('"[^"]*"', "", line).count)
    names, cells = _split(line, delimiter), _split(row, delimiter)
    columns = _url_columns(cells)
    goes_on = row.count('"') % 2 and len(cells) < len(names)  # A cell in quotes has several lines.
    if len(names) < 2 or not (len(names) == len(cells) or goes_on) or len(columns) != 1:
        return None
    is_title = f"{delimiter} " in line and f"{delimiter} " not in row  # As in `Shops, March`.
    is_seed = re.search(r"\w\.\w", names[columns[0]])  # If only one without its scheme.
    return None if is_title or is_seed else _Header(delimiter, names, columns, 3)


def _numbered_header(line: str, before: _Header | None) -> _Header | None:
    """A header such as `#,URL,Name`, which starts like a comment."""
    found = _header(line)
    if found is None or 0 in found.url_columns:
        return None
    first = found.cells[0].strip()
    is_first_table = before is None or len(before.cells) == 1
    return found if first == "#" or (is_first_table and " " not in first) else None


def _rows(lines: Lines, header: _Header, source: str, takes_key: Callable[[str], bool]) -> Lines:
    if len(header.url_columns) > 1:
        names = " and ".join(f"{header.cells[column]!r:.40}" for column in header.url_columns[:2])
        raise ConfigError(
            f"{_name(source)} has the columns {names}. Name only the seeds' one 'url'"
        )
    [column], width = header.url_columns, len(header.cells)
    for number, cells in _cells(lines, header.delimiter, source):
        if cells == header.cells or not "".join(cells).strip() or header.is_comment(cells):
            continue
        row = [" ".join(cell.split()) for cell in cells]
        url = row.pop(column) if column < len(row) else ""
        # A cell too many is kept, and so refused: it may be the second half of the URL.
        kept = [
            cell
            for at, cell in enumerate(row, 1)
            if at >= width or ((pair := _PAIR.fullmatch(cell)) and takes_key(pair[1].lower()))
        ]
        yield number, "\t".join([f'"{unquoted(url)}"', *kept])


def _cells(lines: Lines, delimiter: str, source: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with its first line. A cell in quotes may go on for several."""
    import csv

    start = size = 0

    def texts() -> Iterator[str]:
        nonlocal start, size
        for number, line in lines:
            start, size = start or number, size + len(line)
            if size > MAX_LINE:
                raise csv.Error(f"it is longer than {MAX_LINE} characters")
            yield line

    try:
        for cells in csv.reader(texts(), delimiter=delimiter, skipinitialspace=True, strict=True):
            yield start, cells
            start = size = 0
    except csv.Error as error:
        cause = f"this row cannot be read: {error}. Check its quotes"
        raise ConfigError(f"{_name(source)}:{start}: {cause}") from None


def _all_lines(source: str) -> Lines:
    try:
        with _open_text(source) as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE + 2), ""), start=1):
                rest = line
                while len(rest) > MAX_LINE and not rest.endswith("\n"):
                    rest = text.readline(MAX_LINE + 2)
                # Files joined with `cat` have byte-order marks in the middle.
                yield number, line.lstrip("\ufeff")
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise ConfigError(f"cannot read {_name(source)}: {cause}") from error


@contextlib.contextmanager
def _open_text(source: str) -> Iterator[io.TextIOWrapper]:
    # Not sys.stdin itself: a thread still blocked on it at exit would abort the interpreter.
    stdin = source == "-"
    with open(sys.stdin.fileno() if stdin else Path(source), "rb", closefd=not stdin) as file:
        stream: Any = file
        if file.peek(2).startswith(b"\x1f\x8b"):
            import gzip

            stream = gzip.GzipFile(fileobj=file)
        head = stream.peek(8)
        if kind := foreign_format(head):
            raise ConfigError(f"{_name(source)} is {kind}. Save it as plain text or CSV")
        yield io.TextIOWrapper(stream, encoding_of(head), errors="replace")


def _name(source: str) -> str:
    return "stdin" if source == "-" else source
