"""What a URL carries: which keys are stored with it, and which its links inherit."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

from topology.settings import Settings, setting

Metadata = dict[str, list[str]]
"""Keys are lower case. Tuples share the dictionary, so change a copy: `metadata | {key: [x]}`."""

DEPTH = "depth"
MAX_DEPTH = "max.depth"
URL_PATH = "url.path"
REDIRECTS = "redirect.chain"
SCOPE_PREFIX = "scope.prefix"
ERROR_COUNT = "fetch.error.count"
RETRY_COUNT = "fetch.retry.count"
FAILURE_COUNT = "processing.failure.count"
REDIRECT_COOKIE = "redirect.cookie"
BOUNCED = "redirect.bounced"
IS_SITEMAP, IS_FEED = "issitemap", "isfeed"
SCOPE_SOURCE = "scope.source"
"""The page on whose behalf a sitemap is read. Its links are in scope if they would be there."""
PRIORITY = "priority"
"""A whole number. Of a queue's due URLs the highest goes first, and none counts as 0."""
FOCUS_MISSES = "focus.misses"
"""How many off-subject pages in a row led to a URL."""
CALLBACK, CALLBACK_DATA = CALLBACK_KEYS = "callback", "callback.data"
"""The name of the user's function for a URL, unless that is the first one, and its `data`."""
CALLED = "parse.callback"
"""Marks a page that was given to a function, with the version of that call."""
UNREACHED = "callback.unreached"
"""Marks a page that is read again without a function, since none leads to it any more."""
DOCUMENT_KEYS = PRIORITY, FOCUS_MISSES, IS_SITEMAP, IS_FEED, SCOPE_SOURCE, *CALLBACK_KEYS
"""A revisit and a redirect keep these, and links do not inherit them."""
REQUISITE, REQUISITE_LEVEL = REQUISITE_KEYS = "requisite", "requisite.level"
"""A URL that is fetched only because a page needs it has its kind, and its steps from the page."""
REQUEST = "fetch.request"
"""The method, headers and body of a link that is no plain GET. See `links.link_requests`."""
LOGIN = "fetch.login"
"""How to repeat the login by which a user's function came to a URL. It holds no secret."""
STREAMED_BYTES = "warc.streamed.bytes"
"""The size of a body that the fetcher has archived itself, as it is too large to pass on."""
FOR_ROBOTS = "fetch.robots"
"""On the stream `archive`, it marks the answer to a request for robots.txt."""
FOR_BROWSER, BROWSER_DATA = "fetch.browser", "data"
"""On the stream `archive`, the key marks what a browser loaded, and says which kind that is."""
POSTED = "fetch.posted"
"""On that stream, the content type and the body (as Latin-1) of the POST that was answered."""
RENDERED_FRAGMENT = "render.fragment"
"""On the response that a page was rendered from, the fragment that the browser was given."""
GUESSED = "sitemap.guessed"
"""Marks the request that tries the usual place of a sitemap."""
RENDER_FAULTS = "render.partial", "render.empty", "render.error"
"""A page that a browser should have rendered, and did not render whole, has one of these."""
RENDER_PARTIAL, RENDER_EMPTY, RENDER_ERROR = RENDER_FAULTS
PARSED_BY = "parsed.by"
WARC_FILE, REUSED_AT = REPLAYED = "warc.file.name", "fetch.reused.at"
"""A response that comes from an archive, or from another job, has one of these."""
REPARSED = "reparse.after"
"""A stored page that is parsed again has the time of the visit to replace, then its versions."""
ETAG, LAST_MODIFIED = VALIDATORS = "protocol.etag", "last-modified"
SIGNATURE, OLD_SIGNATURE = "signature", "signatureold"
"""The page's signature as a parse filter computed it, and the filter's copy of the previous one."""
# What revisits remember: the visits so far, the adaptive interval, and what the page store holds.
TRACK, INTERVAL, STORED = REVISIT_KEYS = "revisit.track", "fetchinterval", "revisit.stored"

# What one request found out. Each attempt starts without them, so none is ever stale.
STATUS_CODE = "fetch.statuscode"
EXCEPTION = "fetch.exception"
RETRY_AFTER = "protocol.retry-after"
CRAWL_DELAY = "robots.crawl.delay"
POSTPONED_UNTIL = "fetch.postponed.until"
BYTE_LENGTH = "fetch.bytelength"
REPEAT = "fetch.repeat"
FOUND_SIGNATURE = "fetch.signature"
SIGNALS = frozenset(
    {BYTE_LENGTH, REPEAT, STATUS_CODE, EXCEPTION, RETRY_AFTER, CRAWL_DELAY, POSTPONED_UNTIL}
    | {FOUND_SIGNATURE}
)

MAX_PATH_LENGTH = 20
_LOCATION = "_frontier"


def first(metadata: Metadata, key: str, default: str = "") -> str:
    values = metadata.get(key)
    return values[0] if values else default


