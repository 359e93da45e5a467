"""The log-linear factor on a fitted background, of covariates and of the decayed counts of inhibiting classes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic import Field

from hawkesdl.learners.training.scaling import CategoryScaling, Scaling
from hawkesdl.settings import Settings

_LARGEST_LOG = 50.0  # of a factor, so that a stray value gives a rate that is still finite and positive


class Effect(Settings):
    """One coefficient, in its covariate's own units."""

    target: int = Field(description="The class whose background it multiplies.")
    term: str = Field(description="The covariate, or one of its values.")
    estimate: float | None = Field(None, description="The change in the log background, if the data can give it.")
    error: float | None = Field(None, description="Its standard error.")
    degrees_of_freedom: float = Field(1, description="Of that error.")
    note: str = Field("", description="Why a number is missing.")


class Inhibition(Settings):
    """The target's background is multiplied by exp(depth * `term`), of the source's decayed count."""

    target: int = Field(description="The class that is inhibited.")
    source: int = Field(description="The class that inhibits it.")
    decay: float = Field(description="Per second.")
    hold: float = Field(0, description="The seconds for which one event keeps the term at its ceiling, if any.")
    depth: float = Field(0, description="It is negative.")
    branching: float = Field(0, description="Minus the events that one event of the source removes directly.")
    error: float | None = Field(None, description="The standard error of that.")

    def term(self, counts: Any) -> Any:
        """This can be traced."""
        return np.minimum(counts * self.jump, 1) if self.hold else counts

    @property
    def jump(self) -> float:
        """What an event adds to the term, before any ceiling."""
        return float(np.exp(self.decay * self.hold))


class Drivers(Settings):
    scalings: tuple[Scaling, ...] = Field(description="How each covariate becomes inputs.")
    slopes: tuple[tuple[float, ...], ...] = Field(description="For each class, the effect of each input.")
    offsets: tuple[float, ...] = Field(description="For each class, what gives the factor a mean of 1 in training.")
    limits: tuple[tuple[float, ...], ...] = Field(
        (), description="For each class, the least that its inputs may add to the log; and then the most."
    )
    effects: tuple[Effect, ...] = Field(description="The slopes as they are reported.")
    inhibitions: tuple[Inhibition, ...] = Field(description="The pairs whose source lowers the target's background.")

    @property
    def covariates(self) -> tuple[str, ...]:
        return tuple(scaling.name for scaling in self.scalings)

    @property
    def terms(self) -> int:
        return np.size(self.slopes) + sum(2 + bool(inhibition.hold) for inhibition in self.inhibitions)

    def errors_by_term(self) -> dict[str, tuple[float, float]]:
        """Of a fit of one class, each with its degrees of freedom. It is NaN where too few subjects show it.

        Another fit may take another reference level, so this one's gets the error of the commonest other.
        """
        errors = {
            effect.term: (np.nan if effect.error is None else effect.error, effect.degrees_of_freedom)
            for effect in self.effects
            if effect.estimate is not None
        }
        for scaling in self.scalings:
            if isinstance(scaling, CategoryScaling) and scaling.inputs and scaling.inputs[0] in errors:
                errors[scaling.model_copy(update={"first": 0}).inputs[0]] = errors[scaling.inputs[0]]
        return errors

    def factors(self, inputs: Iterable[Any], counts: Iterable[Any]) -> Any:
        """As (rows, classes), or (1, classes) if no value varies. This can be traced.

        inputs: (inputs, rows), for each scaling. counts: (rows,), the source's decayed count for each inhibition.
        """
        logs, classes = -np.array([self.offsets]), np.arange(len(self.offsets))
        if np.size(self.slopes):
            added = np.concatenate(list(inputs)).swapaxes(0, 1).astype(float) @ np.array(self.slopes).T
            lowest, highest = np.array(self.limits or [-np.inf, np.inf])
            logs = logs + np.minimum(np.maximum(added, lowest), highest)
        for inhibition, count in zip(self.inhibitions, counts, strict=True):
            logs = logs + inhibition.term(count)[:, None] * (inhibition.depth * (classes == inhibition.target))
        return np.exp(logs.clip(-_LARGEST_LOG, _LARGEST_LOG))
