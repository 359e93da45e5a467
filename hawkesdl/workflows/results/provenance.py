"""Where a run came from, and how to repeat it."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from hawkesdl.reporting.blocks import Block, Code, Folded, Section, facts, grid
from hawkesdl.runs import store


def provenance(run: store.Run | None) -> Section:
    if run is None:
        return Section("How to repeat it", ["This result was made in Python and not saved, so it has no record."])
    record, blocks = run.record, list[Block]()
    if record["command"]:
        blocks += ["This command made the run:", Code(shlex.join(record["command"]))]
    else:
        blocks.append("The run was made in Python, with the settings below.")
    from_a_fit = "started_from" in run.recorded_metrics or (run.kind == "simulate" and record["parent"])
    if run.kind in ("simulate", "fit", "compare", "sweep") and not from_a_fit:
        blocks.append("This repeats it with the same settings and data, whatever the latest run now is:")
        # A sweep's config keeps the count of replicates that it started with.
        replicates = ["--replicates", str(record["sweep"]["replicates"])] if run.kind == "sweep" else []
        blocks.append(Code(shlex.join(["hawkesdl", run.kind, str(run.path / store.CONFIG), *replicates])))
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
    blocks.append(Folded(f"Every setting ({store.CONFIG})", Code(run.file(store.CONFIG).read_text(encoding="utf-8"))))
    return Section("How to repeat it", blocks)


def source_name(record: Mapping[str, Any]) -> str:
    """What a result was made from, as a phrase that starts with a space, or nothing."""
    if record.get("parent"):
        symbol = record.get("facts", {}).get("symbol")
        return f" from the run {Path(record['parent']).name}" + (f" ({symbol})" if symbol else "")
    names = [Path(path).name for path in record.get("inputs", ())]
    more = f" and {len(names) - 2:,} more" if len(names) > 2 else ""
    return f" from {', '.join(names[:2])}{more}" if names else ""
