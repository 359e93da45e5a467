"""A network of the user's own: any torch module, given in Python or installed as an entry point."""

import hashlib
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from hawkesdl.errors import ConfigError
from hawkesdl.events.chunks.source import Source
from hawkesdl.learners.code_traits import code_traits
from hawkesdl.learners.network.model import NetworkModel
from hawkesdl.learners.network.modules import HeadModule
from hawkesdl.learners.network.own_function import Factory, OwnFunction, probe_for
from hawkesdl.learners.network.pipeline import fit_heads
from hawkesdl.learners.network.recipe import RECIPE
from hawkesdl.learners.network.trained import TrainedHead
from hawkesdl.learners.registry import ENTRY_POINTS
from hawkesdl.learners.specification import Specification, all_events
from hawkesdl.learners.training.autograd import fit_modules
from hawkesdl.learners.training.course import TrainingCourse, naming
from hawkesdl.learners.training.folds import Folds, RowTable
from hawkesdl.learners.training.head_data import HeadData
from hawkesdl.learners.training.workers import Workers, choose_device, seeded
from hawkesdl.models.rows import FOLDS, folds_at
from hawkesdl.models.settings import OWN_PREFIX, LearnerChoice, ModelSettings
from hawkesdl.progress import Advance, progress
from hawkesdl.seeds import derive


def fit(source: Source[Any], specification: Specification) -> NetworkModel:
    factory = _factory(specification.model)

    def train(heads: list[HeadData], _: Workers) -> list[TrainedHead]:
        # Heads take turns on this thread, since dropout draws from one generator. `workers` restores the count.
        torch.set_num_threads(specification.training.threads or 1)
        with progress("Fitting", len(heads)) as advance:
            return [_train_head(data, factory, specification, advance) for data in heads]

    return fit_heads(all_events(source, specification), specification, train, RECIPE)


def load(folder: Path, model: ModelSettings, device: str) -> NetworkModel:
    return NetworkModel.load(folder, device, partial(OwnFunction.restore, _factory(model)))


def network_hash(network: LearnerChoice) -> str:
    """Of its code, of a small copy's layers and weights, and of what it gives for a few made-up rows."""
    factory, cpu = _factory(ModelSettings(learner=network)), torch.device("cpu")
    traits = list(code_traits(factory.make))
    # A network that needs other sizes is known by its code, and one that is broken fails in its fits.
    with seeded(0, cpu), torch.no_grad(), suppress(Exception):
        module = deepcopy(factory.make(3, 2))
        traits += [repr(module).encode(), *code_traits(module)]
        traits.append(repr(module.eval()(probe_for(3, cpu)[:4])).encode())
    return hashlib.sha256(b" ".join(traits)).hexdigest()[:16]


def _factory(model: ModelSettings) -> Factory:
    """A name is only ever looked up among the installed entry points, so a run cannot choose what is imported."""
    name, network = model.learner_name.removeprefix(OWN_PREFIX), model.learner
    if isinstance(network, str):
        if network.startswith(OWN_PREFIX):
            raise ConfigError(
                f"The network {name} was given in Python, and a run or config holds only its name. Pass it again, as "
                "in hawkesdl.load(run, learner=...). For the command line, install it as an entry point in the "
                f"group {ENTRY_POINTS!r}, and fit with --learner NAME."
            )
        entry = entry_points(group=ENTRY_POINTS)[name]
        try:
            network = entry.load()
        except Exception as error:
            raise ConfigError(
                f"The installed network {name!r} ({entry.value}) cannot be imported: {error}. Reinstall its package."
            ) from error
    if isinstance(network, nn.Module):
        return Factory(name, lambda inputs, outputs: network)
    return Factory(name, network)


def _train_head(data: HeadData, factory: Factory, specification: Specification, advance: Advance) -> TrainedHead:
    recipe, training, head = RECIPE.own_network, specification.training, data.head
    device, seed = choose_device(training.device), derive(specification.seed, "training", head.name)
    learnable = data.encoded and data.events >= recipe.least_events
    count = (specification.network.ensemble or recipe.members) if learnable else 0
    rows = data.rows()
    # Blocks of the head's own rows, so that no module meets an empty batch.
    rows = replace(rows, fold=folds_at(np.arange(len(rows)) / len(rows)))
    with seeded(seed, device), naming(head):
        table, probe = RowTable([rows], len(rows), device, FOLDS), probe_for(len(data.encoded), device)
        seeds = [derive(seed, "training", member) for member in range(count)]
        members = [factory.build(head, probe, member_seed) for member_seed in seeds]
        course = TrainingCourse(0, "a constant, for want of covariates or events", [])
        if members:
            descent = recipe.descent.with_settings(training)
            course = fit_modules(members, Folds(table, range(count)), descent, torch.default_generator, advance)
            factory.check_rows_apart(members[0], probe)  # again, as weights that start at zero can hide it
        module = HeadModule(members, probe.new_ones(count) / count, table.constant_outputs[0]).eval()
    parameters = sum(parameter.numel() for parameter in members[0].parameters()) if members else head.outputs
    facts = {"rows": len(rows), "plan": "own", "members": count, "linear_share": 0.0, "parameters": parameters}
    return TrainedHead.of(OwnFunction(head, module, seeds, probe), data.events, course, facts)
