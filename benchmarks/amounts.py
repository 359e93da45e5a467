"""How far an amount's fit falls short of its truth, in millinats per event, and how well it is calibrated.

python benchmarks/amounts.py [--events 100,1000,10000] [--cases lognormal,pareto] [--seed 0]

Each case has two types, a covariate x that may matter, and three that never do. It is scored on 10,000 later events.
"""

import time

import numpy as np
import pandas as pd
from known_laws import print_table
from scipy import stats

import hawkesdl

AMOUNT, SCORED = "outcome_size", 10_000


def smooth(law, rng):
    values = law.rvs(random_state=rng)
    return values, law.logpdf(values)


def rounded(law, rng, step):
    values = np.rint(law.rvs(random_state=rng) / step) * step
    return values, np.log((law.sf(values - step / 2) - law.sf(values + step / 2)) / step)


def counts(x, kind, rng):
    law = stats.nbinom(3, 3 / (3 + np.exp(0.5 * x + kind)))
    values = law.rvs(random_state=rng)
    return values, law.logpmf(values)


def persistent(x, kind, rng):
    logs, shocks = np.zeros(len(x)), 0.6 * rng.normal(size=len(x))
    for row in range(1, len(x)):
        logs[row] = 0.7 * logs[row - 1] + shocks[row]
    return np.exp(logs), stats.norm(0, 0.6).logpdf(shocks) - logs


def lots(x, kind, rng):
    """A fifth repeat the size before, and of the others a share that follows x are multiples of 100."""
    odd, hundreds, share = stats.lognorm(1, scale=60 * (1 + kind)), stats.geom(0.6), 1 / (1 + np.exp(-x))
    is_round, repeats = rng.random(len(x)) < share, rng.random(len(x)) < 0.2
    sizes = np.where(is_round, 100 * hundreds.rvs(len(x), random_state=rng), np.ceil(odd.rvs(random_state=rng)))
    sizes = sizes[np.maximum.accumulate(np.arange(len(x)) * ~repeats)]
    fresh = share * hundreds.pmf(sizes / 100) + (1 - share) * (odd.sf(sizes - 1) - odd.sf(sizes))
    return sizes, np.log(0.8 * fresh + 0.2 * (sizes == np.roll(sizes, 1)))


def two_humps(x, kind, rng):
    share = 1 / (1 + np.exp(-2 * x))
    values = np.where(rng.random(len(x)) < share, 2, -2) + 0.5 * rng.normal(size=len(x))
    return values, np.log(share * stats.norm(2, 0.5).pdf(values) + (1 - share) * stats.norm(-2, 0.5).pdf(values))


CASES = {
    "noise": lambda x, kind, rng: smooth(stats.lognorm(1 + 0 * x), rng),
    "lognormal": lambda x, kind, rng: smooth(stats.lognorm(0.8, scale=np.exp(0.7 * x + kind)), rng),
    "bent": lambda x, kind, rng: smooth(stats.norm(2 * np.sin(2 * x) * (2 * kind - 1), 0.5 + 0.3 * abs(x)), rng),
    "student": lambda x, kind, rng: smooth(stats.t(3, x - kind, np.exp(0.4 * x)), rng),
    "pareto": lambda x, kind, rng: smooth(stats.pareto(1.5 + kind, scale=1000), rng),
    "scaled-pareto": lambda x, kind, rng: smooth(stats.pareto(1.5, scale=np.exp(0.5 * x + kind)), rng),
    "gamma": lambda x, kind, rng: smooth(stats.gamma(0.5 + 2 * kind, scale=np.exp(0.5 * x)), rng),
    "uniform": lambda x, kind, rng: smooth(stats.uniform(1 + 0 * x, 1), rng),
    "magnitudes": lambda x, kind, rng: rounded(stats.expon(1.95, 0.43 * np.exp(0.2 * x)), rng, 0.1),
    "moves": lambda x, kind, rng: rounded(stats.t(4, 0.004 * x, 0.005 * (1 + kind)), rng, 0.005),
    "counts": counts,
    "persistent": persistent,
    "lots": lots,
    "two-humps": two_humps,
}


def measure(case: str, count: int, seed: int) -> dict[str, object]:
    rng, size = np.random.default_rng(seed), count + SCORED
    events = pd.DataFrame(rng.normal(size=(size, 4)), columns=["x", "u", "v", "w"])
    events = events.assign(time=rng.exponential(size=size).cumsum(), type=rng.integers(2, size=size))
    events[AMOUNT], truth = CASES[case](events["x"].to_numpy(), events["type"].to_numpy(), rng)
    clock = time.process_time()
    fitted = hawkesdl.fit(events, learner="linear", amounts=[AMOUNT], holdout=SCORED / size, seed=seed)
    seconds, metrics = time.process_time() - clock, hawkesdl.evaluate(fitted).metrics
    score, constant = (metrics[f"amount_{name}log_likelihood_per_event"][AMOUNT] for name in ("", "constant_"))
    return {
        "Case": case,
        "Events": count,
        "Short of the truth": f"{1000 * (truth[count:].mean() - score):.1f}",
        "Gain over a constant": f"{1000 * (score - constant):.1f}",
        "Calibration error": f"{metrics['amount_calibration_error'][AMOUNT]:.3f}",
        "Reads": fitted.metrics["amount_depends_on"][AMOUNT],
        "CPU seconds": f"{seconds:.1f}",
    }


if __name__ == "__main__":
    print_table(measure, CASES)
