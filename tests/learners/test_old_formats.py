import pytest
import torch

from hawkesdl.learners.network.stack import Architecture, Stack
from hawkesdl.learners.old_formats import upgrade_network


@pytest.mark.parametrize("hidden", [[4], []])
def test_a_network_with_a_shortcut_becomes_two_with_the_same_sum(hidden):
    torch.manual_seed(0)
    inputs, shares = torch.randn(1, 2, 5), torch.tensor([0.2, 0.8])
    layers = [torch.randn(2, units, 3) for units in hidden] + [torch.randn(2, 3, (hidden or [2])[0] + 3)]
    values = inputs.expand(2, -1, -1)
    for layer in layers[:-1]:
        values = (layer[..., :-1] @ values + layer[..., -1:]).tanh()
    expected = layers[-1][..., :-1] @ torch.cat([values, inputs.expand(2, -1, -1)], 1) + layers[-1][..., -1:]

    networks = [{"inputs": 2, "hidden": hidden, "outputs": 3, "shortcut": True}]
    tensors = {"0.0.weights": torch.cat([layer.flatten(1) for layer in layers], 1), "0.0.shares": shares}
    upgrade_network({"baseline": None, "heads": [{"networks": networks}]}, tensors)
    stacks = [Stack(Architecture(**shape), tensors[f"0.{place}.weights"]) for place, shape in enumerate(networks)]
    torch.testing.assert_close(sum(stack.outputs(inputs) for stack in stacks), expected)
    torch.testing.assert_close(tensors["0.1.shares"], shares)
