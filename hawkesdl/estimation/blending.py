"""The weight of each network in a head's ensemble."""

from itertools import islice, product

import torch
from torch import Tensor

from hawkesdl.estimation import contrast
from hawkesdl.estimation.contrast import Batch
from hawkesdl.estimation.network import Stack
from hawkesdl.estimation.outcome import Outcome

_TEMPERATURE = 10  # nats: members this close to the best differ by chance, and are worth averaging
_PARTS = 8
_WORTH_A_NETWORK = 2  # nats of held-out loss


def weigh_by_scores(outcomes: list[Outcome]) -> list[Tensor]:
    """Nearly equal, except for members that are stuck in a poor optimum."""
    scores = torch.cat([outcome.scores for outcome in outcomes if outcome.scores is not None])
    shares = (-scores / _TEMPERATURE).softmax(0).float()
    return list(shares.split([len(outcome.stack) for outcome in outcomes]))


def blend(job_counts: list[int], validation: Batch, outcomes: list[Outcome]) -> list[Tensor]:
    """The mixture of candidates with the lowest held-out loss. Candidate c is the next `job_counts[c]` outcomes.

    Member m of each has not seen row m of `validation`. The linear candidate, if any, comes last and has one more
    member, which saw every fold and alone is kept.
    """
    members, waiting = len(validation.counts), iter(outcomes)
    candidates = [[outcome.stack for outcome in islice(waiting, count)] for count in job_counts]
    outputs = torch.stack(
        [
            Stack(stacks[0].architecture, torch.cat([stack.weights for stack in stacks])[:members]).outputs(
                validation.inputs
            )
            for stacks in candidates
        ]
    )
    grid = [parts for parts in product(range(_PARTS + 1), repeat=len(candidates)) if sum(parts) == _PARTS]
    mixtures = torch.tensor(grid).to(outputs) / _PARTS
    losses = torch.stack([contrast.loss(torch.tensordot(row, outputs, 1), validation).sum() for row in mixtures])
    if not candidates[-1][0].architecture.hidden:
        losses[mixtures[:, -1] == 1] -= _WORTH_A_NETWORK
    shares = []
    for stacks, share in zip(candidates, mixtures[losses.argmin()], strict=True):
        for stack in stacks:
            if stack.architecture.hidden:
                shares.append((share / members).repeat(len(stack)))
            else:
                shares.append(share * (torch.arange(len(stack), device=share.device) == members))
    return shares
