"""Frontier servers as processes on free loopback ports, to start, kill and start again.

with our_server(tmp_path / "frontier") as server:
    ...  # Crawl against server.address.
    server.kill()
    server.start()  # On the same port and directory.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from frontier_server.postgres import driver
from tests.command import FLUXCRAWL, free_port
from tests.conftest import unavailable

SERVICE = [sys.executable, str(Path(__file__).parents[2] / "scripts" / "service")]


class ServerProcess:
    """Runs from entering the `with` block, or from `start`, until it is left."""

    def __init__(self, command, port, directory, start_s=60):
        self.start_s = start_s
        self.command = command
        self.port = port
        self.address = f"127.0.0.1:{port}"
        self.directory = directory
        self.log = directory.with_name(f"{directory.name}.log")
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()

    def start(self):
        """Returns when the port is open."""
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)
        deadline = time.monotonic() + self.start_s
        while not self._listening():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                ending = f"exit code {self.process.returncode}"
                raise RuntimeError(f"the server did not start ({ending}):\n{self.log.read_text()}")
            time.sleep(0.02)

    def kill(self):
        self.stop(signal.SIGKILL)

    def stop(self, how=signal.SIGTERM):
        """Returns the exit code."""
        if self.process is None or self.process.returncode is not None:
            return None
        self.process.send_signal(how)
        code = self.process.wait(30)
        deadline = time.monotonic() + 5
        while self._listening() and time.monotonic() < deadline:  # A relay follows its server.
            time.sleep(0.02)
        return code

    def restart(self):
        self.kill()
        self.start()

    def freeze(self):
        """Hang, with every connection left open."""
        self.process.send_signal(signal.SIGSTOP)
        # A signal takes a while to stop all threads, and one of them might still answer.
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def _listening(self):
        with socket.socket() as probe:
            probe.settimeout(1)
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def our_server(directory, *options, batching=True):
    """`options` go to `fluxcrawl frontier serve`."""
    port = free_port()
    command = [
        *FLUXCRAWL,
        "frontier",
        "serve",
        "--dir",
        directory,
        "--address",
        f"127.0.0.1:{port}",
    ]
    if not batching:
        command += ["-c", "frontier.put.discovered.enabled=false"]
    return ServerProcess([*command, *options], port, directory)


def server_on_redis(log, redis_address, *options):
    """`log` is a path, to which `.log` is added."""
    return _server_on(log, f"frontier.redis.url=redis://{redis_address}", options)


@contextlib.contextmanager
def postgres(primary=None, **settings):
    """PostgreSQL, once it takes connections. With a `primary`, it is a standby of that."""
    found = subprocess.run([*SERVICE, "path", "postgres"], capture_output=True, check=False)
    if found.returncode:
        unavailable(found.stderr.decode().strip())
    with tempfile.TemporaryDirectory() as home:
        Path(home).chmod(0o711)  # Root runs it as nobody, who cannot reach pytest's folders.
        port, directory = free_port(), Path(home, "postgres")
        follow = ["--follow", str(primary.port)] if primary else []
        command = [*SERVICE, "postgres", str(port), directory, *follow]
        with ServerProcess(command, port, directory) as server:
            with driver.connect(
                f"{postgres_url(server)}?target_session_attrs=any", "public"
            ) as sql:
                for name, value in settings.items():
                    sql.execute(f"ALTER SYSTEM SET {name} = {value}")
                sql.execute("SELECT pg_reload_conf()")
            try:
                yield server
            finally:
                server.stop(signal.SIGQUIT)


def postgres_url(*servers):
    return f"postgresql://postgres@{','.join(server.address for server in servers)}/postgres"


def promote(standby):
    subprocess.run([*SERVICE, "promote", str(standby.port)], check=True)


def server_on_postgres(log, url, *options):
    """`log` is a path, to which `.log` is added."""
    return _server_on(log, f"frontier.postgres.url={url}", options)


def _server_on(log, store, options):
    port = free_port()
    command = [*FLUXCRAWL, "frontier", "serve", "--address", f"127.0.0.1:{port}", "-c", store]
    return ServerProcess([*command, *options], port, log)


def java_server(directory, *, old=False):
    """Skips the test if there is no jar. The old server lacks PutDiscovered."""
    name = "urlfrontier-old" if old else "urlfrontier"
    jar(name)
    port = free_port()
    return ServerProcess([*SERVICE, name, str(port), directory], port, directory)


def java_client(server, *arguments):
    """Run the Java command-line client and return its output. Skips if there is no jar."""
    command = ["java", "-XX:TieredStopAtLevel=1", "-jar", jar("urlfrontier-client")]
    command += ["-t", "127.0.0.1", "-p", str(server.port), *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout


def jar(name):
    found = subprocess.run([*SERVICE, "path", name], capture_output=True, text=True, check=False)
    if found.returncode:
        pytest.skip(found.stderr.strip())
    return found.stdout.strip()
