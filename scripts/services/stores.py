"""The stores that start in seconds."""

import contextlib
import json
import os
import pwd
import sys
import time
import urllib.request
from pathlib import Path
from typing import NoReturn

from services.downloads import downloaded
from services.loopback import side_ports

BUCKET, KEY, SECRET = "crawl", "local-key", "local-secret"


def become_nobody(directory: Path, server: str) -> None:
    """Give up root, which some servers refuse, and hand `directory` over."""
    nobody = pwd.getpwnam("nobody")
    os.chown(directory, nobody.pw_uid, nobody.pw_gid)
    os.setgroups([])
    os.setgid(nobody.pw_gid)
    os.setuid(nobody.pw_uid)
    if not os.access(directory, os.W_OK):
        sys.exit(f"{server} refuses root and runs as nobody, who cannot reach {directory}.")


def run_redis(port: int, directory: Path) -> NoReturn:
    server = str(downloaded("redis"))
    command = [server, "--bind", "127.0.0.1", "--port", str(port), "--dir", str(directory)]
    os.execv(server, [*command, "--appendonly", "yes", "--appendfsync", "always", "--save", ""])


def run_mongodb(port: int, directory: Path) -> NoReturn:
    server = str(downloaded("mongodb") / "bin" / "mongod")
    command = [server, "--bind_ip", "127.0.0.1", "--port", str(port), "--dbpath", str(directory)]
    command += ["--nounixsocket", "--quiet", "--wiredTigerCacheSizeGB", "0.25"]
    os.execv(server, [*command, "--setParameter", "diagnosticDataCollectionEnabled=false"])


def run_seaweedfs(port: int, directory: Path) -> NoReturn:
    weed = str(downloaded("seaweedfs") / "bin" / "weed")
    # Without Admin, a write to a missing bucket fails as it does on S3, and does not create it.
    user = {"name": KEY, "actions": ["Read", "Write", "List"]}
    user |= {"credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (directory / "s3.json").write_text(json.dumps({"identities": [user]}))
    inner = [
        f"{part}.port{suffix}" for part in ("master", "volume", "filer") for suffix in ("", ".grpc")
    ]
    ports = dict(zip([*inner, "s3.port.grpc"], side_ports(directory, 7), strict=True))
    options = ports | {
        "dir": ".",
        "ip": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.electionTimeout": "1s",  # A restart waits this long.
        "master.volumeSizeLimitMB": 1024,
        "volume.max": 100,
        "volume.preStopSeconds": 0,
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.port": port,
        "s3.port.iceberg": 0,
        "s3.config": "s3.json",
        "s3.localSocket": "s3.sock",
    }
    os.chdir(directory)
    server = os.getpid()
    if not os.fork():
        _make_bucket(ports["filer.port"], server)
        os._exit(0)
    flags = (f"-{name}={value}" for name, value in options.items())
    os.execv(weed, [weed, "-logtostderr", "server", *flags])


def _make_bucket(filer: int, server: int) -> None:
    """A bucket is a folder of the filer's."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    request = urllib.request.Request(f"http://127.0.0.1:{filer}/buckets/{BUCKET}/", method="POST")
    made = Path("bucket")
    while not made.exists() and os.getppid() == server:
        with contextlib.suppress(OSError), direct.open(request, timeout=5):
            made.touch()
        time.sleep(0.1)
