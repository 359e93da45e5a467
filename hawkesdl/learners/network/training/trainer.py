"""The one trainer: plan each head, run the jobs of all heads side by side, and weigh the networks."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from hawkesdl.errors import TrainingError
from hawkesdl.learners.network.ensemble import Ensemble
from hawkesdl.learners.network.head_data import HeadData
from hawkesdl.learners.network.stack import Stack
from hawkesdl.learners.network.training.plans import TrainingPlan
from hawkesdl.learners.network.training.trained_stack import TrainedStack
from hawkesdl.learners.network.workers import Workers
from hawkesdl.progress import progress
from hawkesdl.seeds import derive

_LEAST_SHARE = 0.005


@dataclass(frozen=True)
class TrainedHead:
    """report: JSON facts about the training. leader: the outcome that has the largest share of the ensemble."""

    function: Ensemble
    report: dict[str, object]
    leader: TrainedStack


def train(
    observations: list[HeadData], planner: Callable[[HeadData], TrainingPlan], team: Workers, seed: int
) -> list[TrainedHead]:
    plans = team.map(planner, observations)
    jobs = {(head, number): job for head, plan in enumerate(plans) for number, job in enumerate(plan.jobs)}
    longest_first = sorted(jobs, key=lambda key: -jobs[key].cost)
    with progress("Fitting", sum(job.cost for job in jobs.values())) as advance:

        def run(key: tuple[int, int]) -> TrainedStack:
            def report(share: float) -> None:
                team.check()
                advance(share * jobs[key].cost)

            try:
                return jobs[key].run(torch.Generator().manual_seed(derive(seed, "training", *key)), report)
            except TrainingError as error:
                raise TrainingError(f"Head {observations[key[0]].head.name!r}: {error}") from None

        outcomes = dict(zip(longest_first, team.map(run, longest_first), strict=True))

    def assemble(head: int) -> TrainedHead:
        return _assemble(observations[head], plans[head], [outcomes[key] for key in jobs if key[0] == head])

    return team.map(assemble, range(len(plans)))


def _assemble(seen: HeadData, plan: TrainingPlan, outcomes: list[TrainedStack]) -> TrainedHead:
    weighed = list(zip(outcomes, plan.weigh(outcomes), strict=True))
    stacks, shares = [], []
    for architecture in dict.fromkeys(outcome.stack.architecture for outcome in outcomes):
        alike = [(outcome.stack.weights, own) for outcome, own in weighed if outcome.stack.architecture == architecture]
        weights, own = (torch.cat(parts) for parts in zip(*alike, strict=True))
        own = own.to(weights)
        if (kept := own >= _LEAST_SHARE).any():
            stacks.append(Stack(architecture, weights[kept]))
            shares.append(own[kept])
    total = sum(own.sum() for own in shares)
    ensemble = Ensemble(seen.head, plan.ramps, stacks, [own / total for own in shares])
    leader = max(weighed, key=lambda pair: pair[1].sum().item())[0]
    report = {
        "head": seen.head.name,
        "events": seen.events,
        "rows": plan.rows,
        "plan": plan.name,
        "hidden": list(leader.stack.architecture.hidden),
        "ramps": len(plan.ramps),
        "members": sum(map(len, stacks)),
        "parameters": ensemble.parameters,
        "steps": leader.steps,
        "stopped": leader.stopped,
    }
    return TrainedHead(ensemble, report, leader)
