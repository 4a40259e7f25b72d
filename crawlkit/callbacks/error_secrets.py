"""Takes secrets out of the text of a function's exception, which is logged and stored."""

import os
import traceback
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from crawlkit.links.link_requests import LinkRequest
from crawlkit.links.request_secrets import is_secret
from crawlkit.links.stored_requests import REDACTED

SHORTEST_SECRET, LARGEST_DICT = 4, 100


def without_secrets(text: str, error: BaseException, requests: Iterable[LinkRequest]) -> str:
    """Secrets are those of the requests, and values that the failed code knew by such a name."""
    found = {secret for request in requests for secret in request.as_login(None).passwords}
    found.update(_named({name: value for name, value in os.environ.items() if name != "PWD"}))
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if not str(frame.f_globals.get("__name__")).startswith("crawlkit."):
            found.update(_named(frame.f_globals), _named(frame.f_locals))
    for secret in sorted(found, key=len, reverse=True):
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, REDACTED).replace(repr(secret)[1:-1], REDACTED)
    return text


def _named(values: Mapping[Any, Any], depth: int = 2) -> Iterator[str]:
    for name, value in list(values.items()):
        if isinstance(value, str) and isinstance(name, str) and is_secret(name, value, None):
            yield value
        elif depth and isinstance(value, dict) and len(value) <= LARGEST_DICT:
            yield from _named(value, depth - 1)
