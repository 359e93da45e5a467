"""The order book simulator beside the truth, two rivals and real markets.

python benchmarks/book.py truth
python benchmarks/book.py realism|day|moves FILE...   (add --folder DIR to keep the fits for the next call)
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import queue_reactive

import hawkesdl
from hawkesdl.events.split import HeldOut, before
from hawkesdl.markets.top import donors, realism
from hawkesdl.markets.top.names import QUEUE_REACTIVE

QUEUES = list(QUEUE_REACTIVE)
MODELS = {
    "hawkesdl": {"method": "mixed"},
    "queue-reactive": {"method": "mixed", "learner": "network", "type_covariates": QUEUES, "mark_covariates": QUEUES},
    "hawkes": {"learner": "hawkes"},
}


def kept(path, make):
    return hawkesdl.load(path) if path.exists() else make(path)


def fitted(events, folder, name="hawkesdl"):
    return kept(folder / name, lambda out: hawkesdl.fit(events, **MODELS[name], out=out))


def mean_span(events):
    return events.duration / len(events.windows)


def truth(events, folder):
    """Errors of the rates at held-out events, and of the chances at held-out origins."""
    fit = fitted(events, folder)
    rows = events.frame.tail(len(fit.holdout))
    queues = np.rint(np.exp(rows[["log_ask_queue", "log_bid_queue"]].to_numpy(float)) / queue_reactive.LOT)
    true = np.array(list(map(queue_reactive.rates, rows["spread"], queues)))
    true[:, 2:4] += true[:, 6:]
    rates = fit.predict(events.frame).tail(len(rows))[[f"rate_{name}" for name in queue_reactive.TYPES]]
    errors = rates / true[:, :6] - 1
    print(fit.metrics["learner"], f"on {fit.metrics['events']:,} events. Relative errors of the rates:")
    by_book = errors.groupby([*queues.T, rows["spread"]]).transform("mean")
    sizes = {"mean absolute": errors.abs().mean(), "root mean square": np.sqrt((errors**2).mean())}
    print(pd.DataFrame(sizes | {"of each book's mean": np.sqrt((by_book**2).mean())}).round(4))

    prices = hawkesdl.forecast(fit, horizon=10, at=rows["time"].iloc[:: len(rows) // 25], paths=4000).tables["prices"]
    books = pd.merge_asof(prices[["origin"]], hawkesdl.best_quotes(events), left_on="origin", right_on="time")
    spreads, lots = np.rint(100 * (books["ask"] - books["bid"])), books[["ask_size", "bid_size"]] // queue_reactive.LOT
    chances = np.array(
        [queue_reactive.chances(*book, 10, 4000) for book in zip(spreads, lots.to_numpy().tolist(), strict=True)]
    )
    for name, true in zip(("p_up", "p_fill_bid"), chances.T, strict=True):
        error, noise = np.sqrt(np.mean((prices[name] - true) ** 2)), np.sqrt(np.mean(2 * true * (1 - true) / 4000))
        print(f"{name}: from {true.min():.2f} to {true.max():.2f}, error {error:.4f}, noise of the paths {noise:.4f}")


def by_class_alone(training, tick, candidates=donors._candidates):
    """The classical simulators draw sizes, moves and new queues from each class's own distribution."""
    codes, covariates, rows = candidates(training, tick)
    rows["rank"] = 0
    return codes, 0 * covariates, rows


