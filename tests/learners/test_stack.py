from typing import get_args

import pytest
import torch
from torch import nn

from hawkesdl.learners.network.gauss_newton import CurvatureSampler
from hawkesdl.learners.network.modules import DenseModule
from hawkesdl.learners.network.recipe import RECIPE
from hawkesdl.learners.network.stack import Architecture, Stack, float32_within
from hawkesdl.learners.settings import Activation
from hawkesdl.models.contrast import RATIO, Batch


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)), dtype=torch.float64)


def test_the_papers_shape_is_the_papers_network():
    shape = Architecture(inputs=3, hidden=(64,) * 9, outputs=7, activation="leaky_relu", linear_last=True)
    stack, inputs = Stack(shape, random(1, shape.parameters) / 8), random(1, 3, 20)
    inner = [module for _ in range(8) for module in (nn.LeakyReLU(), nn.Linear(64, 64))]
    reference = nn.Sequential(nn.Linear(3, 64), *inner, nn.Linear(64, 7)).double()
    for module, layer in zip((m for m in reference if isinstance(m, nn.Linear)), stack.layers, strict=True):
        module.weight.data, module.bias.data = layer[0, :, :-1], layer[0, :, -1]
    assert shape.parameters == sum(parameter.numel() for parameter in reference.parameters()) == 33_991
    torch.testing.assert_close(stack.outputs(inputs)[0].T, reference(inputs[0].T))


@pytest.mark.parametrize("activation", get_args(Activation))
@pytest.mark.parametrize("options", [{}, {"linear_last": True}])
def test_written_derivatives_agree_with_finite_differences(activation, options):
    shape = Architecture(inputs=2, hidden=(4, 3), outputs=2, activation=activation, **options)
    stack, inputs, slope = Stack(shape, random(2, shape.parameters)), random(1, 2, 5), random(2, 2, 5)

    def value(weights):
        return (Stack(shape, weights).outputs(inputs) * slope).sum(1)

    steps = 1e-6 * torch.eye(shape.parameters, dtype=torch.float64)
    expected = torch.stack([(value(stack.weights + step) - value(stack.weights - step)) / 2e-6 for step in steps], 1)
    gradient, trace = Stack(shape, torch.empty_like(stack.weights)), stack.forward(inputs)
    stack.gradient(trace, slope, gradient)
    torch.testing.assert_close(stack.row_gradients(trace, slope), expected, atol=1e-6, rtol=1e-5)
    torch.testing.assert_close(gradient.weights, expected.sum(2), atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("activation", get_args(Activation))
@pytest.mark.parametrize("options", [{}, {"linear_last": True}, {"max_output": 0.5}])
def test_a_member_as_a_module_gives_the_same_outputs(activation, options):
    shape = Architecture(inputs=2, hidden=(4, 3), outputs=2, activation=activation, **options)
    stack, inputs = Stack(shape, random(2, shape.parameters)), random(1, 3, 5)
    torch.testing.assert_close(DenseModule(stack, 1)(inputs[0].T), stack.outputs(inputs)[1].T)


def test_sampled_curvature_averages_to_the_hessian_of_a_linear_model():
    shape = Architecture(inputs=2, hidden=(), outputs=2)
    batch = Batch(RATIO, random(1, 2, 4000), (random(1, 3, 4000) * 2).square().round())
    stack = Stack(shape, random(1, shape.parameters) / 3)
    sampler = CurvatureSampler(batch, shape, RECIPE.binned.newton, torch.Generator().manual_seed(0))
    mean = sum(sampler.curvature(stack)[0] for _ in range(200)) / 200
    exact = torch.autograd.functional.hessian(
        lambda weights: batch.loss(Stack(shape, weights[None]).outputs(batch.inputs))[0], stack.weights[0]
    )
    assert (mean - exact).norm() < 0.02 * exact.norm()


@pytest.mark.parametrize("bound", [0.1, 1.0, 3.1, 0.7])
def test_a_bound_is_never_rounded_up(bound):
    assert bound - 1e-6 < torch.tensor(float32_within(bound)).item() <= bound
