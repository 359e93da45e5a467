"""The default learner: each head is an ensemble of small networks and a linear fit."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from hawkesdl.events.chunks.source import Source
from hawkesdl.events.table import EventTable
from hawkesdl.learners.network.chunks import BinnedChunks, Chunks
from hawkesdl.learners.network.ensemble import Ensemble
from hawkesdl.learners.network.head_data import HeadData
from hawkesdl.learners.network.model import NetworkModel
from hawkesdl.learners.network.pipeline import fit_heads
from hawkesdl.learners.network.recipe import RECIPE, Recipe
from hawkesdl.learners.network.training.course import TrainingCourse
from hawkesdl.learners.network.training.plans import Planner
from hawkesdl.learners.network.training.single_pass import SinglePass
from hawkesdl.learners.network.training.trainer import TrainedHead, train_ensembles
from hawkesdl.learners.network.workers import Workers, choose_device, workers
from hawkesdl.learners.specification import Specification
from hawkesdl.models.settings import ModelSettings
from hawkesdl.progress import progress
from hawkesdl.seeds import stream

# The pass brings the events that a network needs to do better than a linear fit.
_BEFORE_A_PASS = replace(RECIPE, blend=replace(RECIPE.blend, members=RECIPE.single_pass.members, most_linear_values=0))


def fit(events: EventTable, specification: Specification, recipe: Recipe | None = None) -> NetworkModel:
    recipe = recipe or RECIPE  # looked up now, since benchmarks/ablation.py replaces it
    planner = Planner(specification, recipe, choose_device(specification.training.device))

    def train(heads: list[HeadData], team: Workers) -> list[TrainedHead]:
        return train_ensembles(heads, planner, team)

    return fit_heads(events, specification, train, recipe)


def fit_in_chunks(source: Source[Any], specification: Specification) -> NetworkModel:
    """Fit a sample. Then heads that merge their rows are fitted to the bins of all chunks, and the others go on."""
    chunks = Chunks.after(partial(fit, recipe=_BEFORE_A_PASS), source, specification)
    firsts = list(zip(cast(list[Ensemble], chunks.model.functions), chunks.model.report["heads"], strict=True))
    merging = [first.head for first, facts in firsts if facts["plan"] == "binned" or facts["rows"] < facts["events"]]
    planner = Planner(specification, RECIPE, choose_device(specification.training.device))
    with workers(specification.training.threads) as team:
        trained = train_ensembles([BinnedChunks.of(head, chunks) for head in merging], planner, team)
        trained += _after_a_pass([pair for pair in firsts if pair[0].head not in merging], chunks, team)
    by_head = {own.function.head: own for own in trained}
    return chunks.finished([by_head[first.head] for first, _ in firsts], passes=1)


def _after_a_pass(firsts: list[tuple[Ensemble, dict[str, Any]]], chunks: Chunks, team: Workers) -> list[TrainedHead]:
    if not firsts:
        return []
    specification = chunks.specification

    def start(first: Ensemble, plan: str) -> SinglePass:
        usual = (RECIPE.shaped if plan == "shaped" else RECIPE.blend).descent.with_settings(specification.training)
        network = specification.network.of_marks() if first.head.of_marks else specification.network
        return SinglePass(first, chunks.events_of(first.head), usual, RECIPE.single_pass, network)

    passes = [team.run(partial(start, first, facts["plan"])) for first, facts in firsts]
    streams = [stream(specification.seed, "training", "pass", own.head.name) for own in passes]
    with progress("Fitting all chunks", len(chunks.source.parts())) as advance:
        for found in chunks.read([own.head for own in passes]):
            team.map(lambda job: SinglePass.learn(*job), zip(passes, found, streams, strict=True))
            advance(1)
    trained, curves = [], chunks.model.curves
    for own, (_, facts) in zip(passes, firsts, strict=True):
        before = curves[curves["head"] == own.head.name].drop(columns="head")
        curve = [*before.itertuples(False, None), *((facts["steps"] + point[0], *point[1:]) for point in own.curve)]
        course = TrainingCourse(facts["steps"] + own.steps, "end of the pass", curve)
        ending = {"rows": own.rows, "steps": course.steps, "stopped": course.stopped}
        trained.append(TrainedHead(team.run(own.ensemble), course, facts | ending))
    return trained


def load(folder: Path, model: ModelSettings, device: str) -> NetworkModel:
    return NetworkModel.load(folder, device, Ensemble.restore)
