"""The fitted terms of the background, in their own units and with their errors.

An error is the model's own, which allows for the kernels and the level. It is widened by as much as the subjects'
scores spread more than the model expects.
"""

from dataclasses import dataclass

import numpy as np

from hawkesdl.learners.hawkes.design import RIDGE, Design
from hawkesdl.learners.hawkes.drivers import Drivers, Effect, Inhibition
from hawkesdl.learners.hawkes.estimate import Estimate
from hawkesdl.learners.hawkes.levels import Levelled
from hawkesdl.learners.training.scaling import terms_and_units
from hawkesdl.models.clustered import COLLINEAR, CONSTANT, LONE, SEPARATED, clustered

_RIDGE_SHARE = 0.02  # of an estimate's curvature, from which the events have not settled it
_ENOUGH_SUBJECTS, _MOST_CLUSTERS = 8, 2003  # further subjects are dealt round these
_SHAPE_ERROR = 0.08  # of an inhibition's branching ratio, as its shape is one of a few that lie a fifth or more apart
_BINS, _FORGOTTEN = 200, 12  # of terms and of lags; and the decay times after which an event has no effect
_HEADROOM = np.log(10)  # beyond the backgrounds of training, for a covariate that leaves its range
_MATERIAL_SHARE = 0.1  # of an estimate's variance


def fitted_drivers(fit: Levelled, estimate: Estimate, design: Design) -> Drivers:
    """estimate: that of the `fit`, with its final values and information."""
    layout, effects, inputs = estimate.layout, estimate.at.effects, design.inputs
    places = layout.unpacked(np.arange(len(layout))).effects
    covariance, subjects = estimate.covariance(places.ravel(), estimate.free), _Subjects.of(fit, estimate, design)
    covariances = np.einsum("cacb->cab", covariance.reshape(*places.shape, *places.shape)) * estimate.noise
    names, units = terms_and_units(design.scalings)
    names, units = names[:-1], np.pad(units[:-1, :-1], [(0, 0), (0, len(design.inhibitions))])
    varies, spread = units.any(1), np.cov(design.at_pieces.T, bias=True).reshape(design.terms, design.terms)
    units = units[varies]
    collinear = _held_by_ridge(units, np.linalg.inv(len(design.codes) * spread + RIDGE * np.eye(design.terms)))

    rows = []
    for target in range(layout.size):
        found = dict[int, Effect]()
        if varies.any():
            inflations, freedoms = subjects.inflations(target, units)
            inflations *= _beside_baseline(fit, design, subjects.expected[target] * design.levels, target, units)
            errors = np.sqrt((units @ covariances[target] * units).sum(1) * inflations)
            lost = _held_by_ridge(units, covariances[target])
            notes = np.select([collinear, lost, np.isnan(errors)], [COLLINEAR, SEPARATED, LONE], "")
            for row, place in enumerate(np.flatnonzero(varies).tolist()):
                found[place] = Effect(
                    target=target,
                    term=names[place],
                    estimate=None if notes[row] in (COLLINEAR, SEPARATED) else units[row] @ effects[target],
                    error=None if notes[row] else errors[row],
                    degrees_of_freedom=freedoms[row],
                    note=str(notes[row]),
                )
        rows += [found.get(place, Effect(target=target, term=name, note=CONSTANT)) for place, name in enumerate(names)]

    factors, inhibitions = design.factors(effects), []
    backgrounds = factors.portions * (estimate.at.levels * estimate.sample.mean_rates)[:, None]
    for term, pair in enumerate(design.inhibitions, inputs):
        if (depth := float(effects[pair.target, term])) < 0:
            branching, slope = _branching(pair, depth, design.at_pieces[:, term], backgrounds[pair.target])
            error = float(np.hypot(slope * np.sqrt(covariances[pair.target, term, term]), _SHAPE_ERROR * branching))
            inhibitions.append(pair.model_copy(update={"depth": depth, "branching": branching, "error": error}))
    added = design.at_pieces[:, :inputs] @ effects[:, :inputs].T
    return Drivers(
        scalings=design.scalings,
        slopes=effects[:, :inputs].tolist(),
        offsets=factors.offsets.tolist(),
        limits=[(added.min(0) - _HEADROOM).tolist(), (added.max(0) + _HEADROOM).tolist()],
        effects=rows,
        inhibitions=inhibitions,
    )


def _branching(pair: Inhibition, depth: float, terms: np.ndarray, backgrounds: np.ndarray) -> tuple[float, float]:
    """What one more event of the source adds to the target's background events, and the slope of that in the depth.

    terms, backgrounds: each piece's term, and its part of the mean background.
    """
    rates, edges = np.histogram(terms, _BINS, weights=backgrounds)
    step = (pair.hold + _FORGOTTEN / pair.decay) / _BINS
    rises = pair.jump * np.exp(-pair.decay * step * (np.arange(_BINS) + 0.5))
    rises = np.minimum(rises, 1 - edges[:-1, None] if pair.hold else np.full((_BINS, 1), np.inf))
    return float(step * rates @ np.expm1(depth * rises).sum(1)), step * rates @ (rises * np.exp(depth * rises)).sum(1)


