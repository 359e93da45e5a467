"""Where places lie, on a plane or on the globe, and the chance that a normal kernel gives to a cell there.

Kernels work on offsets from an origin. On the globe they wrap around the date line, and are folded back at the poles.
All of this may be traced.
"""

import math
from typing import Any, Literal

import numpy as np
from scipy.special import ndtr

from hawkesdl.errors import DataError
from hawkesdl.events.covariate_choice import words_of
from hawkesdl.learners.outcomes.amount.rounding import resolution_of
from hawkesdl.models.forward.columns import Column
from hawkesdl.models.tracing.table import Kind
from hawkesdl.models.tracing.traced import Traced, apply
from hawkesdl.settings import Settings

_NAMES = {"longitude": {"longitude", "long", "lon", "lng"}, "latitude": {"latitude", "lat"}}
_RANGES = {"longitude": (-180, 360), "latitude": (-90, 90)}
_WIDEST = {"plane": math.inf, "longitude": 40.0, "latitude": 20.0}  # so that no kernel reaches around the globe
_LEAST_COSINE = 0.02
_MOST_ASPECT = 20  # of the two spreads, beyond which the axes are taken to have different units
_POINT, _REPEATED_POINT = 1e-7, 1e-3  # in spreads: the cell of a place that is not rounded
_LEAST_REPEATS = 0.01


