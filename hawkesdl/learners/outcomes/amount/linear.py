"""A mixture whose shift and stretch are linear in a few chosen inputs. It needs far fewer events than a network."""

from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from torch.nn.functional import pad

from hawkesdl.learners.outcomes.amount.mixture import Mixture
from hawkesdl.learners.outcomes.amount.overlap import design_effects, ridge
from hawkesdl.settings import Settings

_SAMPLE = 8000  # events. With more, the network mends what is left
_MOST_TERMS, _MOST_CHOSEN = 600, 24
_FALSE_CHOICE = 0.05  # about the chance that some useless input is chosen
_TILT_PRECISION = 0.1


class LinearFit(Settings):
    """terms: pairs of inputs, whose product is a term. -1 stands for the constant 1.

    slopes: in each term, of the shift, the stretch and the expected score. tilts: of the log weights in that score.
    intercepts: all the parameters, where the terms are 0. optimism: in nats, of a score on the events that it saw.
    """

    intercepts: tuple[float, ...]
    terms: tuple[tuple[int, int], ...] = ()
    slopes: tuple[tuple[float, float, float], ...] = ()
    tilts: tuple[float, ...] = ()
    optimism: float = 0

    def parameters(self, inputs: Any) -> Any:
        """A row for each row of the inputs, which may be traced."""
        if not self.terms:
            return np.tile(self.intercepts, (len(inputs), 1))
        linear = _products(inputs, np.array(self.terms)) @ np.array(self.slopes)
        fixed = np.zeros((len(inputs), len(self.intercepts) - 2 - len(self.tilts)))
        tilted = [linear[:, 2:] * np.array(self.tilts)] if self.tilts else []
        return np.concatenate([linear[:, :2], fixed, *tilted], 1) + np.array(self.intercepts)

    def reads_any(self, inputs: slice) -> bool:
        return any(inputs.start <= factor < inputs.stop for term in self.terms for factor in term)


