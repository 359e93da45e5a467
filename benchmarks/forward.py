"""Time a model run forward: draws beside `predict` and tick, a stream beside LightGBM, and a backtest's memory.

pip install tick lightgbm
python benchmarks/forward.py draws | tick | memory | stream 'data/AMZN_*'
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from timing import command, timed

import hawkesdl

EVENTS, PATHS = 1_000_000, 10_000


def bursts(size: int) -> pd.DataFrame:
    """Three types, whose pace and mix follow a hidden regime."""
    rng = np.random.default_rng(0)
    regimes = rng.integers(3, size=size)[(rng.random(size) < 0.05).cumsum()]
    types = np.where(rng.random(size) < 0.6, regimes, rng.integers(3, size=size))
    return pd.DataFrame({"time": rng.exponential(np.array([2, 0.4, 0.1])[regimes]).cumsum(), "type": types})


def draws() -> None:
    events = bursts(EVENTS)
    print("| Learner | Draw a million (s) | Predict a million (s) | Ratio |\n|---|--:|--:|--:|")
    for learner in ("recurrent", "network", "hawkes"):
        fitted = hawkesdl.fit(events[:30_000], method="likelihood", learner=learner, holdout=0)
        horizon = EVENTS / PATHS * events["time"].diff().mean()
        hawkesdl.forecast(fitted, horizon=1)
        seconds, result = timed(lambda f=fitted, h=horizon: hawkesdl.forecast(f, horizon=h, paths=PATHS), 2)
        drawing = seconds * EVENTS / (PATHS * result.table["expected"].sum())
        scoring = timed(lambda f=fitted: f.predict(events), 2)[0]
        print(f"| {learner} | {drawing:.2f} | {scoring:.2f} | {drawing / scoring:.1f} |", flush=True)


def tick() -> None:
    from tick.hawkes import SimuHawkesExpKernels

    fitted = hawkesdl.fit(hawkesdl.simulate("hawkes", horizon=20_000), learner="hawkes", overrides={"model.decay": 2})
    horizon, model = EVENTS * fitted.metrics["duration"] / fitted.metrics["events"], fitted.model

    def by_tick() -> int:
        settings = {"baseline": np.array(model.backgrounds), "end_time": horizon, "seed": 1, "verbose": False}
        process = SimuHawkesExpKernels(model.branchings, 2.0, **settings)
        process.simulate()
        return process.n_total_jumps

    calls = {
        "hawkesdl, one window": lambda: len(hawkesdl.simulate(fit=fitted, horizon=horizon)),
        "hawkesdl, 1,000 windows": lambda: len(hawkesdl.simulate(fit=fitted, horizon=horizon / 1000, windows=1000)),
        "tick": by_tick,
    }
    for name, call in calls.items():
        print("{}: {:.3f} s for {:,} events".format(name, *timed(call, 5)))


def memory() -> None:
    with tempfile.TemporaryDirectory() as folder:
        hawkesdl.fit(bursts(20_000), learner="hawkes", out=Path(folder, "fit"))
        for every in (10, 1):
            usage = command("forecast", "fit", "--horizon", 10, "--every", every, folder=folder)
            print(f"--every {every}: {usage.megabytes:.0f} MB, {usage.seconds:.1f} s")


def latencies(name: str, call: Callable[..., object], rows: list[tuple]) -> None:
    nanoseconds = []
    for row in rows:
        start = time.perf_counter_ns()
        call(*row)
        nanoseconds.append(time.perf_counter_ns() - start)
    print("| {} | {:.1f} | {:.1f} |".format(name, *np.quantile(nanoseconds[100:], [0.5, 0.99]) / 1000), flush=True)


def stream(pattern: str) -> None:
    import lightgbm

    orders = hawkesdl.ingest(sorted(Path(pattern).parent.glob(Path(pattern).name)))
    frame = orders.frame
    print("| Model | Median (us) | 99th percentile (us) |\n|---|--:|--:|")
    for learner in ("network", "linear", "hawkes", "recurrent"):
        live = hawkesdl.fit(orders, learner=learner).stream()

        def step(time, label, mark, covariates, outcomes, live=live) -> None:
            live.predict(time, covariates)
            live.update(time, label, mark, **outcomes)

        outcomes = [
            dict(zip(live.outcomes, row, strict=True)) for row in frame[list(live.outcomes)].to_numpy().tolist()
        ]
        columns = frame["time"], frame["type"], frame["mark"], frame[list(live.covariates)].to_numpy(float), outcomes
        latencies(learner, step, list(zip(*columns, strict=True)))
    inputs = frame[list(orders.covariates)].to_numpy(float)
    settings = {"objective": "multiclass", "num_class": 4, "verbose": -1, "num_threads": 1, "max_bin": 31}
    trees = lightgbm.train(settings, lightgbm.Dataset(inputs, 2 * frame["type"] + frame["mark"]), 250)
    latencies("LightGBM, 1,000 trees", lambda row: trees.predict(row, num_threads=1), [(row[None],) for row in inputs])


if __name__ == "__main__":
    {"draws": draws, "tick": tick, "memory": memory, "stream": stream}[sys.argv[1]](*sys.argv[2:])
