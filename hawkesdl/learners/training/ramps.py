"""Jumps and narrow features, found before training and handed to the network as extra inputs.

Smooth units learn a jump slowly and blur it. So the class frequencies along each input, and their contrasts between
the halves of each other input, are matched greedily by ramps and peaks on top of a smooth curve.
"""

import numpy as np
import torch
from torch import Tensor

from hawkesdl.learners.training.recipe import RampRecipe
from hawkesdl.settings import Settings

_JUMP_WIDTH, _LEAST_WIDTH = 1e-9, 1e-7  # a jump while it is sought, and once float32 has to resolve it
_FAR = 6  # widths from its center, where a peak is zero to float32
_MEDIAN_STRIDE = 16  # the halves need not be exact
_GLANCE = 2000  # values that tell an indicator from other inputs


class Ramp(Settings):
    """With u = (x - center) / width: tanh(u), or 2 exp(-u^2) for a peak, which rises and falls again."""

    input: int
    center: float
    width: float
    peak: bool = False

    def of(self, values: np.ndarray) -> np.ndarray:
        return ramp_shape((values - np.float32(self.center)) / np.float32(self.width), self.peak)


def ramp_shape(distances: np.ndarray, peak: bool) -> np.ndarray:
    return 2 * np.exp(-np.square(distances.clip(-_FAR, _FAR))) if peak else np.tanh(distances)


def with_ramps(inputs: np.ndarray, ramps: tuple[Ramp, ...]) -> np.ndarray:
    return np.concatenate([inputs, [ramp.of(inputs[ramp.input]) for ramp in ramps]]) if ramps else inputs


def ramp_tensors(inputs: Tensor, ramps: tuple[Ramp, ...]) -> Tensor:
    """From (rows, inputs) to (rows, ramps)."""
    centers, widths = inputs.new_tensor([(ramp.center, ramp.width) for ramp in ramps]).T
    distances, peaks = (inputs[:, [ramp.input for ramp in ramps]] - centers) / widths, [ramp.peak for ramp in ramps]
    return torch.where(inputs.new_tensor(peaks, dtype=torch.bool), 2 * (-distances.square()).exp(), distances.tanh())


