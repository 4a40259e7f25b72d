"""Keeps a request that may change something from being sent twice, when its tuple is replayed."""

from crawlkit.fetching.outcomes import NOT_REPEATED, is_turned_down
from crawlkit.metadata import FAILURE_COUNT, Metadata
from crawlkit.protocols.http.response import Declined, FetchError
from crawlkit.records import Page
from topology.lru import SizedLruCache

KEPT_BYTES, KEPT_S = 32 << 20, 3600
_ENTRY_BYTES = 1000


class SentOnce:
    """The latest results of such requests, by link. A replay gets the result of the first try."""

    def __init__(self) -> None:
        self._results = SizedLruCache[str, tuple[float, Page | FetchError]](KEPT_BYTES)

    def earlier(self, link: str, metadata: Metadata, now: float) -> Page | FetchError | None:
        """None if the request may be sent, which `note` must then be told the result of."""
        is_requeued = "error.cause" in metadata  # It had ended, and the operator wants it again.
        if (kept := self._results.use(link)) and now < kept[0] + KEPT_S and not is_requeued:
            return kept[1]
        if FAILURE_COUNT in metadata:  # Another worker has had its response.
            return Declined("processing failed", NOT_REPEATED)
        self._results.put(link, (now, FetchError("broken off")), _ENTRY_BYTES)
        return None

    def note(self, link: str, result: Page | FetchError, now: float) -> None:
        if is_turned_down(result):
            self.forget(link)
        elif isinstance(result, FetchError):
            self._results.put(link, (now, result), _ENTRY_BYTES)
        elif (size := len(result.content) + _ENTRY_BYTES) < KEPT_BYTES / 2:
            self._results.put(link, (now, result.replace(gzipped=b"")), size)

    def forget(self, link: str) -> None:
        """The server has not acted on the request."""
        self._results.pop(link)
