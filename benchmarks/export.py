"""Export each learner's fit of a day of orders: its difference from `predict`, and its speed in ONNX Runtime.

pip install onnxruntime
python benchmarks/export.py 'data/AMZN_*'
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from timing import timed

import hawkesdl


def measure(fitted: hawkesdl.Fit, frame: pd.DataFrame, path: Path) -> list[str]:
    writing = timed(lambda: fitted.export(path), 2)[0]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = {key: text.split(",") if text else [] for key, text in session.get_modelmeta().custom_metadata_map.items()}
    shapes = {tensor.name: tensor.shape for tensor in session.get_inputs()}
    tables = {"covariates": np.float32, "outcomes": np.float64}
    day = {key: frame[names[key]].to_numpy(dtype).copy() for key, dtype in tables.items() if key in shapes}
    labels = frame["type"].astype(str) + "_" + frame["mark"].astype(str)
    day |= {"times": frame["time"].to_numpy(), "classes": labels.map(names["classes"].index).to_numpy()}
    state, no_event = np.zeros(shapes["state"]), np.array([-1])
    seconds, (found, _) = timed(lambda: session.run(None, day | {"state": state}), 2)
    gap = np.abs(found - fitted.predict(frame)[names["probabilities"]].to_numpy()).max()

    scoring, updating = [], []
    for row in range(len(frame)):
        event = {key: values[row : row + 1] for key, values in day.items()} | {"state": state}
        question = event | {"classes": no_event}
        scoring.append(timed(lambda feed=question: session.run(["probabilities"], feed), 1)[0])
        spent, (_, state) = timed(lambda feed=event: session.run(None, feed), 1)
        updating.append(spent)
    latencies = [f"{1e6 * taken:.0f}" for taken in (np.median(scoring), np.median(updating), seconds / len(frame))]
    return [f"{gap:.0e}", *latencies, f"{writing:.2f}", f"{path.stat().st_size / 1000:.0f}"]


def main(pattern: str) -> None:
    orders = hawkesdl.ingest(sorted(Path(pattern).parent.glob(Path(pattern).name)))
    print(
        "| Learner | Difference | Score (µs) | Score and update (µs) | Per row of a day (µs) | Export (s) | File (kB) |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for learner in ("mixture", "network", "recurrent", "linear", "hawkes"):
            cells = measure(hawkesdl.fit(orders, learner=learner), orders.frame, Path(folder, f"{learner}.onnx"))
            print(f"| `{learner}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
