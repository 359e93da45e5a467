"""A cheap screen for the delays with which the rates follow their covariates.

A logistic regression tells a type's events from times that are spread evenly over the windows, which estimates a
log-linear rate. It starts from the covariates' present values. Delayed means then join it one at a time, by score
tests, for as long as one is significant. Two things can pass for a delay, and each has a check:

- A shared cycle or trend. It makes a covariate's future as telling as its past, so the past has to gain clearly more.
- Events that a covariate caused at once, and that set off others. So delays must also add to the events' own past.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from hawkesdl.cores import one_blas_thread
from hawkesdl.events.between.delays import Delay, Delays
from hawkesdl.events.between.quadrature import Rule, place_nodes, spans
from hawkesdl.events.between.state_path import StatePath
from hawkesdl.events.between.states import STATE_LAG
from hawkesdl.events.decay import Past, decayed_counts
from hawkesdl.events.table import EventTable

_LEAST_EVENTS, _MOST_TYPES = 40, 16  # of a type that is screened
_SAMPLE, _SAMPLE_VALUES = 6000, 24_000  # events, of all types; and those times the covariates
_CONTROLS = 4  # evenly spread times for each event
_SINGLE_STEPS, _SPANS_OF_A_WIDTH, _MOST_STEPS = 16, 8, 1024
_DIVISORS, _STEPS_PER_EVENT = (4, 16, 64), 100  # finer steps than the states' own, and how many of them pay
_MOST_ROWS = 3_000_000  # that the refreshes may add to the states
_MOST_COLUMNS = 24
_FALSE_ALARMS = 0.002  # the chance of finding a delay where there is none
_FURTHER = 11  # the chi-square that a further delay of the same covariate needs
_LEAST_GAIN = 0.002  # in nats per event
_OVER_FUTURE, _OVER_COARSER = 2, 1.1  # ratios of gains
_BLOCKS, _MOST_LEVELS, _CLIP = 40, 8, 4


class Candidate(NamedTuple):
    """A covariate's mean over some steps, or its square. The covariate is given by its position."""

    covariate: int
    first: int
    last: int
    squared: bool


class Selection(NamedTuple):
    """gain: twice the log-likelihood that the terms add, less what each had to."""

    terms: list[Candidate]
    gain: float


@one_blas_thread()
def find_delays(
    training: EventTable,
    candidates: list[str],
    present: list[str],
    steps: list[float],
    with_history: bool,
    rng: np.random.Generator,
) -> Delays | None:
    """candidates: the states that may have delays. present: all that the fit reads. steps: to try, longest first.

    with_history: the fit also reads earlier events.
    """
    assert training.states is not None
    values = training.states[candidates].astype(float)
    times, edges = training.states["time"].to_numpy(float), training.window_edges(training.states)
    path = StatePath(times, edges, (values - values.mean()).fillna(0).to_numpy())
    samples = _samples(training, path, present, rng)
    searches, best, best_gain = len(samples) * len(steps), None, 0.0
    for step in steps:
        most_steps = _most_steps(training, path, step)
        found = [_checked(Means(path, sample, step, most_steps), searches, with_history) for sample in samples]
        if (gain := sum(selection.gain for selection in found)) > _OVER_COARSER * best_gain:
            ranked = sorted((rank, term) for selection in found for rank, term in enumerate(selection.terms))
            columns = dict.fromkeys(Delay(candidates[term.covariate], term.first, term.last) for _, term in ranked)
            best, best_gain = Delays(step=step, columns=tuple(sorted(list(columns)[:_MOST_COLUMNS]))), gain
        elif best is not None:
            break
    return best


def steps_to_try(training: EventTable, usual: float) -> list[float]:
    """The states' `usual` step, and finer ones where the events are many and exact enough to show them."""
    finest = max(training.observed.tick, training.duration / min(_STEPS_PER_EVENT * len(training), _MOST_ROWS))
    return [usual, *(usual / divisor for divisor in _DIVISORS if usual / divisor >= finest)]


def _most_steps(training: EventTable, path: StatePath, step: float) -> int:
    """A delay is at most half of a typical window, and its refreshes must fit in memory."""
    starts, ends = spans(training, True)
    most = int(np.clip(np.average(ends - starts, weights=ends - starts) / step / 2, 1, _MOST_STEPS))
    refreshes = (path.held_until(ends) - path.times) // step - 1
    while most > 1 and refreshes.clip(0, most).sum() > _MOST_ROWS:
        most //= 2
    return most


