"""The default fit beside its peers: seconds from process start to a fitted model, and distance from the truth.

python benchmarks/fitting.py                   the headline cases
python benchmarks/fitting.py --hard            cases made to trip a smooth network
python benchmarks/fitting.py wide --fitters hawkesdl,boosted --seeds 1
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from cases import HARD, HEADLINE, Case
from scipy.special import rel_entr
from timing import command, python


def seconds_to_fit(fitter: str, method: str, case: Case, folder: Path) -> float:
    """Fits events.parquet, and leaves its probabilities at states.parquet in predicted.parquet."""
    x, y, start = ",".join(case.type_covariates), ",".join(case.mark_covariates), time.time()
    if fitter != "hawkesdl":
        return float(python(Path(__file__).with_name("peers.py"), fitter, method, folder, x, y).printed) - start
    options = ["--method", method, "--holdout", 0, "--type-covariates", x, *["--mark-covariates", y] * bool(y)]
    seconds = command("fit", "--data", "events.parquet", *options, "--out", "fit", folder=folder).seconds
    command("predict", "fit", "--data", "states.parquet", "--out", "predicted.parquet", folder=folder)
    return seconds


def measure(case: Case, method: str, fitter: str, seed: int) -> tuple[float, float]:
    """Seconds, and the Kullback-Leibler divergence on fresh states in thousandths of a nat an event."""
    fresh, truth = case.draw(1000 + seed, 100_000)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        case.draw(seed, case.events)[0].to_parquet(folder / "events.parquet")
        fresh.to_parquet(folder / "states.parquet")
        seconds = seconds_to_fit(fitter, method, case, folder)
        fitted = pd.read_parquet(folder / "predicted.parquet").to_numpy()
    return seconds, 1000 * rel_entr(truth, fitted.clip(1e-12)).sum(1).mean()


def main() -> None:
    cases = HEADLINE | {name: (case, "ratio") for name, case in HARD.items()}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", help=", ".join(cases))
    parser.add_argument("--hard", action="store_true")
    parser.add_argument("--fitters", default="hawkesdl,plain,boosted,linear,spline")
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    fitters = given.fitters.split(",")
    print(f"Seconds / millinats, mean of {given.seeds} seeds\n\n| Case | Events | {' | '.join(fitters)} |")
    print("|---" + "|--:" * (1 + len(fitters)) + "|")
    for name in given.cases or (HARD if given.hard else HEADLINE):
        case, method = cases[name]
        cells = []
        for fitter in fitters:
            if fitter == "spline" and (len(case.type_covariates) > 2 or method == "one-step"):
                cells.append("")
                continue
            seconds, millinats = np.mean([measure(case, method, fitter, seed) for seed in range(given.seeds)], 0)
            cells.append(f"{seconds:.1f} / {millinats:.3g}")
        print(f"| {name} | {case.events:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
