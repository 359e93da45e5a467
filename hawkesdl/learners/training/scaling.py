"""Covariates to network inputs of about unit size, by rules learned on the training events alone."""

import logging
from collections.abc import Iterable, Sequence
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError, suggestion
from hawkesdl.learners.training.recipe import ScalingRecipe
from hawkesdl.models.forward.columns import Column
from hawkesdl.models.tracing.traced import lookup
from hawkesdl.settings import Settings

if TYPE_CHECKING:
    from hawkesdl.models.heads import Head  # it imports torch

_RECIPE = ScalingRecipe()
_SINGLE = np.finfo(np.float32)
_MOST_BLUR = 4e-5  # of a scaled input. At the usual slopes, more would move a probability by over 1e-5
_MOST_SPREADS = 30  # from 0, where float32 still resolves a column to two millionths of its spread
_REFERENCE_SHARE = 0.1  # of the commonest level's rows. A rarer reference would blur every comparison
_MARGIN = 0.1  # spreads beyond its range, within which a clipped value loses next to nothing


class NumericScaling(Settings):
    """(x - center) / scale, or the line through `knots` and `scores`, which is flat beyond its ends.

    single: x is first rounded to float32. A jump can be steep enough to show the last bit, and so every way of
    giving a value, in a table, a stream or an exported graph, must come to the same bits.
    empty: it never had a value, so that even its absence tells nothing.
    span: the least and the greatest value of training, where there are no knots to give them.
    """

    kind: Literal["numeric"] = "numeric"
    name: str
    center: float = 0
    scale: float = 1
    knots: tuple[float, ...] = ()
    scores: tuple[float, ...] = ()
    constant: bool = False
    missing: bool = False
    single: bool = False
    empty: bool = False
    span: tuple[float, ...] = ()

    @property
    def inputs(self) -> list[str]:
        names = [] if self.constant else [self.name]
        return [*names, f"{self.name} is missing"] if self.missing and not self.empty else names

    def share_lost(self, column: pd.Series) -> float:
        """The share of the values that it cannot tell apart, as they are unlike all that it was learned from."""
        if column.dtype.kind not in "biuf":
            return float(column.notna().mean())
        lost = 0 if self.missing else float(column.isna().mean())
        if self.constant:
            return lost + float(column.notna().mean() - column.value_counts().head(1).sum() / len(column))
        return lost + self.share_beyond(column) if self.knots else lost

    def share_beyond(self, column: pd.Series) -> float:
        """The share of the values that lie beyond the range of training, if that is known."""
        if not (ends := self.knots or self.span):
            return 0
        margin = _MARGIN * (np.ptp(np.interp([-0.5, 0.5], self.scores, self.knots)) if self.knots else self.scale)
        return float(((column < ends[0] - margin) | (column > ends[-1] + margin)).mean())

    def encode(self, column: pd.Series) -> np.ndarray:
        if column.dtype.kind not in "biuf" and column.notna().any():
            raise DataError(
                f"Column {self.name!r} holds {column.dropna().iloc[0]!r}, but the model was trained on numbers."
            )
        values = column.to_numpy(float, na_value=np.nan) if column.dtype.kind != "f" else column.to_numpy()
        absent = ~np.isfinite(values)
        if absent.any() and (infinite := np.isinf(values)).any():
            raise DataError(
                f"Column {self.name!r} holds {values[infinite][0]}. Give a finite number, or leave it empty."
            )
        if absent.any() and not self.missing:
            logging.getLogger("hawkesdl").warning(
                f"Column {self.name!r} is missing in {absent.sum():,} of these rows, and in no training event: "
                "a typical value stands in for it."
            )
        return self.inputs_of(values, absent if self.missing or absent.any() else None)

    @property
    def column(self) -> Column:
        return Column(self.name, optional=self.missing)

    def inputs_of(self, values: np.ndarray, absent: np.ndarray | None = None) -> np.ndarray:
        """As float32 (inputs, rows). The values may be traced."""
        if self.single:
            values = as_single(values)
        if len(self.knots) > 2:
            # Rounded like its column, a knot still meets the values that lay on it.
            knots = as_single(np.array(self.knots)) if values.dtype == np.float32 else self.knots
            scaled = np.interp(values, knots, self.scores)
        else:
            with np.errstate(over="ignore"):  # a stray value, which is clipped next
                scaled = (values - self.center).astype(values.dtype, copy=False) / self.scale
            scaled = scaled.clip(*self.scores) if self.knots else scaled
        rows = [] if self.constant else [scaled if absent is None else np.where(absent, 0, scaled)]
        if self.missing and not self.empty:
            rows.append(np.zeros(len(values), bool) if absent is None else absent)
        return np.stack(rows).astype(np.float32, copy=False) if rows else np.empty((0, len(values)), np.float32)

    def blur(self, score: float) -> float:
        """A generous bound on how far rounding the column to float32 moves its input, where that is about `score`."""
        if self.constant or self.single:
            return 0
        scores = score + np.array([-0.5, 0, 0.5])
        if len(self.knots) > 2:
            low, value, high = np.interp(scores, self.scores, self.knots)
        else:
            low, value, high = self.center + self.scale * scores
        if high - low < _SINGLE.tiny or max(-low, high) > _SINGLE.max:
            return np.inf
        return float((abs(value) / (high - low) + abs(score)) * _SINGLE.eps)


