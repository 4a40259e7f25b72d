"""The stock components and their settings. They are imported only when someone asks."""

import importlib
from collections.abc import Iterable

from topology.components import Component, settings_class
from topology.config import EngineSettings
from topology.settings import Declaration, Settings

PACKAGES = ("spouts", "bolts")


def stock_classes() -> dict[str, type]:
    """The stock spouts, bolts and groupings, by the name that a flux file gives them."""
    packages = map(importlib.import_module, PACKAGES)
    offered = {
        f"{package.__name__}.{name}": getattr(package, name)
        for package in packages
        for name in getattr(package, "__all__", ())
    }
    return {name: value for name, value in offered.items() if isinstance(value, type)}


def declarations_of(classes: Iterable[type]) -> list[Declaration]:
    """The engine's settings and those of the components among `classes`, each key once."""
    settings: list[type[Settings]] = [EngineSettings]
    settings += (settings_class(cls) for cls in classes if issubclass(cls, Component))
    by_key: dict[str, Declaration] = {}
    for each in settings:
        for declared in each.declarations():
            if declared.secret or declared.key.lower() not in by_key:
                by_key[declared.key.lower()] = declared
    return list(by_key.values())


def stock_declarations() -> list[Declaration]:
    return declarations_of(stock_classes().values())
