"""The level as a part of a fit. A class's rate is the model's, times  1 + (level - 1) * the background's share."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from hawkesdl.models.interface import IntensityModel
from hawkesdl.models.level.chain import LevelLaw
from hawkesdl.models.level.reference import POOLED, Reference
from hawkesdl.settings import Settings

FILE, REFERENCE = "level.json", "level"


class LevelFacts(Settings):
    law: LevelLaw = Field(description="How the level differs and moves.")
    counts: tuple[float, ...] = Field(description="The training events of each of the model's classes.")
    background_share: float = Field(description="Of those events.")
    wait: float = Field(description="The mean time between them.")
    window_length: float = Field(description="That of a typical training window.")
    exposure_scales: tuple[float, ...] | None = Field(
        None, description="For each chain, a factor on the model's own exposure. None: the reference's serves."
    )
    tick: float = Field(0, description="The step of the training events' clock, or 0.")
    needs_states: bool = Field(False, description="The filter needs covariates between events, which a stream lacks.")
    held: bool = Field(False, description="Each covariate is a subject's, so the events show it between them too.")


@dataclass(frozen=True, eq=False)
class Level:
    model: IntensityModel
    reference: Reference
    facts: LevelFacts

    @property
    def law(self) -> LevelLaw:
        return self.facts.law

    def changed(self, **facts: Any) -> "Level":
        return replace(self, facts=self.facts.model_copy(update=facts))

    @property
    def as_predicted(self) -> "Level":
        """A stream cannot integrate the model's rates. So where it could follow the level, the reference's serve."""
        return self if self.facts.needs_states and not self.changes_shares else self.changed(exposure_scales=None)

    @property
    def changes_shares(self) -> bool:
        """Whether it bears on which event comes next, as far as the events alone show it."""
        return (self.facts.held or not self.facts.needs_states) and len(self.reference.classes) > 1

    @cached_property
    def groups(self) -> np.ndarray:
        """The chain of each of the reference's classes."""
        return self.law.groups(self.reference.classes.type_index)

    @cached_property
    def in_reference(self) -> np.ndarray:
        """For each of the model's classes, that of the reference."""
        classes = self.model.classes
        if self.reference.classes == classes:
            return np.arange(len(classes))
        return np.zeros(len(classes), np.intp) if self.reference.classes == POOLED else classes.type_index

    @cached_property
    def weights(self) -> np.ndarray:
        """Each of the model's classes, as a share of its class in the reference."""
        counts = np.array(self.facts.counts) + 0.5
        return counts / np.bincount(self.in_reference, counts)[self.in_reference]

    def summary(self) -> dict[str, Any]:
        """Of several chains, that which varies most."""
        variances = np.prod([1 + law.stacked("variance") for law in self.law.layers], 0) - 1
        chains = [law.chains[variances.argmax()] for law in self.law.layers]
        summary: dict[str, Any] = {"level_variance": float(variances.max())}
        if self.law.varies:
            between = sum(chain.variance_between(self.facts.window_length) for chain in chains)
            summary["level_variance_between_windows"] = between
            summary["level_seconds"] = chains[-1].seconds if chains[-1].moves else None
        if self.law.varies and len(variances) > 1:
            labels = map(str, self.model.classes.types)
            summary["level_variance_by_type"] = dict(zip(labels, variances.tolist(), strict=True))
        return summary

    def save(self, folder: Path) -> None:
        (folder / FILE).write_text(self.facts.model_dump_json(indent=1), encoding="utf-8")
        if self.reference is not self.model:
            (folder / REFERENCE).mkdir()
            self.reference.save(folder / REFERENCE)
