"""How far a place's fit falls short of its truth, in millinats per event, and how well it is calibrated.

python benchmarks/places.py [--events 100,1000,10000] [--cases even,clusters] [--seed 0]

Each case has two types and a covariate, which may matter. It is scored on about 5,000 later events.
"""

import time

from known_laws import print_table

import hawkesdl

SCORED = 5000
EVEN = {"law": "uniform", "scale": 50}


def triggered(*spreads: float | None) -> list[dict[str, object]]:
    """Half of all events have a parent, and the later ones lie further from it."""
    return [
        {"source": source, "branching": 0.25 / len(spreads), "decay": 10 ** (1 - scale), "spread": spread}
        for source in "ab"
        for scale, spread in enumerate(spreads)
    ]


CASES = {  # the place of each type, and the kernels of both
    "normal": ({}, {}, triggered(None)),
    "even": (EVEN, EVEN, triggered(None)),
    "by-type": ({"x": -2}, {"x": 2, "scale": 0.3}, triggered(None)),
    "by-covariate": ({"x": "3 * z"}, {"x": "3 * z", "y": 1}, triggered(None)),
    "clusters": (EVEN, EVEN, triggered(1)),
    "two-scales": ({"scale": 30}, {"x": 40, "scale": 10}, triggered(0.2, 2)),
}


def measure(case: str, count: int, seed: int) -> dict[str, object]:
    *places, kernels = CASES[case]
    types = {
        name: {"intensity": 0.25, "place": place, "excitation": kernels}
        for name, place in zip("ab", places, strict=True)
    }
    covariates = {"z": {"kind": "markov-chain", "states": [-1, 0, 1], "rates": [[0, 1, 1], [1, 0, 1], [1, 1, 0]]}}
    events = hawkesdl.simulate(
        {"simulation": {"horizon": count + SCORED, "covariates": covariates, "types": types}}, seed=seed
    )
    clock, holdout = time.process_time(), 1 - count / len(events.frame)
    fitted = hawkesdl.fit(
        events, learner="linear", type_covariates=["z"], place=["outcome_x", "outcome_y"], holdout=holdout, seed=seed
    )
    seconds, metrics = time.process_time() - clock, hawkesdl.evaluate(fitted).metrics
    score, truth = (metrics[f"place_{name}log_likelihood_per_event"] for name in ("", "true_"))
    return {
        "Case": case,
        "Events": count,
        "Short of the truth": f"{1000 * (truth - score):.1f}",
        "Calibration error": f"{metrics['place_calibration_error']:.3f}",
        "Reads": fitted.metrics["place_depends_on"],
        "CPU seconds": f"{seconds:.1f}",
    }


if __name__ == "__main__":
    print_table(measure, CASES)