@dataclass(frozen=True, eq=False)
class LogisticFit:
    """A fitted logistic regression. columns: (terms, rows). offsets: the log of the time that a row stands for."""

    columns: np.ndarray
    is_event: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray

    def refitted(self, columns: np.ndarray, weights: np.ndarray) -> "LogisticFit":
        """By Newton's method, from these weights."""
        fit = replace(self, columns=columns, weights=weights)
        for _ in range(30):
            gradient = columns @ fit.residuals - fit.weights
            move = fit.covariance @ gradient
            if gradient @ move < 0.05:
                break
            trials = (replace(fit, weights=fit.weights + move / 2**halvings) for halvings in range(20))
            fit = next((trial for trial in trials if trial.deviance < fit.deviance), fit)
        return fit

    def joined_by(self, columns: np.ndarray) -> "LogisticFit":
        return self.refitted(np.vstack([self.columns, columns]), np.append(self.weights, np.zeros(len(columns))))

    def without(self, position: int) -> "LogisticFit":
        return self.refitted(np.delete(self.columns, position, 0), np.delete(self.weights, position))

    @cached_property
    def _logits(self) -> np.ndarray:
        return self.weights @ self.columns + self.offsets

    @cached_property
    def deviance(self) -> float:
        """With a standard normal prior on each weight, which keeps them finite."""
        losses = np.logaddexp(0, np.where(self.is_event, -self._logits, self._logits))
        return float(2 * losses.sum() + self.weights @ self.weights)

    @cached_property
    def residuals(self) -> np.ndarray:
        return self.is_event - (1 + np.tanh(self._logits / 2)) / 2

    @cached_property
    def _variances(self) -> np.ndarray:
        return np.abs(self.residuals) * (1 - np.abs(self.residuals))

    @cached_property
    def covariance(self) -> np.ndarray:
        return np.linalg.inv((self.columns * self._variances) @ self.columns.T + np.eye(len(self.columns)))

    def chi_squares(self, columns: np.ndarray) -> np.ndarray:
        """Of the score test for adding each of these. Its variance is also measured on blocks, to allow for bursts."""
        overlaps = columns @ (self.columns * self._variances).T
        unexplained = columns - overlaps @ self.covariance @ self.columns
        firsts = np.arange(_BLOCKS) * len(self.residuals) // _BLOCKS
        by_block = np.add.reduceat(unexplained * self.residuals, firsts, axis=1)
        variances = np.maximum(np.square(unexplained, out=unexplained) @ self._variances, _BLOCKS * by_block.var(1))
        return by_block.sum(1) ** 2 / (variances + 1)


@dataclass(frozen=True, eq=False)
class CasesAndControls:
    """Events of the type `code`, among evenly spread times. regression: on the covariates' present values."""

    training: EventTable
    code: int
    times: np.ndarray
    windows: np.ndarray
    regression: LogisticFit

    @cached_property
    def regression_with_history(self) -> LogisticFit:
        """Also on decayed counts of this type, and of all others."""
        events = self.training
        of_others = pd.factorize(events.frame["type"])[0] != self.code
        scales = events.duration / np.count_nonzero(~of_others) * 4.0 ** np.arange(-3, 5)
        past = Past.at_times(events.frame["time"].to_numpy(), events.window_edges(), self.times, self.windows)
        counts = decayed_counts(past, of_others * 1, 1 + of_others.any(), list(scales)).reshape(len(self.times), -1)
        return self.regression.joined_by(np.array([_standardised(column) for column in np.log1p(counts.T)]))