def find_ramps(inputs: np.ndarray, labels: np.ndarray, recipe: RampRecipe) -> tuple[Ramp, ...]:
    """`inputs` is (inputs, events), in the order of time."""
    if len(labels) < recipe.least_bins * recipe.least_in_bin:
        return ()
    ranks = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
    labels = np.minimum(ranks, recipe.most_classes - 1)[labels]
    halved = inputs[: recipe.most_pairs // max(1, len(inputs))]
    halves = [np.where(values > np.median(values[::_MEDIAN_STRIDE]), 1.0, -1.0) for values in halved]
    found: list[tuple[float, Ramp]] = []
    for position, values in enumerate(inputs):
        if len(np.unique(values[:: 1 + len(values) // _GLANCE])) <= 2:  # an indicator has no shape to find
            continue
        profile = _Profile(values, labels, halves[:position] + halves[position + 1 :], recipe)
        if len(inputs) <= recipe.mass_inputs:
            found += profile.point_masses(position)
        found += profile.ramps(position)
    return tuple(ramp for _, ramp in sorted(found, key=lambda scored: -scored[0])[: recipe.most_ramps])


class _Profile:
    """Responses along one input, in bins of about equal size. A response is a class, or a class times a half."""

    def __init__(self, values: np.ndarray, labels: np.ndarray, halves: list[np.ndarray], recipe: RampRecipe) -> None:
        self._labels, self._halves, self._recipe, self._order = labels, halves, recipe, np.argsort(values)
        self._sorted = values[self._order]
        bins, classes = min(recipe.bins, len(values) // recipe.least_in_bin), labels.max() + 1
        self._starts = np.unique(np.searchsorted(self._sorted, self._sorted[np.arange(bins) * len(values) // bins]))
        self._sizes = sizes = np.diff(self._starts, append=len(values))
        self._bin = np.empty(len(values), np.intp)
        self._bin[self._order] = np.repeat(np.arange(len(sizes)), sizes)
        slots = self._bin * classes + labels
        sums = [np.bincount(slots, half, len(sizes) * classes).reshape(-1, classes) for half in [None, *halves]]
        means = np.stack(sums, 2) / sizes[:, None, None]  # (bins, classes, 1 + halves)
        self._shares, self._sides = means[:, :, 0].copy(), means.sum(1)
        means[:, :, 1:] -= self._shares[:, :, None] * self._sides[:, None, 1:]
        # A bin that is pure by chance must not look certain, so its neighbours have a say.
        near = np.abs(np.subtract.outer(*[np.arange(len(sizes))] * 2)) <= recipe.neighbours
        shares = np.stack([(sums[0] + 1) / (sizes[:, None] + 2), near @ sums[0] / (near @ sizes)[:, None]])
        variances = (shares * (1 - shares)).max(0)[:, :, None] * np.ones(1 + len(halves))
        self._roots = np.sqrt(sizes)[:, None]
        self._residuals = means.reshape(len(sizes), -1) * self._roots
        self._variances = variances.reshape(len(sizes), -1).astype(np.float32)

    def point_masses(self, position: int) -> list[tuple[float, Ramp]]:
        """A common value inside a continuous range, such as an exact 0, often stands for a state of its own."""
        recipe, (in_all, nearby) = self._recipe, self._recipe.mass_levels
        firsts = np.flatnonzero(np.diff(self._sorted, prepend=-np.inf))
        sizes = np.diff(firsts, append=len(self._sorted))
        found: list[tuple[float, Ramp]] = []
        for common in np.argsort(-sizes)[: recipe.most_masses] if len(sizes) >= in_all else ():
            first, size = firsts[common], sizes[common]
            near = np.r_[max(0, first - size) : first, first + size : min(len(self._sorted), first + 2 * size)]
            if size < recipe.least_in_bin or len(np.unique(self._sorted[near])) < nearby:
                continue
            inside, outside = (
                np.bincount(self._labels[self._order[rows]], minlength=recipe.most_classes)
                for rows in (slice(first, first + size), near)
            )
            both = (inside + outside + 1) / (size + len(near) + 2)
            scores = (inside / size - outside / len(near)) ** 2 / (both * (1 - both) * (1 / size + 1 / len(near)))
            if scores.max() > recipe.mass_score:
                ramp = Ramp(input=position, center=self._sorted[first], width=recipe.mass_width, peak=True)
                found.append((scores.max(), ramp))
        return found

    def ramps(self, position: int) -> list[tuple[float, Ramp]]:
        recipe = self._recipe
        if len(self._sizes) < recipe.least_bins:
            return []
        x = self._bin_means(self._sorted)
        borders = (self._sorted[self._starts[1:]] + self._sorted[self._starts[1:] - 1]) / 2
        spaced = [borders[np.unique(borders // (width / 2), return_index=True)[1]] for width in recipe.widths]
        centers = np.concatenate([borders, *spaced])
        widths = np.repeat([_JUMP_WIDTH, *recipe.widths], [len(borders), *map(len, spaced)]).astype(np.float32)
        distances = (x[:, None].astype(np.float32) - centers) / widths
        atoms = np.hstack([ramp_shape(distances, False), ramp_shape(distances[:, len(borders) :], True)])
        atoms *= self._roots.astype(np.float32)
        knots = np.arange(x[0], x[-1] + recipe.smooth_spacing / 2, recipe.smooth_spacing)
        smooth = np.column_stack([np.ones_like(x), x, np.tanh((x[:, None] - knots) / recipe.smooth_width)])
        basis = added = np.linalg.qr(smooth * self._roots)[0]
        found: list[tuple[float, Ramp]] = []
        while len(found) < recipe.most_per_input:
            self._residuals -= added @ (added.T @ self._residuals)
            atoms -= added.astype(np.float32) @ (added.T.astype(np.float32) @ atoms)
            scores = np.square(atoms.T @ self._residuals.astype(np.float32))
            scores /= np.square(atoms).T @ self._variances + 1
            scores[: len(borders)] *= recipe.jump_bonus
            atom, response = np.unravel_index(scores.argmax(), scores.shape)
            needed = recipe.further_score if found else recipe.first_score
            if scores[atom, response] < needed:
                break
            events = self._response(int(response))
            if self._score_over_time(atoms[:, atom], events, int(response)) < needed / recipe.jump_bonus:
                break
            peak = bool(atom >= len(centers))
            place = int(atom) - (len(centers) - len(borders) if peak else 0)
            center, width = self._jump(place + 1, events) if place < len(borders) else (centers[place], widths[place])
            ramp = Ramp(input=position, center=float(center), width=float(width), peak=peak)
            found.append((float(scores[atom, response]), ramp))
            shape = self._bin_means(ramp.of(self._sorted)) if place < len(borders) else ramp.of(x)
            added, atoms[:, atom] = shape[:, None] * self._roots, 0
            added -= basis @ (basis.T @ added)
            added /= max(float(np.linalg.norm(added)), 1e-6)
            basis = np.hstack([basis, added])
        return found

    def _bin_means(self, ordered: np.ndarray) -> np.ndarray:
        return np.add.reduceat(ordered, self._starts, dtype=float) / self._sizes

    def _response(self, response: int) -> np.ndarray:
        """Its value at each event."""
        label, half = divmod(response, 1 + len(self._halves))
        hits = (self._labels == label).astype(float)
        return hits if half == 0 else (hits - self._shares[self._bin, label]) * self._halves[half - 1]

    def _score_over_time(self, atom: np.ndarray, events: np.ndarray, response: int) -> float:
        """The squared t-statistic over blocks of time, which a burst of look-alike events cannot inflate."""
        fitted = self._bin_means(events[self._order]) - self._residuals[:, response] / self._roots[:, 0]
        terms = (atom / self._roots[:, 0])[self._bin] * (events - fitted[self._bin])
        blocks = self._recipe.blocks
        sums = np.add.reduceat(terms, np.arange(blocks) * len(terms) // blocks)
        return float(blocks * sums.mean() ** 2 / (sums.var(ddof=1) + 1e-30))

    def _jump(self, first_bin: int, events: np.ndarray) -> tuple[float, float]:
        """The center and width of the best split between two events near the start of `first_bin`."""
        limits = np.append(self._starts, len(events))
        one_value = self._sorted[limits[first_bin]] == self._sorted[limits[first_bin + 1] - 1]
        reach = 1 if one_value else self._recipe.neighbours
        low, high = limits[max(0, first_bin - reach)], limits[min(len(limits) - 1, first_bin + reach)]
        near, values = events[self._order[low:high]], self._sorted[low:high]
        before = np.arange(1, len(near))
        gains = np.cumsum(near - near.mean())[:-1] ** 2 / (before * (len(near) - before))
        allowed = (np.diff(values) > 0) & (abs(low + before - limits[first_bin]) <= (high - low) / 4)
        allowed[limits[first_bin] - low - 1] = True
        split = np.argmax(np.where(allowed, gains, -1))
        return (values[split] + values[split + 1]) / 2, max(float(values[split + 1] - values[split]) / 8, _LEAST_WIDTH)
