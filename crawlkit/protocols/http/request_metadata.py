"""StormCrawler's metadata keys that would change a URL's request, and that we cannot honour."""

from crawlkit.metadata import Metadata, first

_ONLY_GET = "only GET requests are made"
_PROXY = "set http.proxy for the whole crawl"
_BROWSER = "set render.mode to use a browser"
_DELAY = "set fetcher.server.delay for the whole crawl"
_ADVICE = {
    **dict.fromkeys(("http.method", "http.method.head", "http.post.json"), _ONLY_GET),
    **dict.fromkeys(
        ("set-header", "protocol.set-header", "protocol.set-headers"), "set http.custom.headers"
    ),
    "http.proxy": _PROXY,
    **{f"http.proxy.{part}": _PROXY for part in ("host", "port", "type", "user", "pass", "skip")},
    **dict.fromkeys(("fetch.with", "protocol.use.selenium"), _BROWSER),
    **dict.fromkeys(("crawl.delay", "crawl.min.delay"), _DELAY),
    "max.threads.queue": "set fetcher.maxThreads.HOST",
}
# StormCrawler also stores these from responses, so only in a seed do they state a wish.
_SEED_ADVICE = _ADVICE | dict.fromkeys(
    ("set-cookie", "protocol.set-cookie"), "set http.custom.cookies"
)
_KEYS = frozenset(_ADVICE)


def unsupported_key(metadata: Metadata, *, of_seed: bool = False) -> str | None:
    """Names the first such key, and what to do instead. Its value may be secret."""
    if not of_seed and _KEYS.isdisjoint(metadata):
        return None
    advice = _SEED_ADVICE if of_seed else _ADVICE
    for key in metadata:
        asks_nothing = ("", "get") if key == "http.method" else ("", "false")
        if key in advice and first(metadata, key).strip().lower() not in asks_nothing:
            return f"the metadata {key} is not supported; {advice[key]}"
    return None
