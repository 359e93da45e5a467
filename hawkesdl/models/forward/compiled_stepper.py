"""A Stepper made of a learner's three compiled loops."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hawkesdl.models.forward.interface import Events, Paths, Reads
from hawkesdl.models.forward.thinning import blank_states, drawn


@dataclass(frozen=True, eq=False)
class CompiledStepper:
    """no_past: half a state, before any event. loop: a call of `thin`. Each loop already has the model's arrays."""

    reads: Reads
    no_past: np.ndarray
    update: Callable[[np.ndarray, Events], None]
    read: Callable[[np.ndarray, float, np.ndarray, np.ndarray], float]
    loop: Callable[..., int]

    def start(self, paths: int) -> np.ndarray:
        return blank_states(paths, self.no_past)

    def draw(self, paths: Paths, rng: np.random.Generator) -> Events:
        return drawn(self.loop, paths, rng)
