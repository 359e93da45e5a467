"""Time-rescaled residuals. Under the right model, the integrals of a type's rate between its events are independent
and exponential with mean 1. Windows are laid end to end, so that no wait is cut short.
"""

from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.scores.probabilities import class_label
from hawkesdl.scores.timing import Rates

LAGS = 20
_QUANTILES = 200
_LEAST = 5


def rescaled_waits(rates: Rates, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The residuals of each type that has a few."""
    elapsed, tick = rates.expected.cumsum(0), rates.span.events.observed.tick
    waits = {}
    for position, label in enumerate(rates.probabilities.classes.types):
        rows = np.flatnonzero(rates.types == position)
        # An event came at any time in its tick. Otherwise a coarse clock alone would fail the test.
        earlier = tick * np.exp(rates.log_rates[rows, position]) * rng.random(len(rows))
        if len(rows) >= _LEAST:
            waits[str(label)] = np.diff(np.sort(elapsed[rows, position] - earlier).clip(0), prepend=0)
    return waits


def residual_tests(waits: dict[str, np.ndarray]) -> dict[str, Any]:
    """Kolmogorov and Smirnov's test of their law, and Ljung and Box's of their independence: pooled, and by type."""
    if not waits:
        return {}
    by_type = {label: _tests([residuals]) for label, residuals in waits.items()}
    return _tests(list(waits.values())) | {"residuals_by_type": by_type}


def residual_tables(waits: dict[str, np.ndarray]) -> dict[str, pd.DataFrame]:
    quantiles, correlations = [], []
    for label, residuals in waits.items():
        # Evenly spread along the exponential law's axis, up to the largest residual.
        shares = -np.expm1(-np.linspace(0, np.log(2 * len(residuals)), _QUANTILES))
        ranks = np.unique((shares * len(residuals)).astype(int))
        points = {"expected": -np.log1p(-(ranks + 0.5) / len(residuals)), "observed": np.sort(residuals)[ranks]}
        quantiles.append(pd.DataFrame({"curve": class_label(label), **points, "residuals": len(residuals)}))
        values = _autocorrelations([residuals])
        points = {"lag": 1 + np.arange(len(values)), "autocorrelation": values}
        correlations.append(pd.DataFrame({"curve": class_label(label), **points, "residuals": len(residuals)}))
    tables = {"residual_qq": quantiles, "residual_autocorrelation": correlations}
    return {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items() if parts}


def _tests(series: list[np.ndarray]) -> dict[str, float]:
    from scipy.special import chdtrc, kolmogorov

    shares = np.sort(-np.expm1(-np.concatenate(series)))
    size, correlations = len(shares), _autocorrelations(series)
    distance = np.abs(shares - (np.arange(size) + 0.5) / size).max() + 0.5 / size
    ljung_box = size * (size + 2) * np.sum(correlations**2 / (size - 1 - np.arange(len(correlations))))
    return {
        "ks_statistic": float(distance),
        "ks_p_value": float(kolmogorov(distance * (size**0.5 + 0.12 + 0.11 / size**0.5))),  # Stephens's correction
        "residual_autocorrelation": float(correlations[0]),
        "ljung_box_p_value": float(chdtrc(len(correlations), ljung_box)),
    }


def _autocorrelations(series: list[np.ndarray]) -> np.ndarray:
    """Of 1 - exp(-residual), which one long wait cannot dominate. No pair spans two series."""
    uniform = [-np.expm1(-residuals) for residuals in series]
    centred, lags = [values - values.mean() for values in uniform], min(LAGS, max(map(len, series)) // 4)
    sums = np.array([sum(part[lag:] @ part[: max(0, len(part) - lag)] for part in centred) for lag in range(lags + 1)])
    return sums[1:] / max(sums[0], 1e-300)
