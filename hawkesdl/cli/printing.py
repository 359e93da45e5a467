"""Results on stdout, as plain aligned text or as JSON. Nothing here is read as markup."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from hawkesdl.experiments.files import format_json
from hawkesdl.experiments.notices import printable
from hawkesdl.experiments.runs import Run

_MOST_LISTED = 12


def cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    if isinstance(value, Mapping):
        return cell([f"{cell(key)}: {cell(item)}" for key, item in value.items()])
    if isinstance(value, list | tuple):
        more = [f"and {len(value) - _MOST_LISTED:,} more"] * (len(value) > _MOST_LISTED)
        return ", ".join([*map(cell, value[:_MOST_LISTED]), *more]) or "none"
    return printable(value).replace("\n", " ")


def print_table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
    """Columns of numbers align to the right. Lines are never wrapped or cut, so that paths can be copied."""
    rows = list(rows)
    numeric = [all(isinstance(value, int | float | None) for value in column) for column in zip(*rows, strict=True)]
    lines = [[cell(value) for value in row] for row in ([header, *rows] if header and rows else rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        columns = zip(line, widths, numeric, strict=True)
        print("  ".join(text.rjust(width) if right else text.ljust(width) for text, width, right in columns).rstrip())


def print_facts(facts: Mapping[str, object]) -> None:
    print_table((name.replace("_", " "), cell(value)) for name, value in _flattened(facts))


def _flattened(facts: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """A section that holds sections gives a line for each of its parts."""
    for name, value in facts.items():
        if isinstance(value, Mapping) and any(isinstance(part, Mapping) for part in value.values()):
            yield from _flattened({f"{name} {key}": part for key, part in value.items()})
        else:
            yield name, value


def print_json(values: Any) -> None:
    print(format_json(values), end="")


def print_run(run: Run | None, as_json: bool) -> None:
    """A new run's metrics, and where it is. Lists of records, such as a fit's heads, are left to the JSON."""
    assert run is not None  # every command gives its work an `out`
    facts = run.metrics | {"run": str(run.path)}
    if as_json:
        print_json(facts)
    else:
        print_facts({name: value for name, value in facts.items() if not _nested(value)})


def _nested(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)
