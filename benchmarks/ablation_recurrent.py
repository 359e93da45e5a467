"""What each mechanism of the recurrent learner is worth: the fit without it, beside the fit with it.

    python benchmarks/ablation_recurrent.py data/taxi       a folder with train.parquet and test.parquet
    python benchmarks/ablation_recurrent.py --without corners --seeds 5

Each cell has a figure for each seed, in millinats per test event. "Default" is the default fit's distance from the
truth or, for real data, minus its log-likelihood. "Lost" is what the fit loses without the mechanism.
"""

import argparse
import logging
import math
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from ablation import changed
from processes import CASES, Case, Window, renewal, users
from scipy import signal, stats

import hawkesdl
from hawkesdl.learners.recurrent import learner
from hawkesdl.learners.recurrent.recipe import RECIPE

TRAINING_EVENTS, TEST_EVENTS = 20_000, 40_000


def timetable(rng, size, kinds=6, ratio=2.0, spread=0.1) -> Window:
    """The types are equally likely, and each is followed by a wait within about 10% of its usual one."""
    types = rng.integers(kinds, size=size)
    law = stats.lognorm(spread, scale=ratio ** np.roll(types, 1))
    waits = law.rvs(random_state=rng)
    return waits.cumsum(), types, law.logpdf(waits)[1:] - np.log(kinds)


def drifting(rng, size, memory=0.95) -> Window:
    """The log waits are an autoregression, so each wait is near the last one, though all of them vary widely."""
    shocks = stats.norm(scale=np.sqrt(1 - memory**2))
    drawn = shocks.rvs(size, random_state=rng)
    logs = signal.lfilter([1], [1, -memory], drawn)
    return np.exp(logs).cumsum(), np.zeros(size, int), (shocks.logpdf(drawn) - logs)[1:]


_TWO_RANGES = stats.rv_histogram(([0.5, 0, 0.5], [0.1, 0.2, 1, 1.5]), density=False).freeze()
PROCESSES = CASES | {
    "two-ranges": Case(partial(renewal, law=_TWO_RANGES), 2, 10_000),
    "timetable": Case(timetable, 2, 10_000),
    "close-timetable": Case(partial(timetable, kinds=16, ratio=1.2), 2, 10_000),
    "drifting": Case(drifting, 2, 10_000),
    "100-types": Case(partial(users, kinds=100, taste=0.03), 500, 40),
}

_NO_DELAYS = {"linear.lag_pairs": math.inf}
# Each mechanism: the values of the recipe that switch it off, and the processes that it is tried on.
MECHANISMS: dict[str, tuple[dict[str, Any], list[str]]] = {
    "delay-kernel": (_NO_DELAYS, ["delayed", "power-law"]),
    "corners": ({"kernels.most_corners": 0}, ["two-ranges", "timetable", "renewal"]),
    "sharp-quantiles": ({"kernels.sharp_share": math.inf}, ["close-timetable", "timetable", "drifting"]),
    "class-recurrence": ({"linear.memories": ()}, ["users", "100-types", "regimes"]),
    "linear-models": (
        _NO_DELAYS | {"linear.entry_price": math.inf},
        ["power-law", "chain", "renewal", "users", "regimes"],
    ),
    "linear-pilot": ({"ensemble.head_start": math.inf}, ["users"]),
    "plain-pilot": ({"ensemble.head_start": -1e9, "ensemble.slow_start": 1e9}, ["regimes", "timetable"]),
}


@dataclass(frozen=True, eq=False)
class Sample:
    """truth: the true log-likelihood per test event, or 0 for real data."""

    seed: int
    training: pd.DataFrame
    test: pd.DataFrame
    truth: float


def simulated(case: Case, seed: int) -> Sample:
    training = case.draw(2 * seed, TRAINING_EVENTS // case.events)[0]
    return Sample(seed, training, *case.draw(2 * seed + 1, TEST_EVENTS // case.events))


def real(folder: Path, seed: int) -> Sample:
    training, test = (pd.read_parquet(folder / f"{name}.parquet") for name in ("train", "test"))
    return Sample(seed, training.head(TRAINING_EVENTS), test, 0)


def error(sample: Sample, values: dict[str, Any]) -> float:
    """Fit with these values in the recipe, and return the millinats per test event."""
    settings = {"training.threads": 1}
    with patch.object(learner, "RECIPE", changed(RECIPE, values)):
        fitted = hawkesdl.fit(
            sample.training, method="likelihood", learner="recurrent", holdout=0, seed=sample.seed, overrides=settings
        )
    metrics = hawkesdl.evaluate(fitted, sample.test, overrides={"evaluation.figures": False}).metrics
    return 1000 * (sample.truth - metrics["log_likelihood_per_event"])


def cell(figures: np.ndarray, sign: str = "+") -> str:
    return ", ".join(f"{figure:{sign}.1f}" for figure in figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--without", default=",".join(MECHANISMS))
    parser.add_argument("--seeds", type=int, default=2)
    given = parser.parse_args()
    logging.getLogger("hawkesdl").disabled = True
    folders = {folder.name: folder for folder in given.folders}

    @cache
    def measured(case: str, without: str | None = None) -> np.ndarray:
        draw = partial(real, folders[case]) if case in folders else partial(simulated, PROCESSES[case])
        return np.array([error(draw(seed), MECHANISMS[without][0] if without else {}) for seed in range(given.seeds)])

    print("| Without | Case | Default | Lost |\n|---|---|--:|--:|")
    for name in given.without.split(","):
        for case in [*MECHANISMS[name][1], *folders]:
            lost = measured(case, name) - measured(case)
            print(f"| {name} | {case} | {cell(measured(case), sign='')} | {cell(lost)} |", flush=True)


if __name__ == "__main__":
    main()
