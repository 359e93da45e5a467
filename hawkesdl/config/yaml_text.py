"""YAML as people mean it. Only numbers and null are guessed; the type of each setting decides the rest."""

import re
from typing import Any, ClassVar

import yaml

from hawkesdl.errors import ConfigError

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 30

_TAG = "tag:yaml.org,2002:"
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_WHOLE = r"(?:0|[1-9][0-9]*(?:_[0-9]+)*)"  # no leading zero, so that a label such as 007 stays as typed
_GUESSES = {
    "null": r"~|null|Null|NULL|",
    "merge": r"<<",
    "int": rf"[-+]?{_WHOLE}",
    "float": rf"[-+]?(?:{_WHOLE}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?",
}


class _Loader(yaml.SafeLoader):
    """Without YAML 1.1's guesses, which read `09:05` as 545, `no` as false and `1e-3` as text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(_TAG + tag, re.compile(f"(?:{pattern})$")) for tag, pattern in _GUESSES.items()]
    }


class _Dumper(yaml.SafeDumper):
    """Quotes any text that `_Loader`, or a YAML 1.1 reader, would take for something else."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = (  # type: ignore[misc]
        yaml.SafeDumper.yaml_implicit_resolvers | _Loader.yaml_implicit_resolvers
    )


def parse_yaml(text: str | bytes, place: str) -> Any:
    """The plain values of one YAML document. `place` names it in messages."""
    if len(text) > MAX_BYTES:
        raise ConfigError(f"{place} is over {MAX_BYTES:,} bytes, the limit of a config. Data goes after --data.")
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            return None
        _check(root, place)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(
            f"{place}{line} is not valid YAML: {', '.join(filter(None, [error.context, error.problem]))}. "
            "Use plain spaces (no tabs, no no-break spaces), and quote text that holds ': ' or starts with a symbol."
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        reason = str(error).splitlines()[0]
        raise ConfigError(f"{place} cannot be read as YAML ({reason}). A config is plain UTF-8 text.") from None


def parse_value(text: str, place: str) -> Any:
    """A value typed on the command line: a number, null, a [list], a {section} or quoted text; else the text itself."""
    text = text.strip()
    is_yaml = text.startswith(("[", "{", "'", '"')) or any(re.fullmatch(guess, text) for guess in _GUESSES.values())
    return parse_yaml(text, place) if is_yaml else text


def format_yaml(values: object) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


def _check(root: yaml.Node, place: str) -> None:
    """Refuse repeated keys, and aliases that expand without bound, before anything is built from them."""
    pending, count = [(root, 0)], 1
    while pending:
        node, depth = pending.pop()
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            _check_keys(node, place)
            children = [part for pair in node.value for part in pair]
        count += len(children)
        if count > MAX_VALUES or depth > MAX_DEPTH:
            raise ConfigError(
                f"{place} expands to over {MAX_VALUES:,} values or {MAX_DEPTH} levels, the limits of a config. "
                "Look for aliases (*name) that repeat one another."
            )
        pending += [(child, depth + 1) for child in children]


def _check_keys(mapping: yaml.MappingNode, place: str) -> None:
    lines: dict[str, int] = {}
    for key, _ in mapping.value:
        name, line = str(key.value) if isinstance(key, yaml.ScalarNode) else "?", key.start_mark.line + 1
        if name in lines:
            raise ConfigError(f"{place}, line {line}: the key {name!r} is already on line {lines[name]}. Keep one.")
        lines[name] = line
