"""The dotted keys of a tree of settings, and its validation errors in words."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from hawkesdl.errors import suggestion

ANY_NAME = "<name>"
_MOST_PROBLEMS = 5


def keys_of(section: type[BaseModel], prefix: str = "") -> dict[str, FieldInfo]:
    """Every key under `section`. `<name>` stands for a name or position of the user's choosing."""
    keys: dict[str, FieldInfo] = {}
    for name, field in section.model_fields.items():
        keys.setdefault(prefix + name, field)
        for step, inner in _sections(field.annotation):
            keys |= keys_of(inner, f"{prefix}{name}.{step}")
    return keys


def explain(error: ValidationError, section: type[BaseModel], values: Mapping[str, Any]) -> str:
    """One line for each wrong key: the key, its value, the rule and, for a misspelling, the nearest key."""
    problems: dict[str, str] = {}
    # A value that fits no member of a union fails once for each: the deepest and most specific failure says most.
    for problem in sorted(
        error.errors(), key=lambda problem: (problem["type"].endswith("_type"), -len(problem["loc"]))
    ):
        path = _path(problem["loc"], values, missing=problem["type"] == "missing")
        key = ".".join(path)
        if not any(known == key or known.startswith(f"{key}.") for known in problems):
            problems[key] = _sentence(problem, path, section)
    return "\n".join(list(problems.values())[:_MOST_PROBLEMS])


def _sections(annotation: Any, step: str = "") -> Iterator[tuple[str, type[BaseModel]]]:
    if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield step, annotation
    for argument in get_args(annotation):
        yield from _sections(argument, f"{step}{ANY_NAME}." if get_origin(annotation) in (dict, tuple, list) else step)


def _path(location: tuple[int | str, ...], values: Any, missing: bool) -> list[str]:
    """The steps of `location` that the user wrote, without pydantic's names for the members of unions."""
    path = []
    for step in location:
        listed = isinstance(values, list | tuple) and isinstance(step, int) and step < len(values)
        if listed or (isinstance(values, Mapping) and step in values):
            path.append(str(step))
            values = values[step]
    return [*path, str(location[-1])] if missing else path


def _sentence(problem: Mapping[str, Any], path: list[str], section: type[BaseModel]) -> str:
    key, value = ".".join(path), problem["input"]
    if problem["type"] in ("extra_forbidden", "invalid_key"):
        return f"There is no key {key!r}. {_nearest(path, value, section)}"
    if problem["type"] == "missing":
        return f"The key {key!r} is needed."
    rule = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
    if problem["type"] == "model_type":
        rule = "it should be a section of `key: value` lines"
    elif problem["type"] == "tuple_type":
        rule = "it should be a list, such as [a, b]"
    elif problem["type"] == "string_type" and isinstance(value, int | float):
        rule = "it should be text, so put it in quotes"
    elif problem["type"].startswith("date_"):
        rule = "it should be a date written YYYY-MM-DD, such as 2024-03-01"
    elif problem["type"] == "literal_error":
        nearest = suggestion(str(value).lower(), re.findall(r"'([^']*)'", problem["ctx"]["expected"]))
        if nearest.endswith("?"):
            rule += f". {nearest[:-1]}"
    if isinstance(value, Mapping):
        return f"{key or 'config'}: {rule}."
    return f"{key} is {'empty' if value is None else repr(value)[:80]}: {rule}{'?' if 'Did you mean' in rule else '.'}"


def _nearest(path: list[str], value: object, section: type[BaseModel]) -> str:
    keys = [key.split(".") for key in keys_of(section)]
    siblings = [
        key[-1]
        for key in keys
        if len(key) == len(path)
        and all(ours in (ANY_NAME, theirs) for ours, theirs in zip(key[:-1], path, strict=False))
    ]
    misplaced = [".".join(key) for key in keys if key[-1] == path[-1] and ANY_NAME not in key]
    if misplaced:
        return f"Did you mean {min(misplaced, key=len)!r}?"
    parent = "".join(f"{step}." for step in path[:-1])
    nearest = suggestion(path[-1].lower(), dict.fromkeys(siblings))
    if isinstance(value, Mapping) and len(value) == 1 and nearest.endswith("'?"):
        nearest = f"{nearest[:-2]}.{next(iter(value))}'?"
    return nearest.replace("mean '", f"mean '{parent}")
