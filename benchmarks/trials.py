"""Whether trials that are simulated from a fit respond to a stimulus as the observed ones do.

python benchmarks/trials.py [--table spikes.csv] [--learners auto,hawkes] [--length 13] [--response 6.4,6.9]

The table has `window`, `type` and `time`. Without one, trials are made up, with and without excitation.
"""

import argparse

import numpy as np
import pandas as pd

import hawkesdl

TRIALS, SIMULATED = 15, 100
RATES = {"strong": (6, 60), "weak": (20, 10), "none": (15, 0)}  # at rest, and what the stimulus adds


def made_up(branching, length, response):
    rng, generations = np.random.default_rng(0), []
    for name, rates in RATES.items():
        spans = zip([(0, length), response], rates, strict=True)
        counts = [(span, rng.poisson(rate * np.ptp(span) * TRIALS * (1 - branching))) for span, rate in spans]
        times = np.concatenate([rng.uniform(*span, count) for span, count in counts])
        parents = pd.DataFrame({"window": rng.integers(TRIALS, size=len(times)), "type": name, "time": times})
        while len(parents):
            generations.append(parents)
            children = parents.take(np.arange(len(parents)).repeat(rng.poisson(branching, len(parents))))
            parents = children.assign(time=children["time"] + rng.exponential(0.03, len(children)))
            parents = parents[parents["time"] < length]
    return pd.concat(generations).sort_values(["window", "time"], ignore_index=True)


def rates(events, response):
    """Per second and trial, before the stimulus and during the response."""
    spans = {"before": (0, 0.9 * response[0]), "during": response}
    counts = {name: events["time"].between(*span).groupby(events["type"]).sum() for name, span in spans.items()}
    return pd.DataFrame({name: counts[name] / np.ptp(spans[name]) for name in spans}) / events["window"].nunique()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table")
    parser.add_argument("--learners", default="auto,hawkes")
    parser.add_argument("--length", type=float, default=13)
    parser.add_argument("--response", type=lambda text: tuple(map(float, text.split(","))), default=(6.4, 6.9))
    options = parser.parse_args()
    tables = {f"Branching {ratio}": made_up(ratio, options.length, options.response) for ratio in (0, 0.5)}
    for name, events in ({options.table: pd.read_csv(options.table)} if options.table else tables).items():
        found, settings = {"observed": rates(events, options.response)}, {"table.window_length": options.length}
        for learner in options.learners.split(","):
            fitted = hawkesdl.fit(events, method="likelihood", learner=learner, overrides=settings)
            drawn = hawkesdl.simulate(fit=fitted, horizon=options.length, windows=SIMULATED)
            found[learner] = rates(drawn.frame, options.response)
        print(name, pd.concat(found, axis=1).round(1), sep="\n")


if __name__ == "__main__":
    main()
