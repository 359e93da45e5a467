"""A fitted place: its kernels and their weights at each event, and all that follows from them."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save_file

from hawkesdl.learners.outcomes.place.background import Background
from hawkesdl.learners.outcomes.place.features import PlaceEncoder, PlaceFeatures
from hawkesdl.learners.outcomes.place.network import WIDE, layer_logits, slot_logits
from hawkesdl.learners.outcomes.place.surface import Axis, Surface, bounded, joint_terms
from hawkesdl.models.forward.chances import chance
from hawkesdl.models.forward.columns import Column
from hawkesdl.models.forward.interface import Reads
from hawkesdl.models.forward.settings import ForecastSettings
from hawkesdl.models.outcomes import OutcomeHead, Replay
from hawkesdl.models.step import Event, Past
from hawkesdl.models.tracing.traced import lookup
from hawkesdl.settings import Settings

_SAVED, _WEIGHTS, _BACKGROUND = "place.json", "weights.safetensors", "background.safetensors"
_ANYWHERE = 1e-6  # the share of a law that leaves no place out. It is too small to be drawn
_ROWS_AT_ONCE = 1 << 14

Pair = tuple[float, float]


class NormalLaw(Settings):
    """Its center is linear in the present inputs. slopes: a pair for each of those, or none."""

    center: Pair
    widths: Pair
    slopes: tuple[Pair, ...] = ()

    def centers(self, present: Any) -> Any:
        center = np.array(self.center)
        return center + present @ np.array(self.slopes) if self.slopes else center


class SavedPlace(Settings):
    """laws: the two wide normal ones. extent: for each axis, the offsets between which a map lies."""

    surface: Surface
    features: PlaceFeatures
    laws: tuple[NormalLaw, NormalLaw]
    extent: tuple[Pair, Pair]


class _Mixture(NamedTuple):
    """Of one event. The shares are those of the background's layers, of the even law, and of these kernels."""

    layers: Any
    even: Any
    kernels: Any
    centers: Any  # (2, kernels)
    widths: Any


