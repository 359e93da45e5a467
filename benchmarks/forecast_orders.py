"""The chance of a buy within 0.1, 1 and 10 s: held-out log loss of the forecasts, and of LightGBM trained for each.

python benchmarks/forecast_orders.py 'data/AMZN_*' 'data/BTCUSDT-*'     one pattern of vendor files per instrument

LightGBM reads the same covariates at each origin, history included. It is the best of four settings, each stopped
on the last fifth of the training origins, and then refitted on all of them.
"""

import argparse
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

import hawkesdl
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.decay import Past
from hawkesdl.events.split import before

HORIZONS, HOLDOUT, TRAINING_ORIGINS, BUY = (0.1, 1, 10), 0.2, 40_000, 1
SETTINGS = [{"num_leaves": leaves, "min_data_in_leaf": least} for leaves in (4, 16) for least in (100, 800)]
SHARED = {"objective": "binary", "learning_rate": 0.05, "feature_fraction": 0.3, "lambda_l2": 10, "max_bin": 63}


def as_known(orders, origins: pd.DataFrame, horizon: float) -> tuple[pd.DataFrame, np.ndarray]:
    """The covariates just after each origin, and whether a buy came within the horizon."""
    windows = pd.Index(orders.windows["window"]).get_indexer(origins["window"])
    times = np.nextafter(origins["origin"].to_numpy(), np.inf)
    rows = Past.at_times(orders.states["time"].to_numpy(), orders.window_edges(orders.states), times, windows).stop - 1
    states = orders.states.iloc[rows].drop(columns=["time", "window"], errors="ignore").reset_index(drop=True)
    buys, edges = np.append(0, (orders.frame["type"] == BUY).cumsum()), orders.window_edges()
    first, last = (Past.at_times(orders.frame["time"].to_numpy(), edges, times + h, windows).stop for h in (0, horizon))
    return states.join(orders.history.at_times(orders, times, windows)), buys[last] > buys[first]


def boosted(orders, horizon: float) -> lightgbm.Booster:
    training = before(orders, Source.of(orders).training_cut(HOLDOUT))
    step = training.duration / TRAINING_ORIGINS
    origins = [
        pd.DataFrame({"window": label, "origin": np.arange(start + step, end - horizon, step)})
        for label, start, end in training.windows[["window", "start", "end"]].itertuples(index=False)
    ]
    inputs, came = as_known(orders, pd.concat(origins), horizon)
    cut, trials = int(0.8 * len(came)), []
    for shape in SETTINGS:
        settings = SHARED | shape | {"verbose": -1, "num_threads": 1}
        early, late = lightgbm.Dataset(inputs[:cut], came[:cut]), lightgbm.Dataset(inputs[cut:], came[cut:])
        trial = lightgbm.train(settings, early, 1000, [late], callbacks=[lightgbm.early_stopping(40, verbose=False)])
        trials.append((trial.best_score["valid_0"]["binary_logloss"], trial.best_iteration, settings))
    _, rounds, settings = min(trials, key=lambda trial: trial[0])
    return lightgbm.train(settings, lightgbm.Dataset(inputs, came), rounds)


def buy_forecasts(fitted, horizon: float, origins: int, paths: int) -> pd.DataFrame:
    every = fitted.holdout.context.duration / origins
    settings = {"forecast.rivals": False, "forecast.paths": paths}
    table = hawkesdl.forecast(fitted, horizon=horizon, every=every, overrides=settings).table
    return table[(table["type"] == BUY) & table["observed"].notna()]


def log_losses(chances: np.ndarray, came: np.ndarray) -> np.ndarray:
    return -np.log(np.where(came, chances, 1 - chances))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="+", type=Path)
    parser.add_argument("--origins", type=int, nargs=3, default=(2000, 1000, 200), help="For each horizon.")
    parser.add_argument("--paths", type=int, nargs=3, default=(1000, 1000, 200), help="For each horizon.")
    parser.add_argument("--learner")
    options = parser.parse_args()
    print("| Instrument | Learner | Horizon (s) | Origins | hawkesdl | LightGBM | Error of the gap | Expected | Came |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for pattern in options.patterns:
        orders = hawkesdl.ingest(sorted(pattern.parent.glob(pattern.name)), overrides={"ingest.states": True})
        fitted = hawkesdl.fit(orders, method="mixed", learner=options.learner, holdout=HOLDOUT)
        for horizon, origins, paths in zip(HORIZONS, options.origins, options.paths, strict=True):
            table = buy_forecasts(fitted, horizon, origins, paths)
            inputs, came = as_known(orders, table, horizon)
            ours = log_losses(table["probability"].to_numpy(), came)
            theirs = log_losses(boosted(orders, horizon).predict(inputs), came)
            error, buys = np.std(ours - theirs) / np.sqrt(len(table)), table[["expected", "observed"]].mean()
            figures = [f"{value:.4f}" for value in (ours.mean(), theirs.mean(), error, *buys)]
            row = orders.facts["symbol"], fitted.metrics["learner"], horizon, len(table), *figures
            print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    main()