def _beside_baseline(fit: Levelled, design: Design, expected: np.ndarray, target: int, units: np.ndarray) -> np.ndarray:
    """The factor on each coefficient's variance, for what the baseline's terms could explain as well.

    expected: the target's background events on each piece.
    """
    baseline, times = fit.marginal.baseline, (design.starts + design.ends) / 2
    factors = baseline.parts[baseline.part_of(fit.marginal.types)[target]].factors
    if not (shapes := [factor.smooth_terms(times) for factor in factors if factor.terms]):
        return np.ones(len(units))
    columns = np.column_stack([design.at_pieces, np.ones(len(times)), *shapes])
    information = (columns.T * expected) @ columns + RIDGE * np.eye(columns.shape[1])
    alone, beside = (
        (units @ np.linalg.inv(information[:size, :size])[: design.terms, : design.terms] * units).sum(1)
        for size in (design.terms + 1, len(information))
    )
    return beside / alone


def _held_by_ridge(units: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    directions = units @ covariance
    return RIDGE * np.square(directions).sum(1) > _RIDGE_SHARE * (directions * units).sum(1)


@dataclass(frozen=True, eq=False)
class _Subjects:
    """What each subject says of the backgrounds and the effects, given the kernels. The background comes first.

    influences: (subjects, classes, 1 + terms), how far it moved them. covariances: the model's, for each class.
    of_pieces: each piece's subject. expected: (classes, pieces), the background events at a level of 1.
    variance: of a subject's mean level.
    """

    design: Design
    centres: np.ndarray
    influences: np.ndarray
    covariances: np.ndarray
    of_pieces: np.ndarray
    expected: np.ndarray
    variance: float

    @classmethod
    def of(cls, fit: Levelled, estimate: Estimate, design: Design) -> "_Subjects":
        sample, layout, at, blocks = estimate.sample, estimate.layout, estimate.at, fit.marginal.blocks
        of_blocks, factors = (blocks.opens.cumsum() - 1) % _MOST_CLUSTERS, design.factors(at.effects)
        of_pieces, count = of_blocks[design.blocks], of_blocks.max() + 1
        expected = factors.portions * sample.expected_backgrounds(at.levels)[:, None]
        shares = sample.background_shares(at, estimate.inverses)
        scores = np.zeros((count, layout.size, 1 + design.terms))
        np.add.at(scores, (of_blocks[blocks.of_events], design.codes), shares[:, None] * _with_ones(design.at_events))
        for code, due in enumerate(expected * design.levels):
            scores[:, code] -= _sums(of_pieces, due * _with_ones(design.at_pieces).T, count)
        scores[..., 1:] -= scores[..., :1] * factors.centres
        scores[..., 0] /= at.levels

        places = layout.unpacked(np.arange(len(layout)))
        chosen = np.column_stack([places.levels, places.effects])
        inverse = estimate.covariance(chosen.ravel(), estimate.free & np.isin(np.arange(len(layout)), chosen))
        influences = (scores.reshape(count, -1) @ inverse).reshape(scores.shape)
        influences[..., 0] /= at.levels
        covariances = np.einsum("cacb->cab", inverse.reshape(*chosen.shape, *chosen.shape))
        variance = fit.chains[0].variance_between(sample.duration / blocks.opens.sum()) if fit.varies else 0
        return cls(design, factors.centres, influences, covariances, of_pieces, expected, variance)

    def inflations(self, target: int, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each coefficient, a factor on its variance, which is NaN if too few subjects show it, and its freedom."""
        count, units = len(self.influences), np.pad(units, [(0, 0), (1, 0)])
        terms, expected = _with_ones(self.design.at_pieces - self.centres[target]).T, self.expected[target]
        plenty = np.full(len(units), max(expected.sum() - len(terms), 1))
        if count == 1:
            return np.ones(len(units)), plenty
        moments = np.stack([_sums(self.of_pieces, terms * (expected * term), count) for term in terms], 1)
        totals, events = moments[:, 0], moments[:, 0, 0]
        # A subject's own level takes away some of what it says, as a gamma frailty would.
        taken = totals * (self.variance / (1 + self.variance * events))[:, None]
        parts = moments - totals[:, None] * taken[..., None]
        ridge = RIDGE * np.eye(len(terms))
        information = parts.sum(0) + ridge
        found = clustered(self.influences[:, target] @ information, information, parts, units)
        of_model = (units @ self.covariances[target] * units).sum(1)
        inflations = np.maximum(np.square(found.influences).sum(0) / of_model + found.lone_share, 1)
        inflations[found.lone_share > _MATERIAL_SHARE] = np.nan

        directions = np.linalg.solve(moments.sum(0) + ridge, units.T)
        between = (np.square(totals @ directions) / events[:, None].clip(1e-300)).sum(0) / (units.T * directions).sum(0)
        by_subject = (between > _MATERIAL_SHARE) | (events.sum() ** 2 >= _ENOUGH_SUBJECTS * events @ events)
        return np.where(by_subject, inflations, 1), np.where(by_subject, found.degrees_of_freedom, plenty)


def _with_ones(terms: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(terms)), terms])


def _sums(groups: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """As (groups, rows)."""
    return np.column_stack([np.bincount(groups, row, count) for row in rows])
