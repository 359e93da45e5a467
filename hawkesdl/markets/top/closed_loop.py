"""Events at the best quotes change the book, which then gives the covariates."""

from typing import cast

import numpy as np
import pandas as pd

from hawkesdl.events.table import EventTable
from hawkesdl.markets.top.guides import LAGS, GuidedStep, Guides
from hawkesdl.markets.top.joined_loop import JoinedStepper
from hawkesdl.markets.top.loop import BookLaw, Books, BookStepper, check_reads
from hawkesdl.markets.top.mirror import MirroredStep, mirror_half_of_the_pasts
from hawkesdl.markets.top.outlook import BookOutlook
from hawkesdl.models.forward.interface import Events, Law, Stepper
from hawkesdl.models.forward.sampler import Sampler
from hawkesdl.models.forward.stepper import TracedStepper
from hawkesdl.models.joint import JointModel


class BookLoop:
    """A ClosedLoop."""

    def stepper(self, joint: JointModel, simulating: bool) -> Stepper:
        if not simulating:
            return BookStepper(joint.stepper(drawing=True))
        step = joint.step(drawing=True)
        check_reads(step.reads)
        return BookStepper(TracedStepper(GuidedStep(MirroredStep(step))))

    def start_simulating(self, sampler: Sampler) -> None:
        books = cast(Books, sampler.process)
        mirror_half_of_the_pasts(sampler.paths.states[:, :-LAGS], books)
        guides = Guides.none() if books.has_past else books.law.guides
        sampler.stepper = JoinedStepper(cast(BookStepper, sampler.stepper), books, guides)
        sampler.paths = sampler.paths._replace(singly=False, provisional=False)

    def law(self, training: EventTable, stepper: Stepper) -> BookLaw:
        return BookLaw.of(training, stepper)

    def table(self, law: Law, events: Events, windows: pd.DataFrame) -> EventTable:
        return cast(BookLaw, law).table(events, windows)

    def outlook(self, law: Law, horizons: np.ndarray) -> BookOutlook:
        return BookOutlook(cast(BookLaw, law), horizons)
