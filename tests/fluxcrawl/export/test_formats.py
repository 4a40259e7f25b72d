import bz2
import csv
import gzip
import io
import itertools
import json
import lzma
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fluxcrawl.export.formats import FORMATS, Format
from fluxcrawl.export.output import write_file
from fluxcrawl.export.table import ColumnType, Table
from tests.fluxcrawl.export.conftest import SITE, failed, stored

PRODUCTS = [{"name": 'Pot, "red"', "tags": ["a", "b"], "price": 3}, {"name": "Pan", "price": 2.5}]


@pytest.fixture
async def shop(crawl):
    await crawl.store(stored("/", title="Shop", records={"products": PRODUCTS}), failed("/x"))
    return crawl


def as_csv(*values, **dialect):
    table = Table({"cell": ColumnType.TEXT}, ({"cell": value} for value in values))
    text = b"".join(Format.for_file("a.csv", header=False, **dialect).chunks(table)).decode()
    return [cell for (cell,) in csv.reader(io.StringIO(text, newline=""))]


def test_an_extractor_that_found_nothing_gives_an_empty_table(shop):
    assert shop.export("--records", "offers") == b""
    assert shop.export("--records", "offers", "--format", "json") == b"[\n]\n"
    assert shop.export("--records", "offers", "--format", "csv", "--columns", "a,b") == b"a,b\r\n"


def test_records_say_where_they_came_from_and_share_their_columns(shop):
    assert shop.export("--records", "products", "--format", "CSV").decode() == (
        f'url,name,tags,price\r\n{SITE}/,"Pot, ""red""",a|b,3\r\n{SITE}/,Pan,,2.5\r\n'
    )
    assert shop.rows("--records", "products")[1] == {"url": f"{SITE}/", "tags": None, **PRODUCTS[1]}


async def test_a_field_named_url_does_not_hide_the_page(crawl):
    await crawl.store(stored("/", records={"r": [{"url": "/item"}]}))

    assert crawl.rows("--records", "r") == [{"page_url": f"{SITE}/", "url": "/item"}]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--delimiter ; --quote ' --line-end LF", "name;tags\n'Pot, \"red\"';a|b\nPan;\n"),
        ("--no-header --first-value --delimiter tab", '"Pot, ""red"""\ta\r\nPan\t\r\n'),
        ("--multi-delimiter , --no-header --bom", '\ufeff"Pot, ""red""","a,b"\r\nPan,\r\n'),
    ],
)
def test_csv_options(shop, flags, expected):
    chosen = "--records", "products", "--format", "csv", "--columns", "name, tags"
    assert shop.export(*chosen, *flags.split()).decode() == expected


def test_a_formula_stays_text_and_a_signed_number_stays_a_number():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(1)", " =1", "\t1", "\r1", "\n=1", "\uff1d1", "-5\n=1"]
    assert as_csv(*formulas) == [f"'{formula}" for formula in formulas]
    assert as_csv(["=1", "b"], -5) == ["'=1|b", "-5"]
    plain = ["-5", "+3.5", "-1,200.50", "-1e-3", "-5%", "a=b", "", "a\rb", "a;=1"]
    assert as_csv(*plain, line_end="\n") == plain


def test_a_signed_quantity_is_no_formula():
    plain = ["-20 °C", "-5kg", "+3 m/s", "-20 °C to -10 °C", "-$5.00", "-5 %", "+49 30 123-456"]
    assert as_csv(*plain) == plain
    formulas = ["-2+cmd|' /C calc'!A0", "-1 a|b!c", "-1e1+A1", "-1 +A1", "-1%+A1", "-5 x+SUM(1)"]
    assert as_csv(*formulas) == [f"'{formula}" for formula in formulas]


def test_control_characters_are_spelled_out():
    cells = as_csv("a\x1b[2Jb", "\x9b\x07\0", "a\tb\nc")
    assert cells == [r"a\x1b[2Jb", r"\x9b\x07\x00", "a\tb\nc"]


@pytest.mark.parametrize(
    ("suffix", "unpack"),
    [
        ("", bytes),
        (".GZ", gzip.decompress),
        (".xz", lzma.decompress),
        (".bz2", bz2.decompress),
        (".zst", lambda data: pa.input_stream(pa.py_buffer(data), "zstd").read()),
    ],
)
def test_format_and_compression_follow_the_file_name(shop, tmp_path, suffix, unpack):
    shop.export("-o", file := tmp_path / f"pages.json{suffix}")

    assert json.loads(unpack(file.read_bytes())) == shop.rows()


def test_flags_beat_the_file_name(shop, tmp_path):
    flags = "--format", "tsv", "--compress", "none", "--columns", "status,title"
    shop.export("-o", file := tmp_path / "a.json.gz", *flags)

    assert file.read_bytes() == b"status\ttitle\r\nFETCHED\tShop\r\nERROR\t\r\n"


def test_parquet_has_typed_columns(shop):
    records = pq.read_table(io.BytesIO(shop.export("--records", "products", "--format", "parquet")))
    pages = pq.read_table(io.BytesIO(shop.export("--format", "parquet"))).to_pylist()

    assert records.to_pylist() == shop.rows("--records", "products")
    assert records.schema.field("price").type == pa.float64()
    assert [(page["http_status"], page["visited_at"].timestamp()) for page in pages] == [
        (200, 1),
        (404, 1),
    ]


def test_an_empty_crawl_gives_valid_files(crawl):
    assert json.loads(crawl.export("--format", "json")) == []
    assert crawl.export("--links", "--format", "csv") == b"source,target,anchor,crawl_id\r\n"
    assert pq.read_table(io.BytesIO(crawl.export("--format", "parquet"))).num_rows == 0


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_yields_before_the_rows_end(name):
    rows = ({"cell": os.urandom(5000).hex()} for _ in range(5000))
    chunks = Format(name).chunks(Table({"cell": ColumnType.TEXT}, rows))

    assert len(next(chunks) + next(chunks)) > 1000
    assert len(list(itertools.islice(rows, 3000))) == 3000


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--records product", "Did you mean 'products'?"),
        ("--columns titel", "Did you mean 'title'?"),
        ("--crawl-id other", "Choose from: DEFAULT"),
        ("--delimiter ;", "Add --format csv"),
        ("--format csv --delimiter ;;", "one sign"),
        ("--format csv --quote ,", "must differ"),
        ("--format parquet --compress gzip", "compressed inside"),
        ("-o a.xlsx", "cannot write .xlsx"),
        ("-o missing/a.csv", "no folder missing"),
        ("-o .", "is a folder"),
        ("--raw", "this crawl has none"),
        ("--since 01/02/2020", "2020-01-02 or 2020-02-01"),
    ],
)
def test_a_mistake_is_named_and_keeps_the_old_file(shop, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    (old := tmp_path / "old").write_text("old")

    assert message in shop.export("-o", old, *flags.split(), expect=2)
    assert old.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [old, shop.folder.path]


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    def breaking():
        yield b"half"
        raise OSError(28, "No space left on device")

    (file := tmp_path / "file").write_text("old")
    file.chmod(0o600)
    (link := tmp_path / "link").symlink_to(file)

    with pytest.raises(OSError, match="link"):
        write_file(link, breaking())
    assert file.read_text() == "old"
    write_file(link, [b"new"])
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o600)
    assert sorted(tmp_path.iterdir()) == [file, link]


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)

    write_file(pipe, [b"rows"])

    assert os.read(reader, 10) == b"rows"
    os.close(reader)
