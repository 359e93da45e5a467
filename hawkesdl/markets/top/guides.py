"""A new window follows the slow course of a training window: its rate, its mix of events and its spread.

A model of one event at a time forgets within minutes that the market has just opened, or that the day is a wild one.
So the guide's events and the window's own are both added up, and whatever the window lags behind in is made likelier.
That includes how often the price follows the latest trades. A fit makes too little of it, and then quoting pays.
It also includes how far the price runs in a few events. A real one turns back from a long run, and a fit carries it on.
Nothing here tells buys from sells, so no move of the price is replayed.
"""

from math import log, tanh
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hawkesdl.compiled import part
from hawkesdl.events.table import EventTable
from hawkesdl.markets.top.codes import kind_of, mark_of, push_of
from hawkesdl.markets.top.names import CLASSES, LIMIT, MARKET, outcomes_of
from hawkesdl.markets.top.state import FEATURES, FIRST_USUAL, replayed
from hawkesdl.models.step import Answer, Event, Past, Step
from hawkesdl.models.tracing.traced import lookup

# What is added up: events, those that move the price, market orders, the log of the spread that each event leaves, the
# moves and market orders that go the way of the latest trades, and the square of the price's overshoot.
LAGS = 6
EVENTS, MOVES, TRADES, SPREAD, FOLLOWERS, RUNS = range(LAGS)
TAIL = 2 + LAGS  # of a GuidedStep's state: the decayed sum of the trades' signs, the overshoot, and the lags
USUAL_MOVE = FEATURES.index("usual_move")

_CODES = np.arange(len(CLASSES))
_MOVES, _TRADES = 1.0 * mark_of(_CODES), 1.0 * (kind_of(_CODES) == MARKET)
_PUSHES, _SIGNS = push_of(_CODES) * np.maximum(_MOVES, _TRADES), push_of(_CODES) * _TRADES
_WIDENS = _MOVES * np.where(kind_of(_CODES) == LIMIT, -1, 1)
_RISES = push_of(_CODES) * _MOVES
_SPREAD, _ASK_RETREAT, _BID_RETREAT = map(FEATURES.index, ("spread", "ask_retreat_16", "bid_retreat_16"))

_KEPT = 7 / 8  # the share of the sum of the trades' signs that outlasts an event
_CLEAR = 0.5  # a sum that counts nearly in full. If longer runs counted for more, they would feed on themselves
_CATCH_UP = 1000  # events, over about which a lag is made up
_RUN_CATCH_UP = 250  # sooner, so that a run is turned back while it lasts
_ORDINARY_RUN = 2.0  # standard deviations. What lies beyond is the overshoot
_LEAST_USUAL_MOVE = 0.05  # since a price with a large tick may stand still for long
_SMOOTHED = 1000  # events around a training run, whose usual move it is set against
_CELL = 50  # mean waits
_MOST_LAG = 2.0
_LEAST_VARIANCE = 0.02  # of a kind of event that is counted. A rarer one is steered more slowly


class GuidedStep(Step):
    """Its past ends with the TAIL. The lags are 0 until a loop adds to them."""

    def __init__(self, step: Step) -> None:
        self.step, self.reads, self.baseline = step, step.reads, step.baseline
        self.may_probe, self.shortest_scale = step.may_probe, step.shortest_scale

    def start(self) -> Past:
        return self.step.start(), np.zeros(1), np.zeros(1), np.zeros(LAGS)

    def update(self, seen: Past, whole: Past, event: Event) -> Past:
        return self.step.update(seen[0], whole[0], event), _KEPT * whole[1] + lookup(_SIGNS, event.code), *whole[2:]

    def read(self, past: Past, time: np.ndarray, covariates: np.ndarray) -> Answer:
        answer, (_, signs, overshoot, lags) = self.step.read(past[0], time, covariates), past
        tilts = lags[MOVES] * _MOVES + lags[TRADES] * _TRADES + lags[SPREAD] * _WIDENS
        tilts = tilts + lags[FOLLOWERS] * np.tanh(signs / _CLEAR) * _PUSHES + lags[RUNS] * overshoot * _RISES
        return Answer(answer.rate * np.exp(lags[EVENTS]), answer.sizes * np.exp(tilts))


