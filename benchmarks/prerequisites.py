"""What a benchmark needs from the machine, and how to get what is missing."""

import compileall
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path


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


def compile_sources() -> None:
    """pip compiles what it installs, peers included, but not a checkout that it only links to."""
    for package in Path(__file__).parent.parent.glob("*/__init__.py"):
        compileall.compile_dir(package.parent, quiet=2)
