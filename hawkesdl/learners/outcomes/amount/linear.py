"""A mixture whose shift and stretch are linear in a few chosen inputs. It needs far fewer events than a network."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from hawkesdl.learners.outcomes.amount.mixture import Mixture

_SAMPLE = 8000  # events. With more, the network mends what is left
_MOST_INPUTS = 24
_FALSE_CHOICE = 0.05  # about the chance that some useless input is chosen


def fit_linear(mixture: Mixture, values: np.ndarray, inputs: np.ndarray, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The parameters at inputs of 0, and each input's slopes on the first two. Inputs are of about unit size."""
    inputs, scores = inputs.astype(float), mixture.scale.scores(values).clip(-5, 5)
    slopes = np.zeros((inputs.shape[1], 2))
    slopes[:, 0] = _forward_selection(inputs, scores)
    residuals = scores - scores.mean() - inputs @ slopes[:, 0]
    slopes[:, 1] = _forward_selection(inputs, np.sqrt(np.abs(residuals) / residuals.std()))
    start, precisions = _prior(mixture, (targets.shape[1] - 3 * len(mixture.lots)) // 2)
    start[1] = np.log(residuals.std() / scores.std())

    step, chosen = 1 + len(values) // _SAMPLE, slopes.any(1)
    rows, targets = torch.tensor(inputs[::step, chosen], dtype=torch.float32), targets[::step].clone()
    free = torch.tensor(slopes[chosen] != 0)
    intercepts, weights = start.clone().requires_grad_(), torch.tensor(slopes[chosen]).float().requires_grad_()
    optimiser = torch.optim.LBFGS(
        [intercepts, weights], max_iter=40, tolerance_change=1e-5, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimiser.zero_grad()
        prior = (precisions * (intercepts - start) ** 2).sum() / 2
        parameters = with_linear_part(intercepts, rows @ (weights * free))
        total = prior / len(targets) - mixture.log_densities(parameters, targets).mean()
        total.backward()
        return total

    optimiser.step(loss)
    slopes[chosen] = weights.detach().numpy()
    return intercepts.detach(), torch.tensor(slopes).float()


def with_linear_part(parameters: Tensor, linear: Tensor) -> Tensor:
    """linear: what it adds to the shift and the stretch."""
    return parameters + pad(linear, (0, parameters.shape[-1] - 2))


def _prior(mixture: Mixture, spikes: int) -> tuple[Tensor, Tensor]:
    """Its means, which spread the components over the scores, and its precisions."""
    size, pairs = len(mixture.lots), mixture.lots.count(mixture.resolution) // 2
    middles = np.zeros(size)
    middles[: 2 * pairs] = np.linspace(-0.3, 0.3, pairs).repeat(2) * (pairs - 1)
    widths = np.log(0.5 / (mixture.widest - 0.5))
    means = torch.tensor([0, 0, *middles, *widths, *[0] * size, *[-1] * spikes], dtype=torch.float32)
    return means, torch.tensor([0.1, 0.1, *[4] * 2 * size, *[0.5] * size, *[0.2] * spikes])


def _forward_selection(inputs: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """Least squares on the inputs that gain clearly, taken one at a time. The others' coefficients are 0."""
    count, width = inputs.shape
    centered = np.column_stack([inputs, responses])
    centered -= centered.mean(0)
    products = centered.T @ centered
    left, chosen = products.copy(), list[int]()
    while len(chosen) < min(width, _MOST_INPUTS, count // 10):
        gains = left[-1, :-1] ** 2 / (left.diagonal()[:-1] + 1e-6 * count)
        best = int(gains.argmax())
        if gains[best] <= 2 * np.log(width / _FALSE_CHOICE) * (left[-1, -1] - gains[best] + 1e-9) / count:
            break
        chosen.append(best)
        left -= np.outer(left[best], left[best]) / left[best, best]
    coefficients = np.zeros(width)
    coefficients[chosen] = np.linalg.solve(products[np.ix_(chosen, chosen)], products[chosen, -1])
    return coefficients
