"""Parses XPath 1.0 as far as is needed to tell what it looks at and what it may cost.

It is given only expressions that an XPath engine has accepted.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_NAME = r"[\w\x80-\U0010ffff][\w\x80-\U0010ffff.-]*"
_NUMBER = r"[0-9]+\.?[0-9]*|\.[0-9]+"
_TOKEN = re.compile(rf"""'[^']*'|"[^"]*"|{_NUMBER}|{_NAME}|::|//|\.\.|[!<>]=|\S""")
_NODE_TYPES = "node", "text", "comment", "processing-instruction"
_COMPARISONS = "=", "!=", "<", "<=", ">", ">="
_ENDS = "", "]", ")", ","
_NOT_DOWN = "self", "parent", "ancestor"
_WITHOUT_CONTEXT = "true", "false"


@dataclass
class LocationStep:
    """One step of a path, such as `child::a[@href]`."""

    axis: str
    test: str
    """A name, `*`, or a type such as `text()`."""
    predicates: list["XPathExpression"] = field(default_factory=list)

    @property
    def text(self) -> str:
        tests = "".join(f"[{predicate.text}]" for predicate in self.predicates)
        return f"{self.axis}::{self.test}{tests}"

    @property
    def finds_elements(self) -> bool:
        is_element_test = self.test == "node()" or not self.test.endswith(")")
        return is_element_test and self.axis not in ("attribute", "namespace")


@dataclass
class Path:
    """A location path, a call or a group in brackets, with any steps that follow it."""

    is_absolute: bool = False
    function: str = ""
    inner: list["XPathExpression"] = field(default_factory=list)
    """The arguments of the call, or the one expression of the group."""
    steps: list[LocationStep] = field(default_factory=list)


@dataclass
class XPathExpression:
    """The operands of an expression, without its literals and numbers."""

    text: str
    paths: list[Path]
    operators: list[str]

    @property
    def compares(self) -> bool:
        return any(operator in _COMPARISONS for operator in self.operators)

    @property
    def uses_context(self) -> bool:
        """False if it gives the same from every node of a page."""
        return any(
            any(inner.uses_context for inner in path.inner) if path.inner else not path.is_absolute
            for path in self.paths
        )

    @property
    def way_up(self) -> str:
        """The steps to ancestors that it starts with. All the rest depends on where they lead."""
        if self.operators or len(self.paths) != 1 or self.paths[0].is_absolute:
            return ""
        [path] = self.paths
        if path.inner:
            return path.inner[0].way_up if len(path.inner) == 1 else ""
        steps = list(itertools.takewhile(lambda step: step.axis in _NOT_DOWN, path.steps))
        goes_up = any(step.axis != "self" for step in steps)
        return "/".join(step.text for step in steps) if goes_up else ""

    @property
    def is_about_attributes(self) -> bool:
        """Whether it looks at nothing but the attributes of its context."""
        steps = [step for path in self.all_paths() for step in path.steps]
        only_attributes = bool(steps) and all(step.axis == "attribute" for step in steps)
        return only_attributes and not any(path.is_absolute for path in self.all_paths())

    def all_paths(self) -> Iterator[Path]:
        """Also those in arguments, groups and predicates."""
        for path in self.paths:
            yield path
            predicates = [predicate for step in path.steps for predicate in step.predicates]
            for inner in path.inner + predicates:
                yield from inner.all_paths()


def parse(text: str) -> XPathExpression:
    return _Parser(text).expression()


class _Parser:
    """Reads tokens from left to right, by the grammar of XPath 1.0, section 3."""

    def __init__(self, text: str) -> None:
        matches = list(_TOKEN.finditer(text))
        self._text, self._next = text, 0
        self._tokens = [match[0] for match in matches] + ["", ""]
        self._starts = [match.start() for match in matches] + [len(text)]

    def expression(self) -> XPathExpression:
        start, paths, operators = self._starts[self._next], [], []
        while True:
            while self._skip("-"):
                operators.append("-")
            if path := self._operand():
                paths.append(path)
            if self._peek() in _ENDS:
                return XPathExpression(
                    self._text[start : self._starts[self._next]], paths, operators
                )
            operators.append(self._take())

    def _operand(self) -> Path | None:
        token, path = self._peek(), Path()
        if re.match(rf"""['"]|{_NUMBER}""", token):
            self._take()
            return None
        if token == "(" or (self._peek(1) == "(" and token not in _NODE_TYPES):
            self._call_or_group(path)
        elif token not in ("/", "//"):
            path.steps.append(self._step())
        else:
            path.is_absolute = True
        while self._peek() in ("/", "//"):
            if self._take() == "//":
                path.steps.append(LocationStep("descendant-or-self", "node()"))
            if re.match(rf"{_NAME}|[.@*]", self._peek()):  # `/` may stand alone.
                path.steps.append(self._step())
        return path

    def _call_or_group(self, path: Path) -> None:
        path.function = "" if self._peek() == "(" else self._take()
        self._take()
        while not self._skip(")"):
            path.inner.append(self.expression())
            self._skip(",")
        if not path.inner:  # `string()` is `string(.)`.
            path.inner.append(parse("0" if path.function in _WITHOUT_CONTEXT else "."))
        if predicates := self._predicates():
            path.steps.append(LocationStep("self", "node()", predicates))

    def _step(self) -> LocationStep:
        if self._peek() in (".", ".."):
            return LocationStep(
                "self" if self._take() == "." else "parent", "node()", self._predicates()
            )
        axis = "attribute" if self._skip("@") else "child"
        if self._peek(1) == "::":
            axis = self._take()
            self._take()
        test = self._take()
        if test in _NODE_TYPES and self._skip("("):
            test += "()"
            while self._take() not in (")", ""):
                pass
        return LocationStep(axis, test, self._predicates())

    def _predicates(self) -> list[XPathExpression]:
        predicates = []
        while self._skip("["):
            predicates.append(self.expression())
            self._take()
        return predicates

    def _peek(self, ahead: int = 0) -> str:
        return self._tokens[self._next + ahead]

    def _take(self) -> str:
        self._next += 1
        return self._tokens[self._next - 1]

    def _skip(self, token: str) -> bool:
        found = self._peek() == token
        self._next += found
        return found
