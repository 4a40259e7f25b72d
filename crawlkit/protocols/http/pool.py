"""Keeps a bounded number of idle connections for reuse."""

import logging
import sys
from collections import OrderedDict
from collections.abc import Hashable

from crawlkit.protocols.http.connection import TcpConnection
from crawlkit.protocols.http.tls_stream import Stream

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
        self._streams: dict[Hashable, dict[TcpConnection, Stream]] = {}

    def take(self, route: Hashable) -> Stream | None:
        while streams := self._streams.get(route):
            connection = next(reversed(streams))
            stream = streams[connection]
            self._forget(connection)
            idle_s = connection.end_idle()
            # A busy loop may not yet have closed one that is too old.
            if idle_s < KEEP_ALIVE_S and not _is_risky(idle_s):
                return stream
            connection.close()
        return None

    def keep(self, route: Hashable, stream: Stream) -> None:
        connection = stream.connection
        self._routes[connection] = route
        self._streams.setdefault(route, {})[connection] = stream
        connection.start_idle(KEEP_ALIVE_S, self._forget)
        if len(self._routes) > self._most_idle:
            next(iter(self._routes)).close()

    def close(self) -> None:
        self._most_idle = 0
        for connection in list(self._routes):
            connection.close()

    def _forget(self, connection: TcpConnection) -> None:
        route = self._routes.pop(connection)
        streams = self._streams[route]
        del streams[connection]
        if not streams:
            del self._streams[route]


def _is_risky(idle_s: float) -> bool:
    return idle_s > RISKY_S[0][0] and any(start < idle_s < end for start, end in RISKY_S)
