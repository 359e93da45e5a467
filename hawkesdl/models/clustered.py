"""The covariance of estimates whose data come in independent clusters, such as subjects or blocks of time.

It is the sandwich H^-1 B H^-1, where H is the information and B sums the clusters' squared scores. A fit draws each
cluster's score towards 0, which Bell and McCaffrey's correction (CR2) undoes. Intervals take Student's t, with
Satterthwaite's degrees of freedom: an effect that rests on three clusters has about two, however many others there are.
"""

from dataclasses import dataclass

import numpy as np

# What a table of coefficients says in place of a number.
CONSTANT, COLLINEAR = "not estimable: never varies", "not estimable: collinear"
SEPARATED, LONE = "not estimable: no events, or separation", "no error: too few windows"

_WHOLE = 1 - 1e-4  # the leverage from which a cluster is fitted exactly, and so shows nothing of its own noise
_LEAST_EIGENVALUE, _NO_INFORMATION = 1e-12, 1e-100


@dataclass(frozen=True)
class Clustered:
    """For each of some combinations of the parameters.

    influences: (clusters, combinations), how far each cluster moved each estimate.
    remainder: the model's own covariance of what no score shows: a prior, and directions that one cluster decides.
    lone_share: of each estimate's variance under the model, the share that lies in such directions. Where it is
        large, as with one treated subject, differences between clusters are missing from the error.
    """

    influences: np.ndarray
    remainder: np.ndarray
    degrees_of_freedom: np.ndarray
    lone_share: np.ndarray

    @property
    def covariance(self) -> np.ndarray:
        return self.influences.swapaxes(-1, -2) @ self.influences + self.remainder

    @property
    def standard_errors(self) -> np.ndarray:
        return np.sqrt(np.square(self.influences).sum(-2) + self.remainder.diagonal().clip(0))


def clustered(
    scores: np.ndarray, information: np.ndarray, parts: np.ndarray | None = None, combinations: np.ndarray | None = None
) -> Clustered:
    """scores: (clusters, parameters), each cluster's gradient at the estimate. Further leading axes are kept.

    information: (parameters, parameters), with any prior's.
    parts: (clusters, parameters, parameters), each cluster's own information. Without them, the clusters count as
        alike, which gives errors that are too small for an effect that rests on a few of them.
    combinations: (combinations, parameters), the gradients of what is estimated. By default, the parameters.
    """
    root = _inverse_root(information)
    directions = root.T if combinations is None else root.T @ combinations.T
    clusters, size, scores = scores.shape[-2], directions.shape[1], scores @ root
    if parts is None:
        freedom = max(1, clusters - 1)
        influences = scores @ directions * np.sqrt(clusters / freedom)
        return Clustered(influences, np.zeros((size, size)), np.full(size, float(freedom)), np.zeros(size))

    leverages, axes = np.linalg.eigh(root.T @ parts @ root)
    leverages = leverages.clip(0, 1)[..., None]
    along = axes.swapaxes(1, 2) @ directions  # (clusters, axes, combinations)
    lone = leverages > _WHOLE
    stretched = along * np.where(lone, 0, 1 / np.sqrt(1 - leverages.clip(max=_WHOLE)))
    influences = (scores[..., None, :] @ (axes @ stretched))[..., 0, :]

    shown = (along * np.sqrt(leverages) * ~lone).reshape(-1, size)
    variances = np.square(directions).sum(0).clip(np.finfo(float).tiny)
    freedom_of_each = _satterthwaite((leverages * stretched**2).sum(1), axes @ (leverages * stretched))
    lone_share = (lone * along**2).sum((0, 1)) / variances
    return Clustered(influences, directions.T @ directions - shown.T @ shown, freedom_of_each, lone_share)


def clustered_by_totals(
    scores: np.ndarray, information: np.ndarray, totals: np.ndarray, combinations: np.ndarray
) -> Clustered:
    """As `clustered`, for far less work, with the leverage of each cluster's mean alone. It gives no `remainder`.

    totals: (clusters, parameters), the last row of each of the `parts`, which is the intercept's.
    """
    root, sizes = _inverse_root(information), totals[:, -1:].clip(_NO_INFORMATION)
    directions, scores, axes = root.T @ combinations.T, scores @ root, totals @ root / np.sqrt(sizes)
    leverages, along = np.square(axes).sum(1, keepdims=True).clip(_NO_INFORMATION), axes @ directions
    lone = leverages > _WHOLE
    stretch = (np.where(lone, 0, 1 / np.sqrt(1 - leverages.clip(max=_WHOLE))) - 1) / leverages
    influences = scores @ directions + (scores * axes).sum(-1, keepdims=True) * stretch * along

    between = along**2 / np.square(directions).sum(0).clip(np.finfo(float).tiny)
    shares = between + (1 - between.sum(0)) * sizes / sizes.sum()  # of each estimate's variance
    freedom = (1 / np.square(shares).sum(0) - 1).clip(1)
    return Clustered(influences, np.zeros((len(freedom),) * 2), freedom, (lone * between).sum(0))


def t_intervals(estimates: np.ndarray, errors: np.ndarray, degrees_of_freedom: np.ndarray) -> dict[str, np.ndarray]:
    """The columns `lower` and `upper` of 95% intervals, and the two-sided `p_value` of no effect."""
    from scipy.special import stdtr, stdtrit  # a fit that gives no intervals should not wait for SciPy

    margins = stdtrit(degrees_of_freedom, 0.975) * errors
    ratios = np.abs(estimates) / np.where(errors > 0, errors, np.nan)
    p_values = 2 * stdtr(degrees_of_freedom, -ratios)
    return {"lower": estimates - margins, "upper": estimates + margins, "p_value": p_values}


def _inverse_root(information: np.ndarray) -> np.ndarray:
    """R with R R' = information^-1, over the directions that have any information."""
    from scipy.linalg import eigh

    diagonal = information.diagonal()
    scales = np.divide(1, np.sqrt(diagonal.clip(0)), out=np.zeros(len(diagonal)), where=diagonal > _NO_INFORMATION)
    # NumPy's driver can fail on the many nearly equal eigenvalues that a strong prior gives.
    values, vectors = eigh(information * scales * scales[:, None], driver="ev")
    kept = values > _LEAST_EIGENVALUE
    return vectors[:, kept] / np.sqrt(values[kept]) * scales[:, None]


def _satterthwaite(variances: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """tr(M)^2 / tr(M^2), where M = diag(variances) - shared shared' is the model's covariance of the influences.

    variances: (clusters, combinations). shared: (clusters, parameters, combinations).
    """
    lengths, shared = np.square(shared).sum(1), np.ascontiguousarray(shared.transpose(2, 0, 1))
    products = shared @ shared.swapaxes(1, 2) if shared.shape[1] < shared.shape[2] else shared.swapaxes(1, 2) @ shared
    squares = (variances**2 - 2 * variances * lengths).sum(0) + np.square(products).sum((1, 2))
    freedom = np.divide((variances - lengths).sum(0) ** 2, squares, out=np.ones(len(squares)), where=squares > 0)
    return freedom.clip(1, max(1, len(variances) - 1))
