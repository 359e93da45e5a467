"""A fitted model as an ONNX file, which replaces nothing but an earlier export."""

from pathlib import Path
from typing import Any

import numpy as np

from hawkesdl.errors import DataError
from hawkesdl.events.reading.feed_clock import FeedClock
from hawkesdl.models.export.graph import is_exported, scoring_graph
from hawkesdl.models.joint import JointModel
from hawkesdl.notices import notify
from hawkesdl.runs.atomic import format_json, replacing


def onnx_path(out: str | Path | None) -> Path:
    path = Path(out or "").expanduser()
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise DataError(f"--out {out} must name a file that ends in .onnx.")
    if path.exists() and path.stat().st_size and not is_exported(path):
        raise DataError(f"--out {path} holds something other than an earlier export, and would be lost. Name another.")
    return path


def write_onnx(joint: JointModel, metrics: dict[str, Any], clock: FeedClock, path: Path, float64: bool) -> Path:
    step = joint.step()
    dtype = np.float64 if float64 or step.blurred else np.float32
    graph = scoring_graph(step, joint.model.classes, dtype, format_json(metrics), clock)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_bytes(graph.SerializeToString())
    if joint.delays is not None:
        notify(
            f"The graph keeps no past of the covariates, so it takes the delayed ones as inputs: "
            f"{', '.join(joint.delays.names)}. A stream's `delayed` computes them."
        )
    if step.blurred and not float64:
        notify(
            f"float32 is too coarse for {', '.join(map(repr, step.blurred))}, so the graph's covariates and "
            "probabilities are float64."
        )
    return path
