"""All the parts of a fit as one model. Streams, graphs, forecasts and simulations run this."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hawkesdl.events.between.delays import DELAYS_FILE, Delays
from hawkesdl.models.forward.interface import Stepper
from hawkesdl.models.interface import DirectlyDrawn, FittedModel, covariates_of
from hawkesdl.models.level.level import Level
from hawkesdl.models.level.step import DrawnLevelStep, FilteredLevelStep
from hawkesdl.models.outcomes import OutcomeHead, StepWithOutcomes
from hawkesdl.models.step import Step

HEADS_FOLDER, HEADS_FILE = "outcomes", "heads.json"


@dataclass(frozen=True, eq=False)
class JointModel:
    """model: what the learner returned. The other parts are the same for every learner."""

    model: FittedModel
    level: Level | None = None
    heads: tuple[OutcomeHead, ...] = ()
    delays: Delays | None = None

    def step(self, drawing: bool = False) -> Step:
        """drawing: a sampler will set the level. Otherwise it is filtered, wherever it changes the classes' shares."""
        step, level = self.model.step(), self.level
        if level is not None and drawing:
            step = DrawnLevelStep(step, level)
        elif level is not None and level.changes_shares:
            step = FilteredLevelStep(step, level)
        return StepWithOutcomes(step, self.heads) if self.heads else step

    def stepper(self, drawing: bool = False) -> Stepper:
        from hawkesdl.models.forward.stepper import TracedStepper  # numba is slow to load

        if isinstance(self.model, DirectlyDrawn) and not self.heads and (drawing or self.level is None):
            return self.model.stepper() or TracedStepper(self.step(drawing))
        return TracedStepper(self.step(drawing))

    @property
    def covariates(self) -> tuple[str, ...]:
        """Of the learner's model, and of the heads."""
        of_heads = (column.name for head in self.heads for column in head.reads.covariates)
        return tuple(dict.fromkeys((*covariates_of(self.model), *of_heads)))

    def summary(self) -> dict[str, Any]:
        summary = self.model.summary() | (self.level.summary() if self.level else {})
        for head in self.heads:
            head.keyed(head.summary(), summary)
        return summary | ({"delays": self.delays.describe()} if self.delays else {})

    def save(self, folder: Path) -> None:
        self.model.save(folder)
        if self.level is not None:
            self.level.save(folder)
        if self.delays is not None:
            (folder / DELAYS_FILE).write_text(self.delays.model_dump_json(), "utf-8")
        if self.heads:
            self._save_heads(folder / HEADS_FOLDER)

    def _save_heads(self, folder: Path) -> None:
        entries = []
        for number, head in enumerate(self.heads):
            (folder / str(number)).mkdir(parents=True)
            head.save(folder / str(number))
            columns = {key: list(map(asdict, getattr(head.reads, key))) for key in ("covariates", "outcomes")}
            entries.append({"kind": head.kind, "strict": head.strict, **columns})
        (folder / HEADS_FILE).write_text(json.dumps(entries, indent=1), encoding="utf-8")
