"""Heavy-tailed covariates that act through their own size, which normal scores would bend out of shape.

One linear fit reads each such covariate three ways: its size, its normal score and that score squared. The covariate
keeps its own shape where its size explains the classes and the scores add nothing.
"""

import numpy as np
import pandas as pd

from hawkesdl.learners.network.recipe import Recipe
from hawkesdl.learners.training.head_data import HeadData
from hawkesdl.learners.training.linear_errors import ClusterSums
from hawkesdl.learners.training.linear_prior import LinearPrior
from hawkesdl.learners.training.regression import regress
from hawkesdl.learners.training.scaling import NumericScaling, Scaling, learn_scaling
from hawkesdl.models.heads import Head


def with_own_shapes(scalings: list[Scaling], frame: pd.DataFrame, codes: np.ndarray, recipe: Recipe) -> list[Scaling]:
    """`codes` are the classes of the events in `frame`."""
    heavy = [scaling for scaling in scalings if isinstance(scaling, NumericScaling) and len(scaling.knots) > 2]
    if not heavy:
        return scalings
    tails = recipe.tails
    step = 1 + len(frame) // tails.most_events
    labels, codes = np.unique(codes[::step], return_inverse=True)
    outputs, terms = len(labels) - 1, 1 + 2 * len(heavy) + sum(len(scaling.inputs) for scaling in scalings)
    if not 0 < outputs * terms <= min(tails.most_parameters, len(codes) / tails.events_per_parameter):
        return scalings
    sample = frame.iloc[::step]
    clipped = [learn_scaling(frame[scaling.name], recipe.scaling, own_shape=True) for scaling in heavy]
    encoded = {scaling.name: list(scaling.encode(sample[scaling.name])) for scaling in scalings}
    inputs = []
    for scaling in clipped:
        scores = encoded[scaling.name].pop(0)
        inputs += [scaling.encode(sample[scaling.name])[0], scores, scores**2]
    inputs += [row for rows in encoded.values() for row in rows]
    head = Head("tails", (), tuple(range(len(labels))), tuple(map(str, labels)))
    rows = HeadData(head, inputs, codes).rows()
    regression = regress(rows, LinearPrior.first(outputs, [False] * len(inputs)), lambda _: None)
    influences = ClusterSums.in_blocks(rows, regression.weights).influences(regression)
    weights, covariance = regression.weights.numpy().ravel(), np.cov(influences.T) * len(influences)

    def excess(*positions: int) -> float:
        """Wald's statistic that these inputs have no effect, less the price that Akaike's criterion puts on them."""
        index = np.add.outer(np.arange(outputs) * terms, positions).ravel()
        return weights[index] @ np.linalg.pinv(covariance[np.ix_(index, index)]) @ weights[index] - 2 * len(index)

    kept: dict[str, Scaling] = {}
    for size, scaling in zip(range(0, 3 * len(clipped), 3), clipped, strict=True):
        bend = excess(size + 1, size + 2)
        if excess(size, size + 1, size + 2) > tails.clear_effect and bend < np.clip(excess(size), *tails.slight_bend):
            kept[scaling.name] = scaling
    return [kept.get(scaling.name, scaling) for scaling in scalings]
