"""`fit --from` beside a fresh fit, on real orders cut into yesterday, today and tomorrow: 40%, 30% and 30%.

python benchmarks/refitting.py 'data/AMZN_*' 'data/BTCUSDT-*'     one pattern of vendor files per instrument
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import hawkesdl
from hawkesdl.events.split import HeldOut, before, cut_at

SEEDS = range(2)


def timeless(covariates: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in covariates if name != "time_of_day")


def measured(events: object, tomorrow: HeldOut, starts: list[hawkesdl.Fit | None]) -> str:
    """The mean log loss on tomorrow's orders, and the mean CPU seconds."""
    later, results = tomorrow.events.frame, []
    for seed, start in zip(SEEDS, starts, strict=True):
        clock = time.process_time()
        fitted = hawkesdl.fit(events, start=start, holdout=0, seed=seed)
        seconds = time.process_time() - clock
        given = fitted.predict(later).to_numpy()[np.arange(len(later)), fitted.model.classes.codes(later)]
        results.append((-np.log(given).mean(), seconds))
    return "{:.3f} / {:.2f}".format(*np.mean(results, 0))


print("| Instrument | Today: fresh | Today: `--from` | Both days: fresh | Both days: `--from` |\n|---|--:|--:|--:|--:|")
for pattern in map(Path, sys.argv[1:]):
    orders = hawkesdl.ingest(sorted(pattern.parent.glob(pattern.name)))
    # Real days share their hours, but these parts do not, and a covariate outside its range would force a fresh fit.
    orders = replace(orders, mark_covariates=timeless(orders.mark_covariates))
    orders = replace(orders, type_covariates=timeless(orders.type_covariates))
    first, second = cut_at(orders, 0.4), cut_at(orders, 0.7)
    earlier = [hawkesdl.fit(before(orders, first), holdout=0, seed=seed) for seed in SEEDS]
    today, tomorrow = HeldOut.between(orders, first, second).events, HeldOut.between(orders, second)
    cells = [
        measured(events, tomorrow, starts)
        for events in (today, before(orders, second))
        for starts in ([None] * len(SEEDS), earlier)
    ]
    print(f"| {orders.facts['symbol']} | {' | '.join(cells)} |", flush=True)
