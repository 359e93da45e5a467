"""The parts that every page shares: tables, and where a run came from."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from hawkesdl.evaluation.order_flow import INFERRED_SIDES
from hawkesdl.experiments.storage import runs
from hawkesdl.experiments.storage.results import Result
from hawkesdl.experiments.wording import cell, flattened
from hawkesdl.reporting.page import Block, Code, Folded, Picture, Section, Table

MOST_ROWS = 200


def facts(values: Mapping[str, object]) -> Table:
    """The names in `values` are the product's own, and read better with spaces."""
    return Table([[name.replace("_", " "), cell(value)] for name, value in flattened(values) if value is not None])


def grid(frame: pd.DataFrame, caption: str = "") -> Table:
    """Columns of numbers align to the right, and so do those already written out, which start with a digit."""
    shown = frame.head(MOST_ROWS)
    rows = [list(map(cell, row)) for row in shown.astype(object).where(shown.notna(), None).itertuples(index=False)]
    numeric = [all(text.lstrip("-+")[:1] in "0123456789" for text in column) for column in zip(*rows, strict=True)]
    if len(frame) > MOST_ROWS:
        caption = f"The first {MOST_ROWS} of {len(frame):,} rows. {caption}"
    return Table(rows, list(map(str, frame)), [False, *numeric[1:]] if rows else [False] * frame.shape[1], caption)


def pictures(result: Result, captions: Mapping[str, str]) -> list[Picture]:
    figures = result.figures()
    return [Picture(name, figures[name], captions.get(name, ""), result.tables.get(name)) for name in figures]


def side_warnings(known: Mapping[str, object]) -> list[str]:
    return [INFERRED_SIDES] * bool(known.get("sides_inferred"))


def provenance(run: runs.Run | None) -> Section:
    if run is None:
        return Section("How to repeat it", ["This result was made in Python and not saved, so it has no record."])
    record, blocks = run.record, list[Block]()
    if record["command"]:
        blocks += ["This command made the run:", Code(shlex.join(record["command"]))]
    else:
        blocks.append("The run was made in Python, with the settings below.")
    if run.kind in ("simulate", "fit", "compare", "sweep"):
        blocks.append("This repeats it with the same settings and data, whatever the latest run now is:")
        # A sweep's config keeps the count of replicates that it started with.
        replicates = ["--replicates", str(record["sweep"]["replicates"])] if run.kind == "sweep" else []
        blocks.append(Code(shlex.join(["hawkesdl", run.kind, str(run.path / runs.CONFIG), *replicates])))
    origin = {
        "run": str(run.path),
        "read from": record.get("parent"),
        "started": str(record.get("started_at", "")).partition(".")[0].replace("T", " ") + " UTC",
        "seed": record.get("seeds", {}).get("root"),
        "versions": [f"{name} {version}" for name, version in record.get("versions", {}).items()],
    }
    blocks.append(facts(origin))
    if inputs := record.get("inputs"):
        files = pd.DataFrame({"File": [Path(name).name for name in inputs], "SHA-256": list(inputs.values())})
        blocks.append(Folded(f"Input files ({len(inputs):,})", grid(files)))
    blocks.append(Folded(f"Every setting ({runs.CONFIG})", Code(run.file(runs.CONFIG).read_text(encoding="utf-8"))))
    return Section("How to repeat it", blocks)


def source_name(record: Mapping[str, Any]) -> str:
    """What a result was made from, as a phrase that starts with a space, or nothing."""
    if record.get("parent"):
        symbol = record.get("facts", {}).get("symbol")
        return f" from the run {Path(record['parent']).name}" + f" ({symbol})" * bool(symbol)
    names = [Path(path).name for path in record.get("inputs", ())]
    return (" from " + ", ".join(names[:2]) + f" and {len(names) - 2:,} more" * (len(names) > 2)) * bool(names)
