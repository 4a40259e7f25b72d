"""What the result of a request means for its URL."""

from crawlkit import metadata as keys
from crawlkit.http.response import FetchError, redirect_target
from crawlkit.metadata import Metadata
from crawlkit.records import Fault, Outlinks, Page, Status, StatusUpdate
from topology.settings import Settings, setting

_PASSING_CODES = {408, 425, 429}


class RedirectSettings(Settings):
    follow: bool = setting("redirections.allowed", True, "Follow a redirect, as a link.")
    limit: int = setting("crawl.max.redirects", 10, "Redirects followed in a row.", minimum=0)


def signals_of(result: Page | FetchError) -> Metadata:
    if isinstance(result, FetchError):
        return {keys.EXCEPTION: [result.reason]}
    signals = {keys.STATUS_CODE: [str(result.http_status)]}
    if result.http_status >= 300 and (retry_after := result.header("retry-after")):
        signals[keys.RETRY_AFTER] = [retry_after[:100]]
    return signals


def loops(page: Page, target: str) -> bool:
    return target == page.url or target in page.metadata.get(keys.REDIRECTS, ())


def of_response(
    page: Page, busy_codes: tuple[int, ...], redirects: RedirectSettings
) -> list[Page | StatusUpdate | Outlinks]:
    url, metadata, code = page.url, page.metadata, page.http_status

    def update(status: Status, reason: str = "", detail: str = "") -> StatusUpdate:
        fault = Fault.BUSY_HOST if code in busy_codes else Fault.URL
        return StatusUpdate(url, metadata, status, reason or f"HTTP {code}", detail, code, fault)

    if 200 <= code < 300:
        return [page]
    if code in busy_codes or code in _PASSING_CODES or code >= 500:
        return [update(Status.FETCH_ERROR)]
    if not (300 <= code < 400 and page.header("location")):
        return [update(Status.ERROR)]  # A second request would only get the same answer.
    target = redirect_target(page)
    if target is None:
        return [update(Status.ERROR, "bad redirect", page.header("location")[:300])]
    if loops(page, target):
        return [update(Status.ERROR, "redirect loop", target)]
    if len(metadata.get(keys.REDIRECTS, ())) >= redirects.limit:
        return [update(Status.ERROR, "too many redirects", target)]
    redirected = update(Status.REDIRECTION, "redirect", target)
    redirected = redirected.replace(metadata=metadata | {"_redirto": [target]})
    return (
        [Outlinks(url, metadata, [target], redirect=True), redirected]
        if redirects.follow
        else [redirected]
    )


def of_error(url: str, metadata: Metadata, error: FetchError, fault: Fault) -> StatusUpdate:
    return StatusUpdate(url, metadata, Status.FETCH_ERROR, error.reason, error.detail, fault=fault)
