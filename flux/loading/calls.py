"""Calls Python with a flux file's arguments, and finds members by their Java names."""

import enum
import inspect
import re
import typing
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from topology.graph_checks import suggest
from topology.settings import ConfigError, describe_type


class CallError(ConfigError):
    """The flux file names a method or property that the class lacks, or gives it bad arguments."""


def call(function: Callable[..., Any], args: list[Any]) -> Any:
    # Components have a `__new__` that takes anything, so a class is judged by its `__init__`.
    is_class = isinstance(function, type)
    target = inspect.getattr_static(function, "__init__") if is_class else function
    if not (inspect.isfunction(target) or inspect.ismethod(target)):
        return function(*args)
    signature = inspect.signature(target)
    parameters = list(signature.parameters.values())[is_class:]
    variadic = next(
        (i for i, parameter in enumerate(parameters) if parameter.kind is parameter.VAR_POSITIONAL),
        None,
    )
    if variadic == len(args) - 1 and isinstance(args[-1], list):
        args = [*args[:-1], *args[-1]]  # Java fills a varargs parameter from a list.
    label = f"{function.__name__}({', '.join(parameter.name for parameter in parameters)})"
    try:
        signature.replace(parameters=parameters).bind(*args)
    except TypeError as error:
        raise CallError(f"the arguments do not fit {label}: {error}.") from None
    hints = _hints(target)
    names = [parameters[i if variadic is None else min(i, variadic)].name for i in range(len(args))]
    pairs = zip(names, args, strict=True)
    return function(
        *(_convert(arg, hints.get(name), f"{name!r} of {label}") for name, arg in pairs)
    )


def call_method(owner: Any, name: str, args: list[Any]) -> Any:
    for spelling in (name, _snake_case(name)):
        if callable(method := getattr(owner, spelling, None)):
            return call(method, args)
    methods = (member for member in _public(owner) if callable(getattr(owner, member, None)))
    fix = suggest(_snake_case(name), methods)
    raise CallError(f"{_class_name(owner)} has no method {name!r}. {fix}")


def set_property(owner: Any, name: str, args: list[Any]) -> None:
    snake = _snake_case(name)
    for setter in (f"set_{snake}", f"set{name[0].upper()}{name[1:]}"):
        if callable(method := getattr(owner, setter, None)):
            call(method, args)
            return
    hints = _hints(type(owner))
    for attribute in (name, snake):
        if hasattr(owner, attribute) and not inspect.ismethod(getattr(owner, attribute)):
            setattr(owner, attribute, _convert(args[0], hints.get(attribute), f"property {name!r}"))
            return
    settable = (
        member.removeprefix("set_")
        for member in _public(owner)
        if member.startswith("set_") or not callable(getattr(owner, member, None))
    )
    raise CallError(f"{_class_name(owner)} has no property {name!r}. {suggest(snake, settable)}")


def _convert(value: Any, annotation: Any, what: str) -> Any:
    """Convert an argument to its parameter's type.

    Constructors only keep their arguments, so a wrong type would otherwise surface in mid-crawl.
    """
    options = typing.get_args(annotation)
    if len(options) == 2 and type(None) in options and value is not None:
        annotation = options[options[0] is type(None)]
    if isinstance(annotation, enum.EnumType) and isinstance(value, str):
        for name in annotation.__members__:
            if name.lower() == value.lower():
                return annotation[name]
        raise CallError(f"{what} must be one of {', '.join(annotation.__members__)}.")
    if annotation not in (bool, int, float, str):
        return value
    if annotation is str and type(value) in (int, float):
        return str(value)
    try:
        return msgspec.convert(value, annotation, strict=False)
    except msgspec.ValidationError:
        raise CallError(f"{what} must be {describe_type(annotation)}.") from None


def _hints(annotated: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(annotated)
    except NameError:  # A name imported for type checkers only.
        return {}


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def _public(owner: Any) -> Iterable[str]:
    return (name for name in dir(owner) if not name.startswith("_"))


def _class_name(owner: Any) -> str:
    return (owner if isinstance(owner, type) else type(owner)).__name__
