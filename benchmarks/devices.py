"""The same fits on the CPU and on a GPU: their times, their held-out losses, and whether each runs on the other device.

python benchmarks/devices.py [CASE ...]
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import cases
import numpy as np
import pandas as pd
import processes
from timing import timed
from torch import nn

import hawkesdl

DEVICES = ("cpu", "cuda")


def own_network(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 512), nn.GELU(), nn.Linear(512, 512), nn.GELU(), nn.Linear(512, outputs))


def paper(share: float) -> pd.DataFrame:
    return hawkesdl.simulate(horizon=32_000 * share).frame


def wide(share: float, events: int = 200_000) -> pd.DataFrame:
    return cases.HEADLINE["wide"][0].draw(0, round(events * share))[0]


def histories(share: float) -> pd.DataFrame:
    return processes.Case(processes.regimes, 10, round(10_000 * share)).draw(0)[0]


def shaped(depth: int, width: int) -> dict[str, Any]:
    return {"overrides": {"network.depth": depth, "network.width": width, "network.ensemble": 1}}


_PAPER = {"method": "two-step", "type_covariates": ["x0", "x1"], "mark_covariates": ["y"]}
_RECURRENT = {"method": "likelihood", "learner": "recurrent"}
CASES: dict[str, tuple[Callable[[float], pd.DataFrame], dict[str, Any]]] = {
    "paper": (paper, _PAPER),
    "wide": (wide, {}),
    "wide-long": (partial(wide, events=2_000_000), {}),
    "8x64": (paper, _PAPER | shaped(8, 64)),
    "8x256": (paper, _PAPER | shaped(8, 256)),
    "20x512": (paper, _PAPER | shaped(20, 512)),
    "own-network": (wide, {"learner": own_network}),
    "recurrent": (histories, _RECURRENT),
    "recurrent-wide": (histories, _RECURRENT | {"overrides": {"network.width": 128}}),
}


def measure(events: pd.DataFrame, options: dict[str, Any], device: str) -> tuple[str, float]:
    """Seconds and loss, and the largest change in a probability when the saved fit predicts on the other device."""
    seconds, fit = timed(partial(hawkesdl.fit, events, holdout=0.2, device=device, **options))
    scores, rows = hawkesdl.evaluate(fit).metrics, events.tail(5_000)
    loss = -scores["log_likelihood_per_event"] if fit.config.model.of_intensities else scores["log_loss"]
    with tempfile.TemporaryDirectory() as folder:
        fit.save(folder)
        own = options.get("learner") if callable(options.get("learner")) else None
        moved = hawkesdl.load(folder, device=DEVICES[device == DEVICES[0]], learner=own)
        here, there = (model.predict(rows).filter(regex="^p_").to_numpy() for model in (fit, moved))
    return f"{seconds:.1f} / {loss:.4f}", np.abs(here - there).max()


def main() -> None:
    chosen = {name: CASES[name] for name in sys.argv[1:] or CASES}
    for device in DEVICES:  # imports, compiled loops and CUDA's start are not timed
        hawkesdl.fit(paper(0.02), device=device, **_PAPER)
    print("| Case | Events | CPU | GPU | Largest change on the other device |\n|---|--:|--:|--:|--:|")
    for name, (draw, options) in chosen.items():
        events = draw(1)
        cells, changes = zip(*(measure(events, options, device) for device in DEVICES), strict=True)
        print(f"| {name} | {len(events):,} | {' | '.join(cells)} | {max(changes):.0e} |", flush=True)


if __name__ == "__main__":
    main()
