"""Results on stdout, as plain aligned text or as JSON. Nothing here is read as markup."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hawkesdl.experiments.storage.files import format_json
from hawkesdl.experiments.storage.runs import Run
from hawkesdl.experiments.wording import cell, flattened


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
    print_table((name.replace("_", " "), cell(value)) for name, value in flattened(facts))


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
