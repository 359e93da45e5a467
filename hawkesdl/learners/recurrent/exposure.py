"""The observed time, in pieces over which neither the past nor a covariate changes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.between.features import at_nodes, timed_rows
from hawkesdl.events.between.quadrature import whole_pieces
from hawkesdl.events.decay import Past
from hawkesdl.learners.recurrent.fit_setup import FitSetup
from hawkesdl.learners.recurrent.kernels import Kernels
from hawkesdl.learners.recurrent.sequence import EventSequence, Spans
from hawkesdl.learners.recurrent.weighting import offset_of_events, offset_on_pieces


@dataclass(frozen=True, eq=False)
class Exposure:
    """A sample of the pieces of time, in the order of their steps. The other fields have a row for each piece.

    middles: the time of its midpoint.
    weights: the number of pieces that it represents, times any offset on it.
    arrivals: the number of events at its end.
    event_weights: their mean weight, which takes out the rest of an offset.
    """

    pieces: Spans
    middles: np.ndarray
    weights: np.ndarray
    arrivals: np.ndarray
    event_weights: np.ndarray
    covariates: pd.DataFrame

    @classmethod
    def of(
        cls,
        setup: FitSetup,
        at_events: pd.DataFrame,
        names: list[str],
        sequence: EventSequence,
        kernels: Kernels,
        varying: bool,
        rng: np.random.Generator,
    ) -> "Exposure":
        """Cut the observed time into pieces, and sample them if there are too many.

        at_events: the values of the covariates `names` at the events.
        varying: whether the baseline varies.
        """
        events, recipe, varying = setup.events, setup.recipe, varying or setup.offset is not None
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
        weights, arrivals, ending = (shares / chances)[kept], arrivals[kept], np.searchsorted(kept, ending)
        of_events, event_weights = np.ones(len(timed)), np.ones(len(kept))
        if setup.offset is not None:
            offsets = offset_on_pieces(setup, nodes.take(kept))
            weights, of_events = weights * offsets, offsets[ending] / offset_of_events(setup)[timed]
            event_weights = np.bincount(ending, of_events, len(kept)) / arrivals.clip(1)
        exposure = cls(pieces[kept], middles, weights, arrivals, event_weights, covariates)
        if not (names and events.states_sampled):
            return exposure
        return exposure._with_events_apart(ending, of_events, at_events[names].iloc[timed])

    def _with_events_apart(self, ending: np.ndarray, of_events: np.ndarray, covariates: pd.DataFrame) -> "Exposure":
        """Give each event its own piece, of weight 0, since sampled states differ from those at the events."""
        size = len(self.pieces)
        rows = np.append(np.arange(size), ending)
        order = np.argsort(rows, kind="stable")
        rows, is_event = rows[order], order >= size
        covariates = pd.concat([self.covariates, covariates], ignore_index=True).iloc[order]
        weights, arrivals = self.weights[rows] * ~is_event, is_event.astype(int)
        event_weights = np.append(np.ones(size), of_events)[order]
        return Exposure(self.pieces[rows], self.middles[rows], weights, arrivals, event_weights, covariates)

    def weights_of_events(self, rows: np.ndarray) -> np.ndarray:
        """Return the weight of each event that ends one of these pieces."""
        return self.event_weights[rows].repeat(self.arrivals[rows])

    def ends(self, tick: float) -> Spans:
        """Return the last tick of each piece."""
        return Spans(self.pieces.steps, self.pieces.ages, np.full(len(self.pieces), tick))
