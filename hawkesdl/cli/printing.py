"""Results on stdout, as plain aligned text or as JSON."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from hawkesdl.reporting.blocks import Block, Table, facts
from hawkesdl.reporting.terminal import as_text, page_as_text
from hawkesdl.runs.atomic import format_json
from hawkesdl.runs.store import Run
from hawkesdl.wording import cell

if TYPE_CHECKING:
    from hawkesdl.workflows.results.result import Result


def print_json(values: Any) -> None:
    print(format_json(values), end="")


def print_table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
    print(as_text([Table([list(map(cell, row)) for row in rows], list(header))]))


def print_facts(values: Mapping[str, object], as_json: bool, *more: Block) -> None:
    if as_json:
        print_json(values)
    else:
        print(as_text([facts(values), *more]))


def print_run(run: Run | None, as_json: bool, *more: Block) -> None:
    """A new run's metrics, and where it is."""
    assert run is not None  # every command gives its work an `out`
    print_facts(run.metrics | {"run": str(run.path)}, as_json, *more)


def print_result(result: "Result", as_json: bool, tables: Sequence[str] = ()) -> None:
    """A result as it describes itself, or as its metrics and those `tables` that it has."""
    assert result.run is not None
    place = {"run": str(result.run.path)}
    if as_json:
        records = {name: result.tables[name].to_dict("records") for name in tables if name in result.tables}
        print_json(result.metrics | records | place)
        return
    print(page_as_text(result.describe()), end="\n\n")
    print_facts(place | {"figures": sorted(path.name for path in result.run.path.glob("*.png"))}, as_json)
