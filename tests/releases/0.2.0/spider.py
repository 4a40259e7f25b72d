"""The spider of a release's sample. A run of two pages leaves its POST in the queue."""

from datetime import UTC, date, datetime, time
from decimal import Decimal


def listing(page):
    yield from page.follow_all(page.css("a"), then=detail, data={"listed": date(2020, 2, 29)})


def detail(page):
    record = {
        "name": page.css("h1::text").get(),
        "price": Decimal("19.90"),
        "listed": page.data["listed"],
        "seen": datetime(2020, 3, 1, 6, 30, tzinfo=UTC),
        "opens": time(9, 15),
        "code": b"\x00\xff",
        "sizes": [1, 2.5, None, True, 2**70, float("inf"), {1: "one"}],
    }
    yield record
    yield page.follow("/shop/stock", json={"of": "café"}, then=stock, data=record)


def stock(page):
    yield page.data | page.json()
