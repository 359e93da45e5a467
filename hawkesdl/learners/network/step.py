"""A model of heads, one event at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from hawkesdl.events.classes import Classes
from hawkesdl.events.history_recipe import History
from hawkesdl.learners.network.history_step import HistoryEncoder
from hawkesdl.learners.network.modules import DenseModule, HeadModule
from hawkesdl.learners.training.scaling import NumericScaling, Scaling, as_row, blurred, scaled
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.forward.columns import weighing_column
from hawkesdl.models.forward.interface import Reads
from hawkesdl.models.heads import Head
from hawkesdl.models.step import Answer, Event, Past, Step
from hawkesdl.models.tracing.torch_calls import call


class NetworkStep(Step):
    def __init__(
        self,
        classes: Classes,
        history: History | None,
        scalings: Sequence[Scaling],
        modules: dict[Head, HeadModule],
        baseline: Baseline,
    ) -> None:
        self.classes = classes
        self.computed = history.names if history else ()
        given = [scaling for scaling in scalings if scaling.name not in self.computed]
        self.reads = Reads(
            history.classes if history and history.marks and not classes.marks else classes,
            tuple(scaling.column for scaling in given),
            tuple(weighing_column(*entry) for entry in history.weights.items()) if history else (),
        )
        self.scalings, self.modules, self.baseline, self.blurred = scalings, modules, baseline, blurred(given)
        self.encoder = HistoryEncoder(history, self.reads) if history else None
        self.strict = bool(history and history.strict)
        members = [member for module in modules.values() for member in module.members]
        self.may_probe = not all(isinstance(member, DenseModule) for member in members)
        self.shortest_scale = min(history.scales, default=np.inf) / 100 if history else np.inf

    def start(self) -> Past:
        return self.encoder.start() if self.encoder else ()

    def update(self, seen: Past, whole: Past, event: Event) -> Past:
        return self.encoder.update(seen, whole, event) if self.encoder else ()

    def read(self, past: Past, time: np.ndarray, covariates: np.ndarray) -> Answer:
        inputs = scaled(self.scalings, self.reads.covariates, covariates)
        if self.encoder:
            features = dict(zip(self.computed, self.encoder.read(past, time)[:, None], strict=True))
            for scaling in self.scalings:
                if isinstance(scaling, NumericScaling) and scaling.name in features:
                    inputs[scaling.name] = scaling.inputs_of(features[scaling.name])
        rate, product = np.ones(1), np.ones(1)
        for head, module in self.modules.items():
            row = as_row(inputs[name] for name in head.covariates)
            if covariates.dtype == np.float32:
                row = self._on_peaks(row, head, module)
            outputs = call(module, row, device=torch.device("cpu"), by_row=True)[0].astype(float)
            if head.intensity and self.baseline.groups:
                outputs = outputs + np.log(self.baseline.relative(time))[0][head.types(self.classes)]
            total, shares = head.contrast.rate_and_shares(outputs)
            rate, product = rate * total, product * np.concatenate([shares, np.ones(1)])[np.array(head.columns)]
        return Answer(rate, product)

    def _on_peaks(self, row: Any, head: Head, module: HeadModule) -> Any:
        """A peak on a point mass is so narrow that a value that was rounded to float32 would miss its top."""
        by_name = {scaling.name: scaling for scaling in self.scalings}
        owners = [by_name[name] for name in head.covariates for _ in by_name[name].inputs]
        for ramp in module.ramps:
            if ramp.peak and (reach := owners[ramp.input].blur(ramp.center)):
                near = (abs(row - ramp.center) < reach) & (np.arange(len(owners)) == ramp.input)
                row = np.where(near, ramp.center, row)
        return row
