"""The frontiers and the broker, as processes on free loopback ports."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.nginx import free_port
from benchmarks.prerequisites import SetupError

SCRIPT = [sys.executable, str(Path(__file__).parents[1] / "scripts" / "service")]
OUR_FRONTIER = "fluxcrawl"


@dataclass(frozen=True)
class Service:
    address: str
    folder: Path
    pid: int

    def cpu_s(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def available(name: str) -> bool:
    return subprocess.call([*SCRIPT, "path", name], stdout=subprocess.DEVNULL) == 0


@contextlib.contextmanager
def running(name: str) -> Iterator[Service]:
    """`name` is OUR_FRONTIER, or one that scripts/service knows."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        command = [*SCRIPT, name, str(port), folder]
        if name == OUR_FRONTIER:
            command = [sys.executable, "-m", "fluxcrawl", "frontier", "serve"]
            command += ["--dir", folder, "--address", f"127.0.0.1:{port}"]
        with subprocess.Popen(command, stdout=log, stderr=log) as process:
            try:
                while not _listening(port):
                    if process.poll() is not None:
                        log.seek(0)
                        raise SetupError(f"{name} did not start:\n{log.read()}")
                    time.sleep(0.05)
                yield Service(f"127.0.0.1:{port}", Path(folder), process.pid)
            finally:
                process.kill()


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
