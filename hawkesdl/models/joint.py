"""All the parts of a fit as one model. Streams, graphs, forecasts and simulations run this."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hawkesdl.models.forward.interface import Stepper
from hawkesdl.models.interface import DirectlyDrawn, FittedModel
from hawkesdl.models.outcomes import OutcomeHead, StepWithOutcomes
from hawkesdl.models.step import Step

HEADS_FOLDER, HEADS_FILE = "outcomes", "heads.json"


@dataclass(frozen=True, eq=False)
class JointModel:
    """model: what the learner returned. The other parts are the same for every learner."""

    model: FittedModel
    heads: tuple[OutcomeHead, ...] = ()

    def step(self) -> Step:
        step = self.model.step()
        return StepWithOutcomes(step, self.heads) if self.heads else step

    def stepper(self) -> Stepper:
        from hawkesdl.models.forward.stepper import TracedStepper  # numba is slow to load

        if isinstance(self.model, DirectlyDrawn) and not self.heads:
            return self.model.stepper()
        return TracedStepper(self.step())

    def summary(self) -> dict[str, Any]:
        summary = dict(self.model.summary())
        for head in self.heads:
            head.keyed(head.summary(), summary)
        return summary

    def save(self, folder: Path) -> None:
        self.model.save(folder)
        if self.heads:
            self._save_heads(folder / HEADS_FOLDER)

    def _save_heads(self, folder: Path) -> None:
        entries = []
        for number, head in enumerate(self.heads):
            (folder / str(number)).mkdir(parents=True)
            head.save(folder / str(number))
            late = [column.name for column in head.reads.outcomes if column.late]
            entries.append({"kind": head.kind, "columns": head.columns, "late": late, "strict": head.strict})
        (folder / HEADS_FILE).write_text(json.dumps(entries, indent=1), encoding="utf-8")
