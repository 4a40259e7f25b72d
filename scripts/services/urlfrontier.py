"""The Java frontier."""

import os
import shutil
import sys
from pathlib import Path
from typing import NoReturn

from services.downloads import downloaded
from services.loopback import run_on_loopback


def run_urlfrontier(name: str, port: int, directory: Path) -> NoReturn:
    jar = downloaded(name)
    java = shutil.which("java") or sys.exit("The Java frontier needs Java 17 or later.")
    # RocksDB unpacks its library at each start, and a killed server would leave it in /tmp.
    os.environ.setdefault("ROCKSDB_SHAREDLIB_DIR", str(directory))
    data = f"rocksdb.path={directory / 'rocksdb'}"
    run_on_loopback(port, [java, "-Xmx2G", "-jar", str(jar), "-p", str(port), data])
