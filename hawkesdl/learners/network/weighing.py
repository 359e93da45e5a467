"""The share of each member in a head's ensemble: networks by their scores, and then against the linear fit."""

import torch
from torch import Tensor

from hawkesdl.learners.network.recipe import BinnedRecipe, BlendRecipe
from hawkesdl.learners.network.stack import Stack
from hawkesdl.learners.network.trained import TrainedStack
from hawkesdl.models.contrast import Batch


def network_shares(networks: list[TrainedStack], temperature: float) -> list[Tensor]:
    """Nearly equal, except for members that are stuck in a poor optimum."""
    scores = torch.tensor([score for trained in networks for score in trained.scores], dtype=torch.float64)
    return list((-scores / temperature).softmax(0).float().split([len(trained.stack) for trained in networks]))


def linear_share_by_scores(recipe: BinnedRecipe, networks: list[TrainedStack], linear: TrainedStack) -> float:
    """The linear fit takes over where no network is clearly better."""
    lead = linear.scores[0] - min(score for trained in networks for score in trained.scores)
    return torch.tensor(recipe.worth_a_bend - lead).sigmoid().item()


def linear_share_by_validation(
    recipe: BlendRecipe, validation: Batch, networks: list[TrainedStack], linear: TrainedStack
) -> float:
    """The share with the lowest held-out loss. Member m of either kind has not seen row m of `validation`."""
    stack = Stack(networks[0].stack.architecture, torch.cat([trained.stack.weights for trained in networks]))
    curved, straight = stack.outputs(validation.inputs), linear.stack.outputs(validation.inputs)

    def loss(share: float) -> float:
        price = (recipe.worth_a_network if share < 1 else 0) + recipe.worth_one_side * (2 * share - 1) ** 2
        return validation.loss(curved.lerp(straight, share)).sum().item() + price

    return min(torch.linspace(1, 0, recipe.shares).tolist(), key=loss)
