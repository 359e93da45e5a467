"""How often nominal 90% intervals hold the true probability or rate, on simulations with known truth.

    python benchmarks/interval_coverage.py [--seeds 5] [--jobs N] [CASE...]

Each seed simulates, fits with intervals, and checks every class at the covariates of 2,000 fresh events.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import hawkesdl
from hawkesdl.simulation.process import Process

LEVEL, POINTS = 0.9, 2000

# Unlike the paper's example: a category, a jump, a rare type, uneven marks, a useless covariate and many windows.
REGIMES = {
    "horizon": 1000,
    "windows": 10,
    "covariates": {
        "pressure": {"kind": "ornstein-uhlenbeck", "reversion": 0.5, "volatility": 0.8},
        "noise": {"kind": "ornstein-uhlenbeck", "reversion": 0.01, "volatility": 0.1},
        "regime": {"kind": "markov-chain", "states": ["calm", "busy"], "rates": [[0, 0.02], [0.06, 0]]},
    },
    "types": {
        "buy": {
            "intensity": '2 * sigmoid(2 * pressure) * where(regime == "busy", 3, 1)',
            "marks": {"large": "0.6 * sigmoid(pressure - 1)", "medium": 0.3, "small": "rest"},
        },
        "sell": {"intensity": "where(pressure > 0.3, 0.8, 1.6)", "marks": {"large": 0.2, "small": "rest"}},
        "cross": {"intensity": 'where(regime == "busy", 0.3, 0.05)'},
    },
}
_NOISES = {f"x{number}": {"kind": "ornstein-uhlenbeck", "reversion": 1, "volatility": 1.4} for number in range(8)}
WIDE = {
    "horizon": 8000,
    "covariates": _NOISES,
    "types": {
        "a": {"intensity": 1},
        "b": {"intensity": "2 * sigmoid(x0 * x1 + x2)"},
        "c": {"intensity": "1 + sin(x3)**2"},
    },
}
LOGISTIC = WIDE | {"types": {"a": {"intensity": 1}, "b": {"intensity": "exp(0.5 * x0 - 0.3 * x1)"}}}
_ALL_NOISES = {"type_covariates": list(_NOISES)}
CASES = {
    "paper": {"simulation": {"horizon": 32000}},
    "paper-short": {"simulation": {"horizon": 4000}},
    "paper-one-step": {"simulation": {"horizon": 32000}, "model": {"method": "one-step"}},
    "regimes": {"simulation": REGIMES, "model": {"type_covariates": list(REGIMES["covariates"])}},
    "eight-covariates": {"simulation": WIDE, "model": _ALL_NOISES},
    "logistic-linear": {"simulation": LOGISTIC, "model": _ALL_NOISES | {"learner": "linear"}},
    "regimes-rates": {
        "simulation": REGIMES | {"horizon": 2000, "windows": 1},
        "model": {"type_covariates": list(REGIMES["covariates"]), "method": "likelihood"},
    },
}


def measure(case: str, seed: int) -> tuple[int, float, float]:
    """The number of events, the share of intervals that cover, and their mean width."""
    events = hawkesdl.simulate(CASES[case], seed=seed)
    fitted = hawkesdl.fit(
        events, CASES[case], intervals=LEVEL, seed=seed, device="cpu", overrides={"training.threads": 1}
    )
    rows = hawkesdl.simulate(CASES[case], seed=seed + 10_000).frame.sample(POINTS, random_state=seed)
    true = np.exp(Process(events.truth).log_probabilities(rows))
    lower, upper = fitted.intervals.bounds(rows)
    if fitted.config.model.of_intensities:
        predicted, process = fitted.predict(rows), Process(events.truth)
        true = np.exp(process.log_intensities(rows)) * process.baseline(rows["time"].to_numpy())[:, None]
        lower, upper = (
            predicted[[f"{side}_rate_{label}" for label in process.classes.types]].to_numpy()
            for side in ("lower", "upper")
        )
    return len(events), ((lower <= true) & (true <= upper)).mean(), (upper - lower).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int)
    asked = parser.parse_args()
    print("| Case | Events | Seeds | Coverage | Standard error | Range over seeds | Mean width |\n|---|" + "--:|" * 6)
    with ProcessPoolExecutor(asked.jobs) as pool:
        work = {case: [pool.submit(measure, case, seed) for seed in range(asked.seeds)] for case in asked.cases}
        for case, futures in work.items():
            events, covered, widths = np.array([future.result() for future in futures]).T
            error = covered.std(ddof=1) / np.sqrt(len(covered))
            print(
                f"| `{case}` | {events.mean():,.0f} | {len(covered)} | {covered.mean():.1%} | {error:.1%} "
                f"| {covered.min():.0%} to {covered.max():.0%} | {widths.mean():.3f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
