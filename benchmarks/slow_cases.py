"""The CPU time and peak memory of some of the slowest commands, on made-up self-exciting events.

python benchmarks/slow_cases.py [--cases first,waits,types] [--learners hawkes,recurrent,network]

first: a first ingest and a first Hawkes fit with no compiled code on disk, and then the same again.
waits: `predict --waits` on 300,000 events of 4 types, by a fit to 30,000.
types: `evaluate` of a fit to 100,000 events of 500 types.
"""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
from timing import Usage, command, python

BRANCHING, DELAY = 0.6, 0.5


def write_events(path: Path, size: int, types: int) -> Path:
    """About one a second for every two types. A child is of its parent's type, or of one of two others."""
    rng, horizon = np.random.default_rng(size), 2 * size / types
    parents = round(size * (1 - BRANCHING))
    generations = [pd.DataFrame({"time": rng.uniform(0, horizon, parents), "type": rng.integers(types, size=parents)})]
    while len(latest := generations[-1]):
        born = latest.iloc[np.arange(len(latest)).repeat(rng.poisson(BRANCHING, len(latest)))]
        times = born["time"] + rng.exponential(DELAY, len(born))
        children = born.assign(time=times, type=(born["type"] + 7 * rng.integers(3, size=len(born))) % types)
        generations.append(children[children["time"] < horizon])
    pd.concat(generations).sort_values("time").to_parquet(path, index=False)
    return path


def fitted(table: Path, learner: str) -> Path:
    history = ["--history"] if learner == "network" else []
    run = table.with_name(f"{table.stem}-{learner}")
    command("fit", "--data", table, "--method", "likelihood", "--learner", learner, *history, "--out", run)
    return run


def first(folder: Path, _: list[str]) -> Iterator[tuple[str, Usage]]:
    python(Path(__file__).resolve().with_name("order_flow.py"), "data", "--days", 1, "--orders", 5000, folder=folder)
    table = write_events(folder / "small.parquet", 5000, 2)
    with patch.dict(os.environ, NUMBA_CACHE_DIR=str(folder / "cache")):
        for turn in ("first", "second"):
            yield f"{turn} ingest", command("ingest", "data", folder=folder)
            yield f"{turn} Hawkes fit", command("fit", "--data", table, "--learner", "hawkes", folder=folder)


def waits(folder: Path, learners: list[str]) -> Iterator[tuple[str, Usage]]:
    training, rows = (write_events(folder / f"{size}.parquet", size, 4) for size in (30_000, 300_000))
    for learner in learners:
        words = fitted(training, learner), "--data", rows, "--waits", "--out", folder / f"{learner}.parquet"
        yield f"predict --waits, {learner}", command("predict", *words)


def types(folder: Path, learners: list[str]) -> Iterator[tuple[str, Usage]]:
    table = write_events(folder / "types.parquet", 100_000, 500)
    for learner in learners:
        yield f"evaluate, 500 types, {learner}", command("evaluate", fitted(table, learner), folder=folder)


def main() -> None:
    cases = {"first": first, "waits": waits, "types": types}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", default=",".join(cases))
    parser.add_argument("--learners", default="hawkes,recurrent")
    asked = parser.parse_args()
    print("| Case | Seconds | CPU seconds | Peak MB |\n|---|--:|--:|--:|")
    for case in asked.cases.split(","):
        with TemporaryDirectory() as folder:
            for name, usage in cases[case](Path(folder), asked.learners.split(",")):
                print(
                    f"| {name} | {usage.seconds:.1f} | {usage.cpu_seconds:.1f} | {usage.megabytes:,.0f} |", flush=True
                )


if __name__ == "__main__":
    main()
