"""The observed time, in pieces over which neither the past nor a covariate changes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.between.features import at_nodes, timed_rows
from hawkesdl.events.between.quadrature import whole_pieces
from hawkesdl.events.decay import Past
from hawkesdl.events.table import EventTable
from hawkesdl.learners.recurrent.kernels import Kernels
from hawkesdl.learners.recurrent.recipe import Recipe
from hawkesdl.learners.recurrent.sequence import EventSequence, Spans


@dataclass(frozen=True, eq=False)
class Exposure:
    """A sample of the pieces of time, in the order of their steps. The other fields have a row for each piece.

    middles: the time of its midpoint.
    weights: the number of pieces that it represents.
    arrivals: the number of events at its end.
    """

    pieces: Spans
    middles: np.ndarray
    weights: np.ndarray
    arrivals: np.ndarray
    covariates: pd.DataFrame

    @classmethod
    def of(
        cls,
        events: EventTable,
        at_events: pd.DataFrame,
        names: list[str],
        sequence: EventSequence,
        kernels: Kernels,
        varying: bool,
        recipe: Recipe,
        rng: np.random.Generator,
    ) -> "Exposure":
        """Cut the observed time into pieces, and sample them if there are too many.

        at_events: the values of the covariates `names` at the events.
        varying: whether the baseline varies.
        """
        times, edges, timed = events.frame["time"].to_numpy(), events.window_edges(), timed_rows(events, bool(names))
        if not len(timed):
            raise DataError("Every event is at the very start of its window, so there is no rate to learn.")
        most = max(recipe.least_pieces, recipe.pieces_per_event * len(events))
        longest = events.duration / np.clip(len(events), *recipe.baseline_cuts) if varying else None
        nodes, shares = whole_pieces(events, bool(names), longest)
        past = Past(times, edges, nodes.times, edges[nodes.windows], nodes.seen)
        pieces = sequence.spans(past, kernels, nodes.weights)
        # An event ends the last piece that does not see it.
        ending = np.searchsorted(nodes.seen, timed, side="right") - 1
        arrivals = np.bincount(ending, minlength=len(nodes))
        # A piece is kept by a rough guess of the events expected in it, which fall off as 1 / age.
        guess = pieces.lengths * (1 / kernels.mean_wait + 1 / (pieces.ages + kernels.knots[1]))
        chances = np.minimum(1, most * guess / guess.sum()) if len(nodes) > most else np.ones(len(nodes))
        chances[ending] = 1
        kept = np.flatnonzero(rng.random(len(nodes)) < chances)
        covariates = at_nodes(events, nodes.take(kept), names, None)
        middles = (nodes.times - nodes.weights / 2)[kept]
        exposure = cls(pieces[kept], middles, (shares / chances)[kept], arrivals[kept], covariates)
        if not (names and events.states_sampled):
            return exposure
        return exposure._with_events_apart(np.searchsorted(kept, ending), at_events[names].iloc[timed])

    def _with_events_apart(self, ending: np.ndarray, covariates: pd.DataFrame) -> "Exposure":
        """Give each event its own piece, of weight 0, since sampled states differ from those at the events."""
        size = len(self.pieces)
        rows = np.append(np.arange(size), ending)
        order = np.argsort(rows, kind="stable")
        rows, is_event = rows[order], order >= size
        covariates = pd.concat([self.covariates, covariates], ignore_index=True).iloc[order]
        weights, arrivals = self.weights[rows] * ~is_event, is_event.astype(int)
        return Exposure(self.pieces[rows], self.middles[rows], weights, arrivals, covariates)

    def ends(self, tick: float) -> Spans:
        """Return the last tick of each piece."""
        return Spans(self.pieces.steps, self.pieces.ages, np.full(len(self.pieces), tick))
