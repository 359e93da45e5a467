"""How often the 95% intervals of `explain` hold known influences and effects, and what it costs beside the fit.

    python benchmarks/explain_coverage.py [--seeds 200] [--jobs N] [--learners hawkes,linear,auto] [CASE...]

Each seed simulates, fits with the default holdout, and explains. A null effect's coverage is 1 less the share of
simulations in which it is significant.
"""

import argparse
import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import hawkesdl


@dataclass
class Simulated:
    """influences: by source and target. slopes: of each covariate in the log rate, or in the log ratio."""

    events: pd.DataFrame
    influences: dict[tuple[str, str], float] = field(default_factory=dict)
    slopes: dict[str, float] = field(default_factory=dict)
    states: pd.DataFrame | None = None
    windows: pd.DataFrame | None = None
    history: bool | None = None
    method: str = "likelihood"


def cascades(
    rng: np.random.Generator, first: pd.DataFrame, branching: dict[tuple[str, str], float], lag: float, end: float
) -> pd.DataFrame:
    """The `first` events and all their descendants, each an exponential `lag` after its parent."""
    generations = [first]
    while len(parents := generations[-1]):
        children = []
        for (source, target), ratio in branching.items():
            of_source = parents[parents["type"] == source]
            born = of_source.iloc[np.arange(len(of_source)).repeat(rng.poisson(ratio, len(of_source)))]
            children.append(born.assign(type=target, time=born["time"] + rng.exponential(lag, len(born))))
        generations.append(pd.concat(children).query(f"time < {end}"))
    return pd.concat(generations).sort_values("time", ignore_index=True)


def stepwise(rng: np.random.Generator, expected: np.ndarray, step: float) -> pd.DataFrame:
    steps = np.arange(len(expected)).repeat(rng.poisson(expected))
    return pd.DataFrame({"time": step * np.sort(steps + rng.random(len(steps))), "type": "a"})


def excitation(rng: np.random.Generator, lag: float) -> Simulated:
    branching = {("a", "a"): 0.4, ("a", "b"): 0.3, ("b", "a"): 0.0, ("b", "b"): 0.2}
    size = rng.poisson(800)
    first = pd.DataFrame({"time": rng.uniform(0, 1500, size), "type": rng.choice(["a", "b"], size)})
    return Simulated(cascades(rng, first, branching, lag, 1500), branching)


def inhibition(rng: np.random.Generator) -> Simulated:
    """Each a removes 80% of the bs for half a second, unless another a has done so."""
    a, b = (np.sort(rng.uniform(0, 1000, rng.poisson(1000 * rate))) for rate in (0.6, 1.2))
    since = b - np.append(-np.inf, a)[np.searchsorted(a, b)]
    b = b[(since > 0.5) | (rng.random(len(b)) < 0.2)]
    events = pd.DataFrame({"time": np.append(a, b), "type": ["a"] * len(a) + ["b"] * len(b)}).sort_values("time")
    return Simulated(events, {("a", "b"): -0.8 * 1.2 * 0.5 * np.exp(-0.6 * 0.5), ("b", "b"): 0.0})


def drivers(rng: np.random.Generator, history: bool | None = None, branching: float = 0) -> Simulated:
    """Slow covariates set the rate, and `idle` only goes along with one of them."""
    busy, x = rng.integers(0, 2, 200), rng.normal(size=200)
    states = pd.DataFrame({"time": 10.0 * np.arange(200), "busy": busy, "x": x, "idle": x + 1.5 * rng.normal(size=200)})
    events = stepwise(rng, 3.5 * (1 - branching) * np.exp(1.2 * busy + 0.4 * x), 10)
    events = cascades(rng, events, {("a", "a"): branching}, 0.3, 2000)
    return Simulated(events, {("a", "a"): branching}, {"busy": 1.2, "x": 0.4, "idle": 0.0}, states, history=history)


def ratios(rng: np.random.Generator) -> Simulated:
    x, other = rng.normal(size=(2, 3000))
    types = np.where(rng.logistic(size=3000) < 0.6 * x, "b", "a")
    events = pd.DataFrame({"time": rng.exponential(size=3000).cumsum(), "type": types, "x": x, "idle": x + 1.5 * other})
    return Simulated(events, {("a", "b"): 0.0}, {"x": 0.6, "idle": 0.0}, method="two-step")


