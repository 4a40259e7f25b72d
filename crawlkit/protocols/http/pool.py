"""Keeps a bounded number of idle connections for reuse."""

import logging
import sys
from collections import OrderedDict
from collections.abc import Hashable

from crawlkit.protocols.http.channels import Channel
from crawlkit.protocols.http.connection import TcpConnection

log = logging.getLogger(__name__)

# Many servers close an idle connection after 5, 10 or 15 s. A request that is sent at about that
# moment is lost, so a connection of about that age is not reused.
KEEP_ALIVE_S = 14
RISKY_S = ((4, 6), (9, 11))
OTHER_FILES = 128  # For databases, WARC files, and sockets to other workers.


def affordable_idle(wanted: int, in_flight: int) -> int:
    """How many idle connections the open-file limit leaves room for."""
    if sys.platform == "win32":
        return wanted
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    needed = wanted + in_flight + OTHER_FILES
    if limit == resource.RLIM_INFINITY or limit >= needed:
        return wanted
    idle = max(wanted - (needed - limit), 0)
    log.warning(
        "The open-file limit is %d, and %d requests in flight with %d idle connections need %d. "
        "Keeping %d idle. Raise it with `ulimit -n %d`, or lower fetcher.threads.number or "
        "http.pool.max.idle.",
        *(limit, in_flight, wanted, needed, idle, needed),
    )
    return idle


class Pool:
    """The idle connections, by route. Those in use are not counted, as the fetcher limits them."""

    def __init__(self, most_idle: int) -> None:
        self._most_idle = most_idle
        self._routes: OrderedDict[TcpConnection, Hashable] = OrderedDict()  # The oldest is first.
        self._channels: dict[Hashable, dict[TcpConnection, Channel]] = {}

    def take(self, route: Hashable) -> Channel | None:
        while channels := self._channels.get(route):
            connection = next(reversed(channels))
            channel = channels[connection]
            self._forget(connection)
            idle_s = connection.end_idle()
            # A busy loop may not yet have closed one that is too old.
            if idle_s < KEEP_ALIVE_S and not _is_risky(idle_s):
                return channel
            connection.close()
        return None

    def keep(self, route: Hashable, channel: Channel) -> None:
        connection = channel.connection
        self._routes[connection] = route
        self._channels.setdefault(route, {})[connection] = channel
        connection.start_idle(KEEP_ALIVE_S, self._forget)
        if len(self._routes) > self._most_idle:
            next(iter(self._routes)).close()

    def close(self) -> None:
        self._most_idle = 0
        for connection in list(self._routes):
            connection.close()

    def _forget(self, connection: TcpConnection) -> None:
        route = self._routes.pop(connection)
        channels = self._channels[route]
        del channels[connection]
        if not channels:
            del self._channels[route]


def _is_risky(idle_s: float) -> bool:
    return idle_s > RISKY_S[0][0] and any(start < idle_s < end for start, end in RISKY_S)
