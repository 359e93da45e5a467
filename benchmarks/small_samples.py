"""What a fit learns from a few dozen events: nats per fresh event over constant rates, as the mean and the worst seed.

python benchmarks/small_samples.py [--sizes 50 80 300] [--seeds 5] [--learner NAME] [CASE...]
"""

import argparse
import contextlib
import io
from collections.abc import Callable

import numpy as np
import pandas as pd

import hawkesdl

FRESH = 2000

Case = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]  # the waits and the types


def cycle(rng: np.random.Generator, size: int, length: int) -> np.ndarray:
    """It stands still one time in twenty."""
    return (rng.random(size) < 0.95).cumsum() % length


def type_by_wait(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    waits = rng.exponential(size=size)
    return waits, 1 * (rng.logistic(size=size) < 2.5 * np.log(waits / 0.6))


CASES: dict[str, Case] = {
    "noise": lambda rng, size: (rng.exponential(size=size), rng.integers(2, size=size)),
    "noise-of-five": lambda rng, size: (rng.exponential(size=size), rng.permutation(np.arange(size) % 5)),
    "alternating": lambda rng, size: (rng.exponential(size=size), cycle(rng, size, 2)),
    "cycle-of-four": lambda rng, size: (rng.exponential(size=size), cycle(rng, size, 4)),
    "pairs": lambda rng, size: (rng.exponential(size=size), cycle(rng, size, 4) // 2),
    "regular": lambda rng, size: (rng.gamma(8, size=size), np.zeros(size, int)),
    "long-and-short": lambda rng, size: (rng.gamma(4, 1 + 5 * cycle(rng, size, 2)), np.zeros(size, int)),
    "type-by-wait": type_by_wait,
}


def gain(case: Case, size: int, seed: int, learner: str | None) -> float:
    rng = np.random.default_rng([seed, size])
    training, fresh = (
        pd.DataFrame({"window": len(waits), "time": waits.cumsum(), "type": types})
        for waits, types in (case(rng, size), case(rng, FRESH))
    )
    with contextlib.redirect_stderr(io.StringIO()):
        fitted = hawkesdl.fit(training, method="likelihood", learner=learner, holdout=0)
        metrics = hawkesdl.evaluate(fitted, fresh, overrides={"evaluation.figures": False}).metrics
    return metrics["log_likelihood_per_event"] - metrics["poisson_log_likelihood_per_event"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--sizes", type=int, nargs="+", default=[50, 80, 300])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--learner")
    asked = parser.parse_args()
    print("| Case |", " | ".join(f"{size} events" for size in asked.sizes), "|\n|---|" + "--:|" * len(asked.sizes))
    for name in asked.cases:
        gains = [[gain(CASES[name], size, seed, asked.learner) for seed in range(asked.seeds)] for size in asked.sizes]
        print(f"| {name} |", " | ".join(f"{np.mean(row):.3f} ({min(row):.3f})" for row in gains), "|", flush=True)


if __name__ == "__main__":
    main()
