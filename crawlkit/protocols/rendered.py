"""How a rendered page relates to the responses that it was made of, its `sources`."""

from crawlkit.metadata import BROWSER_DATA, FOR_BROWSER
from crawlkit.protocols.http.cookies import without_cookie_values
from crawlkit.records import Page

_OF_THE_BODY = ("content-type", "content-length", "content-encoding", "transfer-encoding")


def with_type(page: Page, content_type: str) -> Page:
    """The page with the headers that suit another body."""
    kept = [header for header in page.headers if header[0].lower() not in _OF_THE_BODY]
    return page.replace(headers=[*kept, ("Content-Type", content_type)])


def as_sent(page: Page) -> Page | None:
    """The response that the page was rendered from, with any change that its headers had since."""
    sent = next((source for source in page.sources if FOR_BROWSER not in source.metadata), None)
    if sent is None:
        return None
    kept = [
        pair for pair in sent.headers if pair[0].lower() in _OF_THE_BODY or pair in page.headers
    ]
    new = [
        pair for pair in page.headers if pair[0].lower() not in _OF_THE_BODY and pair not in kept
    ]
    metadata = page.metadata | sent.metadata
    return sent.replace(url=page.url, metadata=metadata, headers=kept + new, fetch_ms=page.fetch_ms)


def sources_without_secrets(page: Page) -> list[Page]:
    """For a crawl that is logged in. The data that scripts exchange may hold tokens of its own."""
    return [
        source.replace(headers=without_cookie_values(source.headers))
        for source in page.sources
        if BROWSER_DATA not in source.metadata.get(FOR_BROWSER, ())
    ]
