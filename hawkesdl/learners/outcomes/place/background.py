"""Kernels at the places of the training events. They never move, so a draw costs the same however many there are.

They come in layers, whose shares the network sets. A layer smooths one group of events over one number of neighbours.
"""

from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from scipy.cluster.vq import vq
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from hawkesdl.learners.outcomes.place.surface import Surface
from hawkesdl.models.tracing.traced import lookup

# The neighbour whose distance sets a kernel's width, and one event in how many has such a kernel. 0 is a repeat.
_NEIGHBOURS = ((0, 1), (2, 1), (8, 1), (32, 2), (160, 8))
SMOOTHINGS = len(_NEIGHBOURS) + 1  # the last is one normal law for a whole class

_WIDTH = 0.55  # of that distance
_ENOUGH_KERNELS = 1000  # a layer with fewer has one for every event
_MOST_GROUPS, _LEAST_GROUP = 24, 30
_BURST_NEIGHBOURS, _BURST_SHARE = 48, 0.03  # neighbours that came within this share of the events are of one burst
_REACH, _ROWS_AT_ONCE = 6, 64  # in widths


@dataclass(frozen=True, eq=False)
class Background:
    """The kernels are in the order of their layers."""

    centers: np.ndarray  # (2, kernels)
    widths: np.ndarray  # (2, kernels)
    weights: np.ndarray  # (kernels,), which add up to the share of the layer's group
    layers: np.ndarray  # (kernels,)
    groups: np.ndarray  # (layers,)
    smoothings: np.ndarray  # (layers,)

    def shares(self, kept: Any = True) -> np.ndarray:
        """The weight of each layer's kernels that are kept."""
        return np.bincount(self.layers, self.weights * kept, len(self.groups))

    def averaging(self, kept: Any = True) -> csr_array:
        """(kernels, layers)"""
        weights = self.weights * kept / self.shares(kept).clip(1e-300)[self.layers]
        return csr_array((weights, (np.arange(len(weights)), self.layers)), (len(weights), len(self.groups)))

    def moments(self) -> np.ndarray:
        """The mean and the mean square of each layer's offsets, as (2, 2, layers)."""
        return np.stack([part @ self.averaging() for part in (self.centers, self.centers**2 + self.widths**2)])

    def kernel(self, layer: Any, uniform: Any) -> Any:
        """The center and the widths of one that is drawn from the layer, as (2, 2). It may be traced."""
        ends = np.append(0, self.averaging().sum(1).cumsum())
        position = np.floor(np.interp(layer + uniform.clip(1e-9, 1 - 1e-9), ends, np.arange(len(ends))))
        return lookup(np.vstack([self.centers, self.widths]).T, position).reshape(2, 2)

    def terms(self, surface: Surface, places: np.ndarray, kept: Any = True) -> np.ndarray:
        """`Surface.terms` of each layer, as (4, places, layers). Only kernels within reach need be told apart."""
        averaging, axis = self.averaging(kept), surface.axes[0]
        terms, order = np.zeros((4, len(places[0]), len(self.groups))), np.argsort(places[0])
        for rows in np.array_split(order, -(-len(order) // _ROWS_AT_ONCE)):
            middle, span = places[0, rows[[0, -1]]].mean(), np.ptp(places[0, rows]) + axis.cell
            is_near = abs(axis.nearest(middle - self.centers[0])) < span / 2 + _REACH * self.widths[0]
            near = np.flatnonzero(is_near & kept)
            parts = surface.terms(places[:, rows, None], self.centers[:, near], self.widths[:, near])
            terms[:, rows] = [part @ averaging[near] for part in parts]
            terms[0, rows] += (axis.chance_up_to(middle, self.centers[0], self.widths[0]) * ~is_near) @ averaging
        return terms


class _Layer(NamedTuple):
    centers: np.ndarray
    widths: np.ndarray
    weights: np.ndarray
    events: np.ndarray
    group: Any
    smoothing: Any


def background_of(
    surface: Surface, places: np.ndarray, labels: np.ndarray, by_region: bool, seed: int
) -> tuple[Background, np.ndarray]:
    """And the event of each kernel, or -1. The events are in the order of time. Each label has its own groups."""
    points, rng = surface.points(places), np.random.default_rng(seed)
    weights, least = _burst_weights(points), 0.2 * surface.cells.min() * min(surface.aspect, 1)
    layers, groups, weights = list[_Layer](), count(), weights / weights.sum()
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        distinct = np.unique(points[rows] if len(rows) >= _LEAST_GROUP else points, axis=0)
        neighbours = [min(neighbour + 1, len(distinct)) for neighbour, _ in _NEIGHBOURS]
        lengths = (_WIDTH * KDTree(distinct).query(points[rows], neighbours)[0]).clip(least)
        lengths[:, 0] = surface.point
        regions = _regions(points[rows], by_region * _MOST_GROUPS * len(rows) // len(labels), rng)
        if len(rows) >= _LEAST_GROUP:
            layers.append(_normal_layer(surface, places[:, rows], weights[rows].sum(), next(groups)))
        for region in np.unique(regions):
            members, group = np.flatnonzero(regions == region), next(groups)
            for smoothing in range(0 if surface.repeats else 1, len(_NEIGHBOURS)):
                chosen = members[:: min(_NEIGHBOURS[smoothing][1], 1 + len(rows) // _ENOUGH_KERNELS)]
                events = rows[chosen]
                widths = surface.widths(lengths[chosen, smoothing], places[:, events])
                shares = weights[events] * weights[rows[members]].sum() / weights[events].sum()
                layers.append(_Layer(places[:, events], widths, shares, events, group, smoothing))
    whole = _Layer._make(np.hstack(parts) for parts in zip(*layers, strict=True))
    positions = np.repeat(np.arange(len(layers)), [len(layer.events) for layer in layers])
    return Background(whole.centers, whole.widths, whole.weights, positions, whole.group, whole.smoothing), whole.events


def _normal_layer(surface: Surface, places: np.ndarray, share: float, group: int) -> _Layer:
    widths = surface.capped(np.maximum(places.std(1), surface.cells / 2))
    return _Layer(places.mean(1)[:, None], widths[:, None], np.array([share]), np.array([-1]), group, SMOOTHINGS - 1)


def _burst_weights(points: np.ndarray) -> np.ndarray:
    """A burst at one place says less about the years to come than as many events that came apart."""
    asked = min(_BURST_NEIGHBOURS + 1, len(points))
    shuffled = np.random.default_rng(0).permutation(len(points))  # or repeats of a place would be met in order
    neighbours = shuffled[KDTree(points[shuffled]).query(points, asked)[1]]
    lags = abs(neighbours - np.arange(len(points))[:, None])
    by_chance = 2 * _BURST_SHARE * asked
    return 1 / (((lags > 0) & (lags < _BURST_SHARE * len(points))).sum(1) - 2 * by_chance).clip(1)


def _regions(points: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """By k-means, numbered with no gap."""
    regions, wanted = np.zeros(len(points), np.intp), min(most, len(points) // _LEAST_GROUP)
    centers = points[rng.choice(len(points), wanted, replace=False)]
    for _ in range(10 if wanted > 1 else 0):
        regions = np.unique(vq(points, centers)[0], return_inverse=True)[1]
        centers = np.array([points[regions == region].mean(0) for region in range(regions.max() + 1)])
    return regions
