"""What is sent to a store, and a page as JSON."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from crawlkit.records import Status
from crawlstore.database import StoreError
from crawlstore.pages import Content, Visit
from crawlstore.rows import page_row, shown_links

FORMAT_VERSION = 1


class StoreItem(NamedTuple):
    """The state of one page. It replaces any older item with the same key."""

    key: str
    url: str
    crawl_id: str
    time: float
    value: bytes | None = None
    """None deletes the page."""
    body: bytes = b""

    @property
    def size(self) -> int:
        return len(self.key) + len(self.value or b"") + len(self.body)

    @property
    def microseconds(self) -> int:
        return round(self.time * 1e6)


def key_of(crawl_id: str, url: str) -> str:
    return f"{crawl_id} {url}"  # A URL has no spaces.


def page_json(visit: Visit, content: Content) -> bytes:
    """The page's export row as JSON, plus its links, its records and the exact time."""
    row = page_row(visit._replace(packed=content.pack()))
    rest = {"links": shown_links(content.links), "records": content.records, "time": visit.time}
    rest["metadata"] = content.metadata  # With the request, for `visit_of`.
    notes = {"extraction": content.extraction} if content.extraction else {}
    return msgspec.json.encode({"format": FORMAT_VERSION} | row | rest | notes)


def visit_of(stored: bytes | str | Mapping[str, Any]) -> Visit:
    try:
        page = stored if isinstance(stored, Mapping) else msgspec.json.decode(stored)
        if page["format"] > FORMAT_VERSION:
            raise StoreError(
                f"a stored page has format {page['format']}, and this fluxcrawl reads up to "
                f"{FORMAT_VERSION}. Upgrade fluxcrawl."
            )
        fields = {name: value for name, value in page.items() if value is not None}
        fields["headings"] = [
            (heading["level"], heading["text"]) for heading in fields.get("headings", ())
        ]
        packed = msgspec.convert(fields, Content).pack()
        mark = f"#{page['request_id']}" if page.get("request_id") else ""
        visited = page["url"] + mark, page["crawl_id"], page["time"]
        return Visit(*visited, Status.FETCHED, page["http_status"], packed=packed)
    except (LookupError, TypeError, msgspec.DecodeError) as error:
        raise StoreError("the store holds an item that fluxcrawl did not write.") from error
