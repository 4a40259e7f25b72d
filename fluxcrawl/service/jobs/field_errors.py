"""Errors in a call to the API, each tied to the field that caused it."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

MAX_FIELD_PROBLEMS = 100


class FieldProblem(NamedTuple):
    """One thing that is wrong with one field. `line` is known for YAML and for seed files."""

    field: str
    """As in `limits.depth`, `seeds[2]` or `config.http.timeout`; empty for the whole body."""
    detail: str
    line: int | None = None


class InvalidError(Exception):
    """A call has invalid fields. The API answers with 422."""

    def __init__(self, *faults: FieldProblem) -> None:
        super().__init__(*faults[:MAX_FIELD_PROBLEMS])
        self.faults, self.count = faults[:MAX_FIELD_PROBLEMS], len(faults)


class TooManySeedsError(Exception):
    """A call has more seeds than `service.max.seeds` allows. The API answers with 413."""


def field_name(path: Iterable[str | int]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in path)
    return "".join(steps).removeprefix(".")


def wording(error: Mapping[str, Any]) -> str:
    """Our message for a pydantic error. It never quotes the value, which may be a secret."""
    if error["type"] == "extra_forbidden":
        return "There is no such field."
    if error["type"] in ("model_type", "model_attributes_type", "dict_type"):
        return "This must be a map of names to values."
    if error["type"] == "int_type":
        return "This must be a whole number, written as in 1000."
    return sentence(
        str(error["msg"]).removeprefix("Value error, ").replace("Input should", "this must", 1)
    )


def sentence(text: str) -> str:
    """Makes a sentence of a message that was written to follow the command line's `error: `."""
    first = text.partition(" ")[0]
    text = text[:1].upper() + text[1:] if first.isalpha() and first.islower() else text
    return text if text.endswith((".", "?")) else f"{text}."
