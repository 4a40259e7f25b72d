"""Keeps a crawl off the private networks that a page could otherwise point it at."""

import functools
import ipaddress
from collections.abc import Callable, Iterator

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
HOW_TO_ALLOW = (
    "If it is yours, start the workers with a shorter list in http.filter.ipaddress.exclude; "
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

    @property
    def rules(self) -> str:
        """Text that is equal for settings that allow the same addresses."""
        lists = (sorted(set(map(str, _networks(each)))) for each in (self.exclude, self.include))
        return " only ".join(map(",".join, lists))

    def problems(self) -> Iterator[Problem]:
        for key, entries in ((_EXCLUDE, self.exclude), (_INCLUDE, self.include)):
            try:
                _networks(entries)
            except ValueError as error:
                fix = f"Write addresses, CIDR blocks or {', '.join(_NAMED)}."
                yield Problem(f"{key}: {error}. {fix}", key=key)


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
        self.is_seed_host = is_seed_host
        self._judge = functools.lru_cache(maxsize=4096)(self._placement)

    def allows(self, host: str, address: str) -> bool:
        included, excluded = self._judge(address)
        return included and (not excluded or self.is_seed_host(host))

    def _placement(self, address: str) -> tuple[bool, bool]:
        ip = ipaddress.ip_address(address.partition("%")[0])
        ip = getattr(ip, "ipv4_mapped", None) or ip
        included = not self._included or any(ip in network for network in self._included)
        return included, any(ip in network for network in self._excluded)
