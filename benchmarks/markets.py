"""Held-out log loss of the default fit and its peers on real orders: the first 70% train, the rest are scored.

python benchmarks/markets.py 'data/AMZN_*' 'data/BTCUSDT-*'     one pattern of vendor files per instrument

In brackets is the loss on the orders that come over 1 ms after the last.
"""

import sys
from pathlib import Path

import numpy as np
from peers import fit_peer

import hawkesdl
from hawkesdl.events.chunks.source import Source
from hawkesdl.scores.fold_scores import separated

print("| Instrument | Orders | hawkesdl | Basic covariates | LightGBM, tuned | Logistic regression |")
print("|---|--:|--:|--:|--:|--:|")
for pattern in map(Path, sys.argv[1:]):
    files = sorted(pattern.parent.glob(pattern.name))
    orders, basic = (hawkesdl.ingest(files, overrides={"ingest.covariates": kind}) for kind in ("all", "basic"))
    cut, names = Source.of(orders).training_cut(0.3), (list(orders.type_covariates), list(orders.mark_covariates))
    early, late, apart = orders.frame[:cut], orders.frame[cut:], separated(orders, 0.001)[cut:]
    happened = np.arange(len(late)), (2 * late["type"] + late["mark"]).to_numpy()
    rivals = [[hawkesdl.fit(events, holdout=0.3).predict(events.frame[cut:]).to_numpy()] for events in (orders, basic)]
    # Each peer is shown at the better of the two methods.
    rivals += [
        [fit_peer(peer, method, early, *names)(late) for method in ("one-step", "two-step")]
        for peer in ("tuned", "linear")
    ]
    losses = [min((-np.log(probabilities[happened]) for probabilities in rival), key=np.mean) for rival in rivals]
    cells = " | ".join(f"{loss.mean():.3f} ({loss[apart].mean():.3f})" for loss in losses)
    print(f"| {orders.facts['symbol']} | {len(orders):,} | {cells} |", flush=True)
