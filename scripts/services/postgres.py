"""PostgreSQL: a primary, and a standby that can take its place."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from services.downloads import downloaded
from services.stores import become_nobody

USER = "postgres"


def run_postgres(port: int, directory: Path, primary_port: int | None = None) -> NoReturn:
    """With `primary_port`, a new server is an asynchronous standby of the one on that port."""
    programs, data = downloaded("postgres").resolve().parent, directory / "data"
    if os.geteuid() == 0:
        become_nobody(directory, "PostgreSQL")
    os.chdir(directory)
    # All of a server's processes inherit this lock. After a kill, a start must wait for the last.
    lock = os.open("server.lock", os.O_CREAT | os.O_RDWR)
    os.set_inheritable(lock, True)
    fcntl.flock(lock, fcntl.LOCK_EX)
    (data / "postmaster.pid").unlink(missing_ok=True)  # It may name a process not yet reaped.
    if not data.exists():
        draft = directory / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        command = ["initdb", "--username", USER, "--auth=trust", "--encoding=UTF8", "--no-locale"]
        if primary_port:
            command = ["pg_basebackup", "--dbname", _url(primary_port), "--checkpoint=fast", "-R"]
        _run(programs, [*command, "--no-sync", "--pgdata", str(draft)])
        draft.rename(data)
    settings = {
        "listen_addresses": "127.0.0.1",
        "port": port,
        "unix_socket_directories": "",
        "dynamic_shared_memory_type": "mmap",  # A killed server then leaves nothing in /dev/shm.
        "wal_keep_size": "1GB",
    }
    options = [f"--{name}={value}" for name, value in settings.items()]
    os.execv(programs / "postgres", [str(programs / "postgres"), "-D", str(data), *options])


def promote(port: int) -> None:
    """Returns when the standby takes writes."""
    programs = downloaded("postgres").resolve().parent
    _run(programs, ["psql", "--no-psqlrc", _url(port), "--command", "SELECT pg_promote()"])


def _url(port: int) -> str:
    return f"postgresql://{USER}@127.0.0.1:{port}/postgres"


def _run(programs: Path, command: list[str]) -> None:
    if subprocess.call([programs / command[0], *command[1:]], stdout=subprocess.DEVNULL):
        sys.exit(f"{command[0]} failed.")
