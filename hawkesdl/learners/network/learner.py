"""The default learner: each head is an ensemble of small networks and a linear fit."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from hawkesdl.events.chunks.source import Source
from hawkesdl.events.table import EventTable
from hawkesdl.learners.network.chunks import BinnedChunks, Chunks
from hawkesdl.learners.network.ensemble import Ensemble
from hawkesdl.learners.network.model import NetworkModel
from hawkesdl.learners.network.pipeline import fit_heads
from hawkesdl.learners.network.plans import Planner
from hawkesdl.learners.network.recipe import RECIPE, Recipe
from hawkesdl.learners.network.single_pass import SinglePass
from hawkesdl.learners.network.trained import TrainedHead
from hawkesdl.learners.network.trainer import train_ensembles
from hawkesdl.learners.specification import Specification
from hawkesdl.learners.training.course import TrainingCourse
from hawkesdl.learners.training.head_data import HeadData
from hawkesdl.learners.training.workers import Workers, choose_device, workers
from hawkesdl.models.settings import ModelSettings
from hawkesdl.progress import progress
from hawkesdl.seeds import stream


def fit(source: Source[Any], specification: Specification, recipe: Recipe = RECIPE) -> NetworkModel:
    """Of a large source, a sample is fitted first."""
    if not source.is_large:
        return _fit_table(source.whole(), specification, recipe)
    # The pass brings the events that a network needs to do better than a linear fit.
    recipe = replace(recipe, blend=replace(recipe.blend, members=recipe.single_pass.members, most_linear_values=0))
    chunks = Chunks.after(partial(_fit_table, recipe=recipe), source, specification, recipe.single_pass.sample)
    return _fit_chunks(chunks, recipe)


def _fit_table(events: EventTable, specification: Specification, recipe: Recipe) -> NetworkModel:
    planner = Planner(specification, recipe, choose_device(specification.training.device))

    def train(heads: list[HeadData], team: Workers) -> list[TrainedHead]:
        return train_ensembles(heads, planner, team)

    return fit_heads(events, specification, train, recipe)


def _fit_chunks(chunks: Chunks, recipe: Recipe) -> NetworkModel:
    """Heads that merge their rows are fitted to the bins of all chunks, and the others go on from the first fit."""
    specification = chunks.specification
    firsts = _trained_heads(chunks.model)
    merging: list[HeadData] = [BinnedChunks.of(first.function.head, chunks) for first in firsts if _merges(first)]
    planner = Planner(specification, recipe, choose_device(specification.training.device))
    with workers(specification.training.threads) as team:
        # A chunk may call for `blend` where the sample did not. That head is then fitted to one chunk, and goes on.
        trained = train_ensembles(merging, planner, team)
        unfinished = [first for first in firsts if not _merges(first)]
        unfinished += [head for head in trained if head.report["plan"] == "blend"]
        trained += _after_a_pass(unfinished, chunks, recipe, team)
    latest = {head.function.head: head for head in trained}
    return chunks.finished([latest[first.function.head] for first in firsts], passes=1)


def _trained_heads(model: NetworkModel) -> list[TrainedHead]:
    heads = []
    for function, facts in zip(model.functions, model.report["heads"], strict=True):
        points = model.curves[model.curves["head"] == function.head.name].drop(columns="head")
        course = TrainingCourse(facts["steps"], facts["stopped"], list(points.itertuples(False, None)))
        heads.append(TrainedHead(function, course, facts))
    return heads


def _merges(head: TrainedHead) -> bool:
    return head.report["plan"] == "binned" or head.report["rows"] < head.report["events"]


def _after_a_pass(firsts: list[TrainedHead], chunks: Chunks, recipe: Recipe, team: Workers) -> list[TrainedHead]:
    if not firsts:
        return []
    specification = chunks.specification

    def start(first: Ensemble, plan: str) -> SinglePass:
        usual = (recipe.shaped if plan == "shaped" else recipe.blend).descent.with_settings(specification.training)
        network = specification.network.of_marks() if first.head.of_marks else specification.network
        return SinglePass(first, chunks.events_of(first.head), usual, recipe.single_pass, network)

    passes = [team.run(partial(start, cast(Ensemble, first.function), first.report["plan"])) for first in firsts]
    streams = [stream(specification.seed, "training", "pass", single_pass.head.name) for single_pass in passes]
    with progress("Fitting all chunks", len(chunks.source.parts())) as advance:
        for found in chunks.read([single_pass.head for single_pass in passes]):
            team.map(lambda job: SinglePass.learn(*job), zip(passes, found, streams, strict=True))
            advance(1)
    trained = []
    for single_pass, first in zip(passes, firsts, strict=True):
        before = first.course
        curve = [*before.curve, *((before.steps + point[0], *point[1:]) for point in single_pass.curve)]
        course = TrainingCourse(before.steps + single_pass.steps, "end of the pass", curve)
        ending = {"rows": single_pass.rows, "steps": course.steps, "stopped": course.stopped}
        trained.append(TrainedHead(team.run(single_pass.ensemble), course, first.report | ending))
    return trained


def load(folder: Path, model: ModelSettings, device: str) -> NetworkModel:
    return NetworkModel.load(folder, device, Ensemble.restore)
