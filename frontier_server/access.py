"""How a topology's components reach their frontier: in process, or over gRPC."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from frontier_client import Frontier
from frontier_client.settings import ConnectionSettings, node_for
from frontier_server.embedded import EmbeddedFrontier
from topology.settings import Problem, Settings, group, setting


class FrontierSettings(Settings):
    embedded_path: str | None = setting(
        "urlfrontier.embedded.path",
        None,
        "Directory of a frontier that runs in process. Unset, a server is reached over gRPC. "
        "`fluxcrawl crawl` uses `frontier` in its folder unless a server is named.",
    )
    crawl_id: str | None = setting(
        "urlfrontier.crawlid",
        None,
        "The crawl to read and add to. Unset, all crawls are read, and seeds go to `DEFAULT`.",
        agreed=True,
    )
    connection: ConnectionSettings = group(ConnectionSettings)

    @property
    def directory(self) -> Path | None:
        return Path(self.embedded_path).expanduser() if self.embedded_path else None

    @property
    def nodes(self) -> list[str]:
        return [self.embedded_path] if self.embedded_path else self.connection.addresses

    def problems(self) -> Iterator[Problem]:
        if self.crawl_id is not None and not self.crawl_id.strip():
            message = "urlfrontier.crawlid is blank. Name a crawl, or leave it out to read all."
            yield Problem(message, key="urlfrontier.crawlid")
        if self.embedded_path and any(self.connection.fallback_addresses):
            key = "urlfrontier.fallback.addresses"
            message = f"{key} has no effect on an embedded frontier. Set urlfrontier.address too."
            yield Problem(message, key=key, warning=True)


# All components of a process share one client for each node. That way SQLite keeps its page cache,
# and a reconnecting gRPC client can put the regulator's delays back before the spout takes another
# URL.
_clients: dict[str, Frontier] = {}
_users: Counter[str] = Counter()


class FrontierClients:
    """A component's clients for the frontier's nodes, of which there is usually one."""

    def __init__(self, settings: FrontierSettings) -> None:
        self._settings = settings
        self._nodes = settings.nodes
        self._held: set[str] = set()

    def __getitem__(self, node: int) -> Frontier:
        name = self._nodes[node % len(self._nodes)]
        if name not in _clients:
            _clients[name] = self._connect(node)
        if name not in self._held:
            self._held.add(name)
            _users[name] += 1
        return _clients[name]

    @property
    def available(self) -> bool:
        """False while any component of this process knows a node to be out of reach."""
        return all(_clients[name].available for name in self._nodes if name in _clients)

    def node_for(self, key: str) -> int:
        """The node that gets a queue's new URLs. A sharded Java cluster forwards from any node."""
        return node_for(key, len(self._nodes))

    async def close(self) -> None:
        while self._held:
            name = self._held.pop()
            _users[name] -= 1
            if not _users[name]:
                await _clients.pop(name).close()

    def _connect(self, node: int) -> Frontier:
        if directory := self._settings.directory:
            return EmbeddedFrontier(directory)
        from frontier_client.grpc.remote import RemoteFrontier  # Loads grpc.

        return RemoteFrontier.connect(self._settings.connection, node)
