"""The model and the books in one compiled loop, since a return to Python after each event costs more than the event."""

from typing import cast

import numpy as np

from hawkesdl.compiled import Held, compiled
from hawkesdl.markets.top.donors import Donors
from hawkesdl.markets.top.loop import Books, BookStepper, respond
from hawkesdl.markets.top.names import OUTCOMES
from hawkesdl.models.forward.compiled_step import Machine
from hawkesdl.models.forward.draws import BATCH, Draws, drawn
from hawkesdl.models.forward.interface import Events, Paths
from hawkesdl.models.forward.stepper import TracedStepper
from hawkesdl.models.forward.thinning import MOST_EXCESS, add_event, copy, thin

_WIDTH = len(OUTCOMES)


class JoinedStepper(BookStepper):
    """Its `draw` also changes the `books`. The step must have the book's own classes and outcomes."""

    def __init__(self, stepper: BookStepper, books: Books) -> None:
        vars(self).update(vars(stepper))
        self._books = books

    def draw(self, paths: Paths, rng: np.random.Generator) -> Events:
        """The events have no covariates, which follow from them."""
        stepper, books = cast(TracedStepper, self.inner), self._books
        drawing, excess = stepper.drawing(paths)
        loop = stepper.following.checked(drawing.checked(_draw))
        machines = drawing.machine, stepper.following.machine
        of_books = books.donors, books.books, books.covariates, books.columns
        paths = paths._replace(singly=True, provisional=True, pool=self._pool)
        events = drawn(loop, paths, rng, *machines, *of_books, excess, pooled=False)
        return events._replace(covariates=events.covariates[:, :0])


@compiled
def _draw(
    drawing: Held[Machine],
    following: Held[Machine],
    donors: Held[Donors],
    books: np.ndarray,
    features: np.ndarray,
    columns: np.ndarray,
    excess: np.ndarray,
    paths: Paths,
    draws: Draws,
    rng: np.random.Generator,
) -> int:
    machine, count = following.value, 0
    memory, at = machine.program.memory, machine.layout
    while count < BATCH and excess[0] < MOST_EXCESS:
        rest = Draws(
            draws.paths[count:],
            draws.times[count:],
            draws.codes[count:],
            draws.rows[count:],
            draws.picks[count:],
            draws.waiting_times,
            draws.waiting_codes,
            draws.outcomes,
        )
        added = thin(drawing, excess, paths, rest, rng)
        if added <= 0:
            return count if added == 0 else added
        for row in range(count, count + added):
            path, outcomes = draws.paths[row], draws.outcomes[row * _WIDTH : (row + 1) * _WIDTH]
            state, covariates = paths.states[path], paths.ahead.values[path]
            code = respond(donors.value, books[path], features[path], draws.codes[row], rng.random(), outcomes)
            draws.codes[row] = code
            copy(state, memory[at.state :])
            copy(covariates, memory[at.covariates :])
            add_event(machine, draws.times[row], code, outcomes, state)
            for place, column in enumerate(columns):
                covariates[place] = features[path, column]
        count += added
    return count
