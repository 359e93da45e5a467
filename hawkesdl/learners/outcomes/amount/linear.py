"""A mixture whose shift and stretch are linear in a few chosen inputs. It needs far fewer events than a network."""

from itertools import product
from typing import Any, NamedTuple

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


class _Prior(NamedTuple):
    """A normal law of the intercepts, and then of any tilts."""

    means: np.ndarray
    precisions: np.ndarray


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
    inputs, targets, scores = inputs[::step], targets[::step], mixture.scale.scores(values[::step]).clip(-5, 5)
    terms = _candidate_terms(labels, width)
    columns = _products(inputs, terms)
    of_ridge, by_ridge = ridge(inputs, scores) if overlapping else (np.zeros(width), np.zeros(len(scores)))
    if of_ridge.any():
        columns = np.column_stack([columns, by_ridge])

    # Least squares choose the terms, and give the start.
    of_score = _forward_selection(columns, scores - by_ridge, overlapping)
    if of_ridge.any():
        of_score[-1] += 1
    expected = columns @ of_score
    residuals = scores - expected
    spread = residuals.std() + 1e-6
    of_stretch = _forward_selection(columns, np.sqrt(np.abs(residuals - np.median(residuals)) / spread), overlapping)
    slopes = np.column_stack([of_score, of_stretch, of_score])
    chosen = slopes.any(1)

    spikes = (targets.shape[1] - 3 * len(mixture.lots)) // 2
    tilts = len(mixture.lots) + spikes if overlapping or hidden else 0
    prior = _prior(mixture, spikes, tilts, residuals.mean(), np.log(spread / (scores.std() + 1e-6)))
    start = slopes[chosen, :2]
    constants, slopes[chosen, :2] = _maximise(mixture, prior, tilts, start, columns[:, chosen], expected, targets)
    if of_ridge.any():
        slopes[:width] += np.outer(of_ridge, slopes[-1])  # the first terms are the inputs themselves
    kept, size = np.flatnonzero(slopes[: len(terms)].any(1)), len(constants) - tilts
    return LinearFit(
        intercepts=constants[:size].tolist(),
        terms=terms[kept].tolist(),
        slopes=slopes[kept].tolist(),
        tilts=constants[size:].tolist(),
        optimism=np.count_nonzero(start) + tilts,
    )


def _candidate_terms(labels: int, width: int) -> np.ndarray:
    """Each input alone, and then the products of a label with each input that is none."""
    alone = [(-1, position) for position in range(width)]
    factors = range(min(labels, _MOST_TERMS // max(width, 1)))
    return np.array([*alone, *product(factors, range(labels, width))], np.intp).reshape(-1, 2)


def _maximise(
    mixture: Mixture,
    prior: _Prior,
    tilts: int,
    start: np.ndarray,
    columns: np.ndarray,
    expected: np.ndarray,
    targets: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest intercepts and tilts, and slopes of the shift and the stretch. Slopes that `start` at 0 stay so."""
    rows, cells, tilting = (torch.tensor(array).float() for array in (columns, targets, expected[:, None]))
    first_slope = len(prior.means)
    first_tilt = first_slope - tilts

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        with torch.inference_mode(False), torch.enable_grad():
            free = torch.tensor(parameters, dtype=torch.float32, requires_grad=True)
            linear = rows.clone() @ (free[first_slope:].view(-1, 2) * torch.tensor(start != 0))
            tilted = tilting.clone() * free[first_tilt:first_slope]
            added = torch.cat([pad(linear, (0, first_tilt - 2 - tilts)), tilted], 1)
            total = -mixture.log_densities(free[:first_tilt] + added, cells.clone()).mean()
            (gradient,) = torch.autograd.grad(total, free)
        distances = parameters[:first_slope] - prior.means
        pulls = prior.precisions * distances / len(rows)
        return total.item() + pulls @ distances / 2, gradient.numpy() + np.pad(pulls, (0, start.size))

    options = {"maxiter": 80, "ftol": 1e-6, "maxcor": 30}
    best = minimize(loss, np.append(prior.means, start), jac=True, method="L-BFGS-B", options=options).x
    return best[:first_slope], best[first_slope:].reshape(-1, 2)


def _products(inputs: Any, terms: np.ndarray) -> Any:
    with_one = np.concatenate([inputs.astype(float), np.ones((len(inputs), 1))], 1)
    return with_one[:, terms[:, 0]] * with_one[:, terms[:, 1]]


def _prior(mixture: Mixture, spikes: int, tilts: int, shift: float, stretch: float) -> _Prior:
    """Its means spread the components over the scores."""
    size, pairs = len(mixture.lots), mixture.lots.count(mixture.resolution) // 2
    middles = np.zeros(size)
    middles[: 2 * pairs] = np.repeat([-0.3, 0.3, -0.9, 0.0][:pairs], 2) * (pairs > 1)
    widths = np.full(size, 0.5)
    widths[4 : 2 * pairs] = 0.15  # further components are for sharp features, such as an edge
    widths = np.log(widths / (mixture.widest - widths))
    means = [shift, stretch, *middles, *widths, *[0] * size, *[-1] * spikes, *[0] * tilts]
    precisions = [0.1, 0.1, *[2] * 2 * size, *[0.5] * size, *[0.2] * spikes, *[_TILT_PRECISION] * tilts]
    return _Prior(np.array(means), np.array(precisions))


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
