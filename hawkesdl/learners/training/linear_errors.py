"""Standard errors of a linear head, from its scores summed by subject and by block of time.

Subjects are independent, and what they differ in stays with them, so they are the clusters wherever there are enough.
Otherwise blocks of consecutive rows are, which allows for a wrong model and for neighbouring events that are alike.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from torch import Tensor

from hawkesdl.learners.training.regression import LinearObjective, Regression
from hawkesdl.models.clustered import clustered, clustered_by_totals, t_intervals
from hawkesdl.models.rows import Rows

_ENOUGH_SUBJECTS = 8  # of equal weight, or as many as count for that
_MATERIAL_SHARE = 0.1  # of an estimate's variance
_LEAST_FREEDOM = 3  # with less, clusters may agree by chance, and the error is at least the model's own
_MOST_CLUSTERS, _MOST_SCORES = 10_007, 2e7  # further subjects are dealt round these
# Clusters times terms cubed, up to which each cluster's leverage is found. Where blocks are many, it is slight.
_SUBJECT_BUDGET, _BLOCK_BUDGET = 5e8, 3e7


@dataclass(frozen=True)
class ClusterSums:
    """scores: (clusters, outputs, terms).

    moments: (clusters, terms, terms), the information of an average output. Where that would cost too much, only its
        last row, which is the intercept's.
    """

    scores: np.ndarray
    moments: np.ndarray

    @classmethod
    def of(cls, rows: Rows, weights: Tensor, clusters: np.ndarray, budget: float) -> "ClusterSums":
        """clusters: the code of each row."""
        codes = (np.cumsum(np.bincount(clusters) > 0) - 1)[clusters]
        codes %= min(_MOST_CLUSTERS, int(_MOST_SCORES / weights.numel()))
        order = np.argsort(codes, kind="stable") if (np.diff(codes) < 0).any() else None
        codes, count, size = codes if order is None else codes[order], int(codes.max()) + 1, weights.shape[1]
        kept = size if count * size**3 <= budget else 1
        sums = np.zeros((count, len(weights) + kept, size))
        for piece, of_piece, outputs in LinearObjective(rows).pieces(weights, order):
            diagonal, coupling = piece.contrast.curvature_parts(outputs, piece)
            curvatures = (diagonal[0] - sum(factor**2 for factor in coupling)).mean(0).numpy()
            terms, found, codes = of_piece.numpy(), codes[: len(piece)], codes[len(piece) :]
            factors = np.vstack([piece.slope(outputs)[0].numpy(), curvatures * terms[-kept:]])
            for start, stop in pairwise([0, *np.flatnonzero(np.diff(found)) + 1, len(found)]):
                sums[found[start]] += factors[:, start:stop] @ terms[:, start:stop].T
        return cls(sums[:, : len(weights)], sums[:, len(weights) :])

    @classmethod
    def in_blocks(cls, rows: Rows, weights: Tensor, chunks: int = 1) -> "ClusterSums":
        """All the chunks together get about as many blocks as each block has rows."""
        blocks = np.arange(len(rows)) // max(1, round(math.sqrt(len(rows) * chunks)))
        return cls.of(rows, weights, blocks, _BLOCK_BUDGET / chunks)

    @classmethod
    def by_subject(cls, rows: Rows, weights: Tensor, subjects: np.ndarray, chunks: int = 1) -> "ClusterSums":
        return cls.of(rows, weights, subjects, _SUBJECT_BUDGET / chunks)

    @classmethod
    def joined(cls, parts: "list[ClusterSums]") -> "ClusterSums":
        kept = min(part.moments.shape[1] for part in parts)
        moments = np.concatenate([part.moments[:, -kept:] for part in parts])
        return cls(np.concatenate([part.scores for part in parts]), moments)

    @property
    def has_leverages(self) -> bool:
        return self.moments.shape[1] == self.moments.shape[2]

    @property
    def effective_number(self) -> float:
        sizes = self.moments[:, -1, -1]
        return float(sizes.sum() ** 2 / (sizes @ sizes + 1e-300))

    def influences(self, regression: Regression) -> np.ndarray:
        """How far each cluster moved the flattened weights, as (clusters, weights)."""
        return self.scores.reshape(len(self.scores), -1) @ regression.inverse


@dataclass(frozen=True)
class Errors:
    """Each is (outputs, coefficients). An error is NaN where too few subjects could show it."""

    standard_errors: np.ndarray
    degrees_of_freedom: np.ndarray

    @property
    def margins(self) -> np.ndarray:
        return t_intervals(np.zeros(1), self.standard_errors, self.degrees_of_freedom)["upper"]

    def or_wider(self, other: "Errors", where: np.ndarray | bool = True) -> "Errors":
        wider = where & ~(other.margins <= self.margins) & ~np.isnan(self.standard_errors)
        return Errors(
            np.where(wider, other.standard_errors, self.standard_errors),
            np.where(wider, other.degrees_of_freedom, self.degrees_of_freedom),
        )


def errors_of(
    regression: Regression, units: np.ndarray, subjects: ClusterSums, blocks: ClusterSums, shared_calendar: bool
) -> Errors:
    """units: (coefficients, terms), which turns an output's weights into its coefficients."""
    if subjects.effective_number >= _ENOUGH_SUBJECTS:
        errors = _errors(regression, units, subjects, of_subjects=True)
        # Subjects that live through the same times may also share what happens then.
        return errors.or_wider(_errors(regression, units, blocks)) if shared_calendar else errors
    errors, between = _errors(regression, units, blocks), _share_between(regression, units, subjects) > _MATERIAL_SHARE
    between[-1] = False  # the intercept is that of these subjects
    if len(subjects.scores) == 1 or not between.any():
        return errors
    return errors.or_wider(_errors(regression, units, subjects, of_subjects=True), between)


