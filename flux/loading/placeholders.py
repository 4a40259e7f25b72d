"""`${name}`, `${name[2]}` and `${ENV-NAME}`.

Storm pastes values into the text and then parses it, so a password with ` #` in it is cut short
and one with a line break moves every later line. Here a placeholder is swapped for a marker that
YAML takes as ordinary letters, and gets its value once the structure is settled.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from flux.errors import Diagnostic, Location
from flux.files import read_text

_PLACEHOLDER = re.compile(r"\$\{([\w.\-]+)(?:\[([0-9]{1,6})\])?\}")
MARKER = re.compile("\ue000([0-9]{1,9})\ue001")  # Characters from Unicode's private use area.

_PROPERTY = re.compile(r"((?:\\.|[^\\=:\s])*)\s*[=:]?\s*(.*)")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_LIST_ITEM = re.compile(r""""([^"]*)"|'([^']*)'|([^,\s][^,]*)""")


class Placeholders:
    """Marks the placeholders in a text before it is parsed, and fills them in afterwards."""

    def __init__(
        self,
        properties: Path | None = None,
        environment: bool = False,
        defaults: Mapping[str, str] = {},
    ) -> None:
        given = parse_properties(read_text(properties)) if properties else {}
        self._properties = {**defaults, **given}
        self._environment = environment
        self.filled: dict[str, str] = {}
        self._marked: list[re.Match[str]] = []

    def mark(self, text: str) -> str:
        def marker(placeholder: re.Match[str]) -> str:
            self._marked.append(placeholder)
            return f"\ue000{len(self._marked) - 1}\ue001"

        return _PLACEHOLDER.sub(marker, text)

    def fill(self, text: str, at: Location, diagnostics: list[Diagnostic]) -> str:
        def value(marker: re.Match[str]) -> str:
            if int(marker[1]) >= len(self._marked):
                return marker[0]
            placeholder = self._marked[int(marker[1])]
            try:
                self.filled[placeholder[1]] = self._look_up(placeholder[1], placeholder[2])
                return self.filled[placeholder[1]]
            except LookupError as error:
                message = f"{placeholder[0]} is left as it is: {error}."
                diagnostics.append(Diagnostic(at, message, warning=True))
                return placeholder[0]

        return MARKER.sub(value, text)

    def _look_up(self, name: str, index: str | None) -> str:
        if name in self._properties:
            value = self._properties[name]
        elif not name.startswith("ENV-"):
            raise LookupError("no properties file (--filter) defines it")
        elif not self._environment:
            raise LookupError("the environment is read only with --env-filter")
        elif (variable := name.removeprefix("ENV-")) in os.environ:
            value = os.environ[variable]
        else:
            raise LookupError(f"the environment has no {variable}")
        if index is None:
            return value
        listed = value.strip().removeprefix("[").removesuffix("]")
        items = [double or single or bare for double, single, bare in _LIST_ITEM.findall(listed)]
        if int(index) >= len(items):
            raise LookupError(f"{name} has {len(items)} items, counted from 0")
        return str(items[int(index)])


def parse_properties(text: str) -> dict[str, str]:
    """Java's `.properties` format."""
    properties = {}
    lines = (line.lstrip() for line in text.split("\n"))
    for first in lines:
        if not first or first.startswith(("#", "!")):
            continue
        line = first
        while (len(line) - len(line.rstrip("\\"))) % 2:
            line = line[:-1] + next(lines, "")
        if pair := _PROPERTY.match(line):
            key, value = map(_unescaped, pair.groups())
            properties[key] = value
    return properties


def _unescaped(text: str) -> str:
    # Java writes a character beyond U+FFFF as two escapes.
    halves = _ESCAPE.sub(_unescape, text)
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) > 1:
        return chr(int(code[1:], 16))
    return {"n": "\n", "r": "\r", "t": "\t", "f": "\f"}.get(code, code)
