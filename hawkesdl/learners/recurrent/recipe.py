"""Every tuned value of the recurrent fit, and the reason for it. Gains are in nats, summed over the events.

benchmarks/ablation_recurrent.py measures what each mechanism is worth.
"""

import math
from bisect import bisect
from dataclasses import dataclass, field, replace

from hawkesdl.errors import ConfigError
from hawkesdl.learners.settings import NetworkSettings, TrainingSettings
from hawkesdl.learners.training.recipe import SoapRecipe


@dataclass(frozen=True)
class KernelRecipe:
    scale_ratio: float = 2.5  # two such neighbours mix into any exponential between them, to about a millinat
    most_scales: int = 14  # with the next two, bounds the state of a stream
    most_sources: int = 12
    most_weight_inputs: int = 3  # outcomes that also weigh their events
    most_counts: float = 8e7  # in a table, so a long one has fewer sources...
    least_sources: int = 4  # ...down to this
    longest_waits: float = 1000  # the longest scale, in mean waits...
    longest_share: float = 0.05  # ...and as a share of the observed time, or a count would only tell the date
    sample: int = 200_000  # waits from which the knots are chosen
    quantiles: int = 14  # knots of the wait, on 100,000 events; twice as many only add noise where the hazard is smooth
    sharp_share: float = 0.6  # of the log waits' variance. If the types and the wait before explain as much...
    sharp_quantiles: int = 32  # ...each wait's law is far narrower than that of all, and needs more knots
    wait_bins: int = 150  # by count, and as many again by ratio, between which further knots may go...
    corner_gain: float = 10  # ...if they gain this much, which stands out among so many tests
    most_corners: int = 24
    tails: tuple[float, ...] = (0.003, 0.015, 0.985, 0.997)  # further knots, as refractory times and cut-offs lie there
    beyond: int = 3  # waits that a heavy tail leaves after the last knot, from which the hazard is flat
    knot_ratios: tuple[float, float] = (1.004, 3)  # closer knots could spike; between wider ones no line follows 1 / t
    warm_up: int = 256  # events after which a window's start is forgotten...
    warm_up_share: float = 0.02  # ...or this share of them, or their number would only tell the date


@dataclass(frozen=True)
class LinearRecipe:
    sample: int = 50_000  # events; its few dozen weights then cost under a millinat
    pseudo_events: float = 0.03  # given to each weight, which keeps it positive
    price: float = 2  # of each effective weight: above AIC's, so that noise seldom earns one
    entry_price: float = 2  # of a richer model, as several are tried
    tolerance: float = 0.05
    most_features: int = 72  # of single sources, above which they are read at every other scale
    least_class: int = 100  # events from which a class may have weights of its own on every source
    class_rounds: int = 3  # each holds the sum over classes fixed
    memories: tuple[float, ...] = (0.7, 4, 24, 150, 1000)  # in events, over which a class tends to recur
    lag_depth: int = 16  # latest steps that the delay kernel reads; it reaches as far as half of them usually do
    lag_bins: int = 1500  # a jump in that kernel costs several millinats unless it is placed this finely
    lag_pairs: int = 30  # at least, in each of those bins
    floor: float = 0.1  # of the rate that the networks spread over all bases at first, as they can only multiply


@dataclass(frozen=True)
class DescentRecipe:
    """A step is an event, or a tie. An update is one move of the weights."""

    rate: float = 0.037  # high rates that fall to zero end nearer the truth than low ones
    warmup: int = 12
    precision: float = 0  # of the prior of each weight
    pruning: float = 0  # what an input of a layer pays for each factor e in the size of its weights...
    pruned_size: float = 1e-3  # ...down to this mean square
    prior_onset: float = 0.5  # the share of the updates over which both come in
    longest_gradient: float = 2  # per step; only a freak batch gives more
    batch: int = 1024  # with the next, on 100,000 steps
    updates: int = 460
    batch_growth: float = 0.4  # powers of the number of steps, so that fewer passes are made over more events
    update_growth: float = 0.3
    rate_growth: float = 0.3
    least_steps: int = 5000  # fewer get the rate and the updates of this many, or nothing would be learned
    run: int = 16  # segments that follow one another in training, so that states grow as old as they will in use
    checks: int = 6  # on the held-out segments, in a whole descent
    patience: int = 3  # checks without a gain
    slack: float = 6  # the fall in the held-out gain that is put down to chance
    # With fresh covariances and Nesterov's step, far fewer updates end as near the truth.
    soap: SoapRecipe = field(default_factory=lambda: SoapRecipe(covariance_memory=0.93, nesterov=True, averaging=5))
    patient_updates: int | None = None  # `training.patience`, which ends a descent whatever the slack

    def with_settings(self, training: TrainingSettings) -> "DescentRecipe":
        """A value that the user gave holds for any number of steps."""
        recipe = replace(self, patient_updates=training.patience)
        if training.learning_rate:
            recipe = replace(recipe, rate=training.learning_rate, rate_growth=0)
        if training.batch_size:
            recipe = replace(recipe, batch=training.batch_size, batch_growth=0)
        return recipe

    def is_spent(self, misses: int, interval: int, fall: float) -> bool:
        """Whether to stop after `misses` checks without a gain, `interval` updates apart, at `fall` below the best."""
        if self.patient_updates is not None:
            return misses * interval >= self.patient_updates
        return misses >= self.patience and not fall < self.slack

    def batch_for(self, steps: int) -> float:
        return self.batch * (steps / 100_000) ** self.batch_growth

    def rate_for(self, steps: int) -> float:
        return self.rate * min(1, max(steps, self.least_steps) / 100_000) ** self.rate_growth

    def updates_for(self, steps: int, effort: float) -> int:
        return round(effort * self.updates * (max(steps, self.least_steps) / 100_000) ** self.update_growth)


