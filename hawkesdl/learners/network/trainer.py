"""The default trainer: plan each head, run the jobs of all heads side by side, and weigh the members."""

import torch

from hawkesdl.learners.network.ensemble import Ensemble
from hawkesdl.learners.network.plans import Planner, TrainingPlan
from hawkesdl.learners.network.recipe import Recipe
from hawkesdl.learners.network.stack import Stack
from hawkesdl.learners.network.trained import TrainedHead, TrainedStack
from hawkesdl.learners.network.weighing import network_shares
from hawkesdl.learners.training.course import naming
from hawkesdl.learners.training.head_data import HeadData
from hawkesdl.learners.training.workers import Workers
from hawkesdl.progress import Advance
from hawkesdl.seeds import derive


def train_ensembles(heads: list[HeadData], planner: Planner, team: Workers) -> list[TrainedHead]:
    plans = team.map(planner.plan, heads)
    jobs = {(head, number): job for head, plan in enumerate(plans) for number, job in enumerate(plan.jobs)}

    def run(key: tuple[int, int], advance: Advance) -> TrainedStack:
        generator = torch.Generator().manual_seed(derive(planner.specification.seed, "training", *key))
        with naming(heads[key[0]].head):
            return jobs[key].run(generator, advance)

    trained = dict(zip(jobs, team.map_with_progress(run, list(jobs), [job.cost for job in jobs.values()]), strict=True))

    def assemble(head: int) -> TrainedHead:
        return _assemble(heads[head], plans[head], [trained[key] for key in jobs if key[0] == head], planner.recipe)

    return team.map(assemble, range(len(plans)))


def _assemble(data: HeadData, plan: TrainingPlan, trained: list[TrainedStack], recipe: Recipe) -> TrainedHead:
    networks = trained[:-1] if plan.linear_share else trained
    stacks, shares = [network.stack for network in networks], network_shares(networks, recipe.binned.temperature)
    if plan.linear_share:
        linear, share = trained[-1].stack, plan.linear_share(networks, trained[-1])
        stacks.append(Stack(linear.architecture, linear.weights.mean(0, keepdim=True)))
        shares = [*((1 - share) * part for part in shares), torch.tensor([share])]
    leader = trained[max(range(len(trained)), key=lambda position: shares[position].sum().item())]

    kept_stacks, kept_shares = [], []
    for architecture in dict.fromkeys(stack.architecture for stack in stacks):  # those of one shape predict as one
        alike = [position for position, stack in enumerate(stacks) if stack.architecture == architecture]
        weights = torch.cat([stacks[position].weights for position in alike])
        joined = torch.cat([shares[position] for position in alike]).to(weights)
        if (kept := joined >= recipe.least_share).any():
            kept_stacks.append(Stack(architecture, weights[kept]))
            kept_shares.append(joined[kept])
    total = sum(part.sum() for part in kept_shares)
    ensemble = Ensemble(data.head, plan.ramps, kept_stacks, [part / total for part in kept_shares])
    facts = {"rows": plan.rows, "plan": plan.name, "hidden": list(leader.stack.architecture.hidden)}
    return TrainedHead.of(ensemble, data.events, leader.course, facts | ensemble.summary())
