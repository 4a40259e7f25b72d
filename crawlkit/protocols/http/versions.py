"""Which version of HTTP a server is offered."""

from collections.abc import Iterator

from crawlkit.protocols.http.origins import HttpOrigin
from topology.lru import LruCache
from topology.settings import Problem, Settings, setting, split_words

HTTP_1, HTTP_2, HTTP_2_PLAIN = "http/1.1", "h2", "h2c"
REMEMBERED_ORIGINS = 10_000
_KEY = "http.protocol.versions"
_MEANINGS = {HTTP_1: HTTP_1, "http/1.0": HTTP_1, HTTP_2: HTTP_2, HTTP_2_PLAIN: HTTP_2}


class VersionSettings(Settings):
    versions: tuple[str, ...] = setting(
        _KEY,
        (HTTP_1, HTTP_2),
        "The versions of HTTP to use, the preferred one first. A server that needs the other gets "
        "it. `h2c`, if it stands alone, is HTTP/2 also without TLS.",
    )

    @property
    def named(self) -> list[str]:
        return [word.lower() for word in split_words(self.versions)] or [HTTP_1, HTTP_2]

    def problems(self) -> Iterator[Problem]:
        for name in self.named:
            if name not in _MEANINGS:
                yield Problem(f"{_KEY}: {name!r} is not one of {', '.join(_MEANINGS)}.", key=_KEY)


class Versions:
    """Chooses what ALPN offers, and remembers the origins that need the other version."""

    def __init__(self, settings: VersionSettings) -> None:
        self.assumes_http2 = set(settings.named) == {HTTP_2_PLAIN}
        """Whether `http://` URLs get HTTP/2, for which there is no negotiation."""
        self._allowed = allowed = tuple(dict.fromkeys(_MEANINGS[name] for name in settings.named))
        # A server picks by its own preference, so it takes HTTP/2 whenever that is offered.
        self._usual = allowed if allowed[0] == HTTP_2 else (HTTP_1,)
        self._exceptions = LruCache[HttpOrigin, tuple[str, ...]](REMEMBERED_ORIGINS)

    def offer(self, origin: HttpOrigin) -> tuple[str, ...]:
        return (self._exceptions and self._exceptions.use(origin)) or self._usual

    def switch(self, origin: HttpOrigin, offered: tuple[str, ...], wanted: str) -> bool:
        """Offer `wanted` from now on. Returns whether that is allowed, and would be a change."""
        offer = (HTTP_1,) if wanted == HTTP_1 else (HTTP_2, HTTP_1)
        if len(self._allowed) == 1 or offer == offered or not origin.secure:
            return False
        self._exceptions.put(origin, offer)
        return True
