"""How each head is trained: which rows, which networks and which optimiser."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from hawkesdl.errors import ConfigError
from hawkesdl.learners.network.ensemble import Ensemble
from hawkesdl.learners.network.gauss_newton import fit_by_evidence, fit_growing
from hawkesdl.learners.network.jobs import ROUGH_STEPS, Job, TrainingPlan, descent_jobs, in_groups
from hawkesdl.learners.network.model import NetworkModel
from hawkesdl.learners.network.recipe import Recipe
from hawkesdl.learners.network.stack import Architecture
from hawkesdl.learners.network.trained import TrainedStack
from hawkesdl.learners.network.weighing import linear_share_by_scores, linear_share_by_validation
from hawkesdl.learners.settings import NetworkSettings
from hawkesdl.learners.specification import Specification
from hawkesdl.learners.training.bins import as_good_as_discrete, dispersion, finest_width, pooled, width_within
from hawkesdl.learners.training.folds import RowTable
from hawkesdl.learners.training.head_data import HeadData
from hawkesdl.learners.training.ramps import Ramp, find_ramps, with_ramps
from hawkesdl.learners.training.recipe import DescentRecipe
from hawkesdl.models.rows import FOLDS
from hawkesdl.seeds import stream


@dataclass(frozen=True)
class Planner:
    specification: Specification
    recipe: Recipe
    device: torch.device

    def plan(self, data: HeadData) -> TrainingPlan:
        network, training, recipe = self.specification.network, self.specification.training, self.recipe
        network = network.of_marks() if data.head.of_marks else network
        if network.shaped and training.plan in ("binned", "blend"):
            raise ConfigError(
                f"training.plan={training.plan} chooses its own networks. Leave it out, or leave out network.depth, "
                "network.width and the bounds."
            )
        inputs = len(data.encoded)
        sample, labels = data.sample(int(np.clip(recipe.ramps.work / max(1, inputs) ** 2, *recipe.ramps.sample)))
        earlier = self._earlier(data)
        ramps = find_ramps(sample, labels, recipe.ramps) if earlier is None else earlier.ramps
        if network.shaped or training.plan == "shaped":
            return self._shaped(data, network, ramps, with_ramps(sample, ramps))
        if training.plan == "blend" or training.asks_for_descent or earlier is not None:
            return self._blend(data, network, ramps)

        shape, most = self._small_network(data, network, ramps), recipe.binned.newton.most_parameters
        if shape.parameters > most and training.plan == "binned":
            raise ConfigError(
                f"Under training.plan=binned, the head {data.head.name!r} would have networks of {shape.parameters:,} "
                f"parameters; the limit is {most:,}. Leave out training.plan, or use fewer covariates."
            )
        if shape.parameters > most:
            return self._blend(data, network, ramps)
        bins, sample = recipe.bins, with_ramps(sample, ramps)
        width = width_within(recipe.binned.budgets, sample, inputs, data.events, bins)
        if training.plan == "binned":
            return self._binned(data, network, ramps, shape, width or bins.widths[-1])
        if width and (inputs <= bins.most_inputs or as_good_as_discrete(sample, bins)):
            return self._binned(data, network, ramps, shape, width)
        return self._blend(data, network, ramps)

    def _earlier(self, data: HeadData) -> Ensemble | None:
        """The head to go on from, if descent found it. Binned heads are quick to fit afresh."""
        model = NetworkModel.started_from(self.specification)
        if model is None or self.specification.training.plan == "binned":
            return None
        plans = {facts["head"]: facts["plan"] for facts in model.report["heads"]}
        function = next(earlier for earlier in model.functions if earlier.head.name == data.head.name)
        return function if isinstance(function, Ensemble) and plans[data.head.name] in ("blend", "shaped") else None

    def _small_network(self, data: HeadData, network: NetworkSettings, ramps: tuple[Ramp, ...]) -> Architecture:
        recipe, inputs, outputs = self.recipe.binned, len(data.encoded), data.head.outputs
        first = min(recipe.first_layer[0] + inputs + outputs // 2, recipe.first_layer[1])
        second = min(recipe.second_layer[0] + outputs, recipe.second_layer[1])
        return Architecture(
            inputs=inputs + len(ramps),
            hidden=(first, second) if inputs else (),
            outputs=outputs,
            activation=network.activation or "tanh",
        )

    def _binned(
        self, data: HeadData, network: NetworkSettings, ramps: tuple[Ramp, ...], shape: Architecture, width: float
    ) -> TrainingPlan:
        recipe, inputs = self.recipe.binned, len(data.encoded)
        by_fold = data.rows(ramps, width)
        rows = pooled(by_fold, width) if self.specification.training.merge else data.rows(ramps)
        rng = stream(self.specification.seed, "training", "dispersion")
        excess = dispersion(by_fold, width, rng, self.recipe.bins, recipe.dispersion)
        batch = rows.batch(self.device).weighted(1 / excess)
        light = len(rows) * shape.parameters < recipe.light_work
        members = network.ensemble or (recipe.light_members if light else recipe.members)

        def jobs_of(optimiser: Callable[..., TrainedStack], architecture: Architecture, count: int) -> list[Job]:
            cost = ROUGH_STEPS * len(rows) * architecture.parameters
            groups = in_groups(count, recipe.stacked if light else 1)
            return [Job(partial(optimiser, architecture, len(g), batch, recipe.newton), len(g) * cost) for g in groups]

        narrow = shape.widened(recipe.narrow, inputs=inputs)  # these read no ramps
        plain = int(members * recipe.narrow_share)
        jobs = jobs_of(fit_growing, shape, members - plain) + jobs_of(fit_by_evidence, narrow, plain)
        if not (recipe.linear and shape.hidden):
            return TrainingPlan("binned", ramps, len(rows), jobs)
        jobs += jobs_of(fit_by_evidence, Architecture(inputs=inputs, hidden=(), outputs=shape.outputs), 1)
        return TrainingPlan("binned", ramps, len(rows), jobs, partial(linear_share_by_scores, recipe))

    def _blend(self, data: HeadData, network: NetworkSettings, ramps: tuple[Ramp, ...]) -> TrainingPlan:
        data = data.in_memory
        recipe, rows, outputs = self.recipe.blend, len(data), data.head.outputs
        linear = Architecture(inputs=len(data.encoded) + len(ramps), hidden=(), outputs=outputs)
        width = int(np.clip(2 * outputs, *recipe.width))
        shape = Architecture(
            inputs=linear.inputs, hidden=(width, width), outputs=outputs, activation=network.activation or "tanh"
        )
        if data.events <= recipe.few_events:
            folds = usual = stacked = recipe.few_folds
        else:
            folds, usual, stacked = FOLDS, recipe.mark_members if data.head.of_marks else recipe.members, recipe.stacked
        members = network.ensemble or int(np.clip(recipe.most_parameters // shape.parameters, 1, usual))
        earlier, start = self._earlier(data), self.specification.start
        table = RowTable(data.pieces(ramps), rows, self.device, folds, start.seen if start and earlier else 0)
        if self._is_redundant(data, table):
            recipe = self.recipe.redundant.applied_to(recipe, data.events / len(data.encoded))
        descent = recipe.descent_for(rows, shape.parameters, data.head.intensity)
        descent = self._adjusted(descent, earlier).with_settings(self.specification.training)
        jobs = descent_jobs(shape, table, descent, network, in_groups(members, stacked), earlier)
        needless = earlier is not None and earlier.weights_for(linear, range(1)) is None
        if needless or rows * table.width > recipe.most_linear_values:
            return TrainingPlan("blend", ramps, rows, jobs)
        slow = recipe.linear_descent
        straight = replace(self._adjusted(slow, earlier), batch_rows=descent.batch_rows, rate=slow.rate)
        jobs += descent_jobs(linear, table, straight, network, [range(members)], earlier)
        share = partial(linear_share_by_validation, recipe, table.validation(range(members)))
        return TrainingPlan("blend", ramps, rows, jobs, share)

    def _is_redundant(self, data: HeadData, table: RowTable) -> bool:
        recipe, inputs = self.recipe.redundant, len(data.encoded)
        if data.head.intensity or not recipe.least_inputs <= inputs < data.events <= recipe.most_events * inputs:
            return False
        return bool(table.redundancies.median() >= recipe.least_redundancy)

    def _shaped(
        self, data: HeadData, network: NetworkSettings, ramps: tuple[Ramp, ...], sample: np.ndarray
    ) -> TrainingPlan:
        recipe, bins, training = self.recipe.shaped, self.recipe.bins, self.specification.training
        inputs, members = len(data.encoded), network.ensemble or recipe.members
        shape = Architecture(
            inputs=inputs,
            hidden=(network.width or recipe.width,) * ((network.depth or recipe.depth) + 1),
            outputs=data.head.outputs,
            activation=network.activation or "leaky_relu",
            linear_last=network.linear_last,
            max_output=network.max_output,
        )
        if members * shape.parameters > recipe.most_parameters:
            raise ConfigError(
                f"{members} networks of {shape.parameters:,} parameters pass the limit of {recipe.most_parameters:,} "
                "per head. Lower network.depth, network.width or network.ensemble."
            )
        width = None
        if training.merge and inputs <= bins.most_inputs:
            width = width_within(recipe.budgets, sample, inputs, data.events, bins)
            width = width or finest_width(sample, bins.widths[-1:], recipe.most_bins, bins)
        # The ramps split the bins at jumps, but are no inputs of the paper's network.
        rows = data.rows() if width is None else pooled(data.rows(ramps, width), width, members)
        table = RowTable([replace(rows, inputs=rows.inputs[:inputs])], len(rows), self.device, FOLDS)
        groups = in_groups(members, recipe.members if shape.hidden[0] <= recipe.widest_stacked else 1)
        earlier = self._earlier(data)
        descent = self._adjusted(recipe.descent, earlier)
        if width is not None and not data.head.intensity:  # rates lost accuracy in smaller batches
            descent = replace(descent, by_importance=True, batch_rows=recipe.batch_bins)
        descent = descent.with_settings(training)
        return TrainingPlan("shaped", (), len(rows), descent_jobs(shape, table, descent, network, groups, earlier))

    def _adjusted(self, usual: DescentRecipe, earlier: Ensemble | None) -> DescentRecipe:
        return usual if earlier is None else self.recipe.resuming.applied_to(usual)
