"""Which proxies there are, and whose turn it is."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import unquote, urlsplit

from crawlkit.http.credentials import basic
from topology.settings import Problem, Settings, setting

REST_S = 30.0
_PORTS = {"http": 8080, "https": 443, "socks4": 1080, "socks5": 1080, "socks5h": 1080}


@dataclass(frozen=True)
class Proxy:
    scheme: str
    host: str
    port: int
    user: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    @property
    def is_socks(self) -> bool:
        return self.scheme.startswith("socks")

    @property
    def login_line(self) -> str:
        """The header for an HTTP proxy, if it needs one."""
        return f"Proxy-Authorization: {basic(self.user, self.password)}\r\n" if self.user else ""

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"


class ProxySettings(Settings):
    urls: tuple[str, ...] = setting(
        "http.proxy",
        (),
        "A proxy, or several to use in turn: `SCHEME://[USER:PASSWORD@]HOST:PORT`, where the "
        "scheme is http, https, socks4, socks5 or socks5h.",
        secret=True,
    )
    host: str = setting("http.proxy.host", "", "One more proxy, given in parts.")
    port: int = setting("http.proxy.port", 8080, "Its port.", minimum=1, maximum=65535)
    kind: Literal["HTTP", "SOCKS"] = setting("http.proxy.type", "HTTP", "SOCKS is socks5h.")
    user: str = setting("http.proxy.user", "", "Its user name.")
    password: str = setting("http.proxy.pass", "", "Its password.", secret=True)

    @property
    def proxies(self) -> list[Proxy]:
        proxies = [_parse(url) for url in self.urls if url]
        if self.host:
            scheme = "http" if self.kind == "HTTP" else "socks5h"
            proxies.append(
                Proxy(scheme, self.host.strip("[]"), self.port, self.user, self.password)
            )
        return proxies

    def problems(self) -> Iterator[Problem]:
        for number, url in enumerate(self.urls, start=1):
            try:
                if url:
                    _parse(url)
            except ValueError:
                yield Problem(
                    f"http.proxy: entry {number} is not a proxy. Write SCHEME://HOST:PORT with one "
                    f"of {', '.join(_PORTS)}, and percent-encode any user name and password.",
                    key="http.proxy",
                )
        if "/" in self.host or self.host.count(":") == 1:
            message = "http.proxy.host takes only a name or address. Put a URL in http.proxy."
            yield Problem(message, key="http.proxy.host")


def _parse(url: str) -> Proxy:
    parts = urlsplit(url if "://" in url else f"http://{url}")
    if parts.scheme not in _PORTS or not parts.hostname or parts.path.strip("/"):
        raise ValueError("not a proxy")
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    return Proxy(parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme], user, password)


class Rotation:
    def __init__(self, proxies: list[Proxy]) -> None:
        self._proxies = proxies
        self._turn = -1
        self._resting_until: dict[Proxy, float] = {}

    def __len__(self) -> int:
        return len(self._proxies)

    def next(self, now: float) -> Proxy:
        """Passes over those that failed lately, unless all did."""
        for _ in range(len(self._proxies) + 1):
            self._turn = (self._turn + 1) % len(self._proxies)
            if self._resting_until.get(self._proxies[self._turn], -math.inf) <= now:
                break
        return self._proxies[self._turn]

    def failed(self, proxy: Proxy, now: float) -> None:
        self._resting_until[proxy] = now + REST_S
