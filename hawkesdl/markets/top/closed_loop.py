"""Events at the best quotes change the book, which then gives the covariates."""

from typing import cast

import numpy as np
import pandas as pd

from hawkesdl.events.table import EventTable
from hawkesdl.markets.top.guides import FOLLOWERS, LAGS, RUNS, TAIL, GuidedStep
from hawkesdl.markets.top.joined_loop import JoinedStepper
from hawkesdl.markets.top.loop import BookLaw, Books, BookStepper, check_reads
from hawkesdl.markets.top.mirror import MirroredStep, mirror_half_of_the_pasts
from hawkesdl.markets.top.outlook import BookOutlook
from hawkesdl.models.forward.interface import Events, Law, Present, Stepper
from hawkesdl.models.forward.sampler import Sampler
from hawkesdl.models.forward.stepper import TracedStepper
from hawkesdl.models.joint import JointModel

_TRIAL_EVENTS, _TRIAL_WINDOWS, _TRIAL_STOPS = 40_000, 2, 50
_MARGIN = 1.5  # standard deviations


class BookLoop:
    """A ClosedLoop, for one fit."""

    def __init__(self) -> None:
        self._lags: np.ndarray | None = None

    def stepper(self, joint: JointModel, simulating: bool) -> Stepper:
        if not simulating:
            return BookStepper(joint.stepper(drawing=True))
        step = joint.step(drawing=True)
        check_reads(step.reads)
        return BookStepper(TracedStepper(GuidedStep(MirroredStep(step))))

    def start_simulating(self, sampler: Sampler) -> None:
        """New windows follow guides. Paths with a past have none, and keep the lags of a guided trial."""
        books, states = cast(Books, sampler.process), sampler.paths.states
        if books.has_past:
            if self._lags is None:
                self._lags = self._lags_of_a_trial(sampler, books.law)
            states[:, -TAIL], states[:, -LAGS:] = 0, self._lags  # the latest trades would give a drift
        mirror_half_of_the_pasts(states[:, :-TAIL], books)
        guides = books.law.guides.without_steering() if books.has_past else books.law.guides
        sampler.stepper = JoinedStepper(cast(BookStepper, sampler.stepper), books, guides)
        sampler.paths = sampler.paths._replace(singly=False, provisional=False)

    def _lags_of_a_trial(self, like: Sampler, law: BookLaw) -> np.ndarray:
        """The seed is fixed, as they are part of the market, and not of its paths.

        The price follows trades as in the trial's more trending stretches, lest its noise leave money in quoting.
        """
        guides, rng = law.guides, np.random.default_rng(0)
        start, paths = guides.start, min(len(guides.flows), _TRIAL_WINDOWS)
        states, books = like.stepper.start(paths), law(Present(start, start, None), paths, rng)
        trial = Sampler(like.stepper, states, start, books, like.paths.pool, like.paths.clock, like.rate, rng)
        self.start_simulating(trial)
        lags, seconds = [], min(len(law.training), _TRIAL_EVENTS) / paths / like.rate
        for until in np.linspace(start, start + seconds, _TRIAL_STOPS):
            list(trial.advance(until))
            lags.append(states[:, -LAGS:].mean(0))
        settled = np.array(lags[_TRIAL_STOPS // 10 :])
        kept = settled.mean(0)
        kept[FOLLOWERS] += _MARGIN * settled[:, FOLLOWERS].std()
        kept[RUNS] = min(kept[RUNS], 0)  # with nothing to steer it, a run that was urged on would never end
        return kept

    def law(self, training: EventTable, stepper: Stepper) -> BookLaw:
        return BookLaw.of(training, stepper)

    def table(self, law: Law, events: Events, windows: pd.DataFrame) -> EventTable:
        return cast(BookLaw, law).table(events, windows)

    def outlook(self, law: Law, horizons: np.ndarray) -> BookOutlook:
        return BookOutlook(cast(BookLaw, law), horizons)