def fit_linear(
    mixture: Mixture,
    values: np.ndarray,
    inputs: np.ndarray,
    labels: int,
    targets: np.ndarray,
    overlapping: bool,
    hidden: bool = False,
) -> LinearFit:
    """Inputs are of about unit size. The first `labels` tell the class, on which the others' slopes may depend.

    overlapping: the values are measured over a horizon. Then a ridge regression on all the inputs is a term too.
    hidden: some of the class is not known, so components may stand for classes. In either case the weights move too.
    """
    step, width = 1 + len(values) // _SAMPLE, inputs.shape[1]
    factors = range(-1, min(labels, _MOST_TERMS // max(width, 1)))
    terms = np.array([(f, other) for f in factors for other in range(0 if f < 0 else labels, width)], np.intp).reshape(
        -1, 2
    )
    columns, scores = _products(inputs[::step], terms), mixture.scale.scores(values[::step]).clip(-5, 5)
    dense, predictions = ridge(inputs[::step], scores) if overlapping else (np.zeros(width), np.zeros(len(scores)))
    columns = np.column_stack([columns, predictions]) if dense.any() else columns
    slopes = np.zeros((columns.shape[1], 3))
    slopes[:, 0] = _forward_selection(columns, scores - predictions, overlapping)
    if dense.any():
        slopes[-1, 0] += 1
    slopes[:, 2] = slopes[:, 0]
    expected = columns @ slopes[:, 2]
    residuals = scores - expected
    spread = residuals.std() + 1e-6
    slopes[:, 1] = _forward_selection(columns, np.sqrt(np.abs(residuals - np.median(residuals)) / spread), overlapping)
    chosen, spikes = slopes.any(1), (targets.shape[1] - 3 * len(mixture.lots)) // 2
    means, precisions = _prior(mixture, spikes)
    means[:2] = residuals.mean(), np.log(spread / (scores.std() + 1e-6))
    size, tilts = len(means), (len(mixture.lots) + spikes) * (overlapping or hidden)
    means, precisions = np.append(means, np.zeros(tilts)), np.append(precisions, np.full(tilts, _TILT_PRECISION))
    rows, cells, tilting = (torch.tensor(a).float() for a in (columns[:, chosen], targets[::step], expected[:, None]))
    start = slopes[chosen, :2]

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        with torch.inference_mode(False), torch.enable_grad():
            free = torch.tensor(parameters, dtype=torch.float32, requires_grad=True)
            linear = rows.clone() @ (free[len(means) :].view(-1, 2) * torch.tensor(start != 0))
            added = torch.cat([pad(linear, (0, size - 2 - tilts)), tilting.clone() * free[size : len(means)]], 1)
            total = -mixture.log_densities(free[:size] + added, cells.clone()).mean()
            (gradient,) = torch.autograd.grad(total, free)
        pulls = np.append(precisions * (parameters[: len(means)] - means), 0 * start) / len(rows)
        return total.item() + pulls[: len(means)] @ (parameters[: len(means)] - means) / 2, gradient.numpy() + pulls

    options = {"maxiter": 80, "ftol": 1e-6, "maxcor": 30}
    best = minimize(loss, np.append(means, start), jac=True, method="L-BFGS-B", options=options).x
    slopes[chosen, :2] = best[len(means) :].reshape(-1, 2)
    if dense.any():
        slopes[:width] += np.outer(dense, slopes[-1])  # the first terms are the inputs themselves
    kept = np.flatnonzero(slopes[: len(terms)].any(1))
    return LinearFit(
        intercepts=best[:size].tolist(),
        terms=terms[kept].tolist(),
        slopes=slopes[kept].tolist(),
        tilts=best[size : len(means)].tolist(),
        optimism=np.count_nonzero(start) + tilts,
    )


def _products(inputs: Any, terms: np.ndarray) -> Any:
    with_one = np.concatenate([inputs.astype(float), np.ones((len(inputs), 1))], 1)
    return with_one[:, terms[:, 0]] * with_one[:, terms[:, 1]]


def _prior(mixture: Mixture, spikes: int) -> tuple[np.ndarray, np.ndarray]:
    """Its means, which spread the components over the scores, and its precisions."""
    size, pairs = len(mixture.lots), mixture.lots.count(mixture.resolution) // 2
    middles = np.zeros(size)
    middles[: 2 * pairs] = np.repeat([-0.3, 0.3, -0.9, 0.0][:pairs], 2) * (pairs > 1)
    widths = np.full(size, 0.5)
    widths[4 : 2 * pairs] = 0.15  # further components are for sharp features, such as an edge
    widths = np.log(widths / (mixture.widest - widths))
    means = np.array([0, 0, *middles, *widths, *[0] * size, *[-1] * spikes])
    return means, np.array([0.1, 0.1, *[2] * 2 * size, *[0.5] * size, *[0.2] * spikes])


def _forward_selection(inputs: np.ndarray, responses: np.ndarray, overlapping: bool) -> np.ndarray:
    """Least squares on the inputs that gain clearly, taken one at a time. The others' coefficients are 0."""
    count, width = inputs.shape
    centered = np.column_stack([inputs, responses])
    centered -= centered.mean(0)
    products = centered.T @ centered
    effects = design_effects(centered[:, :-1] * centered[:, -1:]) if overlapping else 1
    left, chosen = products.copy(), list[int]()
    while len(chosen) < min(width, _MOST_CHOSEN, count // 10):
        gains = left[-1, :-1] ** 2 / (left.diagonal()[:-1] + 1e-6 * count) / effects
        best = int(gains.argmax())
        if gains[best] <= 2 * np.log(width / _FALSE_CHOICE) * (left[-1, -1] - gains[best] + 1e-9) / count:
            break
        chosen.append(best)
        left -= np.outer(left[best], left[best]) / left[best, best]
    coefficients = np.zeros(width)
    coefficients[chosen] = np.linalg.solve(products[np.ix_(chosen, chosen)], products[chosen, -1])
    return coefficients
