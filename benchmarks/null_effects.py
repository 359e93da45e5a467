"""How often the linear learner finds a useless treatment significant at 5%, among subjects whose rates differ.

    python benchmarks/null_effects.py [--trials 200] [--subjects 20 40 200] [--variance 0.5] [--ratio]

Each subject's rate has a gamma factor of this variance. With --ratio, the subjects differ in their shares of two types.
"""

import argparse
import contextlib
import io
import itertools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import hawkesdl

EVENTS, TREATED = (2, 50), (0.5, 0.2)  # per subject, and the share of the subjects


def p_value(rng: np.random.Generator, treated: np.ndarray, rates: np.ndarray, ratio: bool, folder: Path) -> float:
    windows = pd.DataFrame({"window": range(len(treated)), "start": 0, "end": 365})
    windows.to_csv(folder / "windows.csv", index=False)
    owners = np.repeat(windows["window"], rng.poisson(rates))
    events = pd.DataFrame({"window": owners, "time": rng.uniform(0, 365, len(owners))})
    if ratio:
        events["type"] = 1 * (rng.logistic(size=len(owners)) < rng.normal(size=len(treated))[owners])
    with contextlib.redirect_stderr(io.StringIO()):
        fitted = hawkesdl.fit(
            events.sort_values(["window", "time"], ignore_index=True),
            states=pd.DataFrame({"window": windows["window"], "time": 0, "treated": treated}),
            method="ratio" if ratio else "likelihood",
            learner="linear",
            holdout=0,
            overrides={"table.windows": str(folder / "windows.csv")},
        )
    return fitted.coefficients.set_index("term").loc["treated", "p_value"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--subjects", type=int, nargs="+", default=[20, 40, 200])
    parser.add_argument("--variance", type=float, default=0.5)
    parser.add_argument("--ratio", action="store_true")
    asked = parser.parse_args()
    print("| Subjects | Events each | Treated | Significant | No p value |\n|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for subjects, events, share in itertools.product(asked.subjects, EVENTS, TREATED):
            rng = np.random.default_rng([subjects, events, round(100 * share)])
            treated = 1 * (np.arange(subjects) < share * subjects)
            rates = events * rng.gamma(1 / asked.variance, asked.variance, (asked.trials, subjects))
            found = np.array([p_value(rng, rng.permutation(treated), row, asked.ratio, Path(folder)) for row in rates])
            cells = subjects, events, treated.sum(), f"{(found < 0.05).mean():.1%}", f"{np.isnan(found).mean():.1%}"
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
