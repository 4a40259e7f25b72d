"""The frontiers and the broker, as processes on free loopback ports."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

import psutil

from benchmarks.nginx import free_port
from benchmarks.prerequisites import SetupError

SCRIPT = [sys.executable, str(Path(__file__).parents[1] / "scripts" / "service")]
FLUXCRAWL = [sys.executable, "-m", "fluxcrawl"]
OUR_FRONTIER = "fluxcrawl"


class Service:
    def __init__(
        self,
        name: str,
        folder: Path,
        log: IO[str],
        store: str = "",
        follows: "Service | None" = None,
    ) -> None:
        self._follow = ["--follow", str(follows.port)] if follows else []
        self._store = ["-c", store] if store else ["--dir", str(folder)]
        self._name, self._log, self.port = name, log, free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.folder = folder

    @property
    def pid(self) -> int:
        return self._process.pid

    def start(self) -> None:
        """After `kill`, it comes back with the same address and data."""
        command = [*SCRIPT, self._name, str(self.port), str(self.folder), *self._follow]
        if self._name == OUR_FRONTIER:
            command = [*FLUXCRAWL, "frontier", "serve"]
            command += [*self._store, "--address", self.address]
        self._process = subprocess.Popen(command, stdout=self._log, stderr=self._log)
        while not _listening(self.port):
            if self._process.poll() is not None:
                self._log.seek(0)
                raise SetupError(f"{self._name} did not start:\n{self._log.read()}")
            time.sleep(0.05)

    def inject(self, seeds: Iterable[str]) -> None:
        """Give seeds to this frontier server, as a user would."""
        command = [*FLUXCRAWL, "frontier", "inject", "-", "--address", self.address]
        subprocess.run(command, input="\n".join(seeds).encode(), capture_output=True, check=True)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def cpu_s(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def available(name: str) -> bool:
    return subprocess.call([*SCRIPT, "path", name], stdout=subprocess.DEVNULL) == 0


@contextlib.contextmanager
def running(name: str, store: str = "") -> Iterator[Service]:
    """`name` is OUR_FRONTIER, or one that scripts/service knows.

    `store` is a setting such as `frontier.postgres.url=...`, in place of our frontier's folder.
    """
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        service = Service(name, Path(folder), log, store)
        try:
            service.start()
            yield service
        finally:
            service.kill()


@contextlib.contextmanager
def three_brokers() -> Iterator[list[Service]]:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile("w+"))
        brokers = [Service(f"kafka-{node}", Path(folder), log) for node in (1, 2, 3)]
        for broker in brokers:
            stack.callback(broker.kill)
        with ThreadPoolExecutor() as pool:
            list(pool.map(Service.start, brokers))  # None starts by itself.
        yield brokers


@contextlib.contextmanager
def postgres(primary: Service | None = None) -> Iterator[Service]:
    """With a `primary`, it is an asynchronous standby of that."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        database = Service("postgres", Path(folder), log, follows=primary)
        try:
            database.start()
            yield database
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                postmaster = psutil.Process(database.pid)
                processes = [*postmaster.children(), postmaster]
                postmaster.send_signal(signal.SIGQUIT)  # They must end before their files go.
                psutil.wait_procs(processes, timeout=30)


def postgres_url(*servers: Service) -> str:
    return f"postgresql://postgres@{','.join(server.address for server in servers)}/postgres"


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
