"""The share of each network in a head's ensemble."""

import torch
from torch import Tensor

from hawkesdl.learners.network.stack import Stack
from hawkesdl.learners.network.training.trained_stack import TrainedStack
from hawkesdl.models import contrast
from hawkesdl.models.contrast import Batch

_TEMPERATURE = 10  # nats: members this close to the best differ by chance, and are worth averaging
_WORTH_A_NETWORK = 2  # nats of held-out loss
_WORTH_A_BEND = 3  # nats of score, which flatters networks that picked their few weights among many


def weigh_equally(outcomes: list[TrainedStack]) -> list[Tensor]:
    members = sum(len(outcome.stack) for outcome in outcomes)
    return [torch.full((len(outcome.stack),), 1 / members) for outcome in outcomes]


def weigh_by_scores(outcomes: list[TrainedStack]) -> list[Tensor]:
    """Nearly equally, except for members that are stuck in a poor optimum."""
    scores = torch.tensor([score for outcome in outcomes for score in outcome.scores], dtype=torch.float64)
    return list((-scores / _TEMPERATURE).softmax(0).float().split([len(outcome.stack) for outcome in outcomes]))


def weigh_against_linear(outcomes: list[TrainedStack]) -> list[Tensor]:
    """By scores, and the linear fit, the last outcome, takes over where no network is clearly better."""
    *networks, linear = outcomes
    lead = linear.scores[0] - min(score for outcome in networks for score in outcome.scores)
    share = torch.tensor([lead - _WORTH_A_BEND]).sigmoid()
    return [*(share * own for own in weigh_by_scores(networks)), 1 - share]


def blend(validation: Batch, outcomes: list[TrainedStack]) -> list[Tensor]:
    """The mixture of networks and a linear fit, the last outcome, that has the lowest held-out loss.

    Member m of either has not seen row m of `validation`. Only the linear fit's extra member, which saw all, is kept.
    """
    *networks, linear = outcomes
    stack = Stack(networks[0].stack.architecture, torch.cat([outcome.stack.weights for outcome in networks]))
    curved = stack.outputs(validation.inputs)
    straight = Stack(linear.stack.architecture, linear.stack.weights[:-1]).outputs(validation.inputs)
    losses = {
        share: contrast.loss(straight.lerp(curved, share), validation).sum().item() + _WORTH_A_NETWORK * (share > 0)
        for share in torch.linspace(0, 1, 9).tolist()
    }
    share = min(losses, key=losses.__getitem__)
    return [*(share * equal for equal in weigh_equally(networks)), torch.tensor([0] * len(stack) + [1 - share])]