def number(metadata: Metadata, key: str, default: int = 0) -> int:
    try:
        return int(values[0]) if (values := metadata.get(key)) else default
    except ValueError:
        return default


def is_sitemap(metadata: Metadata) -> bool:
    return IS_SITEMAP in metadata and first(metadata, IS_SITEMAP).lower() == "true"


def without_signals(metadata: Metadata) -> Metadata:
    if SIGNALS.isdisjoint(metadata):
        return metadata
    return {key: values for key, values in metadata.items() if key not in SIGNALS}


class FrontierLocation(NamedTuple):
    """Where a URL is stored in the frontier: its queue key, its crawl and the frontier node.

    It travels in the URL's metadata, so that every bolt passes it on.
    """

    key: str
    crawl_id: str
    node: int = 0

    @classmethod
    def of(cls, metadata: Metadata) -> Self | None:
        if values := metadata.get(_LOCATION):
            return cls(values[0], values[1], int(values[2]))
        return None

    def stamp(self, metadata: Metadata) -> Metadata:
        return metadata | {_LOCATION: [self.key, self.crawl_id, str(self.node)]}


def without_location(metadata: Metadata) -> Metadata:
    copy = metadata.copy()
    copy.pop(_LOCATION, None)
    return copy


class MetadataSettings(Settings):
    persist: tuple[str, ...] = setting(
        "metadata.persist",
        (),
        "Keys stored with a URL in the frontier, besides `_redirTo`, `error.cause`, "
        "`error.source`, `isSitemap`, `isFeed` and the transferred ones. A final `*` matches any "
        "ending.",
    )
    transfer: tuple[str, ...] = setting(
        "metadata.transfer", (), "Keys that a page's links inherit. A final `*` matches any ending."
    )
    transfer_class: str | None = setting(
        "metadata.transfer.class", None, "A subclass of `crawlkit.MetadataTransfer` to use instead."
    )
    track_path: bool = setting(
        "metadata.track.path",
        True,
        f"Keep the last {MAX_PATH_LENGTH} pages that led to a URL in `url.path`.",
    )
    track_depth: bool = setting(
        "metadata.track.depth", True, "Keep the number of links from a seed in `depth`."
    )


class KeySet:
    """A set of metadata keys, in which a final `*` matches any ending."""

    def __init__(self, patterns: Iterable[str]) -> None:
        lowered = [pattern.strip().lower() for pattern in patterns]
        self._exact = frozenset(lowered)
        self._prefixes = tuple(pattern[:-1] for pattern in lowered if pattern.endswith("*"))

    def select(self, metadata: Metadata) -> Metadata:
        return {
            key: values
            for name, values in metadata.items()
            if (key := name.lower()) in self._exact or key.startswith(self._prefixes)
        }


class MetadataTransfer:
    """Decides which metadata a page's links inherit, and which the frontier stores.

    Extend this class, and name yours in `metadata.transfer.class`, to change the rules.
    """

    # A user's list adds to these, so that it cannot switch a feature off by accident.
    _OURS = ("_redirto", "error.cause", "error.source", *DOCUMENT_KEYS)
    _NEVER_INHERITED = (
        ERROR_COUNT,
        RETRY_COUNT,
        FAILURE_COUNT,
        REDIRECTS,
        REDIRECT_COOKIE,
        REQUEST,
        *VALIDATORS,
        *REVISIT_KEYS,
        *REQUISITE_KEYS,
    )

    def __init__(self, settings: MetadataSettings) -> None:
        self.settings = settings
        inherited = [*settings.transfer, SCOPE_PREFIX, LOGIN]
        inherited += [URL_PATH] if settings.track_path else []
        inherited += [DEPTH, MAX_DEPTH] if settings.track_depth else []
        self._inherited = KeySet(inherited)
        self._stored = KeySet([*inherited, *settings.persist, *self._OURS, *self._NEVER_INHERITED])

    def for_links(self, url: str, metadata: Metadata) -> Metadata:
        """The metadata of the links on the page `url`."""
        inherited = self._inherited.select(metadata)
        for key in self._NEVER_INHERITED:
            inherited.pop(key, None)
        if self.settings.track_path:
            inherited[URL_PATH] = [*inherited.get(URL_PATH, ()), url][-MAX_PATH_LENGTH:]
        if self.settings.track_depth:
            inherited[DEPTH] = [str(number(metadata, DEPTH) + 1)]
        return inherited

    def to_store(self, metadata: Metadata) -> Metadata:
        return self._stored.select(metadata)


def make_transfer(settings: MetadataSettings, load: Callable[[str], type]) -> MetadataTransfer:
    name = settings.transfer_class
    if not name or name.endswith("stormcrawler.util.MetadataTransfer"):
        return MetadataTransfer(settings)
    chosen = load(name)
    if not issubclass(chosen, MetadataTransfer):
        raise TypeError(f"{name} does not extend crawlkit.MetadataTransfer.")
    return chosen(settings)
