"""The model and the books in one compiled loop, since a return to Python after each event costs more than the event."""

from typing import cast

import numpy as np

from hawkesdl.compiled import Held, compiled
from hawkesdl.markets.top.donors import Donors
from hawkesdl.markets.top.guides import LAGS, TAIL, USUAL_MOVE, Guides, count_event, follow_guide
from hawkesdl.markets.top.loop import Books, BookStepper, respond
from hawkesdl.markets.top.names import OUTCOMES
from hawkesdl.models.forward.compiled_step import Machine
from hawkesdl.models.forward.draws import BATCH, Draws, drawn
from hawkesdl.models.forward.interface import CovariatePaths, Events, Paths
from hawkesdl.models.forward.stepper import TracedStepper
from hawkesdl.models.forward.thinning import add_event, copy, thin

_WIDTH = len(OUTCOMES)


class JoinedStepper(BookStepper):
    """Its `draw` also changes the `books`. The step must be a GuidedStep."""

    def __init__(self, stepper: BookStepper, books: Books, guides: Guides) -> None:
        vars(self).update(vars(stepper))  # to build it anew would take longer than all else in a market's reset
        self._books, self._guides = books, (_hold(guides), guides.dealt(len(books.books), books.rng))

    def draw(self, paths: Paths, rng: np.random.Generator) -> Events:
        """The events have no covariates, which follow from them."""
        stepper, books = cast(TracedStepper, self.inner), self._books
        drawing, excess = stepper.drawing(paths)
        of_books = books.donors, books.books, books.covariates, books.columns, *self._guides
        paths = paths._replace(pool=self._pool)
        events = drawn(drawing.checked(_draw), paths, rng, drawing.machine, *of_books, excess, pooled=False)
        return events._replace(covariates=events.covariates[:, :0])


@compiled
def _draw(
    drawing: Held[Machine],
    donors: Held[Donors],
    books: np.ndarray,
    features: np.ndarray,
    columns: np.ndarray,
    guides: Held[Guides],
    guide_of_path: np.ndarray,
    excess: np.ndarray,
    paths: Paths,
    draws: Draws,
    rng: np.random.Generator,
) -> int:
    """One path at a time, so that its state stays in the processor's cache."""
    machine, count = drawing.value, 0
    memory, at = machine.program.memory, machine.layout
    for path in range(len(books)):
        alone, state, covariates = _alone(paths, path), paths.states[path], paths.ahead.values[path]
        lags, added = state[-LAGS:], 1
        while added and count < BATCH:
            since, usual_move = paths.now[path], features[path, USUAL_MOVE]
            added = thin(drawing, excess, alone, _from_row(draws, count), rng)
            if added < 0:
                return added
            for row in range(count, count + added):
                outcomes = draws.outcomes[row * _WIDTH : (row + 1) * _WIDTH]
                code = respond(donors.value, books[path], features[path], draws.codes[row], rng.random(), outcomes)
                draws.paths[row], draws.codes[row] = path, code
                if row > count:  # `thin` has left in memory what the first event met
                    copy(state, memory[at.state :])
                    copy(covariates, memory[at.covariates :])
                signs = state[-TAIL]
                add_event(machine, draws.times[row], code, outcomes, state)
                count_event(guides.value, code, signs, usual_move, features[path], state[-TAIL:])
                for place, column in enumerate(columns):
                    covariates[place] = features[path, column]
            follow_guide(guides.value, guide_of_path[path], since, paths.now[path], features[path], lags)
            count += added
    return count


@compiled
def _alone(paths: Paths, path: int) -> Paths:
    one, ahead = slice(path, path + 1), paths.ahead
    ahead = CovariatePaths(ahead.values, ahead.ends, ahead.rows[one], ahead.stops[one], ahead.shifts[one])
    states, now, until = paths.states[one], paths.now[one], paths.until[one]
    return Paths(states, now, until, ahead, paths.pool, paths.clock, True, True, paths.excess, paths.levels)


@compiled
def _from_row(draws: Draws, first: int) -> Draws:
    paths, times, codes = draws.paths[first:], draws.times[first:], draws.codes[first:]
    rows, picks = draws.rows[first:], draws.picks[first:]
    return Draws(paths, times, codes, rows, picks, draws.waiting_times, draws.waiting_codes, draws.outcomes)


@compiled
def _hold(guides: Guides) -> Held[Guides]:
    return Held(guides)
