"""All the parts of a fit as one model. Streams, graphs, forecasts and simulations run this."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hawkesdl.models.forward.interface import Stepper
from hawkesdl.models.interface import DirectlyDrawn, FittedModel
from hawkesdl.models.step import Step


@dataclass(frozen=True, eq=False)
class JointModel:
    """model: what the learner returned. The other parts are the same for every learner."""

    model: FittedModel

    def step(self) -> Step:
        return self.model.step()

    def stepper(self) -> Stepper:
        from hawkesdl.models.forward.stepper import TracedStepper  # numba is slow to load

        return self.model.stepper() if isinstance(self.model, DirectlyDrawn) else TracedStepper(self.step())

    def summary(self) -> dict[str, Any]:
        return self.model.summary()

    def save(self, folder: Path) -> None:
        self.model.save(folder)
