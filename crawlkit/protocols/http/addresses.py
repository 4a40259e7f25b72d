"""Keeps a crawl off the private networks that a page could otherwise point it at."""

import functools
import ipaddress
import re
from collections.abc import Callable, Iterator

from crawlkit.urls import ip_literal, parse
from topology.settings import Problem, Settings, setting, split_words

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_NAMED = {
    "localhost": "127.0.0.0/8 ::1/128",
    "loopback": "127.0.0.0/8 ::1/128",
    "sitelocal": "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 fec0::/10",
    "linklocal": "169.254.0.0/16 fe80::/10",
    "anylocal": "0.0.0.0/32 ::/128",
    "multicast": "224.0.0.0/4 ff00::/8",
}
NOT_ALLOWED = "address not allowed"
"""The reason in the status of a URL whose address is refused."""
ALLOW = "http.filter.ipaddress.allow"
HOW_TO_ALLOW = (
    f"If it is yours, start the workers with its name or range in {ALLOW}; "
    """-c 'http.filter.ipaddress.exclude=""' allows all addresses."""
)
_EXCLUDE, _INCLUDE = "http.filter.ipaddress.exclude", "http.filter.ipaddress.include"


class AddressSettings(Settings):
    exclude: tuple[str, ...] = setting(
        _EXCLUDE,
        ("localhost,sitelocal,linklocal,anylocal,multicast,100.64.0.0/10,0.0.0.0/8,fc00::/7",),
        "Addresses, CIDR blocks and named ranges that are not fetched, except for hosts given as "
        'seeds on the command line. `""` allows all.',
    )
    include: tuple[str, ...] = setting(_INCLUDE, (), "If set, only these addresses are fetched.")
    allow: tuple[str, ...] = setting(
        ALLOW,
        (),
        "Hosts, `*.domains`, addresses and ranges that are fetched although they are excluded.",
    )

    @property
    def rules(self) -> str:
        """Text that is equal for settings that allow the same addresses."""
        lists = (sorted(set(map(str, _networks(each)))) for each in (self.exclude, self.include))
        exceptions = sorted(set(map(exception_of, split_words(self.allow))))
        return " but ".join([" only ".join(map(",".join, lists)), *exceptions])

    def problems(self) -> Iterator[Problem]:
        for key, entries in ((_EXCLUDE, self.exclude), (_INCLUDE, self.include)):
            try:
                _networks(entries)
            except ValueError as error:
                fix = f"Write addresses, CIDR blocks or {', '.join(_NAMED)}."
                yield Problem(f"{key}: {error}. {fix}", key=key)
        for word in split_words(self.allow):
            try:
                exception_of(word)
            except ValueError as error:
                yield Problem(f"{ALLOW}: {error}.", key=ALLOW)


def exception_of(written: str) -> str:
    """An entry of `allow` in the form in which it is compared. Raises `ValueError` for no entry."""
    word = written.strip().lower()
    if _is_range(bare := word.removeprefix("[").removesuffix("]")):
        return bare
    name = word.removeprefix("*.")
    url = None if re.search(r"[\s/\\:@?#*,]", name) else parse(f"http://{name}/")
    host = url.hostname.rstrip(".") if url else ""
    if not host or ip_literal(host):  # To a browser, `10.1` is an address.
        raise ValueError(
            f"{written[:100]!r} is no host or range. Write wiki.example, *.corp.example, 10.1.2.3 "
            "or 10.1.0.0/16, without a scheme or a port"
        )
    return word.removesuffix(name) + host


def _is_range(word: str) -> bool:
    try:
        return "," not in word and bool(_networks((word,)))
    except ValueError:
        return False


@functools.lru_cache(maxsize=16)
def _networks(entries: tuple[str, ...]) -> tuple[Network, ...]:
    words = map(str.lower, split_words(entries))
    blocks = (block for word in words for block in _NAMED.get(word, word).split())
    return tuple(ipaddress.ip_network(block, strict=False) for block in blocks)


class AddressFilter:
    """Decides whether an IP address may be connected to. A seed's host may be a private one."""

    def __init__(self, settings: AddressSettings, is_seed_host: Callable[[str], bool]) -> None:
        self._excluded = _networks(settings.exclude)
        self._included = _networks(settings.include)
        exceptions = {*map(exception_of, split_words(settings.allow))}
        self._allowed = _networks(tuple(filter(_is_range, exceptions)))
        self._allowed_hosts = {word for word in exceptions if not _is_range(word)}
        self._allowed_domains = tuple(word[1:] for word in exceptions if word.startswith("*."))
        self.is_seed_host = is_seed_host
        self._judge = functools.lru_cache(maxsize=4096)(self._placement)

    def allows(self, host: str, address: str) -> bool:
        included, excluded = self._judge(address)
        return included and (not excluded or self._is_named(host) or self.is_seed_host(host))

    def _is_named(self, host: str) -> bool:
        name = host.lower().rstrip(".")
        return name in self._allowed_hosts or name.endswith(self._allowed_domains)

    def _placement(self, address: str) -> tuple[bool, bool]:
        ip = ipaddress.ip_address(address.partition("%")[0])
        ip = getattr(ip, "ipv4_mapped", None) or ip
        included = not self._included or any(ip in network for network in self._included)
        excluded = any(ip in network for network in self._excluded)
        return included, excluded and not any(ip in network for network in self._allowed)
