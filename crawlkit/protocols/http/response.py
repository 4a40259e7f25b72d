"""The errors that a request can end in, and the target of a redirect."""

from crawlkit.records import Page
from crawlkit.urls import origin_of, parse, resolve


class FetchError(Exception):
    """A request without a usable response. `reason` is one of a few fixed phrases."""

    def __init__(
        self, reason: str, detail: str = "", *, sent: bool = True, lasting: bool = False
    ) -> None:
        super().__init__(f"{reason}: {detail}" if detail else reason)
        self.reason = reason
        self.detail = detail[:300]
        self.sent = sent
        """False if no connection was made, which is the host's fault and not the URL's."""
        self.lasting = lasting
        """A quick retry would end the same way."""


class StaleConnection(FetchError):
    """The server has not dealt with the request, which may be sent again on the host's next turn.

    Most often, a reused connection was closed as we wrote to it.
    """

    def __init__(self, detail: str = "") -> None:
        super().__init__("connection lost", detail)


class WrongVersion(FetchError):
    """The exchange failed in a way that the `wanted` version of HTTP may avoid."""

    def __init__(self, wanted: str, detail: str, *, is_declined: bool) -> None:
        super().__init__("bad response", detail)
        self.wanted = wanted
        self.is_declined = is_declined
        """The server has only turned the version down, and not dealt with the request."""


class Declined(FetchError):
    """We will not make this request. Its URL ends as an `ERROR` at once."""


def redirect_target(page: Page) -> str | None:
    """The normalised http or https URL that a response redirects to."""
    if not 300 <= page.http_status < 400 or not (location := page.header("location")):
        return None
    base = parse(page.url)
    return None if base is None else resolve(base, _escaped(location))


def spelled_target(page: Page, target: str) -> str:
    """The `redirect_target` of `page`, with its path and query as a browser would ask for them."""
    base = parse(page.url)
    assert base is not None
    href = (base + _escaped(page.header("location"))).href.partition("#")[0]
    return origin_of(target) + href[len(origin_of(href)) :]


def _escaped(location: str) -> str:
    """Headers are Latin-1 on paper, but browsers send a Location's bytes back unchanged."""
    return "".join(c if c.isascii() else f"%{ord(c):02X}" for c in location)