class CategoryScaling(Settings):
    """An indicator for each level, less its share, so that an unknown level counts as the average one."""

    kind: Literal["category"] = "category"
    name: str
    levels: tuple[str | None, ...]
    shares: tuple[float, ...]
    first: int = 0  # 1 makes the first level the reference

    @property
    def inputs(self) -> list[str]:
        names = [f"{self.name} is missing" if level is None else f"{self.name}={level}" for level in self.levels]
        return names[self.first :]

    @property
    def table(self) -> np.ndarray:
        """The inputs of each level and, last, of an unknown one."""
        table = np.eye(len(self.levels), len(self.levels) + 1, dtype=np.float32)
        table[:, -1] = self.shares
        if not self.first:
            table -= table[:, -1:].copy()
        return table[self.first :]

    def share_lost(self, column: pd.Series) -> float:
        codes, found = _factorize(column)
        return float(np.array([level not in self.levels for level in found])[codes].mean())

    def encode(self, column: pd.Series) -> np.ndarray:
        codes, found = _factorize(column)
        positions = {level: position for position, level in enumerate(self.levels)}
        if unknown := [level for level in found if level not in positions]:
            logging.getLogger("hawkesdl").warning(
                f"Column {self.name!r} holds {unknown[0]!r}, which no training event had: "
                f"it counts as the average category ({len(unknown)} such values in all)."
            )
        return self.table[:, [positions.get(level, -1) for level in found]][:, codes]

    @property
    def column(self) -> Column:
        return Column(self.name, self.levels)

    def blur(self, score: float) -> float:
        return 0


Scaling = NumericScaling | CategoryScaling


def encode(scalings: Iterable[Scaling], rows: pd.DataFrame, heads: "list[Head] | None" = None) -> dict[str, np.ndarray]:
    """The inputs of each covariate, or of each that these heads read, as float32 (inputs, rows)."""
    read = [scaling for scaling in scalings if heads is None or any(scaling.name in head.covariates for head in heads)]
    for scaling in read:
        if scaling.name not in rows:
            raise DataError(f"The model needs the column {scaling.name!r}. {suggestion(scaling.name, rows.columns)}")
    return {scaling.name: scaling.encode(rows[scaling.name]) for scaling in read}


def scaled(scalings: Iterable[Scaling], columns: Sequence[Column], row: Any) -> dict[str, np.ndarray]:
    """As `encode`, for one traced row of `columns`. A scaling of no such column is left out."""
    given, inputs = {column.name: (column, value[None]) for column, value in zip(columns, row, strict=True)}, {}
    for scaling in (scaling for scaling in scalings if scaling.name in given):
        column, value = given[scaling.name]
        if isinstance(scaling, NumericScaling):
            inputs[scaling.name] = scaling.inputs_of(value, np.isnan(value))
        else:
            positions = [scaling.column.position(level) for level in column.levels]
            inputs[scaling.name] = lookup(
                scaling.table.T[[*positions, -1]], np.where(np.isnan(value), len(positions), value)
            ).swapaxes(0, 1)
    return inputs


def as_row(inputs: Iterable[np.ndarray]) -> np.ndarray:
    """Some of the inputs that `scaled` gives, or none, side by side as (1, inputs)."""
    return np.concatenate([np.empty((0, 1), np.float32), *inputs]).reshape(1, -1)


def terms_and_units(scalings: Sequence[Scaling]) -> tuple[list[str], np.ndarray]:
    """The terms, and the matrix that turns weights of scaled inputs into their coefficients.

    A covariate that gives no input has a term too, whose row is 0.
    """
    terms = [*(name for scaling in scalings for name in scaling.inputs or [scaling.name]), "intercept"]
    units, position = np.eye(len(terms)), 0
    has_input = np.ones(len(terms), bool)
    for scaling in scalings:
        if isinstance(scaling, NumericScaling) and not scaling.constant:
            units[position, position], units[-1, position] = 1 / scaling.scale, -scaling.center / scaling.scale
        has_input[position] = bool(scaling.inputs)
        position += len(scaling.inputs) or 1
    return terms, units[:, has_input]


def blurred(scalings: Iterable[Scaling]) -> tuple[str, ...]:
    """The columns whose values float32 is too coarse for."""
    return tuple(dict.fromkeys(scaling.name for scaling in scalings if scaling.blur(0) > _MOST_BLUR))


