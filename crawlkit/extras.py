"""Says how to install an optional part."""

from importlib.util import find_spec


class MissingExtraError(Exception):
    """The message has the command that installs it."""


def require(module: str, extra: str, purpose: str) -> None:
    """Raise unless the top-level `module` is installed. It is not imported."""
    if find_spec(module) is None:
        raise MissingExtraError(f"{purpose} needs {module}. Run: pip install 'fluxcrawl[{extra}]'")
