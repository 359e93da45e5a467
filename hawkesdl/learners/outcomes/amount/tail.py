"""The far tail of an amount. It sets the mean, but the likelihood hardly sees it, and often leaves it too heavy."""

from bisect import bisect_left

import numpy as np
import torch

from hawkesdl.learners.outcomes.amount.mixture import Mixture, average_mean

_KNEE_LEVEL = 0.99
_TAPERS = (0.0, *np.geomspace(0.04, 2, 14).tolist())
_SAMPLE = 6000  # events, whose means are compared
_MEAN_TOLERANCE = 0.02  # of the mean, beside one standard error: under a heavy tail, most samples fall short
_MOST_LOSS, _MOST_LOSS_PER_EVENT = 2, 0.001  # in nats


def with_fitted_tail(mixture: Mixture, values: np.ndarray, parameters: np.ndarray, spikes: np.ndarray) -> Mixture:
    """With the least taper under which the fitted means agree with the values, as far as their likelihood allows.

    parameters: of each event, or NaN. Values of either sign get no taper, as one light tail would move their mean.
    """
    knee = float(np.quantile(values, _KNEE_LEVEL))
    if mixture.scale.kind == "asinh" or knee <= mixture.scale.edge:
        return mixture
    rows = np.flatnonzero(~np.isnan(parameters[:, 0]))
    sample, far = rows[:: 1 + len(rows) // _SAMPLE], rows[values[rows] + max(mixture.lots) >= knee]
    most_mean = (1 + _MEAN_TOLERANCE) * values[sample].mean() + values[sample].std() / np.sqrt(len(sample))

    def tapered(taper: float) -> Mixture:
        return mixture.model_copy(update={"scale": mixture.scale.with_taper(knee, taper)})

    def agrees(taper: float) -> bool:
        return average_mean(tapered(taper), parameters[sample].astype(float), spikes[sample]) <= most_mean

    def log_likelihood(taper: float) -> float:
        targets = torch.tensor(tapered(taper).targets(values[far], spikes[far]))
        return float(tapered(taper).log_densities(torch.tensor(parameters[far]).double(), targets).sum())

    if agrees(0):
        return mixture
    least_likelihood = log_likelihood(0) - _MOST_LOSS - _MOST_LOSS_PER_EVENT * len(rows)
    allowed = [taper for taper in _TAPERS if log_likelihood(taper) >= least_likelihood]
    return tapered(allowed[bisect_left(allowed[:-1], True, key=agrees)])
