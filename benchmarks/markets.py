"""Held-out log loss of the default fit and its peers on real orders: the first 70% train, the rest are scored.

python benchmarks/markets.py 'data/AMZN_*' 'data/BTCUSDT-*'     one pattern of vendor files an instrument
"""

import sys
from pathlib import Path

import numpy as np
from peers import fit_peer

import hawkesdl
from hawkesdl.events.split import training_cut

print("| Instrument | Orders | hawkesdl | LightGBM | Logistic regression |\n|---|--:|--:|--:|--:|")
for pattern in map(Path, sys.argv[1:]):
    orders = hawkesdl.ingest(sorted(pattern.parent.glob(pattern.name)))
    cut, names = training_cut(orders, 0.3), list(orders.type_covariates)
    early, late = orders.frame[:cut], orders.frame[cut:]
    happened = np.arange(len(late)), (2 * late["type"] + late["mark"]).to_numpy()
    rivals = [[hawkesdl.fit(orders, holdout=0.3).predict(late).to_numpy()]]
    # Each peer is shown at the better of the two methods.
    rivals += [
        [fit_peer(peer, method, early, names, names)(late) for method in ("one-step", "two-step")]
        for peer in ("boosted", "linear")
    ]
    losses = [min(-np.log(probabilities[happened]).mean() for probabilities in rival) for rival in rivals]
    print(
        f"| {orders.facts['symbol']} | {len(orders):,} | {' | '.join(f'{loss:.3f}' for loss in losses)} |", flush=True
    )