def beside_rivals(events, folder):
    """Distances to the training events, with that between their two halves as a floor."""
    cut, table = fitted(events, folder).metrics["events"], {}
    real = realism.traits(before(events, cut))

    def distances(one, other):
        found = realism.distances(realism.side_by_side(one, realism.traits(other)))
        return found | {"median": np.median(list(found.values()))}

    def simulated(fit):
        return hawkesdl.simulate(fit=fit, horizon=mean_span(events), windows=2)

    for name in MODELS:
        fit = fitted(events, folder, name)
        likelihood = {"held-out log-likelihood": hawkesdl.evaluate(fit).metrics["log_likelihood_per_event"]}
        if name == "hawkesdl":
            table[name] = distances(real, simulated(fit)) | likelihood
        else:
            with mock.patch.object(donors, "_candidates", by_class_alone):
                table[name] = distances(real, simulated(fit)) | likelihood
            table[f"{name} with our outcomes"] = distances(real, simulated(fit))
        print(pd.DataFrame(table).round(3).to_string(), file=sys.stderr)
    table["two real halves"] = distances(
        realism.traits(before(events, cut // 2)), HeldOut.between(events, cut // 2, cut).events
    )
    print(pd.DataFrame(table).round(3).to_string())


def summary(events):
    book, traits = hawkesdl.best_quotes(events).assign(time=events.frame["time"]), realism.traits(events)
    holds = -book.groupby("window")["time"].diff(-1).fillna(0)
    spread = np.average(book["ask"] - book["bid"], weights=holds) / events.facts["tick_size"]
    scales = traits[traits["trait"] == realism.VOLATILITY].set_index("at")["value"]
    volatilities = {f"volatility at {scale} s": scales[scale] for scale in (1, 10, 60)}
    of_returns = traits[traits["trait"].isin([realism.TAILS, realism.CLUSTERING])]
    shapes = {f"{row.trait.lower()} at {row.at:g} s": row.value for row in of_returns.itertuples()}
    return {"events per second": len(events) / events.duration, "mean spread": spread} | volatilities | shapes


def day(events, folder, days):
    """Whole commands are timed, from process start."""
    fit, table = fitted(events, folder), {"real": summary(events)}
    print(f"fit: {fit.metrics['seconds']:.1f} s for the {fit.metrics['learner']} learner alone")
    for windows in (1, days):
        with tempfile.TemporaryDirectory() as scratch:
            options = ["--horizon", str(mean_span(events)), "--windows", str(windows), "--out", f"{scratch}/days"]
            clock = time.perf_counter()
            command = [sys.executable, "-m", "hawkesdl", "simulate", "--from", str(fit.run.path), *options]
            subprocess.run(command, check=True, capture_output=True)
            print(f"simulate {windows}: {time.perf_counter() - clock:.1f} s", flush=True)
            table[f"{windows} simulated"] = summary(hawkesdl.load(f"{scratch}/days"))
    print(pd.DataFrame(table).round(3).to_string())


def moves(events, folder, origins, paths):
    """The logistic regression is fitted at times spread evenly over the training events, as the origins are."""
    from sklearn.linear_model import LogisticRegression

    fit = fitted(events, folder)
    every = (events.duration - fit.metrics["duration"]) / origins
    prices = hawkesdl.forecast(fit, horizon=every / 100, every=every, paths=paths, overrides={"forecast.rivals": False})
    prices = prices.tables["prices"].dropna(subset="observed_up")
    book = hawkesdl.best_quotes(events).assign(time=events.frame["time"])
    book["imbalance"] = (book["bid_size"] - book["ask_size"]) / (book["bid_size"] + book["ask_size"])
    steps = (book["bid"] + book["ask"]).groupby(book["window"]).diff(-1).round(9)
    book["up"] = (steps < 0).where(steps.abs() > 0).astype(float).groupby(book["window"]).bfill()
    book["holds"] = -book.groupby("window")["time"].diff(-1)
    training = book.head(fit.metrics["events"]).dropna()
    weights = training["holds"] / training["holds"].mean()
    logistic = LogisticRegression().fit(training[["imbalance"]], training["up"], sample_weight=weights)
    rows = pd.merge_asof(
        prices.sort_values("origin"), book.sort_values("time"), left_on="origin", right_on="time", by="window"
    )
    chances = {"hawkesdl": rows["p_up"], "logistic": logistic.predict_proba(rows[["imbalance"]])[:, 1]}
    losses = pd.DataFrame(chances).where(rows["observed_up"] > 0, lambda up: 1 - up, axis=0).map(lambda p: -np.log(p))
    gains = (losses["logistic"] - losses["hawkesdl"]).groupby(np.arange(len(rows)) * 20 // len(rows)).mean()
    print(f"{len(rows)} origins, log loss: {losses.mean().round(4).to_dict()}, gap's standard error {gains.sem():.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["truth", "realism", "day", "moves"])
    parser.add_argument("files", nargs="*")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--days", type=int, default=100)
    parser.add_argument("--origins", type=int, default=1000)
    parser.add_argument("--paths", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        files = options.files or queue_reactive.write_day(Path(scratch), 23_400)
        events = kept(folder / "events", lambda out: hawkesdl.ingest(files, events="book", out=out))
        if options.measure == "day":
            day(events, folder, options.days)
        elif options.measure == "moves":
            moves(events, folder, options.origins, options.paths)
        else:
            {"truth": truth, "realism": beside_rivals}[options.measure](events, folder)


if __name__ == "__main__":
    main()
