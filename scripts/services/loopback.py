"""Keeps a server that binds every interface to loopback."""

import contextlib
import os
import random
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NoReturn


def run_on_loopback(port: int, command: list[str]) -> NoReturn:
    """Become `command`, a server that binds every interface, and expose it on 127.0.0.1 alone.

    It runs in a network namespace of its own. A socket stays in the namespace where it was made,
    so a relay inside can accept connections from outside.
    """
    if [name for _, name in socket.if_nameindex()] == ["lo"]:
        os.execv(command[0], command)
    ip = shutil.which("ip", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")
    up = f'{ip} link set lo up && exec "$@"'
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", up, "sh"]
    if not (ip and shutil.which("unshare")) or subprocess.call([*isolated, "true"]):
        print(f"No network namespace: port {port} is open on every interface.", file=sys.stderr)
        os.execv(command[0], command)
    outside = socket.socket()
    outside.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        outside.bind(("127.0.0.1", port))
    except OSError as error:
        sys.exit(f"Cannot listen on 127.0.0.1:{port}: {error.strerror}.")
    outside.set_inheritable(True)
    inside = [sys.executable, sys.argv[0], "--inside", str(outside.fileno()), *command]
    os.execvp("unshare", [*isolated, *inside])


def run_with_relay(outside: socket.socket, command: list[str]) -> NoReturn:
    """The server keeps this process id, so signals reach it. The relay lives as long as it does."""
    lifeline, servers_end = os.pipe()
    if os.fork():
        outside.close()
        os.set_inheritable(servers_end, True)
        os.execv(command[0], command)
    os.close(servers_end)
    threading.Thread(target=relay, args=[outside], daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt):
        os.read(lifeline, 1)
    os._exit(0)


def relay(outside: socket.socket) -> None:
    def copy(source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def to_server() -> socket.socket:
        while True:
            try:
                return socket.create_connection(outside.getsockname())
            except OSError:
                time.sleep(0.05)

    to_server().close()
    outside.listen()  # Only now, so that an open port means a server that is ready.
    while True:
        ends = (outside.accept()[0], to_server())
        for pair in (ends, ends[::-1]):
            threading.Thread(target=copy, args=pair, daemon=True).start()


def side_ports(directory: Path, count: int) -> list[int]:
    """Ports for a server's inner parts. It stores their addresses, so a restart gets the same."""
    file = directory / "ports"
    if not file.exists():
        ports: list[int] = []
        # Below the range of outgoing connections, one of which could take a port during a restart.
        for port in random.sample(range(20_000, 32_000), 1000):
            if len(ports) < count:
                with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
                    ports.append(port)
        file.write_text(" ".join(map(str, ports)))
    return [int(port) for port in file.read_text().split()]
