"""How an amount was recorded: to what step, in which round lots, and at which favourite values."""

import numpy as np

_MOST_DECIMALS = 15
_LOTS = (2, 4, 5, 10, 20, 25, 50, *(digit * 10**power for power in range(2, 9) for digit in (1, 5)))  # in steps
_MOST_LOTS, _MOST_ATOMS = 2, 24
_LEAST_GAIN, _LEAST_SHARE = 8, 0.002  # in nats, and of the events: what a lot or an atom must be worth


def resolution_of(values: np.ndarray) -> float:
    """The largest decimal step of which every value is a multiple, or 0 if there is none."""
    distinct = np.unique(values)
    with np.errstate(over="ignore"):
        was_single = (distinct.astype(np.float32) == distinct).all()
    for decimals in range(_MOST_DECIMALS + 1):
        steps = distinct * 10.0**decimals
        tolerances = 1e-5 + np.abs(steps) * np.finfo(np.float32 if was_single and decimals else float).eps
        if tolerances.max() > 0.2:
            break
        whole = np.rint(steps)
        if (np.abs(steps - whole) <= tolerances).all() and whole.any():
            return float(np.gcd.reduce(whole.astype(np.int64))) / 10.0**decimals
    return 0.0


def round_lots(values: np.ndarray, resolution: float) -> list[float]:
    """Steps whose multiples come more often than their neighbours, such as 100 shares."""
    steps, lots = np.rint(values[values != 0] / (resolution or np.inf)), list[float]()
    while resolution and len(steps) and len(lots) < _MOST_LOTS:
        gains = [_gain(int((steps % lot == 0).sum()), len(steps), 1 / lot) for lot in _LOTS]
        if max(gains) < _LEAST_GAIN + _LEAST_SHARE * len(values):
            break
        lot = _LOTS[int(np.argmax(gains))]
        steps = steps[steps % lot != 0]
        lots.append(lot * resolution)
    return lots


def atoms_of(values: np.ndarray, resolution: float, lots: list[float]) -> list[float]:
    """The values that stand out from their neighbours. A run of repeats counts once, unless it is of 0."""
    fresh = np.append(True, np.diff(values) != 0) | (values == 0)
    distinct, counts = np.unique(
        np.rint(values[fresh] / resolution) if resolution else values[fresh], return_counts=True
    )
    nearby = np.zeros(len(distinct))
    for lot in sorted(round(lot / resolution) for lot in (resolution, *lots) if resolution):
        sides = [
            np.interp(distinct + side, distinct, counts) * np.isin(distinct + side, distinct) for side in (-lot, lot)
        ]
        nearby = np.where(distinct % lot == 0, np.maximum(*sides), nearby)
    excess = np.where(counts > 1.3 * nearby + 3 * np.sqrt(nearby), counts - nearby, 0)
    best = np.argsort(-excess, kind="stable")[:_MOST_ATOMS]
    atoms = distinct[best[excess[best] >= 4 + _LEAST_SHARE * len(values)]] * (resolution or 1)
    # On a continuous scale, 0 is the edge of the positive values, and has no density.
    return np.unique([*atoms, *([0.0] if values.min() == 0 and not resolution else [])]).round(_MOST_DECIMALS).tolist()


def stands_out(hits: int, trials: int, chance: float) -> bool:
    """Whether something came clearly more often than by chance."""
    return _gain(hits, trials, chance) > _LEAST_GAIN + _LEAST_SHARE * trials


def _gain(hits: int, trials: int, chance: float) -> float:
    """The log-likelihood that the observed share gains over a smaller `chance`."""
    share = min(hits / max(trials, 1), 1 - 1e-12)
    if share <= chance:
        return 0.0
    return trials * (share * np.log(share / chance) + (1 - share) * np.log((1 - share) / (1 - chance)))
