"""Whether forecasts of market orders follow the level of activity: a backtest beside a trailing rate.

python benchmarks/levels.py 'data/AMZN_*' 'data/BTCUSDT-*' --keep ingests     a pattern of vendor files per instrument

A horizon is scored if the held-out part is at least twice as long, and has margins if it is ten times as long.
"""

import argparse
import hashlib
from pathlib import Path

import pandas as pd

import hawkesdl

HORIZONS, LEAST_STRETCHES, ORIGINS_PER_HORIZON = (1, 10, 60, 600), 2, 4
COLUMNS = (
    *("Instrument", "Learner", "Horizon (s)", "Origins", "Expected / observed", "Inside 90%", "CRPS"),
    *("Trailing: CRPS", "Expected / observed", "Inside 90%", "CRPS / trailing"),
)


def orders_of(pattern: Path, keep: Path | None):
    files = sorted(pattern.parent.glob(pattern.name))
    folder = keep and keep / hashlib.sha256(str([file.resolve() for file in files]).encode()).hexdigest()[:12]
    if folder and folder.exists():
        return folder
    orders = hawkesdl.ingest(files, overrides={"ingest.states": True}, out=folder)
    return folder or orders


def figures(scores: pd.DataFrame) -> list[str]:
    model, trailing = (scores[scores["model"] == name].set_index("score") for name in ("model", "trailing"))
    crps, its_crps = model.loc["crps", "value"], trailing.loc["crps", "value"]
    return [
        str(model.loc["crps", "forecasts"] // 2),  # buys and sells
        with_margin(*model.loc["mean_ratio", ["value", "margin"]]),
        with_margin(*model.loc["coverage", ["value", "margin"]]),
        f"{crps:.4g}",
        f"{its_crps:.4g}",
        *(f"{trailing.loc[score, 'value']:.2f}" for score in ("mean_ratio", "coverage")),
        with_margin(crps / its_crps, trailing.loc["crps", "excess_margin"] / its_crps),
    ]


def with_margin(value: float, margin: float) -> str:
    return f"{value:.2f}" + ("" if pd.isna(margin) else f" ± {margin:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="+", type=Path)
    parser.add_argument("--keep", type=Path, help="A folder in which to keep the ingests for later calls.")
    parser.add_argument("--learner")
    parser.add_argument("--horizons", type=float, nargs="+", default=HORIZONS)
    parser.add_argument("--origins", type=int, default=1500, help="The most for one horizon.")
    parser.add_argument("--paths", type=int, default=200)
    options = parser.parse_args()
    print(f"| {' | '.join(COLUMNS)} |\n|---|---|{'--:|' * (len(COLUMNS) - 2)}")
    for pattern in options.patterns:
        fitted = hawkesdl.fit(orders_of(pattern, options.keep), method="mixed", learner=options.learner)
        held_out = fitted.holdout.context
        for horizon in options.horizons:
            if held_out.duration < LEAST_STRETCHES * horizon:
                continue
            every = max(horizon / ORIGINS_PER_HORIZON, held_out.duration / options.origins)
            result = hawkesdl.forecast(
                fitted, horizon=horizon, every=every, paths=options.paths, overrides={"forecast.rivals": False}
            )
            names = str(held_out.facts["symbol"]), fitted.metrics["learner"], f"{horizon:g}"
            print(f"| {' | '.join([*names, *figures(result.tables['backtest'])])} |", flush=True)


if __name__ == "__main__":
    main()
