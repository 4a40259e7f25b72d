"""Whom TLS trusts, and with which ciphers."""

import ssl
from collections.abc import Iterator

from crawlkit.protocols.http.credentials import host_pattern, patterns_for
from topology.settings import Problem, Settings, setting

_CA_FILE, _CIPHERS = "http.tls.ca.file", "http.tls.ciphers"


class HttpTlsSettings(Settings):
    trust_everything: bool = setting(
        "http.trust.everything", False, "Do not verify TLS certificates."
    )
    verify_hostnames: bool = setting(
        "http.verify.hostnames", True, "Require that a certificate names the host."
    )
    ca_file: str = setting(_CA_FILE, "", "A PEM file of authorities to trust besides the system's.")
    ciphers: tuple[str, ...] = setting(
        _CIPHERS,
        (),
        "Each `HOST=CIPHERS`: an OpenSSL cipher list for a host, `*.example.com` or `*`. It "
        "applies up to TLS 1.2.",
    )

    @property
    def verifies(self) -> bool:
        return self.verify_hostnames and not self.trust_everything

    def problems(self) -> Iterator[Problem]:
        if self.ca_file:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(self.ca_file)
            except (OSError, ValueError) as error:
                message = f"{_CA_FILE}: cannot read certificates from {self.ca_file}: {error}"
                yield Problem(message, key=_CA_FILE)
        for entry in self.ciphers:
            host, _, ciphers = entry.partition("=")
            if not (host_pattern(host) and _selects_any(ciphers)):
                fix = "Write a host and OpenSSL ciphers, as in old.example.com=DEFAULT:!DH."
                yield Problem(f"{_CIPHERS}: cannot use {entry!r}. {fix}", key=_CIPHERS)


def _selects_any(ciphers: str) -> bool:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers(ciphers)
    except (ssl.SSLError, ValueError):
        return False
    return True


class TlsContexts:
    """Each is made on first use, since loading the system's authorities is slow."""

    def __init__(self, settings: HttpTlsSettings) -> None:
        self._settings = settings
        entries = (entry.partition("=") for entry in settings.ciphers)
        self._ciphers = {host_pattern(host): ciphers for host, _, ciphers in entries}
        self._contexts: dict[str, ssl.SSLContext] = {}

    def for_host(self, host: str) -> ssl.SSLContext:
        named = (
            self._ciphers[pattern] for pattern in patterns_for(host) if pattern in self._ciphers
        )
        ciphers = next(named, "") if self._ciphers else ""
        if ciphers not in self._contexts:
            self._contexts[ciphers] = self._make(ciphers)
        return self._contexts[ciphers]

    def _make(self, ciphers: str) -> ssl.SSLContext:
        context = ssl.create_default_context()
        context.set_alpn_protocols(["http/1.1"])
        context.check_hostname = self._settings.verifies
        if self._settings.trust_everything:
            context.verify_mode = ssl.CERT_NONE
        if self._settings.ca_file:
            context.load_verify_locations(self._settings.ca_file)
        if ciphers:
            context.set_ciphers(ciphers)
        return context
