import csv
import io
import logging
import ntpath
import re
import sys
import tempfile
import unicodedata
from datetime import UTC, datetime
from pathlib import Path, PureWindowsPath
from urllib.parse import quote_from_bytes

from crawlstore.warc.reading import WarcError, read_pages
from fluxcrawl.errors import UsageError
from fluxcrawl.export.dates import parse_date
from fluxcrawl.export.delimited import Dialect, csv_chunks
from fluxcrawl.export.file_names import disambiguate, markdown_path, raw_path
from fluxcrawl.export.table import ColumnType, Table
from tests.fuzz import target

NOW = datetime(2026, 6, 15, 12, tzinfo=UTC).timestamp()
LIMIT = 64


def _record(kind, block):
    head = (
        f"WARC/1.1\r\nWARC-Type: {kind}\r\nWARC-Target-URI: <http://a.example/>\r\n"
        f"WARC-Date: 2026-03-01T10:00:00Z\r\nContent-Length: {len(block)}\r\n\r\n"
    )
    return head.encode() + block + b"\r\n\r\n"


def _pages(data):
    pages = []
    logging.disable()
    with tempfile.NamedTemporaryFile(suffix=".warc") as file:
        Path(file.name).write_bytes(data)
        try:
            pages.extend(read_pages(Path(file.name), LIMIT))
        except WarcError:
            pass
        finally:
            logging.disable(logging.NOTSET)
    return pages


@target(
    _record("response", b"HTTP/1.1 200 OK\r\nX-Crawler-Content-Length: 9\r\n\r\nhi") * 2,
    _record("response", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n"),
    _record("response", b"HTTP/1.1 200 OK\r\nContent-Encoding: deflate\r\n\r\nx\x9c\xcb\xc8\4\0"),
    _record("warcinfo", b"a: b") + _record("resource", b"text " * 20),
)
def warc_file(data):
    pages = _pages(data)
    assert all(page.url and len(page.content) <= LIMIT for page in pages)
    # A file that is cut short loses its last pages, and changes none.
    earlier = _pages(data[: len(data) * 2 // 3])
    assert earlier == pages[: len(earlier)]
    # What a server sent cannot damage the records that follow it.
    around = _pages(_record("response", data) + _record("resource", b"next"))
    assert around[-1].content == b"next"


@target(
    b"2026-03-01T14:30:05.5+02:00",
    b"Sun Mar 1st 02:30:00 pm UTC 2026 +0100",
    b"1 March 2026 at 9:05am",
    b"1.5 weeks ago",
    b"yesterday 23:00 gmt",
    b"13/03/2026",
    b"20260301",
    b"2013012w",
)
def typed_date(data):
    text = data.decode(errors="surrogateescape")
    try:
        moment = parse_date(text, NOW)
    except UsageError:
        return
    assert 0 <= moment <= NOW
    assert parse_date(f" {text}\r\n", NOW) == moment
    written = datetime.fromtimestamp(moment, UTC).isoformat()
    assert abs(parse_date(written, NOW) - moment) < 0.001


def is_reserved(name):
    if sys.version_info >= (3, 13):
        return ntpath.isreserved(name)
    return PureWindowsPath(name).is_reserved()


@target(b"docs/../a%2Fb/con.txt?q=1", b"%2e%2e/.git/x.%20/aux", b"a" * 130 + b"/%ff%00.html?:")
def file_name(data):
    url = f"http://a.example:8080/{quote_from_bytes(data, safe='/%?:*|<>= ')}"
    paths = [raw_path(url, "text/html"), raw_path(url, ""), markdown_path(url)]
    for path in [*paths, disambiguate(paths[0], url)]:
        assert path.parts[0] == "a.example_8080" and len(path.parts) > 1
        assert PureWindowsPath(path).parts == path.parts
        assert len(str(path).encode()) < 1000
        for name in path.parts:
            assert len(name.encode()) < 255 and name[0] != "." and name[-1] not in ". "
            assert not is_reserved(name)
            assert not any(letter < " " or letter in ':*?"<>|' for letter in name)


def _spelled_out(letter):
    is_control = unicodedata.category(letter) == "Cc" and letter not in "\t\r\n"
    return f"\\x{ord(letter):02x}" if is_control else letter


def _is_formula(cell):
    first = cell.lstrip()[:1]
    is_quantity = re.match(r"[-+][$€£¥₹]?[.,]*\d", cell) and not set(cell) & set("(|!=@&")
    return first and first in "=+-@" and not is_quantity


@target(b',"=1+1\xff-2.5\xffa,"b"\r\nc', b";' @SUM(A1)\xff\xffit's\xff\t+x", b'|"\xff-1e3%')
def delimited_rows(data):
    try:
        dialect = Dialect(data[:1].decode("latin-1"), data[1:2].decode("latin-1"), line_end="\n")
    except UsageError:
        return
    cells = [part.decode(errors="replace") for part in data[2:].split(b"\xff")]
    row = {f"c{number}": cell for number, cell in enumerate(cells)}
    table = Table(dict.fromkeys(row, ColumnType.TEXT), [row, row])
    text = io.StringIO(b"".join(csv_chunks(table, dialect)).decode(), newline="")
    header, first, second = csv.reader(text, delimiter=dialect.delimiter, quotechar=dialect.quote)
    assert header == list(row) and first == second
    for cell, read in zip(cells, first, strict=True):
        shown = "".join(map(_spelled_out, cell))
        assert read in (shown, f"'{shown}") and not _is_formula(read)
