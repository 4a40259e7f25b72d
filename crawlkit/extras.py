"""Checks that an optional dependency is installed, and says how to install it if not."""

import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from crawlkit.shell import quoted


class MissingExtraError(Exception):
    """An optional dependency is missing. The message has the command that installs it."""


def require(module: str, extra: str, purpose: str) -> None:
    """Raise unless the top-level `module` is installed. It is not imported."""
    if find_spec(module) is None:
        raise MissingExtraError(f"{purpose} needs {module}. Run: {install_command(extra)}")


def install_command(extra: str) -> str:
    """The shell command that installs the packages of `extra` for the running interpreter.

    It never asks an index for "fluxcrawl": a package of that name there is not this project.
    """
    from importlib import metadata  # Slow to import, and only an error needs it.

    try:
        requirements = metadata.requires("fluxcrawl") or []
    except metadata.PackageNotFoundError:
        requirements = []
    packages = [
        package.strip()
        for package, _, marker in (requirement.partition(";") for requirement in requirements)
        if f"extra == '{extra}'" in marker.replace('"', "'")
    ]
    # A checkout that was never installed has no metadata, so it is installed from its path.
    targets = quoted(*packages or ["-e", f"{Path(__file__).parents[1]}[{extra}]"])
    python = quoted(sys.executable)
    if any(metadata.distributions(name="pip")):
        return f"{python} -m pip install {targets}"
    if shutil.which("uv"):  # The environments that uv makes have no pip.
        return f"uv pip install --python {python} {targets}"
    return f"{python} -m ensurepip && {python} -m pip install {targets}"
