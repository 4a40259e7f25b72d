"""Gives each way that a request can fail its name."""

import errno
import ssl

import aiohttp

from crawlkit.http.response import FetchError
from crawlkit.http.wire import Exchange

PROXY_FAILED = "proxy failed"
FAILURES = (FetchError, aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError)


def refusal(address: str) -> FetchError:
    detail = f"{address} is refused by http.filter.ipaddress.exclude or .include"
    return FetchError("address not allowed", detail, sent=False, lasting=True)


def explain(error: Exception, exchange: Exchange) -> FetchError:
    """No detail quotes the URL that was sent, since it may hold a secret parameter."""
    proxy = exchange.proxy
    if proxy and not proxy.is_socks and not exchange.sent and _is_proxy_fault(error, proxy.host):
        cause = f"HTTP {error.status}" if isinstance(error, aiohttp.ClientResponseError) else error
        return FetchError(PROXY_FAILED, f"{proxy}: {cause}", sent=False)
    if isinstance(error, FetchError):
        return error
    return _after_sending(error) if exchange.sent else _before_sending(error)


def _is_proxy_fault(error: Exception, proxy_host: str) -> bool:
    match error:
        case FetchError():
            return error.reason == "unknown host"  # The only name that we look up is the proxy's.
        case aiohttp.ClientHttpProxyError():
            return error.status == 407
        case aiohttp.ClientConnectorError():
            return error.host == proxy_host
    return isinstance(error, aiohttp.ServerDisconnectedError | aiohttp.ClientResponseError)


def _before_sending(error: Exception) -> FetchError:
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return _before_sending(error.certificate_error)
        case aiohttp.ClientConnectorError():
            return _before_sending(error.os_error)
        case aiohttp.ClientOSError(__cause__=OSError() as cause):
            return _before_sending(cause)
        case ssl.SSLCertVerificationError():
            detail = getattr(error, "verify_message", str(error))
            return FetchError("TLS certificate rejected", detail, sent=False, lasting=True)
        case ssl.SSLError():
            detail = (getattr(error, "reason", None) or str(error)).replace("_", " ").lower()
            if "too small" in detail or "handshake failure" in detail:
                detail += "; http.tls.ciphers may help"
            return FetchError("TLS handshake failed", detail, sent=False, lasting=True)
        case aiohttp.ClientHttpProxyError():
            return FetchError("cannot connect", f"the proxy says HTTP {error.status}", sent=False)
        case TimeoutError():
            return FetchError("cannot connect", "timed out", sent=False)
        case OSError(errno=errno.ECONNREFUSED):
            return FetchError("connection refused", sent=False)
        case OSError(errno=errno.EMFILE | errno.ENFILE):
            return FetchError("too many open files", "raise `ulimit -n`", sent=False)
        case ValueError():
            return FetchError("malformed URL", sent=False, lasting=True)
    return FetchError("cannot connect", str(error) or "the connection was closed", sent=False)


def _after_sending(error: Exception) -> FetchError:
    match error:
        case aiohttp.SocketTimeoutError():
            return FetchError("timed out", "no data within http.timeout")
        case TimeoutError():
            return FetchError("timed out", "the whole fetch took too long")
        case aiohttp.ClientPayloadError():
            return FetchError("incomplete response", "the body stops before its end")
        case aiohttp.ClientConnectionError() | OSError():
            return FetchError("connection lost")
        case ValueError():
            return FetchError("bad request header", str(error), lasting=True)
    return FetchError("bad response", " ".join(str(getattr(error, "message", error)).split()))
