"""The server of a generated web. It logs as our nginx does, but when a request arrives.

nginx cannot make up pages, or pick a certificate for each of thousands of addresses cheaply.
"""

import asyncio
import contextlib
import json
import socket
import ssl
import sys
import time
from pathlib import Path
from typing import BinaryIO

import uvloop

from benchmarks.certificates import HOSTS_EACH
from benchmarks.generated import ROBOTS_TXT, Web, host_at


class Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, web: Web, address: str, log: BinaryIO) -> None:
        self.web, self.address, self.log = web, address, log
        self.unread = b""

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        now = time.time()
        *heads, self.unread = (self.unread + data).split(b"\r\n\r\n")
        for head in heads:
            path = head.split(b" ", 2)[1].decode()
            status, kind, body = self.answer(path)
            response = (
                f"HTTP/1.1 {status} {'OK' if status == 200 else 'Not Found'}\r\n"
                f"Content-Type: {kind}; charset=utf-8\r\nContent-Length: {len(body)}\r\n\r\n{body}"
            ).encode()
            host = f"{self.address}:{self.web.port}"
            self.log.write(
                f"{now}\t0\t{host}\t{path}\t{status}\t{len(response)}\t{kind}\n".encode()
            )
            asyncio.get_running_loop().call_later(self.web.latency_s, self.send, response)

    def answer(self, path: str) -> tuple[int, str, str]:
        if path == "/robots.txt":
            return 200, "text/plain", ROBOTS_TXT
        if (page := self.web.page_at(path)) is None:
            return 404, "text/plain", ""
        return 200, "text/html", self.web.html(host_at(self.address), page)

    def send(self, response: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(response)


def tls_contexts(home: Path) -> dict[int, ssl.SSLContext]:
    contexts = {}
    for file in home.glob("[0-9]*.pem"):
        context = contexts[int(file.stem)] = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(file)
        # Every crawler gets the same key exchange, and not one that would swamp the server.
        context.set_ecdh_curve("X25519")
    return contexts


async def serve(web: Web, home: Path, log: BinaryIO) -> None:
    loop, contexts = asyncio.get_running_loop(), tls_contexts(home)
    greetings: set[asyncio.Task[None]] = set()

    async def greet(client: socket.socket) -> None:
        address = client.getsockname()[0]
        # An address beyond the web gets a certificate that does not name it.
        context = contexts.get(host_at(address) // HOSTS_EACH, contexts.get(0))
        with contextlib.suppress(OSError):
            await loop.connect_accepted_socket(
                lambda: Connection(web, address, log), client, ssl=context
            )

    def accept_all() -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                greeting = loop.create_task(greet(listener.accept()[0]))
                greetings.add(greeting)
                greeting.add_done_callback(greetings.discard)

    with socket.create_server(("", web.port), backlog=4096) as listener:
        listener.setblocking(False)
        loop.add_reader(listener, accept_all)
        print("listening", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    folder = Path(sys.argv[2])
    with (folder / "access.log").open("ab", buffering=0) as access_log:
        uvloop.run(serve(Web(**json.loads(sys.argv[1])), folder, access_log))
