"""What a notification says: to a program, in an email and in a text message."""

import time
from typing import Any

import msgspec

from crawlkit.urls import host_of
from crawlstore.rows import timestamp
from fluxcrawl.service.crawl_requests.entries import CrawlRequest, RequestState

FORMAT_VERSION = 1
_VERDICTS = {
    RequestState.COMPLETED: "is complete",
    RequestState.PARTIAL: "is incomplete",
    RequestState.FAILED: "has failed",
}


def result_fields(request: CrawlRequest) -> dict[str, Any] | None:
    if (result := request.result) is None:
        return None
    return {
        "url": result.url,
        "expires_at": timestamp(result.expires),
        "complete": request.state is RequestState.COMPLETED,
        "pages": result.contents.pages,
        "failed": result.contents.failed,
        "oldest_page_at": timestamp(result.contents.oldest),
        "newest_page_at": timestamp(result.contents.newest),
    }


def event(request: CrawlRequest) -> bytes:
    """The body of a callback. It has the same bytes at every attempt."""
    data = {"id": request.id, "url": request.url, "state": request.state, "reason": request.reason}
    return msgspec.json.encode(
        {
            "format": FORMAT_VERSION,
            "type": f"crawl_request.{request.state}",
            "timestamp": timestamp(request.settled or 0),
            "data": data | {"result": result_fields(request)},
        }
    )


def subject_line(request: CrawlRequest) -> str:
    """Its only text from the client is a parsed host name, so it is safe in a mail header."""
    return f"Your crawl of {host_of(request.url)[:253]} {_VERDICTS[request.state]}"


def email_body(request: CrawlRequest) -> str:
    paragraphs = [f"{subject_line(request)}.", request.reason]
    if result := request.result:
        paragraphs += _contents(request), f"Download it by {_when(result.expires)}:\n{result.url}"
    paragraphs.append(f"URL: {request.url}\nRequest: {request.id}")
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def text_message(request: CrawlRequest) -> str:
    if result := request.result:
        return f"{subject_line(request)}. {_contents(request)} {result.url}"
    return f"{subject_line(request)}. {(request.reason or '')[:300]}"


def _contents(request: CrawlRequest) -> str:
    assert request.result
    contents = request.result.contents
    first, last = _when(contents.oldest), _when(contents.newest)
    span = f"at {first}" if first == last else f"from {first} to {last}"
    failures = f" {_counted(contents.failed, 'URL')} failed." if contents.failed else ""
    return f"It has {_counted(contents.pages, 'page')}, crawled {span}.{failures}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(seconds))
