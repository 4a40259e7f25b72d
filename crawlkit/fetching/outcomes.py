"""Turns a response or a fetch error into the page, status and links that the fetcher emits.

A 2xx is passed on as a page, and a redirect becomes a link. A 408, 425, 429 or 5xx is a
FETCH_ERROR, which is retried. Any other code is a final ERROR.
"""

from typing import Any

from crawlkit import metadata as keys
from crawlkit.links.stored_requests import method_after, stored_request
from crawlkit.metadata import Metadata
from crawlkit.protocols.http.response import Declined, FetchError, redirect_target, spelled_target
from crawlkit.records import Fault, Outlinks, Page, Status, StatusUpdate
from crawlkit.revisits.history import RevisitResult
from crawlkit.urls import host_of, mark_of, normalize
from topology.settings import Settings, setting

SPELLING = "redirect.spelling"
"""How the server wants a URL to be written, if it redirects the normal form there."""
DISK_FULL = "disk nearly full"
NOT_REPEATED = "not sent again, since the server may have acted on it"

_PASSING_CODES = {408, 425, 429}
# These say that we did not ask, or could not, and nothing about the URL.
_OUR_REASONS = {
    *("denied by robots.txt", "unsupported scheme", "address not allowed", "banned"),
    *("proxy failed", "too many open files", "bad request header", "withdrawn"),
    *("processing failed", "processing timed out", "no status"),
    *("logout link", "unsupported metadata", "session in doubt", DISK_FULL),
    *("secrets lost", "request lost", "bad request"),
}
_UNSENT_REASONS = "withdrawn", "proxy failed", "bad request header"
_VALIDATOR_KEYS = {"etag": keys.ETAG, "last-modified": keys.LAST_MODIFIED}


class RedirectSettings(Settings):
    follow: bool = setting("redirections.allowed", True, "Follow a redirect, as a link.")
    limit: int = setting("crawl.max.redirects", 10, "Redirects followed in a row.", minimum=0)


def signals_of(result: Page | FetchError) -> Metadata:
    """Return the metadata that describes a result, as back-off and the queue regulator read it."""
    if isinstance(result, FetchError):
        return {keys.EXCEPTION: [result.reason], keys.BYTE_LENGTH: ["0"]}
    signals = {
        keys.STATUS_CODE: [str(result.http_status)],
        keys.BYTE_LENGTH: [str(result.wire_bytes or len(result.content))],
    }
    if result.http_status >= 300 and (retry_after := result.header("retry-after")):
        signals[keys.RETRY_AFTER] = [retry_after[:100]]
    return signals


def _loops(page: Page, target: str) -> bool:
    if keys.REQUEST in page.metadata and (request := stored_request(page.metadata)):
        if method_after(request.method, page.http_status) != request.method:
            return False
        target += mark_of(page.url)
    return target == page.url or target in page.metadata.get(keys.REDIRECTS, ())


def is_turned_down(result: Page | FetchError) -> bool:
    """Whether the server has certainly not acted on the request."""
    if isinstance(result, FetchError):
        return not result.sent or isinstance(result, Declined) or result.reason in _UNSENT_REASONS
    # A 503 may also be a gateway's word for a server that broke down in the middle of it.
    code = result.http_status
    return code in _PASSING_CODES or (code == 503 and bool(result.header("retry-after")))


def without_retry(output: Any) -> Any:
    """What to emit in its place, for a request that must not be sent again."""
    if isinstance(output, StatusUpdate) and output.status is Status.FETCH_ERROR:
        detail = "; ".join(filter(None, (output.detail, NOT_REPEATED)))
        return output.replace(status=Status.ERROR, detail=detail)
    return output