def _samples(
    training: EventTable, path: StatePath, present: list[str], rng: np.random.Generator
) -> list[CasesAndControls]:
    assert training.states is not None
    times, windows = training.frame["time"].to_numpy(), training.window_positions()
    starts, codes = spans(training, True)[0], pd.factorize(training.frame["type"])[0]
    observed = replace(training, windows=training.windows.assign(start=starts))
    timed, lag = times > starts[windows], STATE_LAG * training.observed.tick
    counts = np.bincount(codes[timed], minlength=1)
    screened = [code for code in np.argsort(-counts, kind="stable")[:_MOST_TYPES] if counts[code] >= _LEAST_EVENTS]
    samples = []
    for code in screened:
        size = min(_SAMPLE, _SAMPLE_VALUES // path.values.shape[1]) // len(screened)
        size = min(counts[code], max(size, 5 * _LEAST_EVENTS))
        events = rng.choice(np.flatnonzero(timed & (codes == code)), size, replace=False)
        nodes = place_nodes(observed, Rule(_CONTROLS * size / timed.sum(), 0), rng, None, False)
        at, owners = np.append(times[events], nodes.times) - lag, np.append(windows[events], nodes.windows)
        order = np.lexsort((at, owners))
        at, owners, is_event = at[order], owners[order], order < size
        # A short window has a node all the same, so its nodes lie closer together.
        spacing = np.bincount(nodes.windows, nodes.weights)[owners] / np.bincount(nodes.windows)[owners]
        rows = training.states[present].take(path.rows_at(at, owners))
        columns = [np.ones(len(at)), *(column for name in present for column in _curve(rows[name]))]
        design = np.array([column for column in columns if column.any()])
        offsets = np.log(spacing * size / observed.duration)
        regression = LogisticFit(design, is_event, offsets, np.zeros(len(design)))
        samples.append(CasesAndControls(training, code, at, owners, regression.refitted(design, regression.weights)))
    return samples


def _curve(values: pd.Series) -> list[np.ndarray]:
    """Columns that can follow most effects of a covariate."""
    if values.dtype.kind not in "biuf" or values.nunique() <= 2:
        return [(values == level).to_numpy(float, na_value=0) for level in values.value_counts().index[:_MOST_LEVELS]]
    numbers = _standardised(values.to_numpy(float, na_value=np.nan))
    hinges = [_standardised((numbers - knot).clip(0)) for knot in np.unique(np.quantile(numbers, [0.2, 0.5, 0.8]))]
    return [numbers, _standardised(numbers**2), *hinges, values.isna().to_numpy(float)]


def _standardised(values: np.ndarray) -> np.ndarray:
    """With missing values at the mean, and far ones clipped."""
    if not (known := np.isfinite(values)).all():
        values = np.where(known, values, values[known].mean() if known.any() else 0)
    centred = values - values.mean()
    spread = np.sqrt(centred @ centred / len(centred))
    return (centred / spread).clip(-_CLIP, _CLIP) if spread > 1e-9 * np.abs(values[0]) else 0 * centred


@dataclass(frozen=True, eq=False)
class Means:
    """The terms at a sample's times. direction: 1 for the covariates' past, and -1 for their future."""

    path: StatePath
    sample: CasesAndControls
    step: float
    most_steps: int
    direction: int = 1
    _integrals: dict[int, np.ndarray] = field(default_factory=dict, init=False)

    def grid(self, covariate: int) -> list[Candidate]:
        """Single steps at first, and then spans that widen with the delay."""
        steps = [(step, step) for step in range(1, _SINGLE_STEPS + 1)]
        for width in 2 ** np.arange(1, 8):
            steps += [(int(width * span) + 1, int(width * (span + 1))) for span in range(_SPANS_OF_A_WIDTH)]
        within = [(first, last) for first, last in steps if last <= self.most_steps]
        return [Candidate(covariate, first, last, squared) for first, last in within for squared in (False, True)]

    def neighbours(self, term: Candidate) -> list[Candidate]:
        """Its halves, and the term with either end moved a little."""
        first, last = term.first, term.last
        middle, move = (first + last) // 2, max(1, (last - first + 1) // 4)
        steps = [(first, middle), (middle + 1, last), (first + move, last - move)]
        steps += [(first - move, last), (first + move, last), (first, last - move), (first, last + move)]
        return [term._replace(first=low, last=high) for low, high in steps if 1 <= low <= high <= self.most_steps]

    def columns(self, terms: list[Candidate]) -> np.ndarray:
        columns, means = np.empty((len(terms), len(self.sample.times))), {}
        for column, (covariate, first, last, squared) in zip(columns, terms, strict=True):
            if (key := (covariate, first, last)) not in means:
                means[key] = _standardised(self._integral(first - 1)[covariate] - self._integral(last)[covariate])
            column[:] = (means[key] ** 2 - 1) / 2 if squared else means[key]
        return columns

    @cached_property
    def _refreshed(self) -> np.ndarray:
        """The future starts where the present step ends."""
        delays = Delays(step=self.step, columns=(Delay("", 1, self.most_steps),))
        return delays.refreshed(self.path, self.sample.times, self.sample.windows) + self.step * (self.direction < 0)

    def _integral(self, steps: int) -> np.ndarray:
        if steps not in self._integrals:
            times = self._refreshed - self.direction * steps * self.step
            rows = self.path.rows_at(times, self.sample.windows)
            self._integrals[steps] = self.path.integrals(times, rows)[:, 0]
        return self._integrals[steps]


def _checked(means: Means, searches: int, with_history: bool) -> Selection:
    """The delays of one type, if they pass both checks."""
    sample, nothing = means.sample, Selection([], 0)
    past = _select(sample.regression, means, searches)
    if not past.terms:
        return nothing
    if past.gain <= _OVER_FUTURE * _select(sample.regression, replace(means, direction=-1), searches).gain:
        return nothing
    beside_history = _select(sample.regression_with_history, means, searches)
    return beside_history if with_history or not beside_history.terms else past


def _select(base: LogisticFit, means: Means, searches: int) -> Selection:
    """Add the best term until none is significant, and drop those that later ones make needless."""
    covariates = range(means.path.values.shape[1])
    grids = [means.grid(covariate) for covariate in covariates]
    strict = 2 * np.log(searches * sum(map(len, grids)) / _FALSE_ALARMS) - 3
    least = _LEAST_GAIN * base.is_event.sum()
    fit, terms, open_grids = base, list[Candidate](), dict[int, np.ndarray]()
    for _ in range(_MOST_COLUMNS):
        needed, leaders = {}, []
        for covariate in open_grids if terms else covariates:
            columns = open_grids[covariate] if terms else means.columns(grids[covariate])
            needed[covariate] = max(least, _FURTHER if any(term.covariate == covariate for term in terms) else strict)
            scores = fit.chi_squares(columns)
            if scores.max() > min(needed[covariate], strict / 2):  # a span may hide a sharper delay
                open_grids[covariate] = columns
                leaders.append(_sharpened(grids[covariate][scores.argmax()], scores.max(), fit, means))
        passed = [(score, term) for score, term in leaders if score > needed[term.covariate]]
        if not passed:
            break
        term = max(passed)[1]
        extended = fit.joined_by(means.columns([term]))
        if fit.deviance - extended.deviance < needed[term.covariate]:
            break
        fit, terms = _retuned(extended, [*terms, term], means)
    while len(terms) > 1:
        walds = (fit.weights**2 / np.diag(fit.covariance))[-len(terms) :]
        if walds.min() >= _FURTHER:
            break
        fit = fit.without(len(base.weights) + int(walds.argmin()))
        del terms[walds.argmin()]
    return Selection(terms, base.deviance - fit.deviance - _FURTHER * len(terms))


def _retuned(fit: LogisticFit, terms: list[Candidate], means: Means) -> tuple[LogisticFit, list[Candidate]]:
    """The last term may take over part of one that it overlaps, whose ends then move."""
    newest = terms[-1]
    for term in terms[:-1]:
        if term.covariate != newest.covariate or term.last < newest.first or term.first > newest.last:
            continue
        others = fit.without(len(fit.weights) - len(terms) + terms.index(term))
        moved = _sharpened(term, others.chi_squares(means.columns([term]))[0], others, means)[1]
        if moved not in terms and (refit := others.joined_by(means.columns([moved]))).deviance < fit.deviance:
            fit, terms = refit, [*(other for other in terms if other != term), moved]
    return fit, terms


def _sharpened(term: Candidate, score: float, fit: LogisticFit, means: Means) -> tuple[float, Candidate]:
    """Move the ends of a term for as long as its score rises."""
    while neighbours := means.neighbours(term):
        scores = fit.chi_squares(means.columns(neighbours))
        if scores.max() <= score:
            break
        term, score = neighbours[scores.argmax()], scores.max()
    return score, term