class Axis(Settings):
    """cell: the length by which a value is scored. rounded: values are `anchor` plus a whole number of cells.

    low, high: offsets that hold all training events. spread: their typical distance from the middle.
    west: the least longitude, as the data writes it.
    """

    kind: Literal["plane", "longitude", "latitude"]
    origin: float = 0
    cell: float = 0
    rounded: bool = False
    anchor: float = 0
    low: float = 0
    high: float = 0
    spread: float = 0
    west: float = -180

    def offsets(self, values: Any) -> Any:
        return self.nearest(values - self.origin)

    def nearest(self, steps: Any) -> Any:
        """The shorter way around."""
        return steps - 360 * np.rint(steps / 360) if self.kind == "longitude" else steps

    def values(self, offsets: Any) -> Any:
        values = offsets + self.origin
        if self.kind == "longitude":
            return (values - self.west) % 360 + self.west
        if self.kind == "latitude":
            return np.where(abs(values) > 90, np.where(values > 0, 180, -180) - values, values).clip(-90, 90)
        return values

    def recorded(self, offsets: Any) -> Any:
        """The values as the data would have them."""
        values = self.values(offsets)
        return self.anchor + self.cell * np.rint((values - self.anchor) / self.cell) if self.rounded else values

    def chance_up_to(self, edge: Any, centers: Any, widths: Any) -> Any:
        """Of an offset up to `edge`. Longitudes count from the far side of the globe."""
        if self.kind == "longitude":
            return self._turns(edge - centers, widths) - self._turns(-180 - centers, widths)
        if self.kind == "latitude":
            edge = edge.clip(-90, 90)
            folded = _normal((edge + centers - 180) / widths) - _normal((-180 - edge - centers) / widths)
            return _normal((edge - centers) / widths) + folded
        return _normal((edge - centers) / widths)

    def cell_chances(self, offsets: Any, centers: Any, widths: Any) -> tuple[Any, Any]:
        """Of an offset below the cell of each of these, and of one within it."""
        below, up_to = (self.chance_up_to(offsets + side * self.cell, centers, widths) for side in (-0.5, 0.5))
        return below, (up_to - below).clip(0)

    def even_chances(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Likewise, if all offsets from `low` to `high` are as likely."""
        edges = offsets + self.cell * np.array([[-0.5], [0.5]])
        below, up_to = ((edges - self.low) / (self.high - self.low)).clip(0, 1)
        return below, up_to - below

    def log_density_anywhere(self, offsets: np.ndarray) -> np.ndarray:
        """Of a law that leaves no place out."""
        if self.kind != "plane":
            return np.full(len(offsets), -math.log(360 if self.kind == "longitude" else 180))
        return -math.log(math.pi * self.spread) - 2 * np.log(np.hypot(1, offsets / self.spread))

    def _turns(self, steps: Any, widths: Any) -> Any:
        return np.rint(steps / 360) + _normal(self.nearest(steps) / widths)


class Surface(Settings):
    """A length is in the second axis's unit on a plane, and in degrees of latitude on the globe.

    aspect: on a plane, the length of a unit of the first axis. repeats: some events come at the very same place.
    """

    axes: tuple[Axis, Axis]
    aspect: float = 1
    repeats: bool = False

    @property
    def on_globe(self) -> bool:
        return self.axes[0].kind != "plane"

    @property
    def cells(self) -> np.ndarray:
        return np.array([axis.cell for axis in self.axes])

    @property
    def point(self) -> float:
        """The width of a kernel that stays within its cell."""
        return float(1e-3 * self.cells.min() * min(self.aspect, 1))

    def offsets(self, values: Any) -> Any:
        """Places are (2, ...) here and below."""
        return np.stack([axis.offsets(part) for axis, part in zip(self.axes, values, strict=True)])

    def units(self, places: Any) -> list[Any]:
        """The length of a unit of each axis at these places."""
        if not self.on_globe:
            return [self.aspect, 1.0]
        latitudes = places[int(self.axes[1].kind == "latitude")]
        cosines = np.cos(latitudes * (math.pi / 180)).clip(_LEAST_COSINE)
        return [cosines if axis.kind == "longitude" else 1.0 for axis in self.axes]

    def squared_distances(self, place: Any, centers: Any) -> Any:
        """As the kernels at `centers` measure them."""
        steps = zip(self.axes, place, centers, self.units(centers), strict=True)
        return sum(np.square(axis.nearest(value - center) * unit) for axis, value, center, unit in steps)

    def widths(self, lengths: Any, centers: Any) -> Any:
        """Along each axis, of round kernels that are as wide as these lengths."""
        return self.capped([lengths / unit + 0 * centers[0] for unit in self.units(centers)])

    def capped(self, widths: Any) -> Any:
        return np.stack([np.minimum(part, _WIDEST[axis.kind]) for axis, part in zip(self.axes, widths, strict=True)])

    def points(self, places: np.ndarray) -> np.ndarray:
        """(places, dimensions), at about their true distances from one another."""
        if not self.on_globe:
            return places.T * [self.aspect, 1]
        east, north = np.radians(places if self.axes[0].kind == "longitude" else places[::-1])
        return np.degrees([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]).T

    def terms(self, place: Any, centers: Any, widths: Any) -> list[Any]:
        """`joint_terms` of each kernel."""
        parts = zip(self.axes, place, centers, widths, strict=True)
        return joint_terms(*(axis.cell_chances(*kernels) for axis, *kernels in parts))


def joint_terms(first: tuple[Any, Any], second: tuple[Any, Any]) -> list[Any]:
    """From each axis's `cell_chances`, the chances of being: below the cell along the first axis; level with it;
    level with it and below it along the second; and in it.
    """
    return [*first, first[1] * second[0], first[1] * second[1]]


def bounded(columns: tuple[Column, ...]) -> tuple[Column, ...]:
    """With the range of any longitude or latitude."""
    ranges = [_RANGES.get(kind) for kind in _kinds(columns)]
    return tuple(
        Column(column.name, (), *limits, optional=True) if limits else column
        for column, limits in zip(columns, ranges, strict=True)
    )


def surface_of(columns: tuple[Column, ...], values: np.ndarray) -> Surface:
    """values: (2, events), of which none is missing."""
    repeats = len(np.unique(values, axis=1)[0]) < (1 - _LEAST_REPEATS) * len(values[0]) - 1
    first, second = (_axis(*given, repeats) for given in zip(_kinds(columns), values, strict=True))
    aspect = second.spread / first.spread
    is_round = first.kind != "plane" or 1 / _MOST_ASPECT < aspect < _MOST_ASPECT
    return Surface(axes=(first, second), aspect=1 if is_round else aspect, repeats=repeats)


def _kinds(columns: tuple[Column, ...]) -> list[Any]:
    kinds = [next((kind for kind in _NAMES if _NAMES[kind] & words_of(column.name)), "plane") for column in columns]
    if kinds[0] == kinds[1] != "plane":
        raise DataError(f"{columns[0].name} and {columns[1].name} are both a {kinds[0]}. Name one of each.")
    return ["plane", "plane"] if "plane" in kinds else kinds


def _axis(kind: Any, values: np.ndarray, repeats: bool) -> Axis:
    distinct, origin = np.unique(values), 0.0 if kind == "latitude" else float(np.median(values))
    if kind == "longitude":  # opposite the widest gap
        around = np.unique(values % 360)
        gaps = np.diff(around, append=around[0] + 360)
        origin = float(around[gaps.argmax()] + gaps.max() / 2 - 180)
    offsets = Axis(kind=kind, origin=origin).offsets(values)
    spread = float(np.ptp(np.quantile(np.unique(offsets), [0.16, 0.84]))) / 2
    resolution = resolution_of(distinct - distinct[0]) or resolution_of(distinct)
    cell = resolution or spread * (_REPEATED_POINT if repeats else _POINT)
    margin = max(cell / 2, np.ptp(offsets) / len(offsets) * (not resolution))
    limit = {"plane": math.inf, "longitude": 180, "latitude": 90}[kind]
    return Axis(
        kind=kind,
        origin=origin,
        cell=cell,
        rounded=resolution > 0,
        anchor=distinct[0] if resolution and abs(math.remainder(distinct[0] / cell, 1)) > 1e-3 else 0,
        low=max(offsets.min() - margin, -limit),
        high=min(offsets.max() + margin, limit),
        spread=max(spread, cell / 2),
        west=0 if distinct[-1] > 180 else -180,
    )


def _normal(scores: Any) -> Any:
    return (1 + apply(Kind.ERF, scores / math.sqrt(2))) / 2 if isinstance(scores, Traced) else ndtr(scores)
