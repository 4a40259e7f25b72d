"""Finds the queue that an operator means by a key, a host, `HOST:PORT` or a URL."""

import re
from collections.abc import Awaitable, Callable

from crawlkit.urls import PartitionMode, domain_of, host_of, ip_literal, normalize
from fluxcrawl.cli import logs
from fluxcrawl.errors import UsageError

SAMPLE_SIZE = 200
_HOST_NAME = re.compile(r"[\w-]+(\.[\w-]+)*")


SampleQueue = Callable[[str], Awaitable[list[str] | None]]
"""Returns some URLs of the queues with a key, or None if there is no such queue."""


async def key_for(name: str, sample: SampleQueue, mode: PartitionMode) -> str:
    """The key of the queue that `name` means. An existing key wins, as clients may choose any."""
    if await sample(name) is not None:
        return name
    host = _host_in(name)
    if await sample(host) is not None or (domain := domain_of(host)) == host:
        return host
    urls = filter(None, map(normalize, await sample(domain) or ()))
    if mode == "byDomain" or any(host_of(url) != domain for url in urls):
        logs.say(f"{host} shares the queue {domain} with the rest of its domain.")
        return domain
    return host


def _host_in(name: str) -> str:
    text = name.strip()
    if text.count(":") > 1 and not set(text) & set("[/"):
        text = f"[{text}]"
    url = normalize(text if "://" in text else f"http://{text}")
    if url and text[0] != "/" and (ip_literal(host := host_of(url)) or _HOST_NAME.fullmatch(host)):
        return host
    raise UsageError(
        f"{name!r} is neither a queue nor a host. Name one host, as in www.example.com; "
        "`fluxcrawl frontier queues --all` lists the queues."
    )
