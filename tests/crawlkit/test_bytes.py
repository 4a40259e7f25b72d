"""Content codings, addresses, seed lines and WARC files."""

import gzip
import random
import zlib

import brotli
import pytest

from crawlkit.protocols.http.addresses import AddressFilter, AddressSettings
from crawlkit.protocols.http.codings import BodyDecoder, zstd
from crawlkit.records import Page
from crawlkit.seeds.files import numbered_lines
from crawlkit.seeds.lines import MAX_LINE, parse_seed
from crawlstore.warc import files
from crawlstore.warc.records import response_record
from topology.settings import ConfigError

TEXT = random.Random(3).randbytes(3000).hex().encode()
CODINGS = {
    "gzip": lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:]) + b"\0\0junk",
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": lambda data: zstd.compress(data[:99]) + zstd.compress(data[99:]),
    "gzip, br": lambda data: brotli.compress(gzip.compress(data)),
    "UTF-8": lambda data: data,
}


def receive(coding, data, limit, chunk):
    body = BodyDecoder(coding, limit)
    for start in range(0, len(data), chunk):
        if not body.overflowed:
            body.feed(data[start : start + chunk])
    return body


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("chunk", [1, 7, 100_000])
def test_a_body_is_flagged_exactly_when_bytes_are_dropped(coding, chunk):
    data = CODINGS[coding](TEXT)

    whole, cut = (receive(coding, data, len(TEXT) - less, chunk) for less in (0, 1))

    assert (whole.content(), whole.overflowed, whole.complete) == (TEXT, False, True)
    assert (cut.content(), cut.overflowed) == (TEXT[:-1], True)


@pytest.mark.parametrize("coding", ["gzip", "deflate", "br", "zstd"])
def test_a_stream_that_stops_early_is_not_called_whole(coding):
    assert not receive(coding, CODINGS[coding](TEXT)[:-30], 10_000, 500).complete


@pytest.mark.parametrize("chunk", [1, 7, 100_000])
def test_a_gzip_header_with_every_optional_field_may_come_in_pieces(chunk):
    header = b"\x1f\x8b\x08\x1e" + bytes(6) + b"\x2c\x01" + b"x" * 300 + b"name\0comment\0"
    header += zlib.crc32(header).to_bytes(4, "little")[:2]

    body = receive("gzip", header + gzip.compress(TEXT)[10:], 10_000, chunk)

    assert (body.content(), body.complete) == (TEXT, True)


def test_the_address_filter():
    usual = AddressFilter(AddressSettings(), lambda host: host == "seed.test")
    only = AddressFilter(AddressSettings(exclude=(), include=("192.0.2.0/24",)), lambda _: True)

    for address in ("127.9.9.9", "10.0.0.1", "169.254.0.9", "::1", "::ffff:10.0.0.1", "fd00::1"):
        assert not usual.allows("other.test", address)
        assert usual.allows("seed.test", address)
    assert usual.allows("other.test", "192.0.2.1")
    assert (only.allows("a", "192.0.2.1"), only.allows("a", "198.51.100.1")) == (True, False)


def test_seed_lines():
    seed = parse_seed('"HTTP://a.test"\tTag=x=y\ttag=z\t')

    assert seed == ("http://a.test/", {"tag": ["x=y", "z"]})
    for line in ("http://a.test/ lang=en", "http://a.test/\tnews", "ftp://me:secret@a.test/"):
        with pytest.raises(ConfigError) as refusal:
            parse_seed(line)
        assert "secret" not in str(refusal.value)


def test_an_endless_seed_line_costs_only_itself(tmp_path):
    (tmp_path / "seeds").write_text(f"http://a.test/{'x' * 9 * MAX_LINE}\nhttp://b.test/")

    (_, endless), second = numbered_lines(str(tmp_path / "seeds"))

    assert second == (2, "http://b.test/")
    with pytest.raises(ConfigError, match="longer than"):
        parse_seed(endless)


@pytest.mark.parametrize("lost", [0, 1, 20, 200])
def test_a_torn_warc_file_is_cut_back_to_whole_records(tmp_path, lost):
    records = [response_record(Page(f"http://a.test/{n}", TEXT * 20)) for n in range(40)]
    whole = b"".join(records)
    (tmp_path / "a.warc.gz.open").write_bytes(whole[: len(whole) - lost])

    files.recover(tmp_path)

    assert (tmp_path / "a.warc.gz").read_bytes() == b"".join(records[: 39 if lost else 40])


def test_warc_files_rotate_and_a_live_one_is_left_alone(tmp_path):
    writer = files.WarcWriter(tmp_path, rotate_bytes=5000)
    for _ in range(5):
        writer.append([response_record(Page("http://a.test/", TEXT))])

    files.recover(tmp_path)

    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".gz", ".gz", ".open"]
    writer.close()
    assert len(list(tmp_path.glob("*.warc.gz"))) == 3


def test_crawled_text_cannot_add_a_warc_header():
    page = Page("http://a.test/\r\nWARC-Type: x", headers=[("A", "b\r\n\r\nfake body")])

    record = gzip.decompress(response_record(page))

    assert record.count(b"\r\nWARC-Type") == 1
    assert b"\r\nfake body" not in record


def test_a_closed_warc_file_that_is_torn_after_a_gzipped_body_is_cut_back(tmp_path):
    zipped = gzip.compress(TEXT)
    page = Page("http://a.test/", TEXT, headers=[("Content-Encoding", "gzip")], gzipped=zipped)
    record = response_record(page)
    (tmp_path / "a.warc.gz").write_bytes(record + record[: record.index(zipped) + len(zipped)])

    files.recover(tmp_path)

    assert (tmp_path / "a.warc.gz").read_bytes() == record


def test_a_file_whose_writer_was_killed_before_its_first_record_is_removed(tmp_path):
    (tmp_path / "a.warc.gz.open").touch()

    files.recover(tmp_path)

    assert not list(tmp_path.iterdir())


def test_a_new_file_that_is_recovered_before_its_writer_locks_it_loses_no_record(
    tmp_path, monkeypatch
):
    def recovered_first(file):
        monkeypatch.undo()
        files.recover(tmp_path)
        return files.try_lock(file)

    monkeypatch.setattr(files, "try_lock", recovered_first)
    writer = files.WarcWriter(tmp_path, rotate_bytes=1)

    writer.append([record := response_record(Page("http://a.test/", TEXT))])

    [path] = tmp_path.iterdir()
    assert path.read_bytes().endswith(record)
