"""Coefficients that the data cannot determine. They are those that even the faint ridge has a say in."""

import numpy as np
import torch

from hawkesdl.learners.training.linear_errors import model_variances, variances_in
from hawkesdl.learners.training.linear_prior import RIDGE
from hawkesdl.learners.training.regression import LinearObjective, Regression
from hawkesdl.models.rows import Rows

# A weight on its way to infinity stops where the ridge has over a thirtieth of the curvature.
_RIDGE_SHARE = 0.02


def design_of(rows: Rows) -> np.ndarray:
    """The sums of the products of the terms."""
    pieces = LinearObjective(rows).pieces(torch.zeros(1, len(rows.inputs) + 1, dtype=torch.float64))
    return np.sum([terms.numpy() @ terms.numpy().T for _, terms, _ in pieces], axis=0)


def undetermined(regression: Regression, units: np.ndarray) -> np.ndarray:
    """As (outputs, coefficients). units: (coefficients, terms), which turns an output's weights into those."""
    return RIDGE * variances_in(units, regression.inverse) > _RIDGE_SHARE * model_variances(regression, units)


def collinear(design: np.ndarray, units: np.ndarray) -> np.ndarray:
    """For each coefficient, whether it would be undetermined whatever events had come."""
    directions = np.linalg.solve(design + RIDGE * np.eye(len(design)), units.T)
    return RIDGE * np.square(directions).sum(0) > _RIDGE_SHARE * (units.T * directions).sum(0)
