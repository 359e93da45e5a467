"""YAML in which only numbers and null are guessed. The type of each setting decides the rest."""

import re
from typing import Any

import yaml
from yaml import MappingNode, MarkedYAMLError, Node, ScalarNode, SequenceNode, YAMLError

from hawkesdl.errors import ConfigError

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 30

_TAG = "tag:yaml.org,2002:"
# As in YAML 1.2, where 1e-3 is a number and 9:05 is not. A leading zero makes a label.
_WHOLE = r"[-+]?(0|[1-9][0-9_]*)"
_EXPONENT = r"[eE][-+]?[0-9]+"
_PADDED = r"[-+]?0[0-9_box]"
_GUESSED = {
    "int": _WHOLE,
    "float": rf"{_WHOLE}(\.[0-9_]*)?({_EXPONENT})?|[-+]?\.([0-9][0-9_]*([eE][-+][0-9]+)?|inf|Inf|INF)|\.(nan|NaN|NAN)",
    "null": "~|null|Null|NULL|",
    "merge": "<<",
}


class _Loader(yaml.SafeLoader):
    """Labels such as 007, no, true and 2024-01-02 stay as they were typed."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 (PyYAML's own attribute)

    def construct_object(self, node: Node, deep: bool = False) -> Any:
        kind = node.tag.removeprefix(_TAG)
        padded = kind in ("int", "float") and re.match(_PADDED, str(node.value))
        if isinstance(node, ScalarNode) and (padded or kind in ("bool", "timestamp")):  # even with a tag
            return node.value
        return super().construct_object(node, deep)

    def scan_plain(self) -> Any:
        """As in YAML 1.2, text between brackets may hold the wildcard ?, so the scanner is shown a letter for it."""
        peek = self.peek
        vars(self)["peek"] = lambda index=0: peek(index).replace("?", "q")
        try:
            return super().scan_plain()
        finally:
            del vars(self)["peek"]


class _Dumper(yaml.SafeDumper):
    """It quotes text that either this loader or PyYAML's usual one would take for something else."""

    def choose_scalar_style(self) -> str:
        """Only double quotes keep every kind of line break."""
        style = super().choose_scalar_style()
        return '"' if self.analysis and self.analysis.multiline else style


for _kind, _pattern in _GUESSED.items():
    for _resolver in (_Loader, _Dumper):
        _resolver.add_implicit_resolver(_TAG + _kind, re.compile(rf"(?:{_pattern})\Z"), None)
_Dumper.add_implicit_resolver(_TAG + "int", re.compile(rf"{_PADDED}[0-9a-fA-F_.]*\Z"), None)


def parse_yaml(text: str | bytes, place: str) -> Any:
    """The plain values of one YAML document. `place` names it in messages."""
    if len(text) > MAX_BYTES:
        raise ConfigError(f"{place} is over {MAX_BYTES:,} bytes, the limit of a config. Data goes after --data.")
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if (loader.yaml_version or (1, 2)) > (1, 2):
            raise ValueError("its %YAML line names a version after 1.2")
        return root and loader.construct_document(_checked(root, place))
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(
            f"{place}{line} is not valid YAML: {', '.join(filter(None, [error.context, error.problem]))}. "
            "Use plain spaces (no tabs, no no-break spaces), and quote text that holds ': ' or starts with a symbol."
        ) from None
    except (YAMLError, ValueError, TypeError, AssertionError, RecursionError) as error:
        reason = str(error).partition("\n")[0]
        raise ConfigError(f"{place} cannot be read as YAML ({reason}). A config is plain UTF-8 text.") from None


def parse_value(text: str, place: str) -> Any:
    """A value typed on the command line: a number, null, a [list], a {section} or quoted text; else the text itself."""
    text = text.strip()
    is_yaml = text.startswith(("[", "{", "'", '"')) or re.fullmatch(r"~?|[-+]?\.?\w[-+.\w]*", text)
    return parse_yaml(text, place) if is_yaml else text


def format_yaml(values: object) -> str:
    return yaml.dump(values, Dumper=_Dumper, width=120, sort_keys=False, allow_unicode=True)


def _checked(root: Node, place: str) -> Node:
    """Refuse what the library lets through: aliases that expand without bound, and keys such as 1, "1" and 1.0."""
    pending, count = [(root, 0)], 1
    while pending:
        node, depth = pending.pop()
        children = node.value if isinstance(node, SequenceNode) else []
        if isinstance(node, MappingNode):
            children = [part for pair in node.value for part in pair]
            _check_keys(children[::2], place)
        count += len(children)
        if count > MAX_VALUES or depth > MAX_DEPTH:
            raise ConfigError(
                f"{place} expands to over {MAX_VALUES:,} values or {MAX_DEPTH} levels, the limits of a config. "
                "Look for aliases (*name) that repeat one another."
            )
        pending += [(child, depth + 1) for child in children]
    return root


def _check_keys(keys: list[Node], place: str) -> None:
    lines: dict[object, int] = {}
    for key in keys:
        name, line = key.value if isinstance(key.value, str) else "?", key.start_mark.line + 1
        is_number = re.fullmatch(_GUESSED["float"], name) and key.tag != _TAG + "str"
        for reading in (name, _Loader("").construct_object(key)) if is_number else (name,):
            if reading in lines:
                raise ConfigError(
                    f"{place}, line {line}: the key {name!r} is already on line {lines[reading]}. Keep one."
                )
            lines[reading] = line
