"""YAML text to values that know their line.

The tree is put together from the parser's events. That lets the limits apply while reading:
libyaml's own composer recurses in C, where deep nesting ends the process.
"""

import contextlib
import re
from typing import Any, NamedTuple

import yaml

from crawlkit.user_files import CURLY_QUOTES, INVISIBLE
from flux.errors import Diagnostic, FluxError, Location, error_at
from flux.loading.placeholders import MARKER, Placeholders

MAX_DEPTH = 50
MAX_VALUES = 100_000
_CHARACTERS_PER_VALUE = 100  # So that many aliases of one long text count as large.

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_CORE = "tag:yaml.org,2002:"
_CONVERTED = {_CORE + name for name in ("null", "bool", "int", "float")}
_ALLOWED_TAGS = {None, "!", _CORE + "str", _CORE + "seq", _CORE + "map", *_CONVERTED}
# YAML 1.1 reads 0123 as octal and 12:30 in base 60, which nobody who types them means.
_FALSE_NUMBER = re.compile(r"[-+]?0[0-9_]+|.*:.*")
_TIGHT_COMMENT = re.compile(r"[ \t]+(#[^\s#].*)")
_SELECTOR_KEYS = {"extractors", "textextractor.include.pattern", "textextractor.exclude.tags"}
_QUOTE_IT = "If this is text, put it in quotes."


class YamlNode(NamedTuple):
    """A scalar, or a list or map of nodes, with its line. A map's value has the line of its key."""

    value: Any
    at: Location
    written: str = ""
    size: int = 1
    depth: int = 0
    comment: str = ""
    """A comment such as `#price` behind an unquoted value, which may be meant as part of it."""

    def plain(self) -> Any:
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        return self.value


def parse(
    text: str,
    start: Location,
    diagnostics: list[Diagnostic],
    placeholders: Placeholders | None = None,
) -> YamlNode:
    """Raises `FluxError` if the text cannot be parsed. Lesser mistakes go to `diagnostics`."""
    if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
        at = _line(start, text.count("\n", 0, control.start()))
        raise error_at(at, "there is a control character here. Save the file as plain UTF-8.")
    try:
        return _Composer(text, start, diagnostics, placeholders).document()
    except yaml.MarkedYAMLError as error:
        raise _explained(error, text, start) from None


def _line(start: Location, index: int) -> Location:
    return start if start.line is None else start._replace(line=start.line + index)


def _explained(error: yaml.MarkedYAMLError, text: str, start: Location) -> FluxError:
    """Describe a syntax error in our own words, as the parser's may quote a line with a secret."""
    index = error.problem_mark.line if error.problem_mark else 0
    at = _line(start, index)
    lines = text.split("\n")
    if re.match(r"[ -]*\t", "".join(lines[index : index + 1])):
        return error_at(at, "YAML does not allow a tab here. Indent with spaces.")
    if "\xa0" in "".join(lines[max(index - 1, 0) : index + 1]):
        return error_at(at, "this line or the one above has a no-break space. Use a plain one.")
    if set(CURLY_QUOTES) & set("".join(lines[index : index + 1])):
        return error_at(at, "this is not valid YAML, and has curly quotes. Use straight ones.")
    problem = error.problem
    if error.context_mark and error.context_mark.line != index and start.line:
        problem = f"{problem} {error.context} from line {error.context_mark.line + 1}"
    return error_at(at, f"this is not valid YAML: {problem}. Check indentation and quotes.")


