"""Which schemes a crawl follows, and which class fetches each."""

import pkgutil
from collections.abc import Callable, Collection, Iterator

from crawlkit.protocols.base import Protocol
from crawlkit.protocols.settings import FileSettings, FtpSettings
from topology.settings import Problem, Settings, group, setting, split_words

# By name, since each loads a library that most crawls never need.
_STOCK = {
    "http": "crawlkit.protocols.http.client:HttpClient",
    "https": "crawlkit.protocols.http.client:HttpClient",
    "ftp": "crawlkit.protocols.ftp.client:FtpClient",
    "ftps": "crawlkit.protocols.ftp.client:FtpClient",
    "file": "crawlkit.protocols.file:FileReader",
}
WEB = ("http", "https")
_STORMCRAWLER = ("org.apache.stormcrawler.", "com.digitalpebble.stormcrawler.")
# StormCrawler's plain clients, whose work ours do.
_REPLACED = ("okhttp.HttpProtocol", "httpclient.HttpProtocol", "file.FileProtocol")


class SchemeSettings(Settings):
    enabled: tuple[str, ...] = setting(
        "protocols",
        (),
        "The schemes that are fetched and followed. Unset, http, https, ftp, ftps and file are "
        "fetched, but a link is followed only to http, https or its own page's scheme.",
    )
    classes: dict[str, str] = setting(
        "*.protocol.implementation",
        {},
        "`SCHEME.protocol.implementation`: a subclass of `crawlkit.Protocol` that fetches it.",
    )
    ftp: FtpSettings = group(FtpSettings)
    file: FileSettings = group(FileSettings)

    @property
    def schemes(self) -> list[str]:
        words = map(str.lower, split_words(self.enabled))
        named = dict.fromkeys(words) or _STOCK
        return [
            scheme
            for scheme in named
            if scheme != "file" or self.file.root or self.own_class(scheme)
        ]

    def followed_from(self, scheme: str) -> list[str]:
        """The schemes that a link or a redirect may lead to from a page of `scheme`."""
        # A web page must never reach our disk, nor an FTP server unless the operator says so.
        crossable = set(self.schemes) - {"file"} if self.enabled else WEB
        return [other for other in self.schemes if other == scheme or other in crossable]

    def own_class(self, scheme: str) -> str | None:
        named = {key.lower().partition(".")[0]: name for key, name in self.classes.items()}
        name = named.get(scheme)
        return None if name is None or name.startswith(_STORMCRAWLER) else name

    def check(self) -> Iterator[Problem]:
        for key, name in self.classes.items():
            if name.startswith(_STORMCRAWLER) and not name.endswith(_REPLACED):
                yield Problem(
                    f"{key}: {name} has no counterpart here. Remove the setting. To fetch with a "
                    "browser, set render.mode to all, or to pattern for some URLs only.",
                    key=key,
                )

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


def how_to_enable(scheme: str, enabled: Collection[str]) -> str:
    listing = f"protocols={','.join([*enabled, scheme])}"
    if scheme == "file":
        return f"set file.protocol.root to the folder that may be read, and if need be {listing}"
    if scheme in _STOCK:
        return f"set {listing}"
    return f"set {listing} and {scheme}.protocol.implementation"