def learn_scaling(
    column: pd.Series, recipe: ScalingRecipe = _RECIPE, linear: bool = False, own_shape: bool = False
) -> Scaling:
    """`linear` neither bends nor clips, so that coefficients can be read in their units. `own_shape` only clips."""
    name = str(column.name)
    if column.dtype.kind not in "biuf":
        codes, levels = _factorize(column)
        shares = np.bincount(codes, minlength=len(levels)) / len(codes)
        order = np.argsort(-shares, kind="stable")
        if linear:  # the commonest level would change by chance where they are balanced
            common = np.flatnonzero(shares >= _REFERENCE_SHARE * shares.max())
            reference = min(common, key=lambda position: (levels[position] is None, levels[position]))
            order = np.append(reference, order[order != reference])
        ordered = tuple(levels[position] for position in order)
        return CategoryScaling(name=name, levels=ordered, shares=shares[order].tolist(), first=int(linear))
    missing = bool(column.hasnans)
    values = (column.dropna() if missing else column).to_numpy()
    if not len(values) or (low := float(values.min())) == (high := float(values.max())):
        return NumericScaling(name=name, constant=True, missing=missing, empty=not len(values))
    if not np.isfinite(high - low):
        raise DataError(f"Column {name!r} runs from {low} to {high}. Covariates must be finite: fix or rescale it.")
    sample = np.sort(np.append(values[:: 1 + len(values) // recipe.sample].astype(float), [low, high]))
    single = values.dtype == np.float32 or _suits_single(sample)
    if single:
        sample = as_single(sample).astype(float)
        low, high = sample[0], sample[-1]
    bottom, lower, upper, top = _quantiles(sample, [recipe.tail, 0.25, 0.75, 1 - recipe.tail])
    if not linear:
        if top - bottom >= recipe.heavy_tails * (upper - lower) and not (own_shape and top > bottom):
            return _normal_scores(name, sample, missing, single, recipe)
        low, high = max(low, 2 * bottom - top), min(high, 2 * top - bottom)  # a stray 1e9 must not set the scale
    share = (sample.clip(low, high) - low) / (high - low)  # squares of the values themselves may overflow
    center, scale = low + share.mean() * (high - low), share.std() * (high - low)
    knots, span = ((), (low, high)) if linear else ((low, high), ())
    scores = tuple((knot - center) / scale for knot in knots)
    return NumericScaling(
        name=name, center=center, scale=scale, knots=knots, scores=scores, missing=missing, single=single, span=span
    )


def scaling_by_range(column: pd.Series, margin: float) -> Scaling:
    """A straight line that is flat below the least value, and from `margin` above the greatest. It rises by 1 in all.

    A count over a millisecond is nearly always 0, so its standard deviation would be no measure of what it can do.
    """
    name, low, high = str(column.name), float(column.min()), float(column.max())
    if low == high:
        return NumericScaling(name=name, constant=True)
    knots, center, scale = (low, high + margin), float(column.mean()), high + margin - low
    scores = tuple((knot - center) / scale for knot in knots)
    return NumericScaling(
        name=name, center=center, scale=scale, knots=knots, scores=scores, single=column.dtype == np.float32
    )


def as_single(values: np.ndarray) -> np.ndarray:
    return values if values.dtype == np.float32 else values.clip(_SINGLE.min, _SINGLE.max).astype(np.float32)


def _suits_single(ordered: np.ndarray) -> bool:
    """By the quartiles of its distinct values, which neither a point mass nor a stray value can move."""
    lower, upper = _quantiles(ordered[np.append(True, np.diff(ordered) > 0)], [0.25, 0.75])
    in_range = upper - lower > 1e-20 and max(-ordered[0], ordered[-1]) < 1e20
    return bool(in_range and max(-lower, upper) < _MOST_SPREADS * (upper - lower))


def _normal_scores(name: str, sample: np.ndarray, missing: bool, single: bool, recipe: ScalingRecipe) -> NumericScaling:
    levels = [NormalDist().cdf(score) for score in np.linspace(-recipe.widest_score, recipe.widest_score, recipe.knots)]
    knots = np.unique([sample[0], *_quantiles(sample, levels), sample[-1]])
    middle_ranks = (np.searchsorted(sample, knots) + np.searchsorted(sample, knots, side="right")) / (2 * len(sample))
    scores = [NormalDist().inv_cdf(rank) for rank in middle_ranks]
    scale = (knots[-1] - knots[0]) / (scores[-1] - scores[0])  # used if there are only two knots
    center = knots[0] - scores[0] * scale
    return NumericScaling(
        name=name, center=center, scale=scale, knots=knots.tolist(), scores=scores, missing=missing, single=single
    )


def _quantiles(ordered: np.ndarray, levels: list[float]) -> np.ndarray:
    return ordered[np.round(np.multiply(levels, len(ordered) - 1)).astype(int)]


def _factorize(column: pd.Series) -> tuple[np.ndarray, list[str | None]]:
    codes, values = pd.factorize(column, use_na_sentinel=False)
    return codes, [None if pd.isna(value) else str(value) for value in values]
