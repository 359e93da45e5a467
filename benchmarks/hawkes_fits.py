"""How right the default Hawkes fit is on simulated events, and how its cost grows.

python benchmarks/hawkes_fits.py [--runs 100] [--only clocks|scaling]

clocks: 50,000 s of one type, with times rounded down to whole seconds. The mean and the spread of each estimate, and
how many of its 95% intervals hold the truth. The last column is the spread on the same events before rounding.
scaling: the time of a fit to long memory, and to 500 types, at two sizes. Memory is the peak of the process so far.
"""

import argparse
import resource
import sys

import numpy as np
import pandas as pd
from timing import timed

import hawkesdl
from hawkesdl.simulation.process import Process
from hawkesdl.simulation.sampling import sample
from hawkesdl.simulation.settings import SimulationSettings

Term = tuple[int, int, float, float]  # target, source, branching, decay

TRUTHS = (0.5, 0.5, 0.1), (0.3, 0.6, 1.0)  # background, branching, decay
PARAMETERS = "background", "branching", "decay"


def draw(backgrounds: list[float], terms: list[Term], horizon: float, seed: int) -> pd.DataFrame:
    types = {code: {"intensity": rate, "excitation": []} for code, rate in enumerate(backgrounds)}
    for target, source, branching, decay in terms:
        types[target]["excitation"].append({"source": source, "branching": branching, "decay": decay})
    return sample(Process(SimulationSettings(horizon=horizon, types=types)), seed).frame[["time", "type"]]


def fit(events: pd.DataFrame) -> hawkesdl.Fit:
    return hawkesdl.fit(events, learner="hawkes", holdout=0)


def estimates(events: pd.DataFrame) -> np.ndarray:
    """And their standard errors. A fit with a second exponential has no one decay, which counts as a miss."""
    table = fit(events).coefficients.set_index("parameter").reindex(PARAMETERS)
    return table[["estimate", "standard_error"]].to_numpy().T


def clocks(runs: int) -> None:
    print("| Parameter | Truth | Mean | Spread | Intervals that cover | Spread unrounded |\n|---|" + "---:|" * 5)
    for truth in TRUTHS:
        tables = [draw([truth[0]], [(0, 0, *truth[1:])], 50_000, seed) for seed in range(runs)]
        values, errors = np.stack([estimates(table.assign(time=np.floor(table["time"]))) for table in tables], 1)
        unrounded = np.array([estimates(table)[0] for table in tables])
        covered = (np.abs(values - truth) < 1.96 * errors).sum(0)
        columns = np.nanmean(values, 0), np.nanstd(values, 0), covered, np.nanstd(unrounded, 0)
        for row in zip(PARAMETERS, truth, *columns, strict=True):
            print("| {} | {} | {:.4f} | {:.4f} | {} | {:.4f} |".format(*row), flush=True)


def scaling() -> None:
    decays = np.geomspace(100, 0.001, 11)
    shares = decays**0.3 / (decays**0.3).sum()
    memory = [
        (i, j, (0.6 if i == j else 0.2) * share, decay)
        for i, j in np.ndindex(2, 2)
        for share, decay in zip(shares.tolist(), decays.tolist(), strict=True)
    ]
    rng = np.random.default_rng(0)
    sparse = [(i, j, 0.2, 2.0) for i in range(500) for j in rng.choice(500, 3, replace=False).tolist()]
    cases = {"Power law, radius 0.8": ([0.1] * 2, memory, 1e5), "500 types, radius 0.6": ([0.01] * 500, sparse, 8e3)}
    fit(draw([1], [], 100, 0))  # loads the compiled loops
    print("| Process | Events | Seconds | Peak MB | Exponentials | Kernels | Spectral radius |\n|---|" + "---:|" * 6)
    for name, (backgrounds, terms, horizon) in cases.items():
        for events in (draw(backgrounds, terms, horizon * times, 0) for times in (1, 10)):
            seconds, fitted = timed(lambda events=events: fit(events))
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
            metrics, kernels = fitted.metrics, len(fitted.model.kernels)
            found = f"{metrics['exponentials']} | {kernels:,} | {metrics['spectral_radius']:.3f}"
            print(f"| {name} | {len(events):,} | {seconds:.2f} | {peak:.0f} | {found} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--only", choices=["clocks", "scaling"])
    options = parser.parse_args()
    if options.only != "clocks":
        scaling()
    if options.only != "scaling":
        clocks(options.runs)


if __name__ == "__main__":
    main()
