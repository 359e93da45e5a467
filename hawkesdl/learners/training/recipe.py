"""The tuned values that several learners share, and the reason for each.

Losses and scores are in nats, summed over the events. Lengths along an input are in its standard deviations.
"""

from dataclasses import dataclass, replace

from hawkesdl.learners.settings import TrainingSettings


@dataclass(frozen=True)
class ScalingRecipe:
    sample: int = 100_000  # values from which quantiles are read; more would only cost time
    tail: float = 0.001  # the share at each end that may be stray values
    heavy_tails: float = 8  # the rest spans 4.6 interquartile ranges for a normal law, and 6.3 for an exponential one
    widest_score: float = 3.5  # normal scores beyond this rest on a handful of the sample
    knots: int = 57  # eight per unit of normal score, so that the line through them looks smooth


@dataclass(frozen=True)
class RampRecipe:
    work: float = 3e8  # events x inputs^2 that the search may cost
    sample: tuple[int, int] = (50_000, 300_000)  # the fewest and most events searched
    bins: int = 256  # along an input; a jump is then placed exactly, between two events
    least_in_bin: int = 30  # for frequencies that are about normal
    least_bins: int = 8  # fewer cannot tell a ramp from a smooth curve
    neighbours: int = 4  # bins on each side that have a say in a bin's variance, and in the place of a jump
    widths: tuple[float, ...] = (0.02, 0.04, 0.08, 0.15, 0.25)  # networks learn wider features unaided
    smooth_spacing: float = 0.8  # with the next, a curve about as supple as a small network
    smooth_width: float = 1
    first_score: float = 32  # a squared z-score that stands out among some 100,000 tests
    further_score: float = 16  # an input with one jump is likely to have more
    jump_bonus: float = 1.1  # between near equals, a jump is the simpler story
    blocks: int = 120  # of time: enough for a t-statistic, and each far longer than a burst
    most_classes: int = 8  # rarer ones are pooled. This and the next three bound the cost
    most_pairs: int = 4096  # of an input and another that is halved
    most_per_input: int = 32
    most_ramps: int = 48
    mass_inputs: int = 3  # among more inputs, point masses raised the loss on real orders
    most_masses: int = 6  # the commonest values of an input that are tried
    mass_score: float = 8  # low, as a needless input costs little among so few
    mass_levels: tuple[int, int] = (50, 10)  # distinct values, in all and nearby, that make an input continuous
    mass_width: float = 1e-5  # just above float32's rounding


@dataclass(frozen=True)
class BinRecipe:
    widths: tuple[float, ...] = (0.015, 0.03, 0.06, 0.09, 0.13, 0.18, 0.24, 0.3, 0.4)  # wider bins blur the truth
    most_inputs: int = 3  # beyond this, few events share a bin unless the inputs are discrete
    discrete_visits: int = 10  # per finest bin, at which inputs count as discrete
    sample: int = 50_000  # events on which occupied bins are counted
    budget_events: int = 250_000  # with more events the noise falls, so a plan's budget of bins grows...
    budget_growth: float = 0.25  # ...by this power, as the blur is the square of the width


@dataclass(frozen=True)
class DispersionRecipe:
    rows_per_bin: int = 4  # folds can be compared only in bins that several of them visit
    coarsening: float = 1.4  # between the grids that are tried to that end
    waves: int = 24  # random functions, whose mean has a noise of about a fifth
    frequency: float = 1.5  # of those functions: about what a small network can follow
    least: float = 1.5  # below this, the excess is the estimate's own noise


@dataclass(frozen=True)
class StartRecipe:
    first_layer: float = 1  # units start with about this spread
    inner_biases: float = 0.3  # keeps inner units away from saturation
    output_layer: float = 0.01  # a network starts as the best constant
    near_identity: float | None = None  # the inner layers' distance from the identity, which lets deep networks train


@dataclass(frozen=True)
class SoapRecipe:
    momentum: float = 0.9  # Adam's usual value
    second_moment: float = 0.95  # short memories, as a fit takes hundreds of steps and not millions
    covariance_memory: float = 0.98
    refresh: int = 25  # steps between eigendecompositions, which then cost little
    early_refreshes: tuple[int, ...] = (1, 4, 10)  # the first covariances change fast
    widest_rotated: int = 130  # on a wider side, the rotations would cost more than the gradient
    full_rate_width: int = 32  # a layer that reads more gets a lower rate, so that a step moves its outputs no further
    nesterov: bool = False  # the step leans towards the latest gradient
    by_row: bool = False  # covariances are taken between the rows of a batch, and only at a refresh
    averaging: float = 8  # the running average spans about the last eighth of the steps


@dataclass(frozen=True)
class DescentRecipe:
    """rate, batch_rows and patience can be set in the config.

    patience: the steps without a gain after which the held-out loss counts as level.
    decay: the prior precision of each weight.
    pruning: what an input pays, while annealing, for each factor e in the size of its weights.
    dropout: the chance that an input is hidden, if the others explain it wholly.
    by_importance: the rows are bins, of which the fuller ones are drawn more often.
    one_order: every pass takes the rows in the order of the first.
    """

    rate: float
    batch_rows: int
    patience: int
    decay: float
    pruning: float = 0
    dropout: float = 0
    by_importance: bool = False
    one_order: bool = False
    start: StartRecipe = StartRecipe()
    soap: SoapRecipe = SoapRecipe()
    warm_up: int = 20  # steps, until the optimiser's moments mean something
    check_steps: tuple[int, int] = (5, 100)  # between validations, which should cost less than the steps between
    annealing_checks: int = 1  # times as many steps between them while annealing, when they decide no stop
    least_gain: float = 0.5  # with the next, a gain in held-out loss that is worth more steps
    least_gain_per_event: float = 2e-5
    growing_patience: float = 0.25  # of the steps so far: a long descent has long plateaus
    annealing: float = 0.5  # of the steps so far
    least_pruning_steps: int = 250  # pruning changes the optimum, so it needs longer than settling alone
    pruned_size: float = 1e-4  # the mean square weight at which an input counts as gone
    most_steps: int = 3000  # or, with the next two, more for many rows or a long patience
    steps_per_root_row: int = 8
    most_patiences: int = 20
    futile_gain: float = 3  # a network that gains less over a constant...
    futile_steps: int = 150  # ...in the time that it takes to find a pure interaction, gives up...
    futile_events: float = 300  # ...if it has this many events per input, and so no useless inputs to blame
    cut_steps: range = range(100, 401, 10)  # network.max_nonzero cuts gradually, so other weights can take over
    importance_memory: float = 0.95  # about two cuts long

    def with_settings(self, training: TrainingSettings) -> "DescentRecipe":
        return replace(
            self,
            rate=training.learning_rate or self.rate,
            batch_rows=training.batch_size or self.batch_rows,
            patience=training.patience or self.patience,
        )
