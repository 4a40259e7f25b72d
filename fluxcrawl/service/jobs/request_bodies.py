"""Reads the JSON or YAML of a call, and knows the line of each field."""

import re
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
from pydantic import BaseModel, ValidationError

from crawlkit.byte_order_marks import split_mark
from flux import FluxError
from flux.errors import Diagnostic, Location
from flux.loading import yaml_syntax
from flux.typos import nearest
from fluxcrawl.service.jobs.field_errors import (
    MAX_FIELD_PROBLEMS,
    FieldProblem,
    InvalidError,
    field_name,
    sentence,
    wording,
)

M = TypeVar("M", bound=BaseModel)
Path = tuple[str | int, ...]


class RequestBody(NamedTuple):
    """The bytes of a call's body, and the language that they are written in."""

    data: bytes
    language: Literal["json", "yaml"]


class ParsedBody:
    """A body that was parsed, and can be read into a model. Bad input raises `InvalidError`."""

    def __init__(self, body: RequestBody) -> None:
        text = _decoded(body.data)
        self._tree = _yaml(text) if body.language == "yaml" else None
        self.value = self._tree.plain() if self._tree else _json(text)
        self._check_values(self.value, ())

    def fault(self, path: Path, detail: str) -> FieldProblem:
        return FieldProblem(field_name(path), sentence(detail), self._line(path))

    def read(self, model: type[M]) -> M:
        faults: list[FieldProblem] = []
        valid = self.read_valid_fields(model, faults)
        if faults:
            raise InvalidError(*faults)
        return valid

    def read_valid_fields(self, model: type[M], faults: list[FieldProblem]) -> M:
        """Moves invalid fields from `value` to `faults`, so that the others can be checked too."""
        try:
            return model.model_validate({} if self.value is None else self.value)
        except ValidationError as error:
            errors = error.errors(include_input=False, include_url=False)
        faults += (
            self.fault(each["loc"], wording(each) + _hint(each, model))
            for each in errors[:MAX_FIELD_PROBLEMS]
        )
        if not isinstance(self.value, dict):
            raise InvalidError(*faults)
        for field, *inner in (each["loc"] for each in errors if each["loc"]):
            if inner and isinstance(section := self.value.get(field), dict):
                section.pop(inner[0], None)
            else:
                self.value.pop(field, None)
        try:
            return model.model_validate(self.value)
        except ValidationError:
            raise InvalidError(*faults) from None

    def _line(self, path: Path) -> int | None:
        return node.at.line if (node := self._node(path)) else None

    def _node(self, path: Path) -> yaml_syntax.YamlNode | None:
        """The deepest part of `path` that a body in YAML has."""
        if (item := self._tree) is None:
            return None
        for step in path:
            try:
                below: Any = item.value[step]
            except (LookupError, TypeError):
                break
            item = below if isinstance(below, yaml_syntax.YamlNode) else item
        return item

    def _check_values(self, value: Any, path: Path) -> None:
        """Refuses values that could not be stored as JSON and read again."""
        if len(path) > yaml_syntax.MAX_DEPTH:
            raise InvalidError(self.fault(path[:2], _TOO_DEEP))
        if isinstance(value, dict | list):
            for step, each in value.items() if isinstance(value, dict) else enumerate(value):
                if not isinstance(each, str):
                    self._check_values(each, (*path, step))
        elif isinstance(value, int | float) and not abs(value) < 2**63:  # Nor is NaN.
            raise InvalidError(self.fault(path, "This number is out of range."))
        elif (
            isinstance(value, float)
            and (node := self._node(path))
            and _THOUSANDS.fullmatch(node.written)
        ):
            detail = f"{node.written} can be read in two ways. Write {value:g} or {value:g}000."
            raise InvalidError(self.fault(path, detail))


_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.000")
_TOO_DEEP = f"Values are nested more than {yaml_syntax.MAX_DEPTH} deep."


def _decoded(data: bytes) -> str:
    charset, data = split_mark(data)
    try:
        return data.decode(charset or "utf-8").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidError(
            FieldProblem("", "This is not UTF-8 text. Save it as UTF-8.", line)
        ) from None


def _json(text: str) -> Any:
    try:
        return msgspec.json.decode(text) if text.strip() else None
    except RecursionError:
        raise InvalidError(FieldProblem("", _TOO_DEEP)) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        cause = str(error).removeprefix("JSON is malformed: ")
        raise InvalidError(
            FieldProblem("", f"This is not valid JSON: {cause[:1].lower()}{cause[1:]}.")
        ) from None


def _yaml(text: str) -> yaml_syntax.YamlNode:
    diagnostics: list[Diagnostic] = []
    try:
        tree = yaml_syntax.parse(text, Location("line", 1), diagnostics)
    except FluxError as error:
        diagnostics += error.diagnostics
    if diagnostics:
        messages = (
            (diagnostic.message.replace("at line:", "at line "), diagnostic.at.line)
            for diagnostic in diagnostics
        )
        raise InvalidError(
            *(FieldProblem("", sentence(message), line) for message, line in messages)
        )
    return tree


def _hint(error: Any, model: Any) -> str:
    if error["type"] != "extra_forbidden":
        return ""
    *parents, name = error["loc"]
    for parent in parents:
        model = model.model_fields[parent].annotation
    known = list(model.model_fields)
    meant = nearest(name[:100], known)
    return f" Did you mean {meant!r}?" if meant else f" Choose from: {', '.join(known)}."
