"""`fluxcrawl.fetch`: one page, to try selectors on."""

import functools
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import flux
from crawlkit.callbacks.page import WebPage
from crawlkit.extras import MissingExtraError
from flux.files import resource
from fluxcrawl.api.overrides import in_pythons_words, overrides_of
from fluxcrawl.errors import CommandError, UsageError
from fluxcrawl.inspect.inspector import inspect

# The caller's thread may run an event loop. One at a time also keeps a host's delay.
_fetcher = ThreadPoolExecutor(1, "fluxcrawl-fetch")


def fetch(url: str, *, config: Mapping[str, Any] | None = None) -> WebPage:
    """Fetch a URL as a crawl would, through its redirects. A 404 is a page too.

    It obeys robots.txt. Calls in one process share its cookies and each host's delay.
    """
    return _fetcher.submit(_fetch, url, config or {}).result()


def _fetch(url: str, config: Mapping[str, Any]) -> WebPage:
    try:
        overrides = overrides_of({"crawl.scope": "any", **config})
        document = flux.read_flux(resource("crawler.flux"), overrides=overrides)
        flux.validate(document)
        report, page = inspect(document, url, _scratch().name)
    except (flux.FluxError, MissingExtraError) as error:
        raise UsageError(in_pythons_words(str(error))) from None
    if page is None or (report.status == "ERROR" and page.header("location")):
        detail = f" ({report.detail})" if report.detail else ""
        raise CommandError(f"{report.url} could not be fetched: {report.reason}{detail}.")
    return WebPage(page)


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="fluxcrawl-fetch-")