def cohort(rng: np.random.Generator, subjects: int, branching: float = 0, history: bool | None = None) -> Simulated:
    """Gamma frailty of variance 1/2, a treatment that does nothing, and a risk factor that does."""
    treated, exposed, age = np.arange(subjects) % 2, np.arange(subjects) // 2 % 2, rng.normal(size=subjects)
    counts = rng.poisson(800 / subjects * rng.gamma(2, 0.5, subjects) * np.exp(0.5 * exposed))
    first = pd.DataFrame({"window": np.arange(subjects).repeat(counts), "time": rng.uniform(0, 365, counts.sum())})
    events = cascades(rng, first.assign(type="a"), {("a", "a"): branching}, 1, 365).sort_values(["window", "time"])
    states = pd.DataFrame({"window": range(subjects), "time": 0.0, "treated": treated, "exposed": exposed, "age": age})
    windows = pd.DataFrame({"window": range(subjects), "start": 0, "end": 365})
    return Simulated(events, {("a", "a"): branching}, {"treated": 0.0, "exposed": 0.5}, states, windows, history)


CASES: dict[str, Callable[[np.random.Generator], Simulated]] = {
    "excitation": partial(excitation, lag=0.5),
    "slow-excitation": partial(excitation, lag=5),
    "inhibition": inhibition,
    "drivers": drivers,
    "drivers-history": partial(drivers, history=True),
    "drivers-excitation": partial(drivers, branching=0.4),
    "ratios": ratios,
    "frailty-20": partial(cohort, subjects=20),
    "frailty-40": partial(cohort, subjects=40),
    "frailty-200": partial(cohort, subjects=200),
    "frailty-excitation": partial(cohort, subjects=40, branching=0.3),
}


def measure(case: str, learner: str, seed: int) -> list[dict[str, object]]:
    simulated = CASES[case](np.random.default_rng(seed))
    if learner == "hawkes" and (simulated.method != "likelihood" or simulated.history):
        return []
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        overrides: dict[str, object] = {} if learner == "hawkes" else {"training.threads": 1}
        if simulated.windows is not None:
            overrides["table.windows"] = str(Path(folder, "windows.csv"))
            simulated.windows.to_csv(Path(folder, "windows.csv"), index=False)
        asked = {"states": simulated.states, "method": simulated.method, "history": simulated.history}
        start = time.process_time()
        fitted = hawkesdl.fit(simulated.events, learner=learner, seed=seed, overrides=overrides, **asked)
        middle = time.process_time()
        found = hawkesdl.explain(fitted, None if simulated.method == "likelihood" else simulated.events, seed=seed)
        seconds = {"fit": middle - start, "explain": time.process_time() - middle}
    influence, records = found.influence.set_index(["source", "target"]), []
    for pair, truth in simulated.influences.items():
        records.append({"of": " on ".join(pair), "truth": truth, **influence.loc[pair, ["estimate", "lower", "upper"]]})
    for name, rows in found.effects.groupby("covariate"):
        if name in simulated.slopes:
            highest = rows.iloc[-1]
            per_unit = highest[["estimate", "lower", "upper"]] / (highest["value"] - highest["reference"])
            records.append({"of": name, "truth": simulated.slopes[name], **per_unit})
    return [record | seconds for record in records]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--learners", default="hawkes,linear,auto")
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--jobs", type=int)
    asked = parser.parse_args()
    print("| Case | Learner | Of | Truth | Mean | Spread | Half-width | Coverage | Fit (s) | Explain (s) |")
    print("|---|---|---|" + "--:|" * 7)
    with ProcessPoolExecutor(asked.jobs) as pool:
        for case in asked.cases:
            for learner in asked.learners.split(","):
                results = pool.map(partial(measure, case, learner), range(asked.seeds))
                if not (records := [record for result in results for record in result]):
                    continue
                for name, rows in pd.DataFrame(records).groupby("of", sort=False):
                    covered = rows["truth"].between(rows["lower"], rows["upper"]).mean()
                    print(
                        f"| `{case}` | {learner} | {name} | {rows['truth'].mean():.3f} | {rows['estimate'].mean():.3f} "
                        f"| {rows['estimate'].std():.3f} | {(rows['upper'] - rows['lower']).mean() / 2:.3f} "
                        f"| {covered:.1%} | {rows['fit'].median():.2f} | {rows['explain'].median():.2f} |",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
