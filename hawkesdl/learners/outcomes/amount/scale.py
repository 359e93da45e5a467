"""The scale on which an amount is about normal or logistic. It settles the amount's range and its tails."""

from typing import Any, Literal, Self

import numpy as np

from hawkesdl.settings import Settings

_TINY = 1e-300
_BENDS = 4.0 ** np.arange(-3, 4)  # in typical sizes
_LINEAR = 1000  # a bend so far out that no value meets it
_FAR_LEVEL = 0.995
_SAMPLE = 20_000
_MOST_EXPONENT = 20


class Scale(Settings):
    """An amount y has the score (bent(y - origin) - center) / spread.

    kind: `log` and `softplus` take values above the origin, and `softplus` is linear beyond its bend.
        `asinh` takes any value, and is logarithmic beyond its bend.
    lowest, highest: the scores that are drawn. They reach well past the training values, and keep the mean finite.
    knee, taper: beyond the score `knee`, scores grow exponentially at the rate `taper`, which lightens the upper tail.
    """

    kind: Literal["log", "softplus", "asinh"]
    origin: float
    bend: float = 1
    center: float = 0
    spread: float = 1
    lowest: float = 0
    highest: float = 0
    knee: float = 0
    taper: float = 0

    @property
    def edge(self) -> float:
        """All values lie above it."""
        return -np.inf if self.kind == "asinh" else self.origin

    def scores(self, values: Any) -> Any:
        """The values may be traced, here and in `values`."""
        return self._tapered(self._plain_scores(values))

    def _plain_scores(self, values: Any) -> Any:
        ratios = (values - self.origin) / self.bend
        if self.kind == "asinh":
            bent = asinh(ratios)
        elif self.kind == "log":
            bent = np.log(ratios.clip(_TINY))
        else:
            bent = ratios.clip(0) + np.log(np.where(ratios < 1e-7, ratios.clip(_TINY), -np.expm1(-ratios.clip(1e-7))))
        return (bent - self.center) / self.spread

    def values(self, scores: Any) -> Any:
        bent = self.center + self.spread * self._untapered(scores.clip(self.lowest, self.highest))
        if self.kind == "asinh":
            ratios = sinh(bent)
        elif self.kind == "log":
            ratios = np.exp(bent)
        else:
            small = np.exp(-abs(bent))
            ratios = np.where(bent < -16, small, bent.clip(0) + np.log1p(small))
        return self.origin + self.bend * ratios

    def log_slopes(self, values: np.ndarray) -> np.ndarray:
        """Of the score in the value."""
        ratios = (values - self.origin) / self.bend
        if self.kind == "asinh":
            lengths = np.hypot(1, ratios)
        else:
            lengths = ratios.clip(_TINY) if self.kind == "log" else -np.expm1(-ratios.clip(_TINY))
        return self._exponents(self._plain_scores(values)) - np.log(lengths * self.bend * self.spread)

    def standardised(self, values: np.ndarray, extremes: np.ndarray) -> Self:
        """So that these values have scores of about unit size, and the `extremes` can be drawn too."""
        bent = self.scores(values)
        center, spread = float(bent.mean()), float(bent.std()) or 1.0
        share = min(0.25, len(values) ** -0.5)
        low, high = (self.scores(extremes) - center) / spread
        inner_low, inner_high = np.quantile((bent - center) / spread, [share, 1 - share])
        # Draws reach about the most extreme of n^1.5 values, for a fit of n.
        reach = {"lowest": low - max(inner_low - low, 1.0), "highest": high + max(high - inner_high, 1.0)}
        return self.model_copy(update={"center": center, "spread": spread, **{k: float(v) for k, v in reach.items()}})

    def with_taper(self, start: float, taper: float) -> Self:
        """Values up to `start` keep their scores, and the same values can be drawn."""
        scale = self.model_copy(update={"knee": float(self.scores(np.array(start))), "taper": taper})
        return scale.model_copy(update={"highest": float(scale._tapered(np.array(self.highest)))})

    def _tapered(self, scores: Any) -> Any:
        return np.minimum(scores, self.knee) + np.expm1(self._exponents(scores)) / self.taper if self.taper else scores

    def _untapered(self, scores: Any) -> Any:
        if not self.taper:
            return scores
        return np.minimum(scores, self.knee) + np.log1p(self.taper * (scores - self.knee).clip(0)) / self.taper

    def _exponents(self, scores: Any) -> Any:
        return (self.taper * (scores - self.knee)).clip(0, _MOST_EXPONENT)


def sinh(values: Any) -> Any:
    growth = np.exp(values)
    return (growth - 1 / growth) / 2


def asinh(values: Any) -> Any:
    return np.where(values < 0, -1, 1) * np.log(abs(values) + np.sqrt(values * values + 1))


def likely_scales(values: np.ndarray, inputs: np.ndarray, resolution: float, every_value: np.ndarray) -> list[Scale]:
    """The plainest scale, one with a lighter far tail, and any that are likelier.

    Likelihoods take the scores to be linear in the inputs (Box and Cox, 1964).

    values: those that are no spikes. resolution: they are first spread evenly over their cells.
    """
    step = 1 + len(values) // _SAMPLE
    noise = np.random.default_rng(0).uniform(-0.499, 0.499, len(values[::step]))
    sample, inputs = values[::step] + resolution * noise, inputs[::step, : len(noise) // 20]
    basis = np.linalg.qr(np.column_stack([np.ones(len(sample)), inputs]))[0]

    def log_likelihood(scale: Scale) -> float:
        scores = scale.scores(sample)
        residuals = scores - basis @ (basis.T @ scores)
        spread = residuals.std() + _TINY
        distances = np.abs(residuals) / spread * np.pi / np.sqrt(3)
        logistic = np.log(np.pi / np.sqrt(3)) - (distances + 2 * np.log1p(np.exp(-distances))).mean()
        normal = -(1 + np.log(2 * np.pi)) / 2
        return len(sample) * (max(normal, logistic) - np.log(spread) + scale.log_slopes(sample).mean())

    distinct = np.unique(every_value)
    least = distinct[0]
    gap = resolution / 2 or (distinct[:6][-1] - least) / 2.5
    if least < 0:
        middle = float(np.median(sample))
        typical = float(np.median(np.abs(sample - middle))) or gap
        scales = [Scale(kind="asinh", origin=middle, bend=typical * bend) for bend in (_LINEAR, *_BENDS)]
    else:
        scales = _above(resolution / 2 if least > 0 else -resolution / 2, sample)
    found = scales[:1]
    for family in (scales, _above(max(least - gap, scales[0].edge), sample)):
        if log_likelihood(best := max(family, key=log_likelihood)) > log_likelihood(found[-1]) + 1:
            found.append(best)
    if least >= 0:  # that likelihood hardly sees the far tail, which sets the mean
        origin = scales[0].origin
        found.insert(1, Scale(kind="softplus", origin=origin, bend=float(np.quantile(sample, _FAR_LEVEL)) - origin))
    return [scale.standardised(sample, distinct[distinct > scale.edge][[0, -1]]) for scale in found]


def _above(origin: float, sample: np.ndarray) -> list[Scale]:
    typical = float(np.median(sample) - origin)
    bends = typical * 2.0 ** np.arange(-3, 8)
    return [Scale(kind="log", origin=origin), *(Scale(kind="softplus", origin=origin, bend=bend) for bend in bends)]
