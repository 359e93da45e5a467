"""Time the paper's example, simulated from its YAML formulas, against a NumPy sampler written for it alone.

python benchmarks/simulation.py [--horizon 128000] [--repeats 7]
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import timed

from hawkesdl.config.yaml_text import parse_yaml
from hawkesdl.simulation.process import Process
from hawkesdl.simulation.sampling import sample
from hawkesdl.simulation.settings import SimulationSettings

CONFIG = Path(__file__).parents[1] / "configs" / "paper.yaml"


def from_formulas(horizon: float, seed: int) -> pd.DataFrame:
    settings = SimulationSettings(**parse_yaml(CONFIG.read_bytes(), CONFIG.name)["simulation"])
    return sample(Process(settings), seed, horizon).frame


def _diffusion(times: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    """Reversion and volatility both equal `rate`. A time-changed Brownian motion, restarted before it overflows."""
    last_time, last_value, parts = 0.0, rng.standard_normal(), []
    for part in np.split(times, np.searchsorted(times, np.arange(0, times[-1], 250 / rate)[1:])):
        stretch = np.exp(rate * (part - last_time))
        steps = np.sqrt(np.abs(np.diff(stretch**2, prepend=1))) * rng.standard_normal(len(part))
        parts.append((last_value + steps.cumsum()) / stretch)
        if len(part):
            last_time, last_value = part[-1], parts[-1][-1]
    return np.sqrt(rate / 2) * np.concatenate(parts)


def by_hand(horizon: float, seed: int) -> pd.DataFrame:
    """Whole-array thinning: first by the baseline, then by the four intensities, each at most 3."""
    rng = np.random.default_rng(seed)
    times = np.sort(rng.random(rng.poisson(2 * 12 * horizon))) * horizon
    times = times[2 * rng.random(len(times)) < 1 + np.cos(2 * np.pi * times)]
    x0, x1, y = (_diffusion(times, rate, rng) for rate in (0.1, 0.2, 0.1))
    intensities = [
        2 + np.tanh(x0) * np.exp(-(x1**2)),
        2 + np.cos(np.pi * x0) * np.tanh(x1),
        2 + np.sin(2 * np.pi * x0) / (1 + np.exp(-x1)),
        3 - np.exp(-(x0**2)),
    ]
    types = (12 * rng.random(len(times)) >= np.cumsum(intensities, 0)).sum(0)
    times, types, x0, x1, y = (column[types < 4] for column in (times, types, x0, x1, y))
    first_mark = [0.25, 0.05 + 0.9 * np.abs(np.cos(np.pi * y)), 1 / (1 + np.exp(-y)), 0.6 * np.exp(-(y**2))]
    marks = (rng.random(len(times)) >= np.choose(types, first_mark)).astype(int)
    return pd.DataFrame({"time": times, "type": types, "mark": marks, "x0": x0, "x1": x1, "y": y})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--horizon", type=float, default=128_000)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    samplers = {"hawkesdl, from YAML": from_formulas, "NumPy, this process only": by_hand}
    seconds, events = {name: [] for name in samplers}, {}
    for seed in range(options.repeats):
        for name, sampler in samplers.items():  # in turn, so that both meet the same load
            took, frame = timed(partial(sampler, options.horizon, seed))
            seconds[name].append(took)
            events[name] = len(frame)
    ours = np.median(next(iter(seconds.values())))
    print("| Sampler | Events | Median seconds | Times hawkesdl's |\n|---|---:|---:|---:|")
    for name, values in seconds.items():
        print(f"| {name} | {events[name]:,} | {np.median(values):.3f} | {np.median(values) / ours:.1f} |")


if __name__ == "__main__":
    main()
