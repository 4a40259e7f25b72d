"""Which schemes a crawl follows, and which class fetches each."""

import pkgutil
from collections.abc import Callable

from crawlkit.protocols.base import Protocol
from topology.settings import Settings, setting

# By name, since each loads a library that most crawls never need.
_STOCK = {
    "http": "crawlkit.http.client:HttpClient",
    "https": "crawlkit.http.client:HttpClient",
}


class SchemeSettings(Settings):
    enabled: tuple[str, ...] = setting(
        "protocols", ("http,https",), "The schemes that are followed and fetched."
    )
    classes: dict[str, str] = setting(
        "*.protocol.implementation",
        {},
        "`SCHEME.protocol.implementation`: a subclass of `crawlkit.Protocol` that fetches it.",
    )

    @property
    def schemes(self) -> list[str]:
        words = (word.strip().lower() for entry in self.enabled for word in entry.split(","))
        return list(dict.fromkeys(filter(None, words)))

    def own_class(self, scheme: str) -> str | None:
        named = {key.lower().partition(".")[0]: name for key, name in self.classes.items()}
        name = named.get(scheme)
        return None if name is None or ".stormcrawler." in name else name

    def is_stock(self, scheme: str) -> bool:
        return scheme in _STOCK and self.own_class(scheme) is None

    def protocol_class(self, scheme: str, load: Callable[[str], type]) -> type[Protocol]:
        if name := self.own_class(scheme):
            chosen = load(name)
        elif scheme in _STOCK:
            chosen = pkgutil.resolve_name(_STOCK[scheme])
        else:
            raise TypeError(f"nothing fetches {scheme}. Set {scheme}.protocol.implementation.")
        if not issubclass(chosen, Protocol):
            raise TypeError(f"{name} does not extend crawlkit.Protocol.")
        return chosen
