"""The settings of the ftp, ftps and file protocols, apart from the libraries that those load."""

import os
import ssl
import sys
from collections.abc import Iterator
from typing import Literal
from urllib.parse import unquote, urlsplit

from crawlkit.protocols.http.tls import browser_like_context
from crawlkit.urls import normalize, origin_of
from topology.settings import Problem, Settings, setting


class FileSettings(Settings):
    root: str = setting(
        "file.protocol.root", "", "The folder that `file:` URLs may read. Unset, they are off."
    )

    def problems(self) -> Iterator[Problem]:
        if self.root and sys.platform == "win32":
            message = "Windows cannot confine reads to file.protocol.root. Serve it over HTTP."
            yield Problem(message, key="file.protocol.root")
        elif self.root and not os.path.isdir(self.root):  # noqa: PTH112  Path.is_dir can raise.
            message = f"file.protocol.root must be a folder, and {self.root!r} is not."
            yield Problem(message, key="file.protocol.root")


class FtpSettings(Settings):
    credentials: tuple[str, ...] = setting(
        "ftp.credentials",
        (),
        "Logins, each as `ftps://USER:PASSWORD@HOST[:PORT]` or the same with `ftp`, and used for "
        "only that scheme, host and port. Other servers get an anonymous login.",
        secret=True,
    )
    proxy: str = setting(
        "ftp.proxy",
        "",
        "A proxy for ftp and ftps: `socks5://[USER:PASSWORD@]HOST:PORT`, or `socks4://`.",
        secret=True,
    )
    tls_mode: Literal["auto", "implicit", "explicit"] = setting(
        "ftps.mode",
        "auto",
        "Whether ftps starts with TLS (implicit, port 990) or asks for it (explicit, port 21). "
        "auto is explicit for a URL with a port other than 990.",
    )
    ca_file: str = setting(
        "ftps.ca.file", "", "PEM certificates to trust for ftps, besides the system's."
    )

    def logins(self) -> dict[str, tuple[str, str]]:
        """User and password by origin."""
        return dict(map(_login, self.credentials))

    def tls_context(self) -> ssl.SSLContext:
        context = browser_like_context()
        if self.ca_file:
            context.load_verify_locations(self.ca_file)
        return context

    def problems(self) -> Iterator[Problem]:
        try:
            self.logins()
        except ValueError:
            yield Problem(
                "ftp.credentials: each entry is an ftp or ftps URL with a user, a password and a "
                "host, but no path. Percent-encode any /, ? or # in the password.",
                key="ftp.credentials",
            )
        if self.proxy and not _is_socks_url(self.proxy):
            message = "ftp.proxy must be a socks5 or socks4 URL with a host and a port."
            yield Problem(message, key="ftp.proxy")
        if self.ca_file:
            try:
                self.tls_context()
            except (OSError, ValueError) as error:
                message = f"ftps.ca.file: cannot read certificates from {self.ca_file}: {error}."
                yield Problem(message, key="ftps.ca.file")


def _login(entry: str) -> tuple[str, tuple[str, str]]:
    parts, url = urlsplit(entry), normalize(entry)
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    if url is None or parts.scheme not in ("ftp", "ftps") or url != f"{origin_of(url)}/":
        raise ValueError("not the URL of an FTP server")
    if not (user and (user + password).isprintable()):
        raise ValueError("not a login")
    return origin_of(url), (user, password)


def _is_socks_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.scheme in ("socks4", "socks5") and parts.hostname and parts.port)
    except ValueError:
        return False
