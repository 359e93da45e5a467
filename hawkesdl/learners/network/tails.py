"""Heavy-tailed covariates that act through their own size, which normal scores would bend out of shape.

One linear fit reads each such covariate three ways: its size, its normal score and that score squared. The covariate
keeps its own shape where its size explains the classes and the scores add nothing.
"""

import numpy as np
import pandas as pd
import torch

from hawkesdl.learners.network.head_data import HeadData
from hawkesdl.learners.network.linear import plan_linear
from hawkesdl.learners.network.scaling import NumericScaling, Scaling, learn_scaling
from hawkesdl.models.heads import Head

_MOST_EVENTS, _MOST_PARAMETERS, _EVENTS_A_PARAMETER = 10_000, 100, 20
_CLEAR_EFFECT, _SLIGHT_BEND = 20, (2, 6)  # the higher bend is allowed where the scores cannot stand in for the size


def with_own_shapes(scalings: list[Scaling], frame: pd.DataFrame, codes: np.ndarray) -> list[Scaling]:
    """`codes` are the classes of the events in `frame`."""
    heavy = [scaling for scaling in scalings if isinstance(scaling, NumericScaling) and len(scaling.knots) > 2]
    if not heavy:
        return scalings
    step = 1 + len(frame) // _MOST_EVENTS
    labels, codes = np.unique(codes[::step], return_inverse=True)
    outputs, terms = len(labels) - 1, 1 + 2 * len(heavy) + sum(len(scaling.inputs) for scaling in scalings)
    if not 0 < outputs * terms <= min(_MOST_PARAMETERS, len(codes) / _EVENTS_A_PARAMETER):
        return scalings
    sample, own = frame.iloc[::step], [learn_scaling(frame[scaling.name], own_shape=True) for scaling in heavy]
    encoded = {scaling.name: list(scaling.encode(sample[scaling.name])) for scaling in scalings}
    inputs = []
    for scaling in own:
        scores = encoded[scaling.name].pop(0)
        inputs += [scaling.encode(sample[scaling.name])[0], scores, scores**2]
    inputs += [row for rows in encoded.values() for row in rows]
    head = Head("tails", (), tuple(range(len(labels))), tuple(map(str, labels)))
    job = plan_linear(HeadData(head, inputs, codes), torch.device("cpu")).jobs[0]
    outcome = job.run(torch.Generator(), lambda _: None)
    assert outcome.covariance is not None
    weights, covariance = outcome.stack.weights[0].numpy(), outcome.covariance.numpy()

    def excess(*positions: int) -> float:
        """Wald's statistic that these inputs have no effect, less the price that Akaike's criterion puts on them."""
        index = np.add.outer(np.arange(outputs) * terms, positions).ravel()
        return weights[index] @ np.linalg.pinv(covariance[np.ix_(index, index)]) @ weights[index] - 2 * len(index)

    kept: dict[str, Scaling] = {}
    for size, scaling in zip(range(0, 3 * len(own), 3), own, strict=True):
        bend = excess(size + 1, size + 2)
        if excess(size, size + 1, size + 2) > _CLEAR_EFFECT and bend < np.clip(excess(size), *_SLIGHT_BEND):
            kept[scaling.name] = scaling
    return [kept.get(scaling.name, scaling) for scaling in scalings]
