"""The ensembles of a fitted model as one set of layers."""

from typing import NamedTuple

import numpy as np

from hawkesdl.learners.network.ensemble import Ensemble
from hawkesdl.learners.network.per_event_layers import LayerBuilder, Layers
from hawkesdl.learners.network.scaling import Scaling
from hawkesdl.learners.network.stack import Stack

# The columns of `Heads.places`.
FIRST_UNIT, INPUTS, FIRST_RAMP, RAMPS, FIRST_LAYER, LAST_LAYER, OUTPUT, COLUMNS = range(8)


class Heads(NamedTuple):
    """A head's units are its inputs, its ramps, its hidden units and its outputs, in that order.

    sources: for the unit of an input, its position among all scaled inputs.
    ramps: (4, ramps), of the input, centre, width and whether it is a peak. columns: each head's `Head.columns`.
    """

    layers: Layers
    places: np.ndarray
    sources: np.ndarray
    ramps: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, ensembles: list[Ensemble], scalings: list[Scaling]) -> "Heads":
        owners = np.array([scaling.name for scaling in scalings for _ in scaling.inputs])
        layout, places, ramps, sources = LayerBuilder(), [], list[tuple[float, ...]](), dict[int, int]()
        for ensemble in ensembles:
            own = [
                position for name in ensemble.head.covariates for position in np.flatnonzero(owners == name).tolist()
            ]
            read, first = layout.reserve(len(own) + len(ensemble.ramps)), len(layout)
            sources |= dict(zip(read, own, strict=False))
            outputs = _add_ensemble(layout, read, ensemble)
            sizes = len(own), len(ramps), len(ensemble.ramps), first, len(layout)
            places.append([read.start, *sizes, outputs.start, len(ensemble.head.labels)])
            ramps += [(ramp.input, ramp.center, ramp.width, ramp.peak) for ramp in ensemble.ramps]
        return cls(
            layout.layers(),
            np.array(places, np.intp),
            np.array([sources.get(unit, 0) for unit in range(layout.units)], np.uintp),
            np.array(ramps, np.float32).reshape(-1, 4).T.copy(),
            np.array([ensemble.head.columns for ensemble in ensembles], np.intp),
        )


def _add_ensemble(layout: LayerBuilder, read: range, ensemble: Ensemble) -> range:
    """The members' last layers are summed into one, which also makes the bounds tighter, unless each is clipped."""
    lasts = [last for stack in ensemble.stacks for last in _add_hidden(layout, read, stack)]
    shares = np.concatenate([own.cpu().numpy() for own in ensemble.shares]).astype(float)
    every, outputs, limit = range(read.start, layout.units), ensemble.head.outputs, ensemble.stacks[0].limit
    matrices = np.zeros((len(lasts), outputs, len(every) + 1))
    for matrix, (units, weights) in zip(matrices, lasts, strict=True):
        matrix[:, [*(unit - read.start for unit in units), -1]] = weights
    if np.isinf(limit):
        mean = np.tensordot(shares, matrices, 1)
        return layout.add(every, mean[:, :-1], mean[:, -1])
    each = np.concatenate(matrices) / limit
    clipped = layout.add(every, each[:, :-1], each[:, -1], "clip")
    return layout.add(clipped, np.kron(limit * shares, np.eye(outputs)), np.zeros(outputs))


def _add_hidden(layout: LayerBuilder, read: range, stack: Stack) -> list[tuple[list[int], np.ndarray]]:
    """For each member, the units that its last layer reads, and that layer's weights."""
    shape = stack.architecture
    *hidden, last = (layer.detach().cpu().numpy() for layer in stack.layers)
    inputs = read[: shape.inputs]
    units = [inputs] * len(stack)
    for depth, layer in enumerate(hidden):
        activation, width = shape.activation if depth < shape.activated else None, layer.shape[1]
        if depth:
            units = [layout.add(own, w[:, :-1], w[:, -1], activation) for own, w in zip(units, layer, strict=True)]
        else:  # all members read the same, so they make one wide layer
            joined = np.concatenate(layer)
            written = layout.add(inputs, joined[:, :-1], joined[:, -1], activation)
            units = [written[member * width : (member + 1) * width] for member in range(len(stack))]
    return [([*own, *(inputs if shape.shortcut else ())], w) for own, w in zip(units, last, strict=True)]