class _Composer:
    """Builds the tree of nodes from the parser's events, within the limits on size and depth."""

    def __init__(
        self,
        text: str,
        start: Location,
        diagnostics: list[Diagnostic],
        placeholders: Placeholders | None,
    ) -> None:
        text = placeholders.mark(text) if placeholders else text
        self._loader: Any = _Loader(text)
        self._lines = text.splitlines()
        self._start = start
        self._diagnostics = diagnostics
        self._placeholders = placeholders
        self._anchors: dict[str, YamlNode] = {}
        self._size = 0

    def document(self) -> YamlNode:
        items = []
        while self._loader.check_event():
            if isinstance(self._loader.get_event(), yaml.DocumentStartEvent):
                items.append(self._item(0))
        items = [item for item in items if item.value is not None or item.written]
        if len(items) > 1:
            raise error_at(items[1].at, "a second YAML document starts here. Remove the '---'.")
        return items[0] if items else YamlNode(None, self._start)

    def _item(self, level: int) -> YamlNode:
        event = self._loader.get_event()
        at = _line(self._start, event.start_mark.line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise error_at(at, f"this alias (*) has no finished anchor before it. {_QUOTE_IT}")
            item = self._anchors[event.anchor]._replace(at=at)
            self._check_limits(item.size, level + item.depth, at)
            return item
        if event.tag not in _ALLOWED_TAGS:
            raise error_at(
                at, f"YAML tags (!) are not read: name classes in className. {_QUOTE_IT}"
            )
        if isinstance(event, yaml.ScalarEvent):
            item = self._scalar(event, at)
            self._check_limits(item.size, level + item.depth, at)
        else:
            item = self._collection(event, at, level)
        if event.anchor:
            self._anchors[event.anchor] = item
        return item

    def _check_limits(self, size: int, depth: int, at: Location) -> None:
        self._size += size
        if depth > MAX_DEPTH:
            raise error_at(at, f"values are nested more than {MAX_DEPTH} deep. Flatten them.")
        if self._size > MAX_VALUES:
            limit = f"more than {MAX_VALUES:,} values, aliases included"
            raise error_at(at, f"the file has {limit}. Keep data in files of its own.")

    def _scalar(self, event: Any, at: Location) -> YamlNode:
        text, tag, unquoted = event.value, event.tag, event.implicit[0]
        if self._placeholders:
            text = self._placeholders.fill(text, at, self._diagnostics)
            text = text.strip(" \t") if unquoted else text
            if unquoted and MARKER.fullmatch(event.value) and text.startswith(tuple("[{'\"")):
                # A whole value may be a list, a map or quoted, as it may in Storm.
                with contextlib.suppress(FluxError):
                    return parse(text, Location(str(at)), self._diagnostics)._replace(at=at)
        if unquoted and text:
            self._check_typing(text, at)
        if unquoted and not _FALSE_NUMBER.fullmatch(text):
            tag = self._loader.resolve(yaml.ScalarNode, text, event.implicit)
        value = text
        if tag in _CONVERTED:
            try:
                value = self._loader.construct_object(yaml.ScalarNode(tag, text))
            except (ValueError, LookupError):
                kind = tag.removeprefix(_CORE)
                raise error_at(at, f"this value is not a valid {kind}. {_QUOTE_IT}") from None
        comment = self._comment_at(event.end_mark) if unquoted else ""
        return YamlNode(
            value, at, text, size=1 + len(text) // _CHARACTERS_PER_VALUE, comment=comment
        )

    def _comment_at(self, mark: Any) -> str:
        line = self._lines[mark.line] if mark.line < len(self._lines) else ""
        found = _TIGHT_COMMENT.match(line, mark.column)
        return found[1] if found else ""

    def _check_typing(self, text: str, at: Location) -> None:
        """Refuse curly quotes and invisible characters, which YAML would keep in the value."""
        if text[0] in CURLY_QUOTES:
            raise error_at(at, "YAML does not know curly quotes. Use straight ones.")
        if stray := next((char for char in (text[0], text[-1]) if char in INVISIBLE), None):
            kind = "a no-break space" if stray == "\xa0" else "an invisible character"
            raise error_at(at, f"this line has {kind} (U+{ord(stray):04X}). Type it again.")

    def _collection(self, start: Any, at: Location, level: int) -> YamlNode:
        before = self._size
        self._check_limits(1, level + 1, at)
        items = []
        while not self._loader.check_event(yaml.SequenceEndEvent, yaml.MappingEndEvent):
            items.append(self._item(level + 1))
        self._loader.get_event()
        value = self._map(items) if isinstance(start, yaml.MappingStartEvent) else items
        depth = 1 + max((item.depth for item in items), default=0)
        return YamlNode(value, at, size=self._size - before, depth=depth)

    def _map(self, items: list[YamlNode]) -> dict[str, YamlNode]:
        own: dict[str, YamlNode] = {}
        merged: dict[str, YamlNode] = {}
        for key, item in zip(items[::2], items[1::2], strict=True):
            if key.depth:
                raise error_at(key.at, f"a key cannot be a list or a map. {_QUOTE_IT}")
            if key.written == "<<":
                for other in item.value if isinstance(item.value, list) else [item]:
                    if not isinstance(other.value, dict):
                        raise error_at(
                            key.at, "'<<' merges maps. Give it a map, or an alias of one."
                        )
                    merged = other.value | merged
            elif key.written in own:
                self._diagnostics.append(repeated(key.written, key.at, own[key.written].at))
            else:
                own[key.written] = item._replace(at=key.at)
                self._check_comments(key.written, own[key.written])
        return merged | own

    def _check_comments(self, key: str, item: YamlNode) -> None:
        """Report a `#` that cuts a value short. The rest is not shown, as it may be a secret."""
        fix = "Put the value in quotes, or a space after the # of a comment."
        if key.lower() in _SELECTOR_KEYS:
            for scalar in _scalars(item):
                if scalar.comment:
                    message = f"YAML takes this # and the rest of the line for a comment. {fix}"
                    self._diagnostics.append(Diagnostic(scalar.at, message))
        elif item.value is None and item.comment:
            message = f"{key!r:.80} is empty, since YAML takes its # for a comment. {fix}"
            self._diagnostics.append(Diagnostic(item.at, message, warning=True))


def _scalars(item: YamlNode) -> list[YamlNode]:
    if not isinstance(item.value, dict | list):
        return [item]
    inner = item.value.values() if isinstance(item.value, dict) else item.value
    return [scalar for each in inner for scalar in _scalars(each)]


def repeated(key: str, at: Location, first: Location) -> Diagnostic:
    return Diagnostic(at, f"the key {key!r} is already given at {first}. Keep one of them.")
