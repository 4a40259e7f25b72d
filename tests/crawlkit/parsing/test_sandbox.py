import pkgutil
import re
import time
from pathlib import Path

import pytest

from crawlkit.parsing.sandbox import RETRIES_AT_ONCE, ParserSandbox
from crawlkit.parsing.sandbox_process import ParserArguments, ParserProcess
from crawlkit.parsing.settings import ParserSettings
from crawlkit.records import digest_of
from tests.crawlkit.parsing.conftest import served


def arguments(config):
    return ParserArguments(ParserSettings.read(config), (), pkgutil.resolve_name)


OBEDIENT = arguments(
    {"content.parsers": {"text/x-order": "tests.crawlkit.parsing.parsers.Obedient"}}
)


@pytest.fixture
def parse():
    sandbox = ParserSandbox()

    def submit(order, limit_s=600, time_left_s=6000):
        page = served(order, "text/x-order")
        return sandbox.parse(OBEDIENT, page, limit_s, time.time() + time_left_s, 0)

    yield submit
    sandbox.close()


@pytest.mark.parametrize(
    ("order", "reason", "detail"),
    [
        ("hang", "parser timed out", "no result within 0.2 s"),
        ("crash", "parser crashed", "Segmentation fault"),
        ("swell", "parser failed", "out of memory"),
        ("raise", "parser failed", "ValueError: not my format"),
        ("mistype", "parser failed", "TypeError"),
    ],
)
def test_a_bad_page_costs_only_itself(parse, order, reason, detail):
    bad, good = parse(order, 0.2 if order == "hang" else 600), parse("go on")

    assert (bad.result().update.status, bad.result().update.reason) == ("ERROR", reason)
    assert detail in bad.result().update.detail
    assert (good.result().document.text, good.result().document.content) == ("read on", b"go on")
    assert good.result().document.digest == digest_of(b"go on")


def test_pages_pass_those_that_hang_and_one_without_time_is_handed_back(parse):
    hanging = [parse("hang") for _ in range(RETRIES_AT_ONCE)]
    hurried, patient = parse("go on", time_left_s=1), parse("go on")

    assert patient.result().document.text == "read on"
    assert hurried.result() is None
    assert not any(job.done() for job in hanging)


def test_large_pages_that_wait_are_bounded_and_small_ones_pass_them(parse, monkeypatch):
    monkeypatch.setattr("crawlkit.parsing.sandbox.FULL_BYTES", len("hang") - 1)
    monkeypatch.setattr("crawlkit.parsing.sandbox.SMALL_BYTES", len("go on"))

    hanging, refused, small = parse("hang"), parse("go on at length"), parse("go on")

    assert refused.result() is None
    assert small.result().document.text == "read on"
    assert not hanging.done()


@pytest.mark.parametrize(
    "unit",
    [
        "<p>Some <b>words</b> of prose, a <a href='/p{0}'>link</a> and more of them — again.</p>\n",
        "ab 😀 ",
    ],
    ids=["prose", "one text"],
)
def test_a_page_of_10_mb_is_read_whole_in_400_mb(unit):
    count = 10_000_000 // len(unit.format(50_000).encode())
    html = "".join(map(unit.format, range(count))) if "{" in unit else unit * count
    page, child = served(html + "<a href=/last>.</a>"), ParserProcess()
    try:
        everything = arguments({"content.markdown": True, "content.main.text": True})
        document = child.parse(everything, page, 150).document
        status = Path(f"/proc/{child.pid}/status").read_text()
    finally:
        child.close()

    assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) < 400_000
    assert document.markdown.endswith("/last)")
    assert "parse.truncated" not in document.metadata
    assert document.text.endswith(".")


@pytest.mark.parametrize("unit", ["<p>xy", "<h1>x"])
def test_two_million_elements_stay_under_300_mb(unit):
    child = ParserProcess()
    try:
        document = child.parse(arguments({}), served(unit * 2_000_000 + "<p>end"), 150).document
        status = Path(f"/proc/{child.pid}/status").read_text()
    finally:
        child.close()

    assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) < 300_000
    assert document.text.endswith(" end")
