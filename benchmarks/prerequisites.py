"""What a benchmark needs from the machine, and how to get what is missing."""

import compileall
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent


class SetupError(Exception):
    """The benchmark cannot run here; the message says what to do."""


def system_program(name: str, *, package: str) -> str:
    # Debian leaves sbin, where nginx lives, off an ordinary user's PATH.
    path = shutil.which(name) or shutil.which(name, path=os.pathsep.join(["/usr/sbin", "/sbin"]))
    if path is None:
        raise SetupError(f"{name} is not installed. Run: sudo apt-get install {package}")
    return path


def console_script(name: str) -> str:
    """The script of this Python environment, whether or not that is activated."""
    return str(Path(sys.executable).with_name(name))


def require_modules(*names: str) -> None:
    if missing := [name for name in names if find_spec(name) is None]:
        raise SetupError(
            f"Python cannot import {', '.join(missing)}. "
            f"Run: {sys.executable} -m pip install -e . -r benchmarks/requirements.txt"
        )


def cached(name: str, build: Callable[[Path], object]) -> Path:
    """A folder that `build` fills the first time, and that later runs find in the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "fluxcrawl" / "benchmarks" / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
            unfinished = Path(temporary, name)
            unfinished.mkdir()
            build(unfinished)
            if not folder.exists():  # Another run may have been quicker.
                unfinished.rename(folder)
    return folder


def compile_sources(checkout: Path = CHECKOUT) -> None:
    """pip compiles what it installs, peers included, but not a checkout that it only links to."""
    for package in checkout.glob("*/__init__.py"):
        compileall.compile_dir(package.parent, quiet=2)
