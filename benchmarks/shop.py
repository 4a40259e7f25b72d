"""One spider for a shop behind a login, through `fluxcrawl.crawl` and through Scrapy."""

import contextlib
import json
import random
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fluxcrawl
from benchmarks import nginx, report
from benchmarks.crawlers import CHECKOUT, PEERS
from benchmarks.features import FULL_SPEED
from benchmarks.meter import Usage, measure
from benchmarks.race import FailedRun

SIZES = (500, 5000)
LISTED_AT_ONCE = 50
TARGET = 2.5
OURS, SCRAPY = "fluxcrawl", "Tuned Scrapy"

_WORDS = "tea pot cup leaf green black steam water kettle glass fresh spring aroma blend".split()  # noqa: SIM905
_DIRECTIVES = """
location = /login { default_type text/html; }
location = /session { add_header Set-Cookie id=1; return 303 /more/0; }
location / {
    default_type text/html;
    if ($cookie_id = "") { return 302 /login; }
    error_page 405 = $uri;  # A POST gets the file too.
}
location = /robots.txt { return 404; }
"""


def run(runs: int, *, small: bool = False) -> tuple[str, report.Verdict]:
    """The median of each. They take turns, so that noise hits them alike."""
    rows = []
    for products in SIZES[:1] if small else SIZES:
        with serving(products) as (url, log, records):
            rounds = [
                {name: _crawl(name, url, log, records) for name in (OURS, SCRAPY)}
                for _ in range(runs)
            ]
        cpu_s = {name: statistics.median(one[name].cpu_s for one in rounds) for name in rounds[0]}
        ratio, pages = cpu_s[SCRAPY] / cpu_s[OURS], products + products // LISTED_AT_ONCE + 1
        speeds = (f"{pages / seconds:,.0f}" for seconds in cpu_s.values())
        rows.append([f"{products:,}", *speeds, f"{ratio:.2f}x"])
    heads = ["Products", *(f"{name}, pages per CPU-second" for name in (OURS, SCRAPY)), "Ratio"]
    target = f"The shop runs at {TARGET}x the pages per CPU-second of Scrapy"
    return report.markdown(heads, rows), report.Verdict(target, f"{ratio:.2f}x", ratio >= TARGET)


@contextlib.contextmanager
def serving(products: int) -> Iterator[tuple[str, nginx.AccessLog, list[dict[str, Any]]]]:
    """The login's URL, the server's log, and the records to expect."""
    chance, base = random.Random(1), f"http://127.0.0.1:{nginx.free_port()}/"
    records = [{"name": f"Tea {n:05}", "price": chance.randint(1, 999)} for n in range(products)]
    with tempfile.TemporaryDirectory(prefix="benchmark-shop-") as temporary:
        site = Path(temporary)
        (site / "more").mkdir()
        (site / "product").mkdir()
        form = "<input type=hidden name=token value=t0k3n><input name=who><button>Enter</button>"
        (site / "login").write_text(
            _page("Log in", f"<form method=post action=/session>{form}</form>")
        )
        for number, record in enumerate(records):
            (site / f"product/{number}").write_text(_product(record, chance, products))
        for part, start in enumerate(range(0, products, LISTED_AT_ONCE)):
            end = start + LISTED_AT_ONCE
            items = "".join(
                f'<li><a class="product" href="/product/{number}">{record["name"]}</a></li>'
                for number, record in enumerate(records[start:end], start)
            )
            more = f'<button data-next="{part + 1}">More</button>' * (end < products)
            (site / f"more/{part}").write_text(_page("Teas", f"<ul>{items}</ul>{more}"))
        with nginx.serve_folders({base: site}, directives=_DIRECTIVES) as log:
            yield f"{base}login", log, records


def _product(record: dict[str, Any], chance: random.Random, products: int) -> str:
    def words(count: int) -> str:
        return " ".join(chance.choices(_WORDS, k=count))

    reviews = "".join(f'<div class="review"><p>{words(60)}</p></div>' for _ in range(8))
    others = "".join(
        f'<li><a href="/product/{other}"><img src="/{other}.jpg" alt="">{words(3)}</a></li>'
        for other in chance.sample(range(products), 8)
    )
    offer = f'<h1>{record["name"]}</h1><p>Now <b class="price">{record["price"]}</b> €</p>'
    return _page(record["name"], f"{offer}<p>{words(200)}</p>{reviews}<ul>{others}</ul>")


def _page(title: str, main: str) -> str:
    menu = "".join(
        f'<li class="menu-item"><a href="/category/{number}">Category {number}</a></li>'
        for number in range(60)
    )
    script = f"<script>window.state = {json.dumps(dict(enumerate(_WORDS * 20)))}</script>"
    return (
        f'<!doctype html><html lang="en"><head><meta charset="utf-8"><title>{title}</title>{script}'
        f"</head><body><nav><ul>{menu}</ul></nav><main>{main}</main></body></html>"
    )


def _crawl(name: str, url: str, log: nginx.AccessLog, expected: list[dict[str, Any]]) -> Usage:
    log.reset()
    with tempfile.TemporaryDirectory(prefix="benchmark-shop-") as temporary:
        home = Path(temporary)
        out, output = home / "out", home / "output.log"
        script = PEERS / ("shop_spider.py" if name == OURS else "shop_scrapy.py")
        command = ["env", f"PYTHONPATH={CHECKOUT}", sys.executable, str(script), url, str(out)]
        usage = measure([*command, json.dumps(FULL_SPEED)], cwd=home, output=output, timeout_s=600)
        if usage.exit_code:
            raise FailedRun(f"{name}: exit code {usage.exit_code}\n{output.read_text()}")
        lines = map(json.loads, out.read_text().splitlines()) if name == SCRAPY else None
        records = sorted(lines or fluxcrawl.open(out).records(), key=lambda record: record["name"])
        paths = [request.path for request in log.read()]
        if records != expected or len(set(paths)) < len(paths):
            said = f"{len(records)} records after {len(paths)} requests"
            raise FailedRun(f"{name}: {said}\n{output.read_text()}")
    return usage
