"""Held-out log loss of the default fit, its parts and its peers on real orders, as a mean over seeds and splits.

python benchmarks/markets.py 'data/AMZN_*' 'data/BTCUSDT-*'     one pattern of vendor files per instrument

The last 30%, and then the last 20%, are held out. In brackets is the loss on orders over 1 ms after the one before.
"""

import argparse
from pathlib import Path

import numpy as np
from peers import fit_peer

import hawkesdl
from hawkesdl.events.chunks.source import Source
from hawkesdl.scores.fold_scores import separated

HOLDOUTS = 0.3, 0.2
PEERS = "tuned", "linear"


def losses(orders, fitter: str, holdout: float, seeds: int) -> np.ndarray:
    """Of all the held-out orders, and of the separated ones. A peer is shown at the better of the two methods."""
    cut = Source.of(orders).training_cut(holdout)
    early, late, apart = orders.frame[:cut], orders.frame[cut:], separated(orders, 0.001)[cut:]

    def scored(probabilities: np.ndarray) -> tuple[float, float]:
        loss = -np.log(probabilities[np.arange(len(late)), 2 * late["type"] + late["mark"]])
        return loss.mean(), loss[apart].mean()

    if fitter in PEERS:
        names = list(orders.type_covariates), list(orders.mark_covariates)
        return np.array(min(scored(fit_peer(fitter, way, early, *names)(late)) for way in ("one-step", "two-step")))
    fits = (hawkesdl.fit(orders, learner=fitter, holdout=holdout, seed=seed) for seed in range(seeds))
    return np.mean([scored(fitted.predict(orders).to_numpy()[cut:]) for fitted in fits], 0)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("patterns", nargs="+", type=Path)
parser.add_argument("--fitters", default="auto,network,recurrent,tuned,linear", type=lambda names: names.split(","))
parser.add_argument("--seeds", default=3, type=int)
asked = parser.parse_args()

print(f"| Instrument | Orders | {' | '.join(asked.fitters)} |\n|---|--:|{'--:|' * len(asked.fitters)}")
for pattern in asked.patterns:
    orders = hawkesdl.ingest(sorted(pattern.parent.glob(pattern.name)))
    means = (np.mean([losses(orders, name, share, asked.seeds) for share in HOLDOUTS], 0) for name in asked.fitters)
    cells = " | ".join(f"{loss:.3f} ({apart:.3f})" for loss, apart in means)
    print(f"| {orders.facts['symbol']} | {len(orders):,} | {cells} |", flush=True)
