"""How many events of one type an event of another adds or removes directly, and over which lags.

For each target, a weighted least-squares regression of its events on every source's decayed counts:

    rate(t) = controls(t) a  +  sum over sources s and scales k of  b_sk count_sk(t)
    influence of s = sum over k of  b_sk * (the integral of one event's count at scale k)

b may be negative. The controls hold what would otherwise pass for excitation: the covariates, the model's rate without
any past, and the level so far. For a ratio model, the rate is the probability of the type at each event.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from hawkesdl.events.between.features import measured
from hawkesdl.events.clock import positive_gaps
from hawkesdl.events.history import History
from hawkesdl.events.split import HeldOut
from hawkesdl.models.clustered import clustered, t_intervals
from hawkesdl.models.interface import Model
from hawkesdl.scores.explanation.correction import Correction, rate_offset
from hawkesdl.scores.explanation.sample import Sample, cluster_slices
from hawkesdl.scores.explanation.terms import design_of, terms_of

COLUMNS = ("source", "target", "estimate", "lower", "upper", "p_value", "median_lag", "duration", "longest_lag")
LAG_COLUMNS = ("source", "target", "lag", "estimate", "lower", "upper")
MOST_TYPES = 50

_SCALE_RATIO, _MOST_SCALES, _MOST_COUNTS = 3, 12, 200
_FALSE_ALARMS = 0.01, 0.15  # the chances that noise alone lengthens a target's lags by a leap, and by one scale
_FRAILTY_SHAPES = (0.5, 4, 32)  # of gamma priors, whose posterior means together stand for that of any other
_BURST = 2  # times the mean rate. Weights fall only above it, so that an average over ordinary times stays plain.
_LAGS, _MOST_CURVES = 30, 16
_MOST_APART = 8  # targets that each get their own controls and lags
_RIDGE = 1e-6


@dataclass(frozen=True)
class Lags:
    """recipe: of the decayed counts. always: how many of its scales are used even if the events show no need."""

    recipe: History
    always: int
    tick: float

    @classmethod
    def of(cls, model: Model, parts: Sequence[HeldOut]) -> "Lags | None":
        """From the shortest gaps to a small share of a window. None if no two events of a window differ in time."""
        tables = [part.context for part in parts]
        gaps = np.concatenate([positive_gaps(table.frame["time"].to_numpy(), table.window_edges()) for table in tables])
        if not len(gaps):
            return None
        lengths = np.concatenate([(table.windows["end"] - table.windows["start"]).to_numpy(float) for table in tables])
        events, tick = sum(map(len, parts)), tables[0].observed.tick
        longest = max(min(lengths @ lengths / lengths.sum() / 8, lengths.sum() / 100), tick, 1e-6)
        # It grows with the events, but so slowly that the error still falls.
        usual = np.clip(lengths.sum() / events * events ** (1 / 3) / 4, tick, longest)
        shortest = np.clip(np.quantile(gaps, np.clip(20 / len(gaps), 0.02, 0.5)), max(tick / 2, 1e-9), usual)
        sizes = sum(model.classes.without_marks().counts(part.rows) for part in parts)
        types = [model.classes.types[code] for code in np.sort(np.argsort(-sizes, kind="stable")[:MOST_TYPES])]
        longest = min(longest, usual * _SCALE_RATIO**4)
        ratio = max(_SCALE_RATIO, (longest / shortest) ** (1 / min(_MOST_SCALES, _MOST_COUNTS // len(types))))
        below, above = (int(np.log(span) / np.log(ratio) + 0.3) for span in (usual / shortest, longest / usual))
        scales = np.clip(usual * float(ratio) ** np.arange(-below, above + 1), 1e-9, 1e12)
        return cls(History(types=tuple(types), scales=scales.tolist(), log=False, strict=True), below + 1, tick)

    @property
    def scales(self) -> np.ndarray:
        return np.array(self.recipe.scales)


def influence_tables(sample: Sample, lags: Lags | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each `source` and `target`; and the influence up to each `lag`, for the clearest pairs."""
    if lags is None:
        return pd.DataFrame(columns=COLUMNS), pd.DataFrame(columns=LAG_COLUMNS)
    codes = [sample.model.classes.types.index(label) for label in lags.recipe.types]
    names = np.array(lags.recipe.classes.names)
    happened = sample.types[:, None] == codes
    present = np.flatnonzero(happened.any(0))
    shared, by_target = _controls(sample, [codes[target] for target in present])
    counts = sample.counts[:, present].transpose(0, 2, 1).reshape(len(sample), -1)  # by scale, and then by source
    blocks, weights = [shared, *by_target, counts], _weights(sample)
    moments, products = _moments(sample, weights, blocks, happened[:, present])
    deviations = np.sqrt(np.square(weights) @ happened[:, present] / (weights @ sample.exposure))  # of a score
    edges = np.cumsum([0, *(block.shape[1] for block in blocks)])
    masses = _masses(sample, lags, present, happened)
    # One regression for all targets is quicker, and makes the influences on a ratio add up to 0.
    apart = sample.timed and len(present) <= _MOST_APART
    tables, curves = [], []
    for targets in np.array_split(np.arange(len(present)), len(present) if apart else 1):
        columns = np.r_[: edges[1], edges[targets[0] + 1] : edges[targets[-1] + 2], edges[-2] : edges[-1]]
        if sample.subject_count > 1:  # a subject's other types tell of its mix, which would pass for inhibition
            columns = np.arange(edges[-1])
        scaled = (products[:, columns][..., targets] / deviations[targets]).transpose(2, 0, 1)
        regression = _Regression.of(moments[:, columns[:, None], columns], scaled)
        table, curve = _influences(regression, lags, masses, deviations[targets])
        pairs = {
            "source": np.tile(names[present], len(targets)),
            "target": names[present[targets]].repeat(len(present)),
        }
        tables.append(table.assign(**pairs))
        curves.append(curve.assign(**{side: labels.repeat(_LAGS) for side, labels in pairs.items()}))
    table, curve = pd.concat(tables), pd.concat(curves)
    clearest = table.nsmallest(_MOST_CURVES, "p_value")[["source", "target"]]
    every_pair = pd.MultiIndex.from_product([sample.model.classes.without_marks().names] * 2, names=COLUMNS[:2])
    table = table.set_index(list(COLUMNS[:2])).reindex(every_pair).reset_index()
    return table[list(COLUMNS)], table[list(COLUMNS[:2])].merge(curve.merge(clearest))[list(LAG_COLUMNS)]


