"""A mixture whose shift and stretch are linear in a few chosen inputs. It needs far fewer events than a network."""

from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import pad

from hawkesdl.learners.outcomes.amount.mixture import Mixture
from hawkesdl.settings import Settings

_SAMPLE = 8000  # events. With more, the network mends what is left
_MOST_TERMS, _MOST_CHOSEN = 600, 24
_FALSE_CHOICE = 0.05  # about the chance that some useless input is chosen


class LinearFit(Settings):
    """terms: pairs of inputs, whose product is a term. -1 stands for the constant 1.

    slopes: of the shift and of the stretch in each term. intercepts: all the parameters, where the terms are 0.
    """

    intercepts: tuple[float, ...]
    terms: tuple[tuple[int, int], ...] = ()
    slopes: tuple[tuple[float, float], ...] = ()

    def added(self, inputs: Any) -> Any:
        """To the shift and the stretch, as (rows, 2). The inputs may be traced."""
        return (
            _products(inputs, np.array(self.terms)) @ np.array(self.slopes)
            if self.terms
            else np.zeros((len(inputs), 2))
        )


def fit_linear(mixture: Mixture, values: np.ndarray, inputs: np.ndarray, labels: int, targets: np.ndarray) -> LinearFit:
    """Inputs are of about unit size. The first `labels` tell the class, on which the others' slopes may depend."""
    step, width = 1 + len(values) // _SAMPLE, inputs.shape[1]
    factors = range(-1, min(labels, _MOST_TERMS // max(width, 1)))
    terms = np.array([(f, other) for f in factors for other in range(0 if f < 0 else labels, width)], np.intp).reshape(
        -1, 2
    )
    columns, scores = _products(inputs[::step], terms), mixture.scale.scores(values[::step]).clip(-5, 5)
    slopes = np.zeros((len(terms), 2))
    slopes[:, 0] = _forward_selection(columns, scores)
    residuals = scores - columns @ slopes[:, 0]
    spread = residuals.std() + 1e-6
    slopes[:, 1] = _forward_selection(columns, np.sqrt(np.abs(residuals - np.median(residuals)) / spread))
    chosen = slopes.any(1)
    means, precisions = _prior(mixture, (targets.shape[1] - 3 * len(mixture.lots)) // 2)
    means[:2] = residuals.mean(), np.log(spread / (scores.std() + 1e-6))
    rows, cells, slopes = (
        torch.tensor(columns[:, chosen]).float(),
        torch.tensor(targets[::step]).float(),
        slopes[chosen],
    )

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        with torch.inference_mode(False), torch.enable_grad():
            free = torch.tensor(parameters, dtype=torch.float32, requires_grad=True)
            linear = rows.clone() @ (free[len(means) :].view(-1, 2) * torch.tensor(slopes != 0))
            total = -mixture.log_densities(with_linear_part(free[: len(means)], linear), cells.clone()).mean()
            (gradient,) = torch.autograd.grad(total, free)
        pulls = np.append(precisions * (parameters[: len(means)] - means), 0 * slopes) / len(rows)
        return total.item() + pulls[: len(means)] @ (parameters[: len(means)] - means) / 2, gradient.numpy() + pulls

    options = {"maxiter": 80, "ftol": 1e-6, "maxcor": 30}
    best = minimize(loss, np.append(means, slopes), jac=True, method="L-BFGS-B", options=options).x
    return LinearFit(
        intercepts=best[: len(means)].tolist(),
        terms=terms[chosen].tolist(),
        slopes=best[len(means) :].reshape(-1, 2).tolist(),
    )


def _products(inputs: Any, terms: np.ndarray) -> Any:
    with_one = np.concatenate([inputs.astype(float), np.ones((len(inputs), 1))], 1)
    return with_one[:, terms[:, 0]] * with_one[:, terms[:, 1]]


def with_linear_part(parameters: Tensor, linear: Tensor) -> Tensor:
    """linear: what it adds to the shift and the stretch."""
    return parameters + pad(linear, (0, parameters.shape[-1] - 2))


def _prior(mixture: Mixture, spikes: int) -> tuple[np.ndarray, np.ndarray]:
    """Its means, which spread the components over the scores, and its precisions."""
    size, pairs = len(mixture.lots), mixture.lots.count(mixture.resolution) // 2
    middles = np.zeros(size)
    middles[: 2 * pairs] = np.linspace(-0.3, 0.3, pairs).repeat(2) * (pairs - 1)
    widths = np.log(0.5 / (mixture.widest - 0.5))
    means = np.array([0, 0, *middles, *widths, *[0] * size, *[-1] * spikes])
    return means, np.array([0.1, 0.1, *[2] * 2 * size, *[0.5] * size, *[0.2] * spikes])


def _forward_selection(inputs: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """Least squares on the inputs that gain clearly, taken one at a time. The others' coefficients are 0."""
    count, width = inputs.shape
    centered = np.column_stack([inputs, responses])
    centered -= centered.mean(0)
    products = centered.T @ centered
    left, chosen = products.copy(), list[int]()
    while len(chosen) < min(width, _MOST_CHOSEN, count // 10):
        gains = left[-1, :-1] ** 2 / (left.diagonal()[:-1] + 1e-6 * count)
        best = int(gains.argmax())
        if gains[best] <= 2 * np.log(width / _FALSE_CHOICE) * (left[-1, -1] - gains[best] + 1e-9) / count:
            break
        chosen.append(best)
        left -= np.outer(left[best], left[best]) / left[best, best]
    coefficients = np.zeros(width)
    coefficients[chosen] = np.linalg.solve(products[np.ix_(chosen, chosen)], products[chosen, -1])
    return coefficients