def of_response(
    page: Page, busy_codes: tuple[int, ...], redirects: RedirectSettings
) -> list[Page | StatusUpdate | Outlinks]:
    url, metadata, code = page.url, page.metadata, page.http_status

    def update(status: Status, reason: str = "", detail: str = "") -> StatusUpdate:
        fault = Fault.BUSY_HOST if code in busy_codes else Fault.URL
        return StatusUpdate(url, metadata, status, reason or f"HTTP {code}", detail, code, fault)

    if 200 <= code < 300 or _lists_choices(page):
        return [page.replace(metadata=_with_validators(page))]
    if code == 304 and any(key in metadata for key in keys.VALIDATORS):
        return [
            StatusUpdate(
                url, metadata, Status.FETCHED, RevisitResult.NOT_MODIFIED.value, http_status=code
            )
        ]
    if code in busy_codes or not is_final(code):
        return [update(Status.FETCH_ERROR)]
    if not (300 <= code < 400 and page.header("location")):
        return [update(Status.ERROR)]  # A second request would only get the same answer.
    target = redirect_target(page)
    if target is None:
        shown = page.header("location").rpartition("@")[2]  # What precedes may be a password.
        return [update(Status.ERROR, "bad redirect", shown[:300])]
    if _loops(page, target):
        return [update(Status.ERROR, "redirect loop", target)]
    if len(metadata.get(keys.REDIRECTS, ())) >= redirects.limit:
        return [update(Status.ERROR, "too many redirects", target)]
    if page.header("set-cookie"):
        metadata = metadata | {keys.REDIRECT_COOKIE: ["true"]}
    details = {}
    if request := stored_request(metadata):
        if not (following := request.redirected(url, code, target)):
            return [update(Status.ERROR, "bad redirect", f"secrets would go on to {target}")]
        # With their marks, so that a GET is no loop for coming back to where a POST was sent.
        target, chain = following[0], [*metadata.get(keys.REDIRECTS, ()), url]
        details[target] = following[1].metadata | {keys.REDIRECTS: chain}
    link = Outlinks(url, metadata, [target], redirect=True, details=details)
    return [link, redirection(page, target)] if redirects.follow else [redirection(page, target)]


def _lists_choices(page: Page) -> bool:
    """A 300 that prefers none of its choices is a page of links to them."""
    if page.http_status != 300 or page.header("location"):
        return False
    return bool(page.content or page.header("link"))


def is_cookie_bounce(page: Page, target: str) -> bool:
    """A redirect back to a page of this host that may now, with a new cookie, let us in."""
    if keys.BOUNCED in page.metadata or not _loops(page, target):
        return False
    has_cookie = keys.REDIRECT_COOKIE in page.metadata or bool(page.header("set-cookie"))
    return has_cookie and host_of(target) == host_of(normalize(page.url) or target)


def new_spelling(page: Page, target: str) -> str | None:
    """The URL to try once, for a redirect that is a loop only after normalising."""
    if SPELLING in page.metadata or not _loops(page, target):
        return None
    spelled = spelled_target(page, target)
    is_here = host_of(target) == host_of(normalize(page.url) or target)
    return spelled if spelled != target and is_here else None


def of_ban(page: Page, cause: str) -> StatusUpdate:
    """The status of a URL that met a ban, which is never the URL's own fault.

    It is retried once after the pause, and then at the usual interval for fetch errors.
    """
    fault = Fault.UNREACHABLE_HOST if keys.RETRY_COUNT in page.metadata else Fault.BUSY_HOST
    detail = f"{cause}, HTTP {page.http_status}"
    return StatusUpdate(
        page.url, page.metadata, Status.FETCH_ERROR, "banned", detail, page.http_status, fault
    )


def is_final(code: int) -> bool:
    """Whether an answer with this code would settle its URL."""
    return code < 500 and code not in _PASSING_CODES


def is_broken(status: str, http_status: int | None, reason: str) -> bool:
    """Whether a visitor who follows a link to a URL with this outcome would get no page."""
    failed = status in (Status.ERROR, Status.FETCH_ERROR) and reason not in _OUR_REASONS
    return failed and http_status != 429 and not 200 <= (http_status or 0) < 300


def redirection(page: Page, target: str) -> StatusUpdate:
    metadata = page.metadata | {"_redirto": [target]}
    return StatusUpdate(
        page.url, metadata, Status.REDIRECTION, "redirect", target, page.http_status
    )


def validators_of(page: Page) -> Metadata:
    """What a later request sends to ask whether this response still holds."""
    return {
        key: [value]
        for name, value in page.headers
        if (key := _VALIDATOR_KEYS.get(name.lower())) and len(value) <= 200
    }


def _with_validators(page: Page) -> Metadata:
    metadata = {key: values for key, values in page.metadata.items() if key not in keys.VALIDATORS}
    return metadata | validators_of(page)


def of_error(url: str, metadata: Metadata, error: FetchError, fault: Fault) -> StatusUpdate:
    status = Status.ERROR if isinstance(error, Declined) else Status.FETCH_ERROR
    if error.reason == DISK_FULL:  # It must neither be downloaded again at once, nor be given up.
        fault = Fault.UNREACHABLE_HOST
    return StatusUpdate(url, metadata, status, error.reason, error.detail, fault=fault)
