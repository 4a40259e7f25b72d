"""The proxies of the settings or the environment, and which one a request uses."""

import ipaddress
import math
import os
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from crawlkit.protocols.http.credentials import basic
from crawlkit.protocols.http.origins import HttpOrigin
from crawlkit.user_files import read_text
from topology.settings import ConfigError, Problem, Settings, setting

REST_S = 30.0
_PORTS = {"http": 8080, "https": 443, "socks4": 1080, "socks5": 1080, "socks5h": 1080}
_FORM = (
    f"Write SCHEME://HOST:PORT with one of {', '.join(_PORTS)}, and percent-encode any user name "
    "and password."
)
_FILE, _MANAGER = "http.proxy.file", "http.proxy.manager"
_MANAGERS = ("stormcrawler.proxy.SingleProxyManager", "stormcrawler.proxy.MultiProxyManager")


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
    file: str = setting(_FILE, "", "A file of more proxies, one on each line.")
    manager: str = setting(
        _MANAGER, "", "StormCrawler's SingleProxyManager or MultiProxyManager. Neither is needed."
    )
    rotation: Literal["ROUND_ROBIN", "RANDOM", "LEAST_USED"] = setting(
        "http.proxy.rotation", "ROUND_ROBIN", "Whose turn it is. LEAST_USED is ROUND_ROBIN."
    )

    @property
    def is_set(self) -> bool:
        return bool(any(self.urls) or self.host or self.file)

    @property
    def proxies(self) -> list[Proxy]:
        proxies = [_parse(url) for url in self.urls if url]
        proxies += _read_file(self.file) if self.file else []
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
                message = f"http.proxy: entry {number} is not a proxy. {_FORM}"
                yield Problem(message, key="http.proxy")
        if "/" in self.host or self.host.count(":") == 1:
            message = "http.proxy.host takes only a name or address. Put a URL in http.proxy."
            yield Problem(message, key="http.proxy.host")
        if self.manager and not self.manager.endswith(_MANAGERS):
            fix = f"List the proxies in http.proxy or {_FILE}."
            yield Problem(f"{_MANAGER}: {self.manager} cannot run here. {fix}", key=_MANAGER)
        elif self.manager and not self.is_set:
            yield Problem(f"{_MANAGER} needs {_FILE}, http.proxy or http.proxy.host.", key=_MANAGER)

    def check(self) -> Iterator[Problem]:
        """What is wrong with the file or the variables on this machine."""
        try:
            ProxyRoutes(self)
        except ConfigError as error:
            yield Problem(f"{_FILE}: {error}", key=_FILE)
        except ValueError as error:
            yield Problem(str(error), key="environment")


def _read_file(name: str) -> list[Proxy]:
    proxies = []
    for number, line in enumerate(map(str.strip, read_text(Path(name)).split("\n")), start=1):
        try:
            if line and not line.startswith(("#", "//")):
                proxies.append(_parse(line))
        except ValueError:
            raise ConfigError(f"{name}:{number}: this is not a proxy. {_FORM}") from None
    if not proxies:
        raise ConfigError(f"{name} lists no proxy.")
    return proxies


def _parse(url: str) -> Proxy:
    parts = urlsplit(url if "://" in url else f"http://{url}")
    if parts.scheme not in _PORTS or not parts.hostname or parts.path.strip("/"):
        raise ValueError("not a proxy")
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    return Proxy(parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme], user, password)


class Rotation:
    """Hands out proxies in turn, or at random."""

    def __init__(self, proxies: list[Proxy], *, at_random: bool = False) -> None:
        self._at_random = at_random
        self._proxies = proxies
        self._turn = -1
        self._resting_until: dict[Proxy, float] = {}

    def __len__(self) -> int:
        return len(self._proxies)

    def next(self, now: float) -> Proxy:
        """Passes over those that failed lately, unless all did."""
        if self._at_random:
            self._turn = random.randrange(len(self._proxies))
        for _ in range(len(self._proxies) + 1):
            self._turn = (self._turn + 1) % len(self._proxies)
            if self._resting_until.get(self._proxies[self._turn], -math.inf) <= now:
                break
        return self._proxies[self._turn]

    def failed(self, proxy: Proxy, now: float) -> None:
        self._resting_until[proxy] = now + REST_S


class ProxyRoutes:
    """The proxies of the settings or, without any, those of the environment, as curl reads it."""

    def __init__(self, settings: ProxySettings) -> None:
        self._by_scheme: dict[str, Rotation] = {}
        self._bypassed: list[str] = []
        if settings.is_set:
            rotation = Rotation(settings.proxies, at_random=settings.rotation == "RANDOM")
            self._by_scheme = {"http": rotation, "https": rotation}
            return
        self._bypassed = _no_proxy()
        for scheme in ("http", "https") if "*" not in self._bypassed else ():
            if name := next(filter(_variable, (f"{scheme}_proxy", "all_proxy")), None):
                try:
                    self._by_scheme[scheme] = Rotation([_parse(_variable(name))])
                except ValueError:
                    raise ValueError(f"the variable {name} names no proxy. {_FORM}") from None

    def __bool__(self) -> bool:
        return bool(self._by_scheme)

    def proxies_for(self, origin: HttpOrigin) -> Rotation | None:
        """The proxies that serve this origin, or None for a direct connection."""
        if any(_bypasses(entry, origin) for entry in self._bypassed):
            return None
        return self._by_scheme.get("https" if origin.secure else "http")


def variable_for_ftp(origin: HttpOrigin) -> str | None:
    """The name of the variable that asks for a proxy to this FTP server, if one does."""
    if any(entry == "*" or _bypasses(entry, origin) for entry in _no_proxy()):
        return None
    return next(filter(_variable, ("ftp_proxy", "all_proxy")), None)


def _no_proxy() -> list[str]:
    return _variable("no_proxy").lower().replace(",", " ").split()


def _variable(name: str) -> str:
    return os.environ.get(name, os.environ.get(name.upper(), "")).strip()


def _bypasses(entry: str, origin: HttpOrigin) -> bool:
    """Whether an entry of no_proxy covers the origin: a domain, an address or a CIDR block."""
    name = entry.removesuffix(f":{origin.port}").removeprefix("*").strip(".[]")
    if origin.address is None:
        return f".{origin.host}".endswith(f".{name}")
    try:
        return ipaddress.ip_address(origin.address) in ipaddress.ip_network(name, strict=False)
    except ValueError:
        return False
