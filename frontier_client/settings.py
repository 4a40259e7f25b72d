"""Where a frontier server is, and how to talk to it."""

import re
import zlib
from collections.abc import Iterator

from frontier_client.grpc import tls_files
from topology.settings import Problem, Settings, group, setting

DEFAULT_PORT = 7071

_FALLBACK_KEY = "urlfrontier.fallback.addresses"
_ADDRESS = re.compile(r"(?P<host>[\w.-]+|\[[\w:.%]+\])?(?::(?P<port>[0-9]{1,5}))?")


def full_address(address: str) -> str:
    """Complete `HOST`, `HOST:PORT` or `:PORT`. Raises ValueError for anything else."""
    text = address.strip()
    if text.count(":") > 1 and "[" not in text:
        text = f"[{text}]"
    match = _ADDRESS.fullmatch(f":{text}" if text.isdigit() else text)
    if not (text and match and 0 < int(match["port"] or DEFAULT_PORT) < 65536):
        raise ValueError(f"{address!r} is not an address. Write HOST:PORT, as in localhost:7071.")
    return f"{match['host'] or 'localhost'}:{int(match['port'] or DEFAULT_PORT)}"


def node_for(key: str, nodes: int) -> int:
    """Which of the sorted addresses gets a queue's new URLs."""
    return zlib.crc32(key.encode()) % nodes


class ClientTlsSettings(Settings):
    enabled: bool = setting(
        "urlfrontier.tls.enabled",
        False,
        "Reach the frontier over TLS. When false, the other TLS keys are ignored.",
    )
    trusted: str | None = setting(
        "urlfrontier.tls.trust.cert.collection",
        None,
        "PEM file of the authorities to trust in place of the system's. The host name is verified.",
    )
    cert_chain: str | None = setting(
        "urlfrontier.tls.client.cert.chain",
        None,
        "PEM file with the client's certificate chain, for mutual TLS.",
    )
    private_key: str | None = setting(
        "urlfrontier.tls.client.private.key", None, "PEM file with the client's PKCS#8 key."
    )
    password: str | None = setting(
        "urlfrontier.tls.client.private.key.password",
        None,
        "Password of the client's key, if that is encrypted.",
        secret=True,
    )

    def problems(self) -> Iterator[Problem]:
        if self.enabled:
            yield from tls_files.authority_problems(
                "urlfrontier.tls.trust.cert.collection", self.trusted
            )
            yield from tls_files.identity_problems(
                "urlfrontier.tls.client", self.cert_chain, self.private_key, self.password
            )


class ConnectionSettings(Settings):
    host: str = setting(
        "urlfrontier.host", "localhost", "The frontier's host, unless urlfrontier.address is set."
    )
    port: int = setting(
        "urlfrontier.port",
        DEFAULT_PORT,
        "The frontier's port, unless urlfrontier.address is set.",
        minimum=1,
        maximum=65535,
    )
    address: tuple[str, ...] = setting(
        "urlfrontier.address",
        (),
        "The frontier as HOST:PORT, or a list with every node of a cluster. "
        "The port defaults to 7071.",
    )
    fallback_addresses: tuple[str, ...] = setting(
        _FALLBACK_KEY,
        (),
        "Other servers on the same Redis or PostgreSQL, to move to when the one in use is lost. "
        "With several addresses in urlfrontier.address, write each as `ADDRESS=FALLBACK`.",
    )
    ack_timeout_s: float = setting(
        "urlfrontier.cache.expireafter.sec",
        60.0,
        "Seconds to wait for the frontier's answer before connecting anew and sending again.",
        minimum=0.1,
    )
    escape_underscores: bool = setting(
        "urlfrontier.escape.underscores",
        True,
        "Write `_` as `^` in keys and crawl ids for a Java server, whose RocksDB back end never "
        "serves such queues. Switch it off for the in-memory back end.",
    )
    tls: ClientTlsSettings = group(ClientTlsSettings)

    @property
    def addresses(self) -> list[str]:
        """Every node as `host:port`, sorted, so that all tasks number them alike."""
        host = f"[{self.host.strip('[]')}]" if self.host.count(":") > 1 else self.host
        given = [address for address in self.address if address.strip()]
        return sorted(set(map(full_address, given or [f"{host}:{self.port}"])))

    @property
    def fallbacks(self) -> dict[str, list[str]]:
        """The other servers of each node. Raises ValueError if one is not clearly of one node."""
        nodes = self.addresses
        fallbacks: dict[str, list[str]] = {node: [] for node in nodes}
        for entry in filter(str.strip, ",".join(self.fallback_addresses).split(",")):
            named, _, text = entry.rpartition("=")
            node, fallback = full_address(named or nodes[0]), full_address(text)
            if not named and len(nodes) > 1:
                raise ValueError(
                    f"say which of the {len(nodes)} addresses {fallback} stands in for, "
                    f"as in {node}={fallback}."
                )
            if node not in fallbacks:
                raise ValueError(f"{node} is not in urlfrontier.address.")
            if any(fallback in (other, *fallbacks[other]) for other in nodes if other != node):
                raise ValueError(f"{fallback} is named for two nodes, but can hold only one.")
            fallbacks[node].append(fallback)
        return fallbacks

    def problems(self) -> Iterator[Problem]:
        try:
            _ = self.addresses
        except ValueError as error:
            key = "urlfrontier.address" if any(self.address) else "urlfrontier.host"
            yield Problem(f"{key}: {error}", key=key)
            return
        try:
            _ = self.fallbacks
        except ValueError as error:
            yield Problem(f"{_FALLBACK_KEY}: {error}", key=_FALLBACK_KEY)
