"""Forecasts of real events: the last 20 of each Taxi sequence, and each day's earthquakes.

python benchmarks/forecast_sequences.py taxi FOLDER         with train.parquet and test.parquet, in hours
python benchmarks/forecast_sequences.py quakes FILE.csv     with `time` and `magnitude`

Taxi's score is the optimal transport distance of CDiff (arXiv:2310.17800): moving an event costs its shift, and the
mean is over the costs of deleting one. The forecast of each next event is its median wait and its likeliest type.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import hawkesdl

AHEAD, DELETION_COSTS, DAY = 20, np.array([0.05, 0.5, 1, 1.5, 2, 3, 4]), 86_400


def alignment(times: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The least cost of turning one sequence into the other, for each of the deletion costs."""
    row = np.outer(np.arange(len(others) + 1), DELETION_COSTS)
    for time in times:
        above, row = row, row + DELETION_COSTS
        for index, other in enumerate(others):
            row[index + 1] = np.min([row[index + 1], row[index] + DELETION_COSTS, above[index] + abs(time - other)], 0)
    return row[-1]


def distance(forecast: pd.DataFrame, real: pd.DataFrame) -> float:
    by_type = (
        alignment(*(events.loc[events["type"] == label, "time"].to_numpy() for events in (forecast, real)))
        for label in {*forecast["type"], *real["type"]}
    )
    return float(sum(by_type).mean())


def taxi(folder: Path) -> None:
    train, test = (pd.read_parquet(folder / f"{name}.parquet") for name in ("train", "test"))
    fitted = hawkesdl.fit(train, method="likelihood", holdout=0, overrides={"table.window_end": "last_event"})
    later = test.groupby("window").cumcount(ascending=False) < AHEAD
    result = hawkesdl.forecast(fitted, test[~later], horizon=12, paths=100, overrides={"forecast.next_events": AHEAD})
    following = result.tables["next_events"].eval("time = origin + wait_q50").groupby("window")
    distances = [distance(following.get_group(label), real) for label, real in test[later].groupby("window")]
    print(f"{fitted.metrics['learner']}: {np.mean(distances):.2f} over {len(distances)} sequences")


def quakes(file: Path) -> None:
    events = pd.read_csv(file)[["time", "magnitude"]].rename(columns={"magnitude": "outcome_magnitude"})
    etas = {"learner": "hawkes", "overrides": {"history.weights": {"outcome_magnitude": "exp"}}}
    for name, settings in {"Default": {"method": "likelihood"}, "ETAS": etas}.items():
        scores = hawkesdl.forecast(hawkesdl.fit(events, **settings), horizon=DAY, every=DAY).tables["backtest"]
        print(name, scores.drop(columns="horizon").round(4).to_string(index=False), sep="\n")


if __name__ == "__main__":
    {"taxi": taxi, "quakes": quakes}[sys.argv[1]](Path(sys.argv[2]))
