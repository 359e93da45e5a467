"""What an amount's network reads of an event: its class, the covariates and the past, and where the spikes lie."""

from typing import Any, NamedTuple

import numpy as np

from hawkesdl.events.history_recipe import History
from hawkesdl.learners.network.history_step import Counts, HistoryEncoder
from hawkesdl.learners.outcomes.amount.calendar import Calendar
from hawkesdl.learners.training.scaling import Scaling, as_row, blurred, scaled
from hawkesdl.models.forward.interface import Reads
from hawkesdl.models.outcomes import Encoder
from hawkesdl.models.step import Event, Past
from hawkesdl.models.tracing.traced import lookup
from hawkesdl.settings import Settings

RECENT = 3  # different values, any of which may be repeated

_MEMORIES = np.array([1, 3, 10, 40, 200.0])  # in events, of the running means
_TYPE_MEMORY, _MOST_TYPES = 5, 8  # each of a few types has a running mean of its own
_MOST_LOG = 100
_MOST_LABELS = 64  # types or classes with an input. The rarer ones share none


class FeatureRecipe(Settings):
    """types, classes: the positions of those that have an input. history: None if the past is not read.

    calendar: it goes with the past, since both need the time.
    knots, scores: a line from the amount to its normal score. There are none if earlier amounts are not read.
    repeats: recent values are spikes. copied: the covariates whose values are. logged: those whose exponentials are.
    """

    types: tuple[int, ...] = ()
    classes: tuple[int, ...] = ()
    scalings: tuple[Scaling, ...] = ()
    history: History | None = None
    calendar: Calendar | None = None
    knots: tuple[float, ...] = ()
    scores: tuple[float, ...] = ()
    repeats: bool = False
    copied: tuple[str, ...] = ()
    logged: tuple[str, ...] = ()

    @property
    def hidden_labels(self) -> list[slice]:
        """The inputs that are not known of an event that has no mark, and then of one that has no type."""
        return [slice(first, self.labels) for first in sorted({0, len(self.types)} - {self.labels}, reverse=True)]

    @property
    def labels(self) -> int:
        """How many inputs tell the class."""
        return len(self.types) + len(self.classes)

    @property
    def moving_spikes(self) -> int:
        return len(self.copied) + len(self.logged) + RECENT * self.repeats

    def without_past(self) -> "FeatureRecipe":
        return self.model_copy(update={"history": None, "calendar": None, "knots": (), "scores": (), "repeats": False})


class _Amounts(NamedTuple):
    """Of the amounts that were not missing. Each running mean is a sum over its weight."""

    recent: np.ndarray  # (RECENT,), the latest first
    known: np.ndarray  # (RECENT,), whether there is such a value yet
    sums: np.ndarray  # (4, memories): of 1, the score, its size, and being a repeat
    by_type: np.ndarray  # (2, types): of 1 and the score
    by_time: np.ndarray  # (types, scales), of the score, as they stood at the latest event


