"""The query by which replay tools tell the POSTs to one URL apart, as pywb and wabac.js make it."""

import base64
import contextlib
import email
import email.policy
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, unquote_plus, urlencode

LONGEST_QUERY = 4096


def replay_query(method: str, content_type: str, body: bytes) -> str:
    """What they add to the URL's own query. It is escaped to fit on one line."""
    fields = _fields(content_type, body) if body and method in ("POST", "PUT") else ""
    query = f"__wb_method={method}&{fields[:LONGEST_QUERY]}".removesuffix("&")
    return quote(query, safe="&=%+", errors="replace")


def _fields(content_type: str, body: bytes) -> str:
    with contextlib.suppress(ValueError, RecursionError):
        if content_type.startswith("application/x-www-form-urlencoded"):
            return unquote_plus(body.decode())
        if content_type.startswith(("application/json", "text/plain")):
            return urlencode(list(_numbered(_members("", json.loads(body)))))
        if content_type.startswith("multipart/"):
            head = f"Content-Type: {content_type}\r\n\r\n".encode()
            message = email.message_from_bytes(head + body, policy=email.policy.HTTP)
            pairs: Iterator[tuple[Any, Any]] = (
                (
                    part.get_param("name", header="content-disposition"),
                    part.get_payload(decode=True),
                )
                for part in message.iter_parts()
            )
            return urlencode(list(pairs))
    return f"__wb_post_data={base64.b64encode(body).decode()}"


def _members(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else ((name, v) for v in value):
            yield from _members(key, member)
    elif name:
        value = int(value) if isinstance(value, float) and value.is_integer() else value
        yield name, value if isinstance(value, str) else json.dumps(value)


def _numbered(pairs: Iterator[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    seen = Counter[str]()
    for name, value in pairs:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name}.{seen[name]}_", value
