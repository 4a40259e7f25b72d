"""Whom TLS trusts, and with which ciphers."""

import os
import ssl
from collections.abc import Iterator
from typing import NamedTuple

from crawlkit.protocols.http.credentials import host_pattern, patterns_for
from crawlkit.protocols.http.tls_stream import Stream, TlsStream
from crawlkit.protocols.http.versions import HTTP_1
from topology.lru import LruCache
from topology.settings import Problem, Settings, setting

_CA_FILE, _CIPHERS = "http.tls.ca.file", "http.tls.ciphers"

MOST_CONTEXTS = 32  # Each holds all the authorities, in about a megabyte.
# Python's own list lacks RSA key exchange and SHA-1 MACs, which browsers offer to old servers.
_BROWSER_CIPHERS = (
    "ECDHE+AESGCM:ECDHE+CHACHA20:ECDHE+AES:{}AES128-GCM-SHA256:AES256-GCM-SHA384:AES128-SHA:"
    "AES256-SHA:!aNULL:!aDSS:!PSK:!AESCCM:@SECLEVEL={}"
)
_LEGACY_SERVER_CONNECT = 0x4  # Python names it only from 3.12 on.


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


class TlsOptions(NamedTuple):
    """What a server needs beyond the usual handshake. None of it switches verification off."""

    lacks_rfc5746: bool = False
    has_weak_dh: bool = False
    """Browsers never meet a weak Diffie-Hellman group, as they offer none."""
    has_small_keys: bool = False
    """They take RSA of 1024 bits."""
    issuers: tuple[bytes, ...] = ()
    """Fetched certificates in DER. They may complete a chain, but never end one."""


USUAL_OPTIONS = TlsOptions()


class TlsContexts:
    """Each is made on first use, since loading the system's authorities is slow."""

    def __init__(self, settings: HttpTlsSettings) -> None:
        self._settings = settings
        entries = (entry.partition("=") for entry in settings.ciphers)
        self._ciphers = {host_pattern(host): ciphers for host, _, ciphers in entries}
        self._contexts = LruCache[object, ssl.SSLContext](MOST_CONTEXTS)

    async def secure(
        self,
        inner: Stream,
        host: str,
        offer: tuple[str, ...] = (HTTP_1,),
        options: TlsOptions = USUAL_OPTIONS,
    ) -> TlsStream:
        """Make the handshake, with `offer` for ALPN. If it fails, `inner` is closed."""
        # OpenSSL lets no wildcard stand for a label with an underscore, and browsers do.
        checks_name_here = self._settings.verifies and "_" in host.partition(".")[0]
        try:
            context = self._context(host, options, checks_name_here)
            context.set_alpn_protocols(offer)  # A connection takes its copy as it is made.
            stream = TlsStream(inner, context, host.strip("[]"))
            await stream.handshake()
            # OpenSSL trusts whatever in its store looks self-signed, and it compares names loosely.
            if options.issuers and stream.trust_anchor() not in _roots(context, options.issuers):
                raise ssl.SSLCertVerificationError("its issuer is not a trusted authority")
            if checks_name_here and not _is_named(host, stream.certified_names()):
                raise ssl.SSLCertVerificationError(f"the certificate is not valid for {host!r}")
        except BaseException:
            inner.connection.close()
            raise
        return stream

    def _context(self, host: str, options: TlsOptions, checks_name_here: bool) -> ssl.SSLContext:
        named = (
            self._ciphers[pattern] for pattern in patterns_for(host) if pattern in self._ciphers
        )
        key = next(named, "") if self._ciphers else "", options, checks_name_here
        return self._contexts.use(key) or self._contexts.put(key, self._make(*key))

    def _make(self, ciphers: str, options: TlsOptions, checks_name_here: bool) -> ssl.SSLContext:
        context = browser_like_context()
        context.check_hostname = self._settings.verifies and not checks_name_here
        if self._settings.trust_everything:
            context.verify_mode = ssl.CERT_NONE
        if self._settings.ca_file:
            context.load_verify_locations(self._settings.ca_file)
        dhe = "" if options.has_weak_dh or options.has_small_keys else "DHE+AES:"
        level = 1 if options.has_small_keys else 2
        context.set_ciphers(ciphers or _BROWSER_CIPHERS.format(dhe, level))
        context.options &= ~_LEGACY_SERVER_CONNECT  # The system's configuration may have set it.
        if options.lacks_rfc5746:
            context.options |= _LEGACY_SERVER_CONNECT | ssl.OP_NO_RENEGOTIATION
        if options.issuers:
            context.verify_flags &= ~ssl.VERIFY_X509_PARTIAL_CHAIN
            context.load_verify_locations(cadata=b"".join(options.issuers))
        return context


def browser_like_context() -> ssl.SSLContext:
    """A context that judges certificates as browsers do, on every version of Python."""
    context = ssl.create_default_context()
    # Python 3.13 refuses many a private authority for the sake of a missing extension.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    folder = ssl.get_default_verify_paths().capath
    if not (context.cert_store_stats()["x509"] or (folder and os.listdir(folder))):  # noqa: PTH208
        import certifi  # For python.org's build on macOS, and for slim containers.

        context.load_verify_locations(certifi.where())
    return context


def _roots(context: ssl.SSLContext, fetched: tuple[bytes, ...]) -> set[bytes]:
    """The authorities of `context` that were not `fetched`, in OpenSSL's own encoding.

    That encoding may differ from the bytes that were loaded, so these cannot be compared.
    """
    untrusted = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    untrusted.load_verify_locations(cadata=b"".join(fetched))
    return set(context.get_ca_certs(True)) - set(untrusted.get_ca_certs(True))


def _is_named(host: str, names: list[str]) -> bool:
    parent = host.partition(".")[2]
    return host in names or ("." in parent and f"*.{parent}" in names)
