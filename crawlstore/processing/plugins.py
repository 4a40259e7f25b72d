"""Makes the processors and scorers that a setting names."""

import contextlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from crawlstore.database import StoreError
from topology.settings import ConfigError, Settings, split_words


class PluginFailedError(Exception):
    """A user's class raised. The message names it, and the page."""


class Plugin:
    """The base class of processors and scorers, which gives them typed settings."""

    settings: Settings
    """Annotate this with a `Settings` subclass, and it is filled in."""
    folders: Sequence[Path] = ()
    """Where the files that settings name may be."""

    def __new__(cls) -> Self:
        plugin = super().__new__(cls)
        plugin.settings = cls.settings_class()()
        return plugin

    def check(self) -> None:
        """Raise `SettingsError` for anything else that should stop the start."""

    @classmethod
    def settings_class(cls) -> type[Settings]:
        owner = next(base for base in cls.__mro__ if "settings" in inspect.get_annotations(base))
        declared = inspect.get_annotations(owner, eval_str=True)["settings"]
        if not (isinstance(declared, type) and issubclass(declared, Settings)):
            raise ConfigError(f"annotate {owner.__name__}.settings with a Settings subclass.")
        return declared


P = TypeVar("P", bound=Plugin)


def find_classes(
    names: Iterable[str], base: type[P], stock: Mapping[str, type[P]], load: Callable[[str], type]
) -> list[type[P]]:
    """Look up each name among the stock classes, or else import it with `load`."""
    classes = []
    for name in split_words(names):
        if name.lower() not in stock and name.isidentifier():
            raise ConfigError(
                f"there is no {base.__name__.lower()} {name!r}. Choose from {', '.join(stock)}, "
                "or name your own as 'module.Class'."
            )
        found = stock.get(name.lower()) or load(name)
        if not issubclass(found, base):
            package = base.__module__.rpartition(".")[0]
            raise ConfigError(f"{name} must extend {package}.{base.__name__}.")
        classes.append(found)
    return list(dict.fromkeys(classes))


def configured(
    classes: Iterable[type[P]], config: Mapping[str, Any], folders: Sequence[Path] = ()
) -> list[P]:
    """Make an instance of each class with its settings. Raises `SettingsError` for a bad value."""
    plugins = []
    for cls in classes:
        try:
            plugin = cls()
        except TypeError as error:
            raise ConfigError(
                f"{cls.__name__} cannot be made without arguments: {error}."
            ) from None
        plugin.settings, plugin.folders = cls.settings_class().read(config), folders
        plugin.check()
        plugins.append(plugin)
    return plugins


@contextlib.contextmanager
def plugin_errors(plugin: Plugin, url: str = "") -> Iterator[None]:
    """Turn an exception in a plugin into a `PluginFailedError` that names it and the URL."""
    try:
        yield
    except StoreError:
        raise
    except Exception as error:
        where = f" on {url}" if url else ""
        cause = f"{type(error).__name__}: {error}"
        raise PluginFailedError(f"{type(plugin).__name__} failed{where}: {cause}") from error
