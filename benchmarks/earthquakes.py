"""When and where the next earthquake comes, in nats per event, with time in days and places in km.

python benchmarks/earthquakes.py san-jacinto-earthquakes.csv [--first 2016-01-01] [--stop 2018-01-01] [--seeds 0,1,2]

The catalogue has `time`, `magnitude`, and `x` and `y` in km. The fit reads the events before `--first`, and the rest
are scored, as in EarthquakeNPP (arXiv:2410.08226). There ETAS has 1.133 for the time and -5.398 for the place.
"""

import argparse
import math
import time

import pandas as pd

import hawkesdl


def measure(events: pd.DataFrame, first: str, seed: int, overrides: list[str]) -> dict[str, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    fitted = hawkesdl.fit(
        events,
        method="likelihood",
        history=True,
        place=["outcome_x", "outcome_y"],
        holdout=first,
        seed=seed,
        overrides=overrides,
    )
    seconds = {"Seconds to fit": time.perf_counter() - wall, "CPU seconds": time.process_time() - cpu}
    metrics = hawkesdl.evaluate(fitted).metrics
    when, where = metrics["log_likelihood_per_event"] + math.log(86_400), metrics["place_log_likelihood_per_event"]
    scores = {"Time": when, "Place": where, "Both": when + where}
    return scores | {"Calibration error": metrics["place_calibration_error"]} | seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("catalogue")
    parser.add_argument("--first", default="2016-01-01")
    parser.add_argument("--stop", default="2018-01-01")
    parser.add_argument("--seeds", default="0,1,2")
    parser.add_argument("--set", action="append", default=[], help="such as model.level=constant")
    arguments = parser.parse_args()
    catalogue = pd.read_csv(arguments.catalogue, index_col="time")[["magnitude", "x", "y"]]
    events = catalogue[catalogue.index < arguments.stop].add_prefix("outcome_").reset_index()
    rows = {seed: measure(events, arguments.first, int(seed), arguments.set) for seed in arguments.seeds.split(",")}
    table = pd.DataFrame(rows).T
    print(pd.concat([table, table.mean().to_frame("Mean").T]).round(3).to_string())