class PlaceHead(OutcomeHead):
    kind, uniforms = "place", 4

    def __init__(
        self, saved: SavedPlace, background: Background, weights: dict[str, np.ndarray], reads: Reads, strict: bool
    ) -> None:
        self.saved, self.background, self.weights, self.strict = saved, background, weights, strict
        self.surface, self.reads = saved.surface, with_sizes(reads, saved.features)
        self.encoder = PlaceEncoder(saved.features, saved.surface, self.reads, strict)
        self.blurred = self.encoder.blurred
        self.outputs = tuple(f"{column}_{name}" for name in ("mean", "sd") for column in self.columns)

    @classmethod
    def load(cls, folder: Path, reads: Reads, strict: bool) -> "PlaceHead":
        saved = SavedPlace.model_validate_json((folder / _SAVED).read_bytes())
        return cls(saved, Background(**load_file(folder / _BACKGROUND)), load_file(folder / _WEIGHTS), reads, strict)

    @property
    def modelled(self) -> tuple[Column, ...]:
        return self.reads.outcomes[:2]

    def start(self) -> Past:
        return self.encoder.start()

    def update(self, seen: Past, whole: Past, event: Event) -> Past:
        return self.encoder.update(seen, whole, event)

    def summarise(self, past: Past, event: Event) -> np.ndarray:
        mixture, (lows, highs) = self._mixture(past, event), self._region()
        even = np.stack([(lows + highs) / 2, (lows**2 + lows * highs + highs**2) / 3])
        kernels = np.stack([mixture.centers, np.square(mixture.centers) + np.square(mixture.widths)])
        layers = (self.background.moments() * mixture.layers).sum(-1)
        means, squares = layers + even * mixture.even + (kernels * mixture.kernels).sum(-1)
        values = [axis.values(mean) for axis, mean in zip(self.surface.axes, means, strict=True)]
        return np.concatenate([np.stack(values), np.sqrt((squares - np.square(means)).clip(0))])

    def draw(self, past: Past, event: Event, uniforms: np.ndarray) -> np.ndarray:
        mixture, (lows, highs), layers = self._mixture(past, event), self._region(), len(self.background.groups)
        chosen = _pick(np.concatenate([mixture.layers, mixture.even, mixture.kernels]), uniforms[0])
        moving = lookup(np.concatenate([mixture.centers, mixture.widths]).swapaxes(0, 1), chosen - layers - 1)
        center, widths = np.where(chosen < layers, self.background.kernel(chosen, uniforms[1]), moving.reshape(2, 2))
        radius, angle = np.sqrt(-2 * np.log(1 - uniforms[2])), 2 * math.pi * uniforms[3]  # Box and Muller's
        steps = np.where(
            widths < 0.1 * self.surface.cells, 0, widths * radius * np.sin(angle + np.array([0, 1]) * math.pi / 2)
        )
        offsets = np.where(chosen == layers, lows + (highs - lows) * uniforms[2:], center + steps)
        return np.stack([axis.recorded(offset) for axis, offset in zip(self.surface.axes, offsets, strict=True)])

    def score(self, replay: Replay, values: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
        """The second rank is given the first coordinate. Both are drawn from within the place's cell."""
        surface = self.surface

        def described(past: Past, event: Event) -> np.ndarray:
            mixture = self._mixture(past, event)
            terms = surface.terms(surface.offsets(event.outcomes[:2]), mixture.centers, mixture.widths)
            return np.concatenate([(np.stack(terms) * mixture.kernels).sum(1), mixture.even, mixture.layers])

        places, (terms, even, layers) = surface.offsets(values.T), np.vsplit(replay(described).T, [4, 5])
        terms += even * even_terms(surface, places)
        for first in range(0, len(values), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            terms[:, rows] += (self.background.terms(surface, places[:, rows]) * layers[:, rows].T).sum(2)
        below, level, level_and_below, within = terms
        anywhere = sum(axis.log_density_anywhere(part) for axis, part in zip(surface.axes, places, strict=True))
        with np.errstate(divide="ignore"):
            logs = np.log((1 - _ANYWHERE) * within) - np.log(surface.cells).sum()
        first_draws, second_draws = rng.random((2, len(values)))
        ranks = below + first_draws * level, (level_and_below + second_draws * within) / level.clip(1e-300)
        names = (f"rank {name}" for name in self.columns)
        scores = {"log_likelihood": np.logaddexp(logs, math.log(_ANYWHERE) + anywhere)}
        return pd.DataFrame(scores | dict(zip(names, ranks, strict=True)))

    def tally_size(self, settings: ForecastSettings) -> int:
        return math.prod(len(edges) - 1 for edges in self._edges(settings)) + 1

    def tally(self, values: np.ndarray, settings: ForecastSettings) -> tuple[np.ndarray, np.ndarray]:
        """The events in each cell of the map, and last those beyond it."""
        edges, places = self._edges(settings), self.surface.offsets(values.T)
        cells = np.column_stack([np.searchsorted(*pair) - 1 for pair in zip(edges, places, strict=True)])
        shape = np.array([len(of_axis) - 1 for of_axis in edges])
        inside = ((cells >= 0) & (cells < shape)).all(1)
        return np.where(inside, cells[:, 0] * shape[1] + cells[:, 1], shape.prod())[:, None], np.ones(1)

    def forecast(self, sums: np.ndarray, observed: np.ndarray, settings: ForecastSettings) -> pd.DataFrame:
        """Each cell's center. The last row, which has none, is for all places beyond the map."""
        middles = np.meshgrid(*((edges[1:] + edges[:-1]) / 2 for edges in self._edges(settings)), indexing="ij")
        centers = [np.append(axis.values(part), np.nan) for axis, part in zip(self.surface.axes, middles, strict=True)]
        counts = {"expected": sums.mean(0), "probability": chance((sums > 0).mean(0), len(sums)), "observed": observed}
        return pd.DataFrame(dict(zip(self.columns, centers, strict=True)) | counts)

    def summary(self) -> dict[str, Any]:
        features, axes = self.saved.features, self.surface.axes
        return {
            "coordinates": [axis.kind for axis in axes],
            "resolution": [axis.cell * axis.rounded for axis in axes],
            "depends_on": "the past" if features.tiers else "the present" if features.centers else "nothing",
        }

    def save(self, folder: Path) -> None:
        (folder / _SAVED).write_text(self.saved.model_dump_json(), encoding="utf-8")
        for name, arrays in ((_WEIGHTS, self.weights), (_BACKGROUND, vars(self.background))):
            save_file({key: np.ascontiguousarray(array) for key, array in arrays.items()}, folder / name)

    def _mixture(self, past: Past, event: Event) -> _Mixture:
        encoder, background, weights = self.encoder, self.background, self.weights
        present = encoder.standardised(encoder.present(event))
        logits = np.append(np.log(background.shares()), np.zeros(WIDE))
        logits = logits + layer_logits(weights, background, present, np.tanh) + 0 * event.time
        centers = np.stack([law.centers(present) + 0 * event.time for law in self.saved.laws], 1)
        widths = np.transpose([law.widths for law in self.saved.laws])
        logits = np.concatenate([logits[:-WIDE], logits[-1:], logits[-WIDE:-1]])
        if self.saved.features.tiers:
            context, earlier = np.concatenate([present, encoder.pace(past, event)]), encoder.earlier(past, event)
            of_slots = slot_logits(weights, context.astype(np.float32), earlier.astype(np.float32), np.tanh)
            logits = np.concatenate([logits, (of_slots + encoder.log_priors(past)[:, None]).reshape(-1)])
            places = np.broadcast_to(past.places[..., None], (2, *of_slots.shape))
            slot_widths = self.surface.widths(np.exp(weights["log_lengths"].astype(float)), past.places[..., None])
            centers = np.concatenate([centers, places.reshape(2, -1)], 1)
            widths = np.concatenate([widths, slot_widths.reshape(2, -1)], 1)
        shares, layers = np.exp(logits - logits.max()), len(background.groups)
        shares = shares / shares.sum()
        return _Mixture(shares[:layers], shares[layers : layers + 1], shares[layers + 1 :], centers, widths)

    def _region(self) -> np.ndarray:
        return np.transpose([(axis.low, axis.high) for axis in self.surface.axes])

    def _edges(self, settings: ForecastSettings) -> list[np.ndarray]:
        """Of the map's cells, which are about square."""
        extent = np.array(self.saved.extent)
        units = np.array(self.surface.units(extent.mean(1)))
        steps = (np.ptp(extent, axis=1) * units).max() / settings.map_cells / units
        return [_cell_edges(*given) for given in zip(self.surface.axes, extent, steps, strict=True)]


def with_sizes(reads: Reads, features: PlaceFeatures) -> Reads:
    """With the other outcomes that the head reads of earlier events."""
    sizes = (Column(scaling.name, optional=True) for scaling in features.sizes)
    return replace(reads, outcomes=(*bounded(reads.outcomes[:2]), *sizes))


def even_terms(surface: Surface, places: np.ndarray) -> np.ndarray:
    return np.array(joint_terms(*(axis.even_chances(part) for axis, part in zip(surface.axes, places, strict=True))))


def _pick(shares: Any, uniform: Any) -> Any:
    """A position, drawn by its share. Running sums are taken among blocks and then within one, which costs less."""
    size = math.isqrt(len(shares)) + 1
    blocks = np.concatenate([shares, np.zeros(size * size - len(shares))]).reshape(size, size)
    running, totals = np.tri(size), blocks.sum(1)
    target = uniform * totals.sum()
    passed = (running * totals).sum(1) < target
    block, left = passed.sum(), target - (passed * totals).sum()
    return (block * size + ((running * lookup(blocks, block)).sum(1) < left).sum()).clip(0, len(shares) - 1)


def _cell_edges(axis: Axis, extent: np.ndarray, step: float) -> np.ndarray:
    """Each cell holds as many rounded values as any other."""
    count = max(2, math.ceil(np.ptp(extent) / step - 1e-9))
    step = np.ptp(extent) / count
    if axis.rounded:
        step = axis.cell * math.ceil(step / axis.cell - 1e-9)
        count = max(2, math.ceil(np.ptp(extent) / step - 1e-9))
    return extent[0] + step * np.arange(count + 1)