def variances_in(units: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Of each output's coefficients, where the flattened weights have the covariance `roots @ roots.T`."""
    return np.square(units @ roots.reshape(len(roots) // units.shape[1], units.shape[1], -1)).sum(2)


def model_variances(regression: Regression, units: np.ndarray) -> np.ndarray:
    """Of each output's coefficients, if the model is right and events are independent."""
    return ((units @ _blocks_of(regression.inverse, len(regression.weights))) * units).sum(2)


def _errors(regression: Regression, units: np.ndarray, sums: ClusterSums, of_subjects: bool = False) -> Errors:
    """All outputs take the leverages of an average one, which spares a large matrix for each cluster."""
    prior, outputs = regression.prior, len(regression.weights)
    influences = sums.influences(regression).reshape(sums.scores.shape).swapaxes(0, 1)
    if sums.has_leverages:
        information = sums.moments.sum(0) + np.diag((prior.precisions.mean(0) * prior.history_terms).numpy())
        found = clustered(influences @ information, information, sums.moments, units)
    elif of_subjects:
        information = _mean_information(regression)
        found = clustered_by_totals(influences @ information, information, sums.moments[:, -1], units)
    else:
        found = clustered(influences, np.eye(units.shape[1]), None, units)

    of_model, shrunk = model_variances(regression, units), prior.of_history.numpy()
    of_prior = variances_in(units, regression.inverse[:, shrunk] * prior.precisions.numpy().ravel()[shrunk] ** 0.5)
    variances = np.square(found.influences).sum(1) + of_prior + found.lone_share * of_model
    unsure = (found.degrees_of_freedom < _LEAST_FREEDOM) | (not sums.has_leverages)
    variances = np.maximum(variances, unsure * of_model)
    if of_subjects:
        too_few = not sums.has_leverages and sums.effective_number < _ENOUGH_SUBJECTS
        variances[:, (found.lone_share > _MATERIAL_SHARE) | too_few] = np.nan
    return Errors(np.sqrt(variances), np.tile(found.degrees_of_freedom, (outputs, 1)))


def _share_between(regression: Regression, units: np.ndarray, subjects: ClusterSums) -> np.ndarray:
    """For each coefficient, the share of its variance that comes from comparing one subject with another."""
    totals, directions = subjects.moments[:, -1], np.linalg.solve(_mean_information(regression), units.T)
    between = (np.square(totals @ directions) / totals[:, -1:].clip(1e-300)).sum(0)
    return between / (units.T * directions).sum(0)


def _mean_information(regression: Regression) -> np.ndarray:
    """Of an average output, with the prior's."""
    information = _blocks_of(regression.information.numpy(), len(regression.weights)).mean(0)
    return information + np.diag(regression.prior.precisions.mean(0).numpy())


def _blocks_of(matrix: np.ndarray, outputs: int) -> np.ndarray:
    """Those on the diagonal, as (outputs, terms, terms)."""
    size = len(matrix) // outputs
    return np.einsum("oaob->oab", matrix.reshape(outputs, size, outputs, size))
