"""Tells frontier servers where a worker's metrics are, so that Prometheus can ask them."""

import asyncio
import contextlib
import ipaddress
import socket

import grpc

from frontier_client import urlfrontier_pb2 as pb
from frontier_client.grpc import wire
from frontier_client.grpc.connection import GrpcConnection, credentials
from frontier_client.settings import ConnectionSettings
from topology.settings import split_address

TIMEOUT_S = 2.0


async def announce(
    settings: ConnectionSettings, metrics_address: str, topology: str, leaving: asyncio.Event
) -> None:
    """Keep the worker listed at every server. If this is cancelled, it is missed there."""
    servers = {server for node, others in settings.fallbacks.items() for server in (node, *others)}
    secured = credentials(settings.tls)

    async def announce_to(server: str) -> None:
        while True:
            connection = GrpcConnection(server, secured)
            try:
                target = await _reachable_address(metrics_address, settings.addresses[0])
                request = pb.StringList(values=[target, topology])
                while not leaving.is_set():
                    await connection.rpc["AnnounceWorker"](request, timeout=TIMEOUT_S)
                    await _pause(leaving)
                await connection.rpc["WithdrawWorker"](request, timeout=TIMEOUT_S)
            except grpc.aio.AioRpcError as error:
                if error.code() == grpc.StatusCode.UNIMPLEMENTED:  # A Java server keeps no list.
                    return
            except OSError:
                pass  # The workers report a frontier that cannot be reached.
            finally:
                await connection.close()
            if leaving.is_set():
                return
            await _pause(leaving)

    await asyncio.gather(*map(announce_to, servers))


async def _pause(leaving: asyncio.Event) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(leaving.wait(), wire.ANNOUNCE_EVERY_S)


async def _reachable_address(listening: str, frontier: str) -> str:
    """In place of 0.0.0.0, the address that this machine has on its way to the frontier."""
    host, port = split_address(listening)
    try:
        is_any = ipaddress.ip_address(host).is_unspecified
    except ValueError:
        is_any = False
    if is_any:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        found = await asyncio.get_running_loop().getaddrinfo(
            *split_address(frontier), type=socket.SOCK_DGRAM
        )
        family, *_, peer = min(found, key=lambda entry: entry[0] != family)
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(peer)  # This sends nothing.
            host = probe.getsockname()[0]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
