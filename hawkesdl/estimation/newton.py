"""Gauss-Newton steps for small networks, with the weight decay of each weight chosen by the evidence.

Weight w has a normal prior of precision alpha = (its group's precision) * (its own factor). With H the curvature of
the contrast and gamma = 1 - alpha * [(H + diag alpha)^-1]_ww the share of w that the data determine, MacKay's rule is

    group precision <- sum gamma / sum (factor * w^2)
    own factor      <- (nu + gamma) / (nu + group precision * w^2)

Groups switch off whole inputs and layers. The factors make the prior heavy-tailed, so that a few weights can be large.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from hawkesdl.estimation import contrast
from hawkesdl.estimation.contrast import Batch
from hawkesdl.estimation.network import Architecture, Stack
from hawkesdl.estimation.outcome import Outcome, check_finite

CURVATURE_ROWS = 3000
_NU = 0.3
_FREE_STEPS = 3  # before the prior adapts, so that it judges weights that have seen the data
_LEAST_STEPS, _MOST_STEPS = 20, 40
_SETTLED = 0.25  # nats a step


def fit_by_evidence(
    architecture: Architecture, members: int, batch: Batch, generator: torch.Generator, advance: Callable[[float], None]
) -> Outcome:
    stack = Stack.initial(architecture, members, contrast.constant_outputs(batch), 1.0, generator)
    weights, gradient = stack.weights, Stack(architecture, torch.empty_like(stack.weights))
    trial = Stack(architecture, torch.empty_like(weights))
    prior, sampler = _Prior(architecture, weights), _CurvatureSampler(batch, architecture.outputs, generator)
    events = max(1.0, batch.counts.sum().item() / len(batch.counts))
    damping = weights.new_full((members, 1), 1e-3 * events)
    least_steps = _LEAST_STEPS if architecture.hidden else 2 * _FREE_STEPS + 2
    curve, stopped, gains = [], "step limit", []
    for step in range(1, _MOST_STEPS + 1):
        trace = stack.forward(batch.inputs)
        losses = contrast.loss(trace.outputs, batch)
        check_finite(losses, step, stack)
        curve.append((step, losses.mean().item() / events, math.nan))
        stack.gradient(trace, contrast.slope(trace.outputs, batch), gradient)
        curvature = sampler.curvature(stack)
        if step > _FREE_STEPS:
            prior.adapt(weights, curvature)
        precision = prior.precision
        pull = torch.addcmul(gradient.weights, precision, weights).double()
        move = torch.cholesky_solve(pull[..., None], _cholesky(curvature, precision + damping))[..., 0].float()
        before = losses + (precision * weights.square()).sum(1) / 2
        gain, waiting = torch.zeros_like(before), torch.ones_like(before, dtype=torch.bool)
        for length in (1, 0.4, 0.1):
            torch.sub(weights, move, alpha=length, out=trial.weights)
            after = contrast.loss(trial.outputs(batch.inputs), batch) + (precision * trial.weights.square()).sum(1) / 2
            better = waiting & (after < before)
            weights[better], gain[better] = trial.weights[better], (before - after)[better]
            waiting &= ~better
            damping[better & (length == 1)] /= 3
            damping[waiting] = 2.5 * damping[waiting] + 0.1
            if not waiting.any():
                break
        advance(1 / _MOST_STEPS)
        gains.append(gain.mean().item())
        if step >= least_steps and max(gains[-3:]) < _SETTLED:
            stopped = "converged"
            break
    advance(1 - step / _MOST_STEPS)
    scores = contrast.loss(stack.outputs(batch.inputs), batch) + prior.determined.sum(1)  # as in Akaike's criterion
    return Outcome(stack, step, stopped, curve, scores)


class _Prior:
    def __init__(self, architecture: Architecture, weights: Tensor) -> None:
        groups = torch.zeros(1, architecture.parameters, dtype=torch.long)
        layers, inputs = architecture.layers(groups), architecture.inputs
        for depth, layer in enumerate(layers):
            layer[...] = inputs + 2 * depth
            layer[:, :, -1] += 1
        if architecture.shortcut:
            layers[-1][:, :, architecture.hidden[-1] : -1] = inputs
        layers[0][:, :, :-1] = torch.arange(inputs)
        self._groups = groups[0].to(weights.device)
        self._membership = torch.nn.functional.one_hot(self._groups).to(weights)
        self._heavy_tailed = (self._groups != inputs + 1) & (self._groups != self._groups[-1])
        self._shared = weights.new_ones(len(weights), self._membership.shape[1])
        self._shared[:, [inputs, -2]] = 10
        self._shared[:, -1] = 0.01  # the output biases are nearly free
        self._own, self.determined = torch.ones_like(weights), torch.zeros_like(weights)

    @property
    def precision(self) -> Tensor:
        return self._shared[:, self._groups] * self._own

    def adapt(self, weights: Tensor, curvature: Tensor) -> None:
        precision, squares = self.precision, weights.square()
        variances = torch.cholesky_inverse(_cholesky(curvature, precision)).diagonal(dim1=1, dim2=2)
        self.determined = (1 - precision * variances.float()).clamp(min=0)
        wanted = (self.determined @ self._membership) / ((self._own * squares) @ self._membership + 1e-10)
        self._shared[:, :-1] = wanted.clamp(1e-3, 1e7).clamp(self._shared / 3, self._shared * 3)[:, :-1]
        own = (_NU + self.determined) / (_NU + self._shared[:, self._groups] * squares)
        self._own = torch.where(self._heavy_tailed, own, 1)


class _CurvatureSampler:
    """An unbiased estimate of the Gauss-Newton matrix, from a sample of rows and one random direction for each.

    It only shapes the steps and the prior: the gradient and the loss use every row.
    """

    def __init__(self, batch: Batch, outputs: int, generator: torch.Generator) -> None:
        self._batch, self._outputs, self._generator = batch, outputs, generator
        self._size = min(CURVATURE_ROWS, len(batch) * min(outputs, 3))
        mass = (batch.counts.sum((0, 1)) if batch.exposure is None else batch.exposure.sum((0, 1))).cpu().double()
        if batch.exposure is not None:  # short stretches at a high rate matter as much as long quiet ones
            mass = mass / mass.sum() * batch.counts.sum().item() + batch.counts.sum((0, 1)).cpu()
        # The square root keeps the sparse tails, where one cell has much leverage, in the sample.
        self._chances = mass.sqrt() + 1e-9 if self._size < len(batch) * outputs else torch.ones_like(mass)
        self._chances *= self._size / self._chances.sum()
        self._edges = self._chances.cumsum(0)

    def curvature(self, stack: Stack) -> Tensor:
        points = torch.arange(self._size) + torch.rand((), generator=self._generator, dtype=torch.float64)
        index = torch.searchsorted(self._edges, points).clamp(max=len(self._batch) - 1)
        sample = self._batch.take(index.to(stack.weights.device))
        signs = torch.randint(2, (self._outputs, self._size), generator=self._generator) * 2 - 1
        directions = (signs / self._chances[index].sqrt()).to(stack.weights)
        trace = stack.forward(sample.inputs)
        root = stack.row_gradients(trace, contrast.curvature_root(trace.outputs, sample, directions))
        return (root @ root.mT).double()


def _cholesky(curvature: Tensor, extra: Tensor) -> Tensor:
    matrix = curvature.clone()
    # A product in float32 is positive definite only up to its rounding.
    matrix.diagonal(dim1=1, dim2=2).mul_(1 + 2e-5).add_(extra)
    return torch.linalg.cholesky_ex(matrix).L