def _controls(sample: Sample, codes: list[int]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The columns that all targets share, and each one's own."""
    model = sample.model
    design = design_of(terms_of(sample, measured(model.type_covariates, model.history)), sample.rows)
    logs = sample.log_types_without_past
    by_target = []
    for code in codes:
        happened = sample.types == code
        background = sample.baseline * np.exp((logs[:, code] - logs[:, code].max()).clip(-30))
        # The model may have shrunk the covariates' effects, or given them to the past.
        if sample.timed and design.shape[1] > 1:
            offset = rate_offset(sample.exposure * background, happened)
            shifts = design @ Correction(design, offset, happened, of_rates=True).weights().astype(np.float32)
            background *= np.exp(shifts.clip(-10, 10))
        background *= happened.sum() / (sample.exposure @ background)
        levels = _levels_so_far(sample, happened, sample.exposure * background)
        if sample.levels.size:
            levels.append(sample.levels[:, code if sample.levels.shape[1] > 1 else 0])
        by_target.append(np.column_stack([background * level for level in (1, *levels)]).astype(np.float32))
    return design, by_target


def _levels_so_far(sample: Sample, happened: np.ndarray, expected: np.ndarray) -> list[np.ndarray]:
    """A subject's events over those expected, from earlier times alone. Its whole count would pass for inhibition."""
    if sample.subject_count < 2:
        return []
    starts_subject = np.diff(sample.subjects, prepend=-1) != 0
    starts_time = starts_subject | (np.diff(sample.rows["time"].to_numpy(), prepend=np.nan) != 0)
    first, now = (np.maximum.accumulate(np.arange(len(sample)) * starts) for starts in (starts_subject, starts_time))
    came, due = happened.cumsum() - happened, expected.cumsum() - expected
    midway = expected / 2 if sample.timed else 0  # a node stands for the time on both of its sides
    return [(shape + came[now] - came[first]) / (shape + due[now] - due[first] + midway) for shape in _FRAILTY_SHAPES]


def _weights(sample: Sample) -> np.ndarray:
    """A few bursts would otherwise decide the regression."""
    rates = sample.baseline * np.exp(sample.log_types).sum(1)
    return 1 / np.maximum(rates, _BURST * len(sample.events) / sample.exposure.sum())


def _moments(
    sample: Sample, weights: np.ndarray, blocks: list[np.ndarray], happened: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each cluster, the columns' products with one another over the time at risk, and with the targets' events."""
    moments, products = [], []
    width = sum(block.shape[1] for block in blocks)
    for rows in cluster_slices(sample.clusters(values_each=width**2)):
        columns = np.hstack([block[rows] for block in blocks], dtype=float)
        products.append(columns.T @ (happened[rows] * weights[rows, None]))
        columns *= np.sqrt(weights[rows] * sample.exposure[rows])[:, None]
        moments.append(columns.T @ columns)
    return np.array(moments), np.array(products)


def _masses(sample: Sample, lags: Lags, present: np.ndarray, happened: np.ndarray) -> np.ndarray:
    """(scales, sources): the integral of one event's decayed count, or for a ratio its sum over later events."""
    if not sample.timed:
        return (sample.counts[:, present].sum(0, dtype=float) / happened[:, present].sum(0)[:, None]).T
    masses = lags.tick / np.expm1(lags.tick / lags.scales) if lags.tick else lags.scales
    return masses[:, None].repeat(len(present), 1)


@dataclass(frozen=True, eq=False)
class _Regression:
    """moments: (clusters, columns, columns). products: (targets, clusters, columns).

    Each column was divided by its entry in `sizes`.
    """

    moments: np.ndarray
    products: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, moments: np.ndarray, products: np.ndarray) -> "_Regression":
        sizes = np.sqrt(moments.sum(0).diagonal())
        sizes = np.where(sizes > 0, sizes, np.inf)
        return cls(moments / sizes / sizes[:, None], products / sizes, sizes)

    def first(self, size: int) -> "_Regression":
        return _Regression(self.moments[:, :size, :size], self.products[..., :size], self.sizes[:size])

    @property
    def information(self) -> np.ndarray:
        return self.moments.sum(0) + _RIDGE * np.eye(len(self.sizes))

    def solved(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights, as (columns, targets), and each cluster's score at them."""
        weights = np.linalg.solve(self.information, self.products.sum(1).T)
        return weights, self.products - (self.moments @ weights).transpose(2, 0, 1)

    def bias(self, scores: np.ndarray) -> np.ndarray:
        """Of the weights, to first order. A cluster's events are also its regressors, which understates excitation."""
        inverse = np.linalg.inv(self.information)
        return -inverse @ np.einsum("cpq,tcq->pt", self.moments, scores @ inverse, optimize=True)

    def sequential_tests(self) -> np.ndarray:
        """(targets, columns): the t statistic of adding each column to those before it."""
        whitening = np.linalg.inv(np.linalg.cholesky(self.information)).T
        variances = np.square(self.solved()[1] @ whitening).sum(1)
        return self.products.sum(1) @ whitening / np.sqrt(variances.clip(1))


def _scales_needed(regression: _Regression, lags: Lags, sources: int) -> int:
    """One more than the events ask for, so that what is left out is small beside the error."""
    scales, pairs = len(lags.scales), sources * len(regression.products)
    tests = np.abs(regression.sequential_tests()[:, -scales * sources :]).reshape(-1, scales, sources).max((0, 2))
    chances = np.divide(_FALSE_ALARMS, [2 * pairs * (scales - lags.always + 1), 2 * pairs])
    clear, likely = stdtrit(max(1, len(regression.moments) - 1), 1 - chances)
    needed = int(np.clip(np.flatnonzero(tests > clear).max(initial=-1) + 2, lags.always, scales))
    while needed < scales and tests[needed - 1] > likely:
        needed += 1
    return needed


def _influences(
    regression: _Regression, lags: Lags, masses: np.ndarray, units: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """By target and then by source: in all, and up to each lag. units: what each target's events were divided by."""
    sources = masses.shape[1]
    controls, used = len(regression.sizes) - masses.size, _scales_needed(regression, lags, sources)
    regression, scales = regression.first(controls + used * sources), lags.scales[:used]
    weights, scores = regression.solved()
    weights -= regression.bias(scores)
    points = np.geomspace(scales[0] / 3, 5 * scales[-1], _LAGS)
    reached = -np.expm1(-np.append(points, np.inf)[:, None] / scales)  # (lags, scales)

    # First the totals, for their degrees of freedom, and then the events added at each scale.
    added = np.diag(masses[:used].ravel() / regression.sizes[controls:])
    combinations = np.vstack([added.reshape(used, sources, -1).sum(0), added])
    combinations = np.hstack([np.zeros((len(combinations), controls)), combinations])
    errors = clustered(scores, regression.information, regression.moments, combinations)
    by_scale = (combinations[sources:] @ weights).reshape(used, sources, -1)
    covariance = errors.covariance[:, sources:, sources:].reshape(-1, used, sources, used, sources)
    estimates = np.einsum("lk,kst,t->tsl", reached, by_scale, units)
    variances = np.einsum("lj,tjsks,lk->tsl", reached, covariance, reached)
    deviations = np.sqrt(variances.clip(0)) * units[:, None, None]
    found = {"estimate": estimates} | t_intervals(estimates, deviations, errors.degrees_of_freedom[:sources, None])

    table = pd.DataFrame({name: values[..., -1].ravel() for name, values in found.items()})
    for name, share in {"median_lag": 0.5, "duration": 0.9}.items():
        reaching = [_lag_reaching(points, curve, share) for curve in estimates.reshape(len(table), -1)]
        table[name] = np.where(table["p_value"] < 0.05, reaching, np.nan)
    curve = pd.DataFrame({name: values[..., :-1].ravel() for name, values in found.items()})
    return table.assign(longest_lag=points[-1]), curve.assign(lag=np.tile(points, len(table)))


def _lag_reaching(lags: np.ndarray, curve: np.ndarray, share: float) -> float:
    """The first lag by which this share of the whole influence has come. `curve` ends with the whole."""
    if not curve[-1]:
        return np.nan
    shares = np.maximum.accumulate(curve[:-1] / curve[-1])
    return float(np.exp(np.interp(share, shares, np.log(lags))))
