"""A connection through a SOCKS proxy."""

import socket

from crawlkit.protocols.http.errors import proxy_failure
from crawlkit.protocols.http.proxies import Proxy
from crawlkit.protocols.http.response import FetchError


async def open_tunnel(proxy: Proxy, host: str, port: int) -> socket.socket:
    from python_socks import ProxyError, ProxyTimeoutError, ProxyType
    from python_socks.async_.asyncio import Proxy as Client

    kind = ProxyType.SOCKS4 if proxy.scheme == "socks4" else ProxyType.SOCKS5
    client = Client(kind, proxy.host, proxy.port, proxy.user, proxy.password, rdns=True)
    try:
        return await client.connect(host, port)
    except ProxyError as error:
        if error.error_code:  # The proxy works, and this is its news of the host.
            raise FetchError("cannot connect", f"{proxy} says: {error}", sent=False) from error
        raise proxy_failure(proxy, error) from error
    except (OSError, ProxyTimeoutError, ValueError, IndexError) as error:
        raise proxy_failure(proxy, error) from error