class AmountEncoder(Encoder):
    def __init__(self, recipe: FeatureRecipe, reads: Reads, strict: bool) -> None:
        self.recipe, self.reads, self.strict = recipe, reads, strict
        self.blurred = blurred(recipe.scalings)
        self._counter = HistoryEncoder(recipe.history, reads) if recipe.history else None
        self._types, self._classes = reads.codes_among(reads.classes.without_marks()), reads.codes_among(reads.classes)
        self._followed = np.array(recipe.types[:_MOST_TYPES] or [0])

    def start(self) -> Past:
        if self._counter is None:
            return ()
        types, scales = len(self._followed), len(self._counter.decays)
        shapes = RECENT, RECENT, (4, len(_MEMORIES)), (2, types), (types, scales)
        return self._counter.start(), _Amounts._make(map(np.zeros, shapes)) if self.recipe.knots else ()

    def update(self, seen: Past, whole: Past, event: Event) -> Past:
        if self._counter is None:
            return ()
        counts = self._counter.update(seen[0], whole[0], event._replace(outcomes=np.empty(0)))
        return counts, self._with_amount(whole[0], whole[1], event) if self.recipe.knots else ()

    def inputs(self, past: Past, event: Event) -> Any:
        """The class first, and the past last. What is not known is NaN."""
        recipe = self.recipe
        parts = [_indicators(self._types, recipe.types, event), _indicators(self._classes, recipe.classes, event)]
        parts.append(as_row(scaled(recipe.scalings, self.reads.covariates, event.covariates).values())[0])
        if self._counter is not None:
            parts.append(self._counter.read(past[0], event.time))
        if recipe.calendar is not None:
            parts.append(recipe.calendar.inputs(event.time))
        if recipe.knots:
            counts, amounts = past
            parts.append(np.where(amounts.known > 0, self._score(amounts.recent), np.nan))
            parts += [_mean(sums[1:], sums[:1]) for sums in (amounts.sums, amounts.by_type)]
            faded = self._faded(counts, amounts, event.time).reshape(-1)
            parts.append(np.where(faded < 0, -1, 1) * np.log1p(abs(faded)))
        return np.concatenate(parts).astype(float)

    def moving_spikes(self, past: Past, event: Event) -> Any:
        """The covariates that the amount may copy, and then the values that it may repeat."""
        names = [column.name for column in self.reads.covariates]
        copied, logged = (
            event.covariates[np.array([names.index(name) for name in chosen], np.intp)].astype(float)
            for chosen in (self.recipe.copied, self.recipe.logged)
        )
        recent = np.where(past[1].known > 0, past[1].recent, np.nan) if self.recipe.repeats else np.empty(0)
        return np.concatenate([copied, unlogged(logged), recent])

    def _with_amount(self, counts: Counts, amounts: _Amounts, event: Event) -> _Amounts:
        missing, one = np.isnan(event.outcomes), np.ones(1)
        value = np.where(missing, 0, event.outcomes)
        score, same = self._score(value), (amounts.recent == value) * amounts.known
        moves = (same @ np.triu(np.ones((RECENT, RECENT)), 1) == 0) & ~missing  # those down to its earlier place
        recent = np.where(moves, np.concatenate([value, amounts.recent[:-1]]), amounts.recent)
        known = np.where(moves, np.concatenate([one, amounts.known[:-1]]), amounts.known)
        terms = np.stack([one, score, abs(score), same[:1]])
        of_type = (lookup(self._types, event.code) == self._followed) & ~missing
        return _Amounts(
            recent,
            known,
            amounts.sums + ~missing * (terms - amounts.sums) / _MEMORIES,
            amounts.by_type + of_type * (terms[:2] - amounts.by_type) / _TYPE_MEMORY,
            self._faded(counts, amounts, event.time) + (of_type * score)[:, None],
        )

    def _faded(self, counts: Counts, amounts: _Amounts, time: np.ndarray) -> np.ndarray:
        assert self._counter is not None
        return amounts.by_time * np.exp((counts.time - time) * self._counter.decays)

    def _score(self, values: Any) -> Any:
        return np.interp(values, self.recipe.knots, self.recipe.scores)


def unlogged(logs: Any) -> Any:
    return np.exp(logs.clip(-_MOST_LOG, _MOST_LOG))


def commonest(counts: np.ndarray) -> tuple[int, ...]:
    """The positions of the labels that get an input."""
    return tuple(np.argsort(-counts, kind="stable")[:_MOST_LABELS].tolist()) if len(counts) > 1 else ()


def _indicators(labels: np.ndarray, chosen: tuple[int, ...], event: Event) -> Any:
    label = lookup(labels, event.code)
    return np.where(label < 0, np.nan, label == np.array(chosen))


def _mean(sums: Any, weights: Any) -> Any:
    return np.where(weights > 0, sums / weights.clip(1e-30), np.nan).reshape(-1)
