"""Events at the best quotes change the book, which then gives the covariates."""

from typing import cast

import numpy as np
import pandas as pd

from hawkesdl.events.table import EventTable
from hawkesdl.markets.top.loop import BookLaw, BookStepper
from hawkesdl.markets.top.outlook import BookOutlook
from hawkesdl.models.forward.interface import Events, Law, Stepper


class BookLoop:
    """A ClosedLoop."""

    def stepper(self, stepper: Stepper) -> Stepper:
        return BookStepper(stepper)

    def law(self, training: EventTable, stepper: Stepper) -> BookLaw:
        return BookLaw.of(training, stepper)

    def table(self, law: Law, events: Events, windows: pd.DataFrame) -> EventTable:
        return cast(BookLaw, law).table(events, windows)

    def outlook(self, law: Law, horizons: np.ndarray) -> BookOutlook:
        return BookOutlook(cast(BookLaw, law), horizons)
