"""A real FTP server and a real SOCKS server, on loopback."""

import contextlib
import shutil
import socket
import subprocess
import threading
import time

from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler, TLS_FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

from tests.command import free_port
from tests.conftest import unavailable

PASSWORD = "p@ss/wörd"


class FtpServer:
    def __init__(self, root, *, certificate=None, implicit=False, without=(), **attributes):
        self.commands = commands = []
        self.peers = peers = []
        self.scheme = "ftps" if certificate else "ftp"
        base = TLS_FTPHandler if certificate else FTPHandler

        class Handler(base):
            authorizer = DummyAuthorizer()
            proto_cmds = {
                name: command for name, command in base.proto_cmds.items() if name not in without
            }
            auth_failed_timeout = 0.001
            certfile, ssl_context = certificate, None
            tls_control_required = tls_data_required = True

            def handle(self):
                peers.append(self.remote_ip)
                if implicit:
                    self.secure_connection(self.ssl_context)
                else:
                    super().handle()

            def handle_ssl_established(self):
                if implicit:
                    super().handle()

            def pre_process_command(self, line, cmd, arg):
                commands.append(line)
                super().pre_process_command(line, cmd, arg)

        Handler.authorizer.add_anonymous(str(root))
        Handler.authorizer.add_user("ann", PASSWORD, str(root / "docs"))
        self.handler = type("Handler", (Handler,), attributes)
        self._server = FTPServer(("127.0.0.1", 0), self.handler, ioloop=IOLoop())
        self.port = self._server.address[1]
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self):
        while not self._closed.is_set():
            self._server.ioloop.loop(0.02, blocking=False)
        self._server.close_all()

    def url(self, path="/"):
        return f"{self.scheme}://127.0.0.1:{self.port}{path}"

    def close(self):
        self._closed.set()
        self._thread.join()


@contextlib.contextmanager
def socks_server(outgoing_address):
    """Yields the port of a proxy that wants the login `sam`, `sesame`."""
    if not shutil.which("microsocks"):
        unavailable("microsocks is not installed")
    port = free_port()
    command = f"microsocks -i 127.0.0.1 -p {port} -b {outgoing_address} -u sam -P sesame"
    with subprocess.Popen(command.split(), stderr=subprocess.DEVNULL) as process:
        try:
            while not _listens(port):
                assert process.poll() is None
                time.sleep(0.02)
            yield port
        finally:
            process.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
