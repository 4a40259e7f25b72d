"""Keeps secrets out of everything that is printed."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from flux.errors import Diagnostic
from flux.loading.document import FluxDocument
from topology.settings import Declaration

MASK = "********"
_SHORTEST_SCRUBBED = 4  # Blanking every "a" or "1" would garble a message and hide nothing.

_SECRET_NAME = re.compile(
    r"""password | passwd | passphrase | secret | authorization | jaas
    | (token | credentials? | (api|access|private)key
       | (?<![a-z]) (pass | pwd | key | auth | cookie | signature) | (?-i: (?<=[a-z]) Key)) $""",
    re.IGNORECASE | re.VERBOSE,
)
# Up to the last @, since people leave the / and @ in their passwords unescaped.
_URL_CREDENTIALS = re.compile(r"(?<=://)(?:[^\s/@:]*:\S*|[^\s/]+)(?=@)")
_PAIR = re.compile(r"(?<![\w.-])([\w.-]+)[=:](?=([^\s&;'\"]+))")
_HEADER = re.compile(r"([\w-]+)\s*[=:]\s*(.+)", re.DOTALL)


class Secrets:
    """Masks a document's secrets: settings that are declared secret, or whose name suggests it."""

    def __init__(self, document: FluxDocument, declarations: Iterable[Declaration] = ()) -> None:
        self._declared = [declared for declared in declarations if declared.secret]
        self._document = document

    def covers(self, key: str) -> bool:
        return bool(_SECRET_NAME.search(key)) or any(
            declared.matches(key) for declared in self._declared
        )

    def mask(self, key: str, value: Any) -> Any:
        """A setting's value, fit to be shown."""
        if value is None or isinstance(value, bool):
            return value
        if self.covers(key):
            return MASK
        if isinstance(value, dict):
            return {name: self.mask(str(name), each) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.mask(key, each) for each in value]
        return without_secrets(value) if isinstance(value, str) else value

    def hides_any(self, key: str, value: Any) -> bool:
        return any(self._within(key, value))

    def in_graph(self, graph: Any) -> bool:
        """Whether a graph in a flux file's grammar has a secret among its arguments."""
        if isinstance(graph, list):
            return any(map(self.in_graph, graph))
        if not isinstance(graph, dict):
            return False
        arguments = [graph.get(key) for key in ("constructorArgs", "factoryArgs", "value", "args")]
        name = graph.get("name", "")
        return self.hides_any(str(name), arguments) or self.in_graph(list(graph.values()))

    def scrub(self, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
        """Mask secrets in messages. Any may quote one, as some come from components' exceptions."""
        known = {secret for pair in self._named_values() for secret in self._within(*pair)}
        scrubbed = []
        for diagnostic in diagnostics:
            message = diagnostic.message
            for secret in sorted({*known, *_inline(message)}, key=len, reverse=True):
                if len(secret) >= _SHORTEST_SCRUBBED:
                    # Not inside a key or another word: the password may be "password".
                    whole = rf"(?<!\w)(?<!\w\.){re.escape(secret)}(?!\.?\w)"
                    message = re.sub(whole, MASK, message)
            scrubbed.append(diagnostic._replace(message=message))
        return scrubbed

    def _named_values(self) -> Iterator[tuple[str, Any]]:
        document = self._document
        yield from document.config.items()
        members = (member.definition for member in document.members.values())
        for definition in (*document.components.values(), *members):
            yield "", definition.args
            yield from (
                (step.name, step.args) for step in (*definition.properties, *definition.methods)
            )

    def _within(self, key: str, value: Any) -> Iterator[str]:
        if isinstance(value, dict):
            for name, each in value.items():
                yield from self._within(key if self.covers(key) else str(name), each)
        elif isinstance(value, list | tuple):
            for each in value:
                yield from self._within(key, each)
        elif self.covers(key) and type(value) in (str, int, float):
            yield from (str(value), repr(value).strip("'\""))
        elif isinstance(value, str):
            yield from _embedded(value)


def without_secrets(text: str) -> str:
    """The text with its secret parts masked, such as the login and the tokens of a URL."""
    for secret in _embedded(text):
        text = text.replace(secret, MASK)
    return text


def _embedded(value: str) -> Iterator[str]:
    """The secret parts of a value: of `Authorization=Bearer x`, say, or of a URL."""
    if (header := _HEADER.fullmatch(value)) and _SECRET_NAME.search(header[1]):
        yield header[2]
    yield from _inline(value)


def _inline(text: str) -> Iterator[str]:
    yield from _URL_CREDENTIALS.findall(text)
    yield from (value for name, value in _PAIR.findall(text) if _SECRET_NAME.search(name))
