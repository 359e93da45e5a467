"""Held-out R squared of the mid-price's move, beside tuned LightGBM: the first 70% train, the rest are scored.

python benchmarks/moves.py 'data/AMZN_*' 'data/BTCUSDT-*'     one pattern of vendor files per instrument

LightGBM reads all of the ingest's covariates. The move is predicted twice: given the order's side and mark, which
is the adverse selection, and without them, which is the signal. With --early, the last 30% are left out beforehand.
"""

import argparse
from pathlib import Path

import numpy as np
from peers import tuned_mean

import hawkesdl
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.split import before
from hawkesdl.models.forward.replay import replayed

parser = argparse.ArgumentParser()
parser.add_argument("patterns", nargs="+", type=Path)
parser.add_argument("--early", action="store_true")
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()

print("| Instrument | Horizon | Given the class | LightGBM, tuned | Without it | LightGBM, tuned |")
print("|---|--:|--:|--:|--:|--:|")
for pattern in arguments.patterns:
    orders = hawkesdl.ingest(sorted(pattern.parent.glob(pattern.name)), moves=[1, 10])
    if arguments.early:
        orders = before(orders, Source.of(orders).training_cut(0.3))
    frame, cut, horizons = orders.frame, Source.of(orders).training_cut(0.3), orders.facts["known_after"]
    names = list(dict.fromkeys([*orders.type_covariates, *orders.mark_covariates]))
    for head in hawkesdl.fit(orders, amounts=list(horizons), holdout=0.3, seed=arguments.seed).joint.heads:
        moves, horizon = frame[head.label].to_numpy(), horizons[head.label]
        known = np.flatnonzero(~np.isnan(moves))
        past_cut = (frame["window"] == frame["window"][cut - 1]) & (frame["time"] + horizon > frame["time"][cut - 1])
        early, late = known[(known < cut) & ~past_cut.to_numpy()[known]], known[known >= cut]

        def without_class(past, event, head=head):
            unknown = len(head.reads.codes_among(head.reads.classes)) - 1
            return head.summarise(past, event._replace(code=0 * event.code + unknown))

        means = []
        for summarise, labels in ((head.summarise, ["type", "mark"]), (without_class, [])):
            inputs = frame[names + labels].to_numpy(float)
            means.append(replayed(head, frame, late, summarise)[:, 0])
            means.append(tuned_mean(inputs[early], moves[early])(inputs[late]))
        cells = " | ".join(f"{1 - np.mean((moves[late] - mean) ** 2) / moves[late].var():.4f}" for mean in means)
        print(f"| {orders.facts['symbol']} | {horizon:g} s | {cells} |", flush=True)