class Guides(NamedTuple):
    """The course of each training window, in cells of `width` seconds from `start`. Past either end, it runs back.

    flows: (windows, cells, LAGS), what a second adds to the lags. usual: likewise, the last of the FEATURES.
    An event takes from the lags what it counts for, less `centres`, times `gains`.
    usual_run: the standard deviation of `_run` in training.
    """

    start: float
    width: float
    flows: np.ndarray
    usual: np.ndarray
    centres: np.ndarray
    gains: np.ndarray
    usual_run: float

    def without_steering(self) -> "Guides":
        """For paths whose lags stay as they are."""
        return self._replace(flows=np.empty((0, 0, 0)), usual=np.empty((0, 0, 0)), gains=np.zeros(LAGS))

    @classmethod
    def of(cls, training: EventTable, tick: float) -> "Guides":
        codes, owners = CLASSES.codes(training.frame), training.window_positions()
        features = _features_after(training, codes, tick)
        signs = np.convolve(_SIGNS[codes], np.append(0, _KEPT ** np.arange(100)))[: len(codes)]
        spreads = np.log(features[:, _SPREAD], dtype=float)
        followers = np.tanh(signs / _CLEAR) * _PUSHES[codes]
        usual_moves = pd.Series(features[:, USUAL_MOVE]).rolling(_SMOOTHED, center=True, min_periods=1).mean()
        runs = _run(features.T, usual_moves.to_numpy())
        usual_run = float(runs.std()) or 1.0
        overshoots = _overshoot(runs / usual_run) ** 2
        counted = np.column_stack([np.ones(len(codes)), _MOVES[codes], _TRADES[codes], spreads, followers, overshoots])
        centres = np.append(0, counted[:, 1:].mean(0))
        gains = 1 / (_CATCH_UP * counted.var(0).clip(_LEAST_VARIANCE))
        gains[[EVENTS, SPREAD]] = 1 / _CATCH_UP  # these follow their lags in proportion
        gains[RUNS] *= _CATCH_UP / _RUN_CATCH_UP

        starts, ends = training.windows[["start", "end"]].to_numpy(float).T
        first = starts.argmin()
        origins = np.where(starts < ends[first], starts[first], starts)  # windows that share no hours start together
        span = (ends - origins).max()
        count = max(int(span * len(training) / (_CELL * training.duration)), 1)
        width, shape = span / count, (len(starts), count)
        edges = origins[:, None] + width * np.arange(count + 1)
        seconds = np.diff(edges.clip(starts[:, None], ends[:, None]))
        cells = ((training.frame["time"].to_numpy() - origins[owners]) // width).astype(np.intp).clip(0, count - 1)

        def per(amounts: np.ndarray, values: np.ndarray) -> np.ndarray:
            sums = [np.bincount(owners * count + cells, column, amounts.size).reshape(shape) for column in values.T]
            return np.stack([_filled(total / np.where(amounts > 0, amounts, np.nan)) for total in sums], 2)

        events = np.bincount(owners * count + cells, minlength=seconds.size).reshape(shape)
        flows = per(seconds * (seconds >= seconds.max() / 2), (counted - centres) * gains)
        flows[:, :, RUNS] = 0  # held to the training mean. To catch up with a guide's wild minute would be wilder still
        usual = per(events, features[:, FIRST_USUAL:])
        return cls(float(starts[first]), float(width), flows, usual, centres, gains, usual_run)

    def dealt(self, paths: int, rng: np.random.Generator) -> np.ndarray:
        """Each path's guide. All are used as evenly as may be."""
        return np.resize(rng.permutation(len(self.flows)), paths) if len(self.flows) else np.zeros(paths, np.intp)


def _features_after(training: EventTable, codes: np.ndarray, tick: float) -> np.ndarray:
    outcomes, edges = outcomes_of(training.frame), np.unique(training.window_edges())
    spans = map(slice, edges[:-1], edges[1:])
    return np.concatenate([replayed(outcomes[span.start], codes[span], outcomes[span], tick)[1][1:] for span in spans])


def _filled(courses: np.ndarray) -> np.ndarray:
    """Hours that a window lacks are those of a neighbouring window, or else like its own nearest."""
    return pd.DataFrame(courses).ffill().bfill().ffill(axis=1).bfill(axis=1).to_numpy()


@part
def _run(features: Any, usual_move: Any) -> Any:
    """How far the price has lately risen, in usual moves."""
    return (np.sinh(features[_ASK_RETREAT]) - np.sinh(features[_BID_RETREAT])) / (usual_move + _LEAST_USUAL_MOVE)


@part
def _overshoot(run: Any) -> Any:
    return np.sign(run) * np.maximum(np.abs(run) - _ORDINARY_RUN, 0)


@part
def count_event(
    guides: Guides, code: int, signs: float, usual_move: float, features: np.ndarray, tail: np.ndarray
) -> None:
    """One of the path's own, which met this sum of the trades' signs and usual move, and left these features."""
    tail[1], lags = _overshoot(_run(features, usual_move) / guides.usual_run), tail[-LAGS:]
    followers = tanh(signs / _CLEAR) * _PUSHES[code]
    counted = 1.0, _MOVES[code], _TRADES[code], log(1.0 * features[_SPREAD]), followers, tail[1] ** 2
    for lag in range(LAGS):
        lags[lag] -= (counted[lag] - guides.centres[lag]) * guides.gains[lag]


@part
def follow_guide(guides: Guides, guide: int, since: float, now: float, features: np.ndarray, lags: np.ndarray) -> None:
    """Add what the guide did meanwhile. The donors are then drawn as for its usual sizes, and not the path's."""
    count = guides.flows.shape[1]
    if not count:
        return
    cell = int(np.floor((now - guides.start) / guides.width)) % (2 * count)
    cell = min(cell, 2 * count - 1 - cell)
    for lag in range(LAGS):
        lags[lag] = min(max(lags[lag] + (now - since) * guides.flows[guide, cell, lag], -_MOST_LAG), _MOST_LAG)
    for place in range(guides.usual.shape[2]):
        features[FIRST_USUAL + place] = guides.usual[guide, cell, place]
