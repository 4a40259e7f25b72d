"""Fuzz targets for the parsers that are our own. `make fuzz` runs them under a real fuzzer.

Each module here marks its targets with `target`. A target takes any bytes, and raises only if the
parser is at fault: it catches the parser's documented errors, and asserts what must always hold.
"""

import importlib
import pkgutil
from typing import NamedTuple

_FOUND = {}


class Target(NamedTuple):
    run: object
    examples: tuple[bytes, ...]


def target(*examples):
    def register(function):
        _FOUND[function.__name__] = Target(function, examples)
        return function

    return register


def targets():
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith(("_", "test_")):
            importlib.import_module(f"{__name__}.{module.name}")
    return dict(sorted(_FOUND.items()))
