"""How well and how fast the past is learned: the default fit beside the other learners and a GRU.

    python benchmarks/histories.py power-law regimes users delayed --seeds 3
    python benchmarks/histories.py FOLDER --fitters default,gru
    python benchmarks/histories.py chain --fitters hawkes,hawkes:constant,linear,linear:constant     the level's cost

A case is one of benchmarks/processes.py, or a folder with train.parquet and test.parquet. Seconds run from the start
of the process to a fitted model. Millinats are the truth's log-likelihood per test event less the fit's, times 1,000.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import pandas as pd
from processes import CASES
from timing import command, python

TEST_EVENTS = 50_000


def measure(fitter: str, folder: Path) -> dict[str, float]:
    training, test, start = folder / "train.parquet", folder / "test.parquet", time.time()
    if fitter == "gru":
        result = json.loads(python(Path(__file__).with_name("gru.py"), training, test).printed)
        return {"seconds": result["ended"] - start, "log_likelihood": result["log_likelihood"]}
    name, _, level = fitter.partition(":")
    options = ([] if name == "default" else ["--learner", name]) + (["--set", f"model.level={level}"] if level else [])
    with tempfile.TemporaryDirectory() as scratch:
        fit, scores = Path(scratch, "fit"), Path(scratch, "scores")
        command("fit", "--data", training, "--method", "likelihood", "--holdout", 0, *options, "--out", fit)
        seconds = time.time() - start
        command("evaluate", fit, "--data", test, "--set", "evaluation.figures=false", "--out", scores)
        metrics = json.loads((scores / "metrics.json").read_text())
    return {"seconds": seconds, "log_likelihood": metrics["log_likelihood_per_event"]}


def compare(name: str, fitters: list[str], seed: int) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as scratch:
        folder, truth = Path(scratch if name in CASES else name), float("nan")
        if case := CASES.get(name):
            case.draw(2 * seed)[0].to_parquet(folder / "train.parquet")
            test, truth = case.draw(2 * seed + 1, TEST_EVENTS // case.events)
            test.to_parquet(folder / "test.parquet")
        table = pd.DataFrame([{"case": name, "fitter": fitter} | measure(fitter, folder) for fitter in fitters])
    return table.assign(millinats=1000 * (truth - table["log_likelihood"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--fitters", default="default,network,gru", help="default, gru, LEARNER or LEARNER:LEVEL")
    parser.add_argument("--seeds", type=int, default=1)
    given = parser.parse_args()
    tables = [compare(name, given.fitters.split(","), seed) for name in given.cases for seed in range(given.seeds)]
    print(pd.concat(tables).groupby(["case", "fitter"], sort=False).mean().round(4).to_string())
