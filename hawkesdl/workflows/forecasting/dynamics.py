"""All that runs a fit forward: its stepper, the law of its covariates, and outcomes to draw."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from weakref import WeakKeyDictionary

import numpy as np

from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.between.delays import Delays
from hawkesdl.events.table import EventTable
from hawkesdl.models.domain import ClosedLoop
from hawkesdl.models.forward.analogues import Analogues, follows_events
from hawkesdl.models.forward.delayed import DelayedColumns
from hawkesdl.models.forward.given import held
from hawkesdl.models.forward.interface import Clock, Law, Pool, Present, Stepper
from hawkesdl.models.forward.sampler import CovariateChanges, Sampler
from hawkesdl.models.interface import IntensityModel, explosion_notices
from hawkesdl.models.joint import JointModel
from hawkesdl.models.level.level import Level
from hawkesdl.models.level.paths import LevelPaths
from hawkesdl.notices import notify
from hawkesdl.simulation.plan import MAX_EVENTS, MAX_VALUES
from hawkesdl.simulation.settings import SimulationSettings
from hawkesdl.workflows.fits.fitted import Fit

_steppers = WeakKeyDictionary[JointModel, Stepper]()


def _stepper_of(joint: JointModel) -> Stepper:
    """It is kept, since to trace a network takes longer than a small forecast."""
    if joint not in _steppers:
        _steppers[joint] = joint.stepper(drawing=True)
    return _steppers[joint]


@dataclass(frozen=True, eq=False)
class Dynamics:
    """training: the events that outcomes and the covariates' law are learned from, unless the `truth` gives that law.

    rate: of those events, per second.
    loop: the rules by which the events themselves set the covariates and the outcomes, if their domain has any.
    spectral_radius: of the model's branching ratios, where it has any.
    simulating: it makes up new events, and does not forecast real ones.
    """

    stepper: Stepper
    training: EventTable | None
    truth: SimulationSettings | None
    rate: float
    tick: float
    loop: ClosedLoop | None = None
    spectral_radius: float = 0
    level: Level | None = None
    delays: Delays | None = None
    simulating: bool = False

    @classmethod
    def of(cls, fitted: Fit, stand_in: EventTable | None = None, simulating: bool = False) -> "Dynamics":
        """stand_in: for the training events, which a run of format 1 does not keep."""
        check_knows_time(fitted)
        training, rate = fitted.memory.training, float(fitted.constant_rates.rates.sum())
        tick = float(fitted.origin["observed"].get("tick", 0))
        loop, joint = fitted.domain.closed_loop(), fitted.joint
        if loop and joint.heads:
            modelled = ", ".join(fitted.config.model.modelled_outcomes)
            notify(f"The simulated book sets its own sizes and prices, so the fit of {modelled} is not drawn from.")
        stepper = loop.stepper(replace(joint, heads=()), simulating) if loop else _stepper_of(joint)
        radius = fitted.model.summary().get("spectral_radius", 0)
        training = stand_in if training is None else training
        return cls(stepper, training, fitted.truth, rate, tick, loop, radius, joint.level, joint.delays, simulating)

    @cached_property
    def delayed(self) -> DelayedColumns | None:
        return DelayedColumns.of(self.delays, self.stepper.reads)

    @property
    def most_kept_events(self) -> int:
        """Fewer, if each has many columns."""
        reads = self.stepper.reads
        return min(MAX_EVENTS, MAX_VALUES // (3 + len(reads.covariates) + len(reads.outcomes)))

    def check_events(self, events: float, limit: float, remedy: str) -> None:
        """Refuse to draw so many events, which are those expected at the training rate."""
        if events > limit:
            refusal = f"This would draw {events:.3g} events or so; the limit is {limit:.3g}. {remedy}"
            raise ConfigError(" ".join([*explosion_notices(self.spectral_radius), refusal]))

    def warn_if_explosive(self) -> None:
        for message in explosion_notices(self.spectral_radius):
            notify(message)

    @property
    def law_name(self) -> str | None:
        if self.loop:
            return "closed loop"
        if not (covariates := self.stepper.reads.covariates):
            return None
        known = self.truth is not None and all(column.name in self.truth.covariates for column in covariates)
        return "known law" if known else "learned law"

    @cached_property
    def events_move_states(self) -> bool:
        """A record of such states then gives away the events that came, and suits no others."""
        return self.training is not None and follows_events(self.training)

    @cached_property
    def law(self) -> Law:
        if self.loop:
            return self.loop.law(self._learned_from("what its events do"), self.stepper)
        if self.law_name is None:
            return held
        if self.truth is None or self.law_name == "learned law":
            training = self._learned_from("how its covariates move")
            return Analogues(self.delayed.undelayed(training) if self.delayed else training, self.stepper.reads)
        from hawkesdl.simulation.known_law import KnownLaw

        return KnownLaw(self.truth, self.stepper.reads.covariates)

    @property
    def state_rate(self) -> float:
        """How many times a second the covariates' law changes them. A closed loop has no states of its own."""
        rate = getattr(self.law, "change_rate", 0.0)
        return max(rate, min(1 / self.delays.step, rate * self.delays.most_steps)) if self.delays else rate

    @cached_property
    def pool(self) -> Pool:
        reads = self.stepper.reads
        if self.loop or not reads.outcomes:
            return Pool(np.zeros((1, 0)), np.zeros(len(reads.classes) + 1, np.intp))
        return Pool.of(reads.events(self._learned_from("its outcomes").frame), len(reads.classes))

    def sampler(
        self,
        law: Law,
        state: np.ndarray,
        present: Present,
        clock: Clock,
        paths: int,
        rng: np.random.Generator,
        changes: list[CovariateChanges] | None = None,
        chances: np.ndarray | None = None,
        uncertain: bool = False,
    ) -> Sampler:
        """So many paths that all go on from `state`. chances, uncertain: as `LevelPaths` takes them."""
        if paths * state.size > MAX_VALUES:
            raise ConfigError(
                f"The pasts of {paths:,} paths would take {1e-9 * paths * state.nbytes:.3g} GB of memory. Ask for at "
                f"most {MAX_VALUES // state.size:,} paths or windows."
            )
        law = partial(self.delayed.process, law) if self.delayed else law
        states, process = np.tile(state, (paths, 1)), law(present, paths, rng)
        levels = LevelPaths(self.level, chances, present.time, paths, rng, uncertain) if self.level else None
        sampler = Sampler(
            self.stepper, states, present.time, process, self.pool, clock, self.rate, rng, changes, levels
        )
        if self.loop and self.simulating:
            self.loop.start_simulating(sampler)
        return sampler

    def _learned_from(self, what: str) -> EventTable:
        if self.training is None or not len(self.training):
            raise DataError(f"This fit keeps no training events, from which to learn {what}. Fit it again.")
        return self.training


def check_knows_time(fitted: Fit) -> None:
    if isinstance(fitted.model, IntensityModel):
        return
    data = f" --data {fitted.config.data}" if fitted.config.data and not isinstance(fitted.config.data, tuple) else ""
    raise ConfigError(
        f"This is a ratio model ({fitted.config.model.method}): it says which event comes next, but not when. Fit a "
        f"model of time with: hawkesdl fit{data} --method {'mixed' if fitted.model.classes.marks else 'likelihood'}"
    )
