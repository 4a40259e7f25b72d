"""StormCrawler's metadata keys that change a URL's request: its method, and those we refuse."""

from crawlkit.links.stored_requests import StoredRequest
from crawlkit.metadata import LOGIN, REQUEST, Metadata, first

METHOD_KEYS = frozenset({"http.method", "http.method.head", "http.post.json"})
_PROXY = "set http.proxy for the whole crawl"
_BROWSER = "set render.mode to use a browser"
_DELAY = "set fetcher.server.delay for the whole crawl"
_ADVICE = {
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
_SEED_ADVICE |= dict.fromkeys((REQUEST, LOGIN), "only a function's links have it")
_KEYS = frozenset(_ADVICE)


def asked_request(metadata: Metadata) -> StoredRequest | None:
    """The request that these keys ask for, unless that is a plain GET."""
    method, body = first(metadata, "http.method").strip().upper(), first(metadata, "http.post.json")
    if body.strip():
        headers, content = {"Content-Type": "application/json"}, body.encode(errors="replace")
        return StoredRequest(method or "POST", headers, content.decode("latin-1"))
    if first(metadata, "http.method.head").strip().lower() == "true":
        method = "HEAD"
    return None if method in ("", "GET") else StoredRequest(method)


def unsupported_key(metadata: Metadata, *, of_seed: bool = False) -> str | None:
    """Names the first such key, and what to do instead. Its value may be secret."""
    if not of_seed and _KEYS.isdisjoint(metadata):
        return None
    advice = _SEED_ADVICE if of_seed else _ADVICE
    for key in metadata:
        if key in advice and first(metadata, key).strip().lower() not in ("", "false"):
            return f"the metadata {key} is not supported; {advice[key]}"
    return None
