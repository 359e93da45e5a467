"""How often the Hawkes learner calls a useless treatment significant, among subjects whose own rates differ.

python benchmarks/hawkes_effects.py [--seeds 200] [--subjects 20 40 200] [--events 8] [--branching 0]
"""

import argparse

import numpy as np
import pandas as pd

from hawkesdl.events.table import EventTable
from hawkesdl.learners.hawkes.learner import fit_hawkes

LENGTH, FRAILTY_SHAPE, DECAY = 365.0, 4, 0.5


def cohort(rng: np.random.Generator, subjects: int, events: float, branching: float) -> EventTable:
    counts = rng.poisson(events * rng.gamma(FRAILTY_SHAPE, 1 / FRAILTY_SHAPE, subjects))
    owners = np.arange(subjects).repeat(counts)
    generations = [pd.DataFrame({"window": owners, "time": rng.uniform(0, LENGTH, len(owners)), "type": 0})]
    while len(parents := generations[-1]):
        children = parents.take(np.arange(len(parents)).repeat(rng.poisson(branching, len(parents))))
        children = children.assign(time=children["time"] + rng.exponential(1 / DECAY, len(children)))
        generations.append(children[children["time"] < LENGTH])
    frame = pd.concat(generations).sort_values(["window", "time"], ignore_index=True)
    windows = pd.DataFrame({"window": range(subjects), "start": 0.0, "end": LENGTH})
    states = pd.DataFrame({"window": range(subjects), "time": 0.0, "treated": np.arange(subjects) % 2})
    return EventTable(frame.assign(treated=frame["window"] % 2), windows, states)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--subjects", type=int, nargs="+", default=[20, 40, 200])
    parser.add_argument("--events", type=float, default=8, help="background events of an average subject")
    parser.add_argument("--branching", type=float, default=0)
    asked = parser.parse_args()
    for subjects in asked.subjects:
        rows = []
        for seed in range(asked.seeds):
            events = cohort(np.random.default_rng(seed), subjects, asked.events, asked.branching)
            rows.append(fit_hawkes(events, covariates=["treated"], inhibition=True).coefficients.iloc[0])
        effects = pd.DataFrame(rows)
        print(
            f"{subjects} subjects: significant in {(effects['p_value'] < 0.05).mean():.1%}, spread "
            f"{effects['estimate'].std():.3f}, mean error {effects['standard_error'].mean():.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
