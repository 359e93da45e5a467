"""Held-out log loss of orders' sizes over 16 bins, beside tuned LightGBM: the first 70% train, the rest are scored.

python benchmarks/sizes.py 'data/AMZN_*' 'data/BTCUSDT-*'     one pattern of vendor files per instrument

The bins' edges are quantiles of the training sizes, so a common size merges several. LightGBM reads all of the
ingest's covariates, with the order's side and mark.
"""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from peers import tuned

import hawkesdl
from hawkesdl.events.chunks.source import Source
from hawkesdl.models.forward.replay import replayed

SIZE, BINS = "outcome_size", 16

print("| Instrument | Orders | Bins | hawkesdl | LightGBM, tuned | Constant | CPU seconds of the fit |")
print("|---|--:|--:|--:|--:|--:|--:|")
for pattern in map(Path, sys.argv[1:]):
    orders = hawkesdl.ingest(sorted(pattern.parent.glob(pattern.name)))
    frame, cut = orders.frame, Source.of(orders).training_cut(0.3)
    edges = np.unique(np.quantile(frame[SIZE][:cut], np.arange(1, BINS) / BINS, method="inverted_cdf"))
    bins, late = np.searchsorted(edges, frame[SIZE]), np.arange(cut, len(frame))

    clock = time.process_time()
    (head,) = hawkesdl.fit(orders, amounts=[SIZE], holdout=0.3).joint.heads
    seconds, up_to = time.process_time() - clock, head.chances_up_to(partial(replayed, head, frame, late), edges)
    inputs = frame[list(dict.fromkeys([*orders.type_covariates, *orders.mark_covariates, "type", "mark"]))]
    inputs = inputs.to_numpy(float)
    rivals = [
        np.diff(up_to, prepend=0, append=1),
        tuned(inputs[:cut], bins[:cut])(inputs[cut:]),
        np.tile(np.bincount(bins[:cut]) / cut, (len(late), 1)),
    ]
    cells = " | ".join(f"{-np.log(chances[late - cut, bins[late]]).mean():.3f}" for chances in rivals)
    print(f"| {orders.facts['symbol']} | {len(frame):,} | {len(edges) + 1} | {cells} | {seconds:.0f} |", flush=True)
