"""Turns network exceptions into a `FetchError` with a fixed reason.

No detail quotes the URL that was sent, since it may hold a secret parameter.
"""

import errno
import ssl

from crawlkit.protocols.http.addresses import NOT_ALLOWED
from crawlkit.protocols.http.connection import SilenceError
from crawlkit.protocols.http.proxies import Proxy
from crawlkit.protocols.http.response import FetchError

PROXY_FAILED = "proxy failed"


def refusal(address: str) -> FetchError:
    detail = f"{address} is refused by http.filter.ipaddress.exclude or .include"
    return FetchError(NOT_ALLOWED, detail, sent=False, lasting=True)


def proxy_failure(proxy: Proxy, cause: object) -> FetchError:
    return FetchError(PROXY_FAILED, f"{proxy}: {cause}", sent=False)


def refuses_alpn(error: ssl.SSLError) -> bool:
    """Whether it is the alert `no_application_protocol`, which older libraries cannot name."""
    return "no application protocol" in str(error) or "[SSL] unknown error" in str(error)


def before_sending(error: OSError | ValueError) -> FetchError:
    match error:
        case ssl.SSLCertVerificationError():
            detail = getattr(error, "verify_message", None) or str(error.args[0])
            if "key too weak" in detail:
                detail += "; http.tls.ciphers=HOST=DEFAULT:@SECLEVEL=1 allows 1024 bits"
            return FetchError("TLS certificate rejected", detail, sent=False, lasting=True)
        case ssl.SSLError():
            detail = (getattr(error, "reason", None) or str(error)).replace("_", " ").lower()
            if "too small" in detail or "handshake failure" in detail:
                detail += "; http.tls.ciphers may help"
            elif refuses_alpn(error):
                detail = "the server speaks none of http.protocol.versions"
            return FetchError("TLS handshake failed", detail, sent=False, lasting=True)
        case TimeoutError():
            return FetchError("cannot connect", "timed out", sent=False)
        case ConnectionRefusedError() | OSError(errno=errno.ECONNREFUSED):
            return FetchError("connection refused", sent=False)
        case OSError(errno=errno.EMFILE | errno.ENFILE):
            return FetchError("too many open files", "raise `ulimit -n`", sent=False)
        case ValueError():
            return FetchError("malformed URL", sent=False, lasting=True)
    return FetchError("cannot connect", str(error) or "the connection was closed", sent=False)


def after_sending(error: OSError | None, *, in_body: bool) -> FetchError:
    if isinstance(error, SilenceError):
        return FetchError("timed out", "no data within http.timeout")
    if isinstance(error, TimeoutError):
        return FetchError("timed out", "the whole fetch took too long")
    if in_body:
        return FetchError("incomplete response", "the body stops before its end")
    return FetchError("connection lost")
