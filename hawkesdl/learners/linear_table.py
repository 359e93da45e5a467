"""A linear head as a table of coefficients, in the covariates' own units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hawkesdl.learners.training.estimability import collinear, undetermined
from hawkesdl.learners.training.linear_errors import ClusterSums, Errors, errors_of
from hawkesdl.learners.training.regression import Regression
from hawkesdl.learners.training.scaling import Scaling, terms_and_units
from hawkesdl.models.clustered import COLLINEAR, CONSTANT, LONE, SEPARATED, t_intervals
from hawkesdl.models.heads import Head


@dataclass(frozen=True)
class Estimates:
    """design: the sums of the products of the terms."""

    regression: Regression
    design: np.ndarray
    subjects: ClusterSums
    blocks: ClusterSums


def coefficient_table(
    head: Head,
    found: Estimates,
    scalings: list[Scaling],
    shared_calendar: bool,
    offset_errors: dict[str, tuple[float, float]],
) -> pd.DataFrame:
    """Ratios are to the head's first class. What the data cannot give has a `note` in place of numbers."""
    by_name, regression = {scaling.name: scaling for scaling in scalings}, found.regression
    terms, units = terms_and_units([by_name[name] for name in head.covariates])
    varies = units.any(1)
    units = units[varies]
    errors = errors_of(regression, units, found.subjects, found.blocks, shared_calendar)
    if head.intensity and offset_errors:
        of_offset = np.array([offset_errors.get(term, (0, np.inf)) for term in terms])[varies]
        errors = _with_offset_errors(errors, *of_offset.T)
    lost = undetermined(regression, units)
    estimates = np.where(lost, np.nan, regression.weights.numpy() @ units.T)
    standard_errors = np.where(lost, np.nan, errors.standard_errors)
    reasons = [lost & collinear(found.design, units), lost, np.isnan(standard_errors)]
    columns = {
        "estimate": estimates,
        "standard_error": standard_errors,
        "z": estimates / np.where(standard_errors > 0, standard_errors, np.nan),
        **t_intervals(estimates, standard_errors, errors.degrees_of_freedom),
        "note": np.select(reasons, [COLLINEAR, SEPARATED, LONE], ""),
    }
    labels = {"head": head.name, "class": np.repeat(head.labels[-head.outputs :], len(terms))}
    numbers = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    numbers.index = pd.Index(np.flatnonzero(np.tile(varies, head.outputs)))
    return pd.DataFrame(labels | {"term": terms * head.outputs}).join(numbers).fillna({"note": CONSTANT})


def _with_offset_errors(errors: Errors, of_offset: np.ndarray, freedom: np.ndarray) -> Errors:
    """A level takes up what subjects differ in, given an estimate of the effects, and so hides that estimate's error.

    That estimate is of all classes together. Each class gets the variance by which it exceeds their pooled one.
    """
    variances = np.square(errors.standard_errors)
    with np.errstate(divide="ignore"):
        pooled = 1 / np.nansum(1 / variances, 0)
    hidden = np.maximum(np.square(of_offset) - pooled, 0)
    freedom = np.where(hidden > 0, np.minimum(errors.degrees_of_freedom, freedom), errors.degrees_of_freedom)
    return Errors(np.sqrt(variances + hidden), freedom)
