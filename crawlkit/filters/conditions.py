"""The filter language of flux files."""

from collections.abc import Callable
from typing import Any

from crawlkit.metadata import Metadata


class FilterError(ValueError):
    """The message says which part is wrong, and how to write it."""


def url_condition(spec: Any) -> Callable[[str, Metadata], bool]:
    """A test of a URL and its metadata. None is always true. Raises `FilterError`."""
    raise NotImplementedError
