"""YAML 1.2, in which only numbers and null are guessed. The type of each setting decides the rest."""

import re
from io import StringIO
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, SafeConstructor, SequenceNode
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from hawkesdl.errors import ConfigError

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 30


class _Constructor(SafeConstructor):
    """Labels such as 007, true and 2024-01-02 stay as they were typed."""

    def construct_non_recursive_object(self, node: Any, tag: str | None = None) -> Any:
        kind = node.tag.rpartition(":")[2]
        padded = kind in ("int", "float") and re.match(r"[-+]?(0[\d_box]|\.?_)", str(node.value))
        if padded or kind in ("bool", "timestamp", "value"):
            return self.construct_scalar(node)
        return super().construct_non_recursive_object(node, tag)


def parse_yaml(text: str | bytes, place: str) -> Any:
    """The plain values of one YAML document. `place` names it in messages."""
    if len(text) > MAX_BYTES:
        raise ConfigError(f"{place} is over {MAX_BYTES:,} bytes, the limit of a config. Data goes after --data.")
    yaml = YAML(typ="safe", pure=True)  # its C parser reads YAML 1.1
    yaml.Constructor = _Constructor
    try:
        root = yaml.compose(text)
        return root and yaml.constructor.construct_document(_checked(root, place))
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
    yaml, text = YAML(typ="safe", pure=True), StringIO()
    yaml.default_flow_style, yaml.width, yaml.representer.sort_base_mapping_type_on_output = False, 120, False
    yaml.dump(values, text)
    return text.getvalue()


def _checked(root: Node, place: str) -> Node:
    """Refuse what the library lets through: aliases that expand without bound, and keys such as 1 and "1" together."""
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
    lines: dict[str, int] = {}
    for key in keys:
        name, line = key.value if isinstance(key.value, str) else "?", key.start_mark.line + 1
        if name in lines:
            raise ConfigError(f"{place}, line {line}: the key {name!r} is already on line {lines[name]}. Keep one.")
        lines[name] = line
