"""Time Hawkes simulation and maximum likelihood against tick, hawkes-rs and intensify, each on the model it fits.

pip install tick numpydoc hawkes-rs intensify  # tick needs numpydoc for its model classes
python benchmarks/classical.py [--horizon 260000] [--repeats 3] [--quick]

The process is configs/hawkes.yaml. The last table checks hawkesdl's likelihood against hawkes-rs's and
tick's. A run that takes over 10 s is not repeated. `--quick` leaves out hawkes-rs's fit, which takes minutes.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hawkes.multivariate as hawkes_rs
import intensify
import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits
from tick.hawkes import ModelHawkesExpKernLogLik, SimuHawkesExpKernels
from timing import timed

from hawkesdl.config.yaml_text import parse_yaml
from hawkesdl.events.table import EventTable
from hawkesdl.learners.hawkes.learner import fit_hawkes
from hawkesdl.models.settings import ModelSettings
from hawkesdl.simulation.process import Process
from hawkesdl.simulation.sampling import sample
from hawkesdl.simulation.settings import SimulationSettings

CONFIG = Path(__file__).parents[1] / "configs" / "hawkes.yaml"
SIZE, DECAY = 4, 2.0


def table(heading: str, tasks: dict[str, dict[str, Callable[[], Any]]], repeats: int) -> None:
    print(f"| Task | Package | Seconds | Times hawkesdl's | {heading} |\n|---|---|---:|---:|---:|")
    for task, runs in tasks.items():
        results = {package: timed(run, repeats) for package, run in runs.items()}
        for package, (seconds, result) in results.items():
            ratio = seconds / next(iter(results.values()))[0]
            print(f"| {task} | {package} | {seconds:.3f} | {ratio:.1f} | {round(result, 2):,} |", flush=True)
    print()


def tick_simulation(backgrounds: np.ndarray, branchings: np.ndarray, horizon: float) -> int:
    process = SimuHawkesExpKernels(branchings, DECAY, baseline=backgrounds, end_time=horizon, seed=1, verbose=False)
    process.simulate()
    return process.n_total_jumps


def tick_likelihood(streams: list[np.ndarray], horizon: float, loss: float) -> float:
    """tick's loss is per event, and offset by the horizon in each dimension."""
    return -loss * sum(map(len, streams)) - SIZE * horizon


def tick_fit(streams: list[np.ndarray], horizon: float) -> float:
    """Its model class under L-BFGS-B, as its own learner fails on the likelihood. It cannot fit a decay."""
    model = ModelHawkesExpKernLogLik(DECAY, n_threads=0).fit(streams, horizon)
    start = np.array([0.5] * SIZE + [0.1] * SIZE**2)
    with threadpool_limits(1):  # idle BLAS threads would spin, and slow tick's own
        best = minimize(model.loss, start, jac=model.grad, method="L-BFGS-B", bounds=[(1e-10, None)] * len(start))
    return tick_likelihood(streams, horizon, best.fun)


def constant_fit(events: EventTable) -> float:
    """The peers' model. By default hawkesdl also looks for a baseline and a hidden level."""
    model = ModelSettings(baseline="constant", level="constant")
    return fit_hawkes(events, decay=DECAY, model=model).training_log_likelihood


def intensify_fit(streams: list[np.ndarray], horizon: float, fit_decay: bool) -> float:
    kernels = [[intensify.ExponentialKernel(0.1, DECAY) for _ in range(SIZE)] for _ in range(SIZE)]
    return intensify.MultivariateHawkes(SIZE, 0.5, kernels).fit(streams, T=horizon, fit_decay=fit_decay).log_likelihood


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--horizon", type=float, default=260_000.0)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    horizon = options.horizon
    settings = SimulationSettings(**parse_yaml(CONFIG.read_bytes(), CONFIG.name)["simulation"])
    backgrounds = np.array([entry.intensity for entry in settings.types.values()])
    branchings = Process(settings).excitation.matrix
    truth = hawkes_rs.Parameters(backgrounds, branchings, DECAY)
    simulators = {
        "hawkesdl": lambda: len(sample(Process(settings), 0, horizon)),
        "tick": lambda: tick_simulation(backgrounds, branchings, horizon),
        "hawkes-rs": lambda: sum(map(len, hawkes_rs.simulate(truth, horizon, 1))),
    }
    table("Events", {"Simulate": simulators}, 2 * options.repeats)

    events = sample(Process(settings), 0, horizon)
    streams = [times.to_numpy(copy=True) for _, times in events.frame.groupby("type")["time"]]
    fits = {
        "Fit, decay given": {
            "hawkesdl": lambda: fit_hawkes(events, decay=DECAY).training_log_likelihood,
            "hawkesdl, constant background": lambda: constant_fit(events),
            "tick": lambda: tick_fit(streams, horizon),
            "intensify": lambda: intensify_fit(streams, horizon, False),
        },
        "Fit, one decay": {
            "hawkesdl": lambda: fit_hawkes(events, decay="shared").training_log_likelihood,
            "hawkes-rs": lambda: -hawkes_rs.fit(streams, horizon).negative_log_likelihood,
        },
        "Fit, one decay per pair": {
            "hawkesdl": lambda: fit_hawkes(events, decay="pair").training_log_likelihood,
            "intensify": lambda: intensify_fit(streams, horizon, True),
        },
    }
    if options.quick:
        del fits["Fit, one decay"]["hawkes-rs"]
    table("Log-likelihood", fits, options.repeats)

    model = fit_hawkes(events, decay=DECAY)
    fitted = np.array(model.backgrounds), model.branchings
    loss = ModelHawkesExpKernLogLik(DECAY).fit(streams, horizon).loss(np.append(*fitted))
    likelihoods = {
        "hawkesdl": model.training_log_likelihood,
        "tick": tick_likelihood(streams, horizon, loss),
        "hawkes-rs": -hawkes_rs.negative_log_likelihood(hawkes_rs.Parameters(*fitted, DECAY), streams, horizon),
    }
    print("| Package | Log-likelihood of the same parameters |\n|---|---:|")
    for package, value in likelihoods.items():
        print(f"| {package} | {value:,.6f} |")


if __name__ == "__main__":
    main()
