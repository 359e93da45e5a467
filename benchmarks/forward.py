"""Time a model run forward: draws beside `predict` and tick, a stream beside boosted trees, and a backtest's memory.

pip install tick '.[benchmarks]'
python benchmarks/forward.py draws | tick | memory | stream 'data/AMZN_*'
"""

import ctypes
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from timing import command, timed
from torch import nn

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
    print_latencies(name, nanoseconds)


def print_latencies(name: str, nanoseconds: list[int], error: str = "") -> None:
    median, tail = np.quantile(nanoseconds[len(nanoseconds) // 50 :], [0.5, 0.99]) / 1000
    print(f"| {name} | {median:.1f} | {tail:.1f} | {error} |", flush=True)


def whole_orders(fitted: hawkesdl.Fit, frame: pd.DataFrame, name: str) -> None:
    names, outcomes = list(fitted.stream().covariates), frame.filter(like="outcome_").to_dict("records")
    arrays = np.ascontiguousarray(frame[names], float)
    for form, inputs in (("an array", arrays), ("a mapping", frame[names].to_dict("records") or [{}] * len(frame))):
        live = fitted.stream()

        def step(time, label, mark, covariates, outcomes, live=live) -> None:
            live.predict(time, covariates)
            live.update(time, label, mark, **outcomes)

        rows = zip(frame["time"], frame["type"], frame["mark"], inputs, outcomes, strict=True)
        latencies(f"{name}: predict and update, with {form}", step, list(rows))


def raw_messages(fitted: hawkesdl.Fit, orders: hawkesdl.Dataset, files: str, name: str) -> None:
    """It predicts just before the first fill of each order."""
    live, spans, found = fitted.stream(), {"quote": [], "trade": [], "predict": []}, {}
    times = set(orders.frame["time"])
    for message in list(hawkesdl.replay(fitted.stream(), files)):
        if message.kind == "visible" and message.time in times and message.time not in found:
            start = time.perf_counter_ns()
            found[message.time] = live.predict(message.time)
            spans["predict"].append(time.perf_counter_ns() - start)
        kind, take = ("quote", live.quote) if message.kind == "quote" else ("trade", live.trade)
        start = time.perf_counter_ns()
        take(*message)
        spans[kind].append(time.perf_counter_ns() - start)
    errors = fitted.predict(orders)[list(live.columns)] - np.array([found[time] for time in orders.frame["time"]])
    for kind, latencies in spans.items():
        error = f"{errors.abs().max(axis=None):.1e}" if kind == "predict" else ""
        print_latencies(f"{name}: raw {kind}", latencies, error)


def trees(inputs: np.ndarray, classes: pd.Series) -> None:
    """1,000 trees on one thread, by the usual call of each library and by its quickest."""
    import lightgbm
    import onnxmltools
    import onnxruntime
    from onnxmltools.convert.common.data_types import FloatTensorType

    settings = {"objective": "multiclass", "num_class": 4, "verbose": -1, "num_threads": 1, "max_bin": 31}
    booster = lightgbm.train(settings, lightgbm.Dataset(inputs, classes), 250)
    rows, singles = [(row[None],) for row in inputs], [(row[None],) for row in inputs.astype(np.float32)]
    latencies("LightGBM", lambda row: booster.predict(row, num_threads=1), rows)

    library, fast, length = lightgbm.basic._LIB, ctypes.c_void_p(), ctypes.c_int64()
    row, shares, float64 = np.zeros(inputs.shape[1]), np.zeros(4), 1
    library.LGBM_BoosterPredictForMatSingleRowFastInit(
        booster._handle, 0, 0, -1, float64, len(row), b"num_threads=1", ctypes.byref(fast)
    )
    pointers = fast, row.ctypes.data_as(ctypes.c_void_p), ctypes.byref(length), shares.ctypes.data_as(ctypes.c_void_p)

    def by_c(values: np.ndarray) -> None:
        row[:] = values
        library.LGBM_BoosterPredictForMatSingleRowFast(*pointers)

    latencies("LightGBM, its C function for one row", by_c, rows)

    graph = onnxmltools.convert_lightgbm(booster, initial_types=[("x", FloatTensorType([1, len(row)]))], zipmap=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])
    latencies("ONNX Runtime", lambda values: session.run(["probabilities"], {"x": values}), singles)

    binding, single, bound = session.io_binding(), np.zeros((1, len(row)), np.float32), np.zeros((1, 4), np.float32)
    binding.bind_ortvalue_input("x", onnxruntime.OrtValue.ortvalue_from_numpy(single))
    binding.bind_ortvalue_output("probabilities", onnxruntime.OrtValue.ortvalue_from_numpy(bound))

    def by_binding(values: np.ndarray) -> None:
        single[:] = values
        session.run_with_iobinding(binding)

    latencies("ONNX Runtime, with IO binding", by_binding, singles)
    np.testing.assert_allclose([shares, bound[0]], booster.predict(inputs[[-1, -1]]), atol=1e-3)


def feed_forward(inputs: int, outputs: int) -> nn.Module:
    hidden = nn.Linear(inputs, 32), nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 32), nn.GELU()
    return nn.Sequential(*hidden, nn.Linear(32, outputs))


def stream(files: str) -> None:
    orders = hawkesdl.ingest(files)
    print("| Call | Median (us) | 99th percentile (us) | Largest difference from predict |\n|---|--:|--:|--:|")
    for learner in ("mixture", "network", "recurrent", "linear", "hawkes"):
        fitted = hawkesdl.fit(orders, learner=learner)
        whole_orders(fitted, orders.frame, learner)
        raw_messages(fitted, orders, files, learner)
    for name, learner in {"own network": feed_forward, "own GRU": hawkesdl.Recurrent(nn.GRU)}.items():
        whole_orders(hawkesdl.fit(orders, learner=learner), orders.frame, name)
    trees(np.ascontiguousarray(orders.frame[list(orders.covariates)], float), orders.frame.eval("2 * type + mark"))


if __name__ == "__main__":
    {"draws": draws, "tick": tick, "memory": memory, "stream": stream}[sys.argv[1]](*sys.argv[2:])