@dataclass(frozen=True)
class Size:
    """The sizes of the encoder and the readouts, with the prior and the rate of `DescentRecipe` that suit them."""

    width: int
    hidden: int
    depth: int
    precision: float
    pruning: float
    rate: float = DescentRecipe.rate
    layers: int = 1


@dataclass(frozen=True)
class EnsembleRecipe:
    # Few kinds of event tend to have a simple law. With more, a strong prior blurs the rare transitions.
    sizes: tuple[Size, ...] = (Size(12, 32, 3, 4, 1), Size(24, 48, 2, 1, 0.5), Size(32, 64, 2, 1, 0.5))
    widening: tuple[int, ...] = (5, 40)  # the classes, covariates and outcomes from which the next size is used
    selective: Size = Size(24, 48, 2, 2, 2, 0.025)  # many columns, as of an order book: few matter, and all add noise
    longest_segment: int = 48  # steps that a gradient goes back. The state itself is carried on
    least_steps: int = 30  # fewer leave nothing to validate on
    least_new_steps: int = 150  # of a fit that goes on: fewer cannot judge what the earlier ones taught
    few_steps: int = 20_000  # below which a tenth is too noisy a judge, so a fifth is held out
    many_steps: int = 75_000  # from which the members differ little, so that two follow the pilots and not four
    pilot_effort: float = 0.45  # of the usual updates. Shorter pilots favour the linear base model
    promise: float = 1  # the gain over a linear model from which a factor gets networks
    least_gain: float = 0.002  # per step, that is worth further members: they add less than the pilots did
    head_start: float = 0.0008  # per step, the lead of the linear base model that a longer descent undoes
    near: float = 0.008  # per step, the lag within which a base model still adds by its variety
    slow_start: float = 0.65  # of the linear pilot's gain in the classes, from which plain members often end ahead
    worth: float = 1  # gain per member that chance gives, since each stops at its best check
    required: bool = False  # the user set something of the networks, so they keep a share even if they gain nothing
    descent: DescentRecipe = DescentRecipe()
    resumed_effort: float = 0.4
    # The earlier weights are the prior here, and small steps keep to them.
    resumed: DescentRecipe = DescentRecipe(rate=0.004, slack=0, checks=4, patience=2)
    # In a large source every step is kept, as one chunk's held-out events cannot judge what the earlier chunks taught.
    through_chunks: DescentRecipe = DescentRecipe(rate=0.015, slack=math.inf, checks=1)
    most_weights: int = 2**21  # of an LSTM, as the optimiser decomposes a square matrix for each side of a layer

    def size_for(self, classes: int, columns: int, network: NetworkSettings) -> Size:
        """Choose the size. `columns` counts the covariates and outcomes. The readouts widen with the encoder."""
        selective = classes < self.widening[-1] and columns >= self.widening[0]
        usual = self.selective if selective else self.sizes[bisect(self.widening, classes + columns)]
        width, layers = network.width or usual.width, network.depth or usual.layers
        if (weights := 8 * width**2 * layers) > self.most_weights:
            raise ConfigError(
                f"A recurrent encoder of {layers} x {width} units has {weights:,} weights; the limit is "
                f"{self.most_weights:,}. Lower network.depth or network.width."
            )
        return replace(usual, width=width, hidden=round(usual.hidden * width / usual.width), layers=layers)


@dataclass(frozen=True)
class Recipe:
    kernels: KernelRecipe = KernelRecipe()
    linear: LinearRecipe = LinearRecipe()
    ensemble: EnsembleRecipe = EnsembleRecipe()
    pieces_per_event: int = 3  # changes of state beyond this many are sampled...
    least_pieces: int = 40_000  # ...unless they are few anyway
    baseline_cuts: tuple[int, int] = (10_000, 200_000)  # one per event, between these; the baseline is flat in each
    baseline_change: float = 0.05  # root mean square, that is worth training again
    settled_cycles: int = 300_000  # events from which the counts alone fix a cycle, and a refit would double the memory
    level: float = 0.98  # autocorrelation from which an outcome is a level, such as a price, and only tells the date

    def with_settings(self, network: NetworkSettings, training: TrainingSettings) -> "Recipe":
        """A batch is made of whole segments, so their length is one that divides it."""
        usual, batch = self.ensemble, training.batch_size
        ensemble = replace(
            usual,
            required=bool(network.width or network.depth or network.ensemble or training.asks_for_descent),
            longest_segment=round(batch / math.ceil(batch / usual.longest_segment)) if batch else usual.longest_segment,
            resumed=usual.resumed.with_settings(training),
            through_chunks=usual.through_chunks.with_settings(training.model_copy(update={"patience": None})),
        )
        return replace(self, ensemble=ensemble)


RECIPE = Recipe()
