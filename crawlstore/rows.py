"""A visit as exports and external stores show it."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from crawlkit.links.stored_requests import stored_request
from crawlkit.metadata import LOGIN, REDIRECTS, REQUEST, URL_PATH, Metadata
from crawlkit.records import Status
from crawlkit.urls import address_of, mark_of
from crawlstore.pages import Visit

_LAST_DATE = 253402300799
_OURS = LOGIN, REQUEST
_WITH_LINKS = "_redirto", REDIRECTS, URL_PATH
_WHERE_MADE = (
    *("main_text", "markdown", "language", "canonical"),
    *("digest", "duplicate", "duplicate_of", "json_ld"),
)
_STRUCTURED_DATA = "author", "date", "description", "open_graph", "microdata"


def page_row(visit: Visit) -> dict[str, Any]:
    content, fetched = visit.content(), visit.status == Status.FETCHED
    return {
        "url": address_of(visit.url),
        "status": visit.status,
        "http_status": visit.http_status,
        "title": content.title if visit.is_page else None,
        "text": content.text if visit.is_page else None,
        "error": None if fetched else explanation(visit) or None,
        "note": explanation(visit) or None if fetched else None,
        "content_type": content.content_type or None,
        "truncated": content.truncated or None,
        "visited_at": timestamp(visit.time) if visit.time else None,
        "crawl_id": visit.crawl_id,
        "metadata": {
            key: list(map(address_of, values)) if key in _WITH_LINKS else values
            for key, values in content.metadata.items()
            if key not in _OURS
        },
        **{name: getattr(content, name) or None for name in _WHERE_MADE},
        "duplicate_of": address_of(content.duplicate_of) or None,
        "headings": [{"level": level, "text": text} for level, text in content.headings] or None,
        **{name: getattr(content, name) or None for name in _STRUCTURED_DATA},
        **request_columns(visit.url, content.metadata),
    }


def request_columns(link: str, metadata: Metadata) -> dict[str, str | None]:
    """What tells a request from the others for its URL. All are None for a plain GET."""
    request, mark = stored_request(metadata), mark_of(link)
    return {
        "method": request.method if request else mark[1:].partition("-")[0] or None,
        "request_body": request.content.decode(errors="replace") or None if request else None,
        "request_id": mark[1:] or None,
    }


def shown_links(links: Mapping[str, str]) -> dict[str, str]:
    """A page's links and their texts. Several requests for one URL are one link."""
    return {address_of(link): anchor for link, anchor in links.items()}


def explanation(visit: Visit) -> str:
    return ": ".join(filter(None, (visit.reason, address_of(visit.detail))))


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(min(seconds, _LAST_DATE), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
