"""Every tuned value of the default fit, and the reason for it. benchmarks/ablation.py measures each mechanism's worth.

Losses and scores are in nats, summed over the events. Lengths along an input are in its standard deviations.
"""

# ruff: noqa: RUF009  # the defaults are frozen, which Ruff cannot see across files

from dataclasses import dataclass, replace

from hawkesdl.learners.training.recipe import (
    BinRecipe,
    DescentRecipe,
    DispersionRecipe,
    RampRecipe,
    ScalingRecipe,
    SoapRecipe,
    StartRecipe,
)


@dataclass(frozen=True)
class TailRecipe:
    most_events: int = 10_000  # with the next, keeps the check to a few hundredths of a second
    most_parameters: int = 100
    events_per_parameter: int = 20  # Wald's test is unreliable on fewer
    clear_effect: float = 20  # a covariate with no clear effect keeps the safer normal scores
    slight_bend: tuple[float, float] = (2, 6)  # the higher is allowed where the scores cannot stand in for the size


@dataclass(frozen=True)
class PriorRecipe:
    freedom: float = 0.3  # of the Student prior: tails heavy enough for the few large weights of a sharp feature
    output_precision: float = 10  # at the start: outputs near a constant, until the data ask for more
    bias_precision: float = 0.01  # the output biases stay nearly free
    precisions: tuple[float, float] = (1e-3, 1e7)  # from as good as free to switched off
    fastest_change: float = 3  # the factor per step, so that the weights can keep up


@dataclass(frozen=True)
class NewtonRecipe:
    start: StartRecipe = StartRecipe()
    prior: PriorRecipe = PriorRecipe()
    most_parameters: int = 1000  # a step costs their cube
    curvature_rows: int = 2000  # with the next, enough for a curvature of full rank
    rows_per_parameter: int = 5
    directions_per_row: int = 3  # where rows are few; more add little
    free_steps: int = 3  # before the prior adapts, so that it judges weights that have seen the data
    least_linear_steps: int = 8  # a convex loss needs only the prior to settle
    least_steps: int = 20  # a network may rest on a plateau at first
    usual_steps: int = 30  # the moving prior always leaves a little to gain, so ever more is asked of later steps
    most_steps: int = 150
    least_gain: float = 0.25  # per step; far below the noise of the loss
    gain_steps: int = 4  # over which the gain is averaged, as the sampled curvature makes it uneven
    lengths: tuple[float, ...] = (1, 0.4, 0.1)  # of a step, tried in turn
    damping: float = 1e-3  # per event, at the start; then Levenberg and Marquardt's rule, by the next three
    damping_fall: float = 3
    damping_rise: float = 2.5
    damping_floor: float = 0.1
    saturated: float = 0.65  # the share of determined weights at which a network is too small for its data
    growth: float = 1.7  # in width: nearly three times the weights, so that two restarts reach the limit
    worth_growing: float = 10  # networks differ this much by chance


@dataclass(frozen=True)
class ResumingRecipe:
    rate: float = 1 / 3  # of the usual one: enough to follow a change, and too little to forget
    patience: int = 20  # there is no plateau to cross, and nothing new to prune

    def applied_to(self, usual: DescentRecipe) -> DescentRecipe:
        rate, steps = self.rate * usual.rate, self.patience
        brief = replace(usual, patience=steps, least_pruning_steps=steps, futile_steps=steps, warm_up=steps // 2)
        return replace(brief, rate=rate, annealing=min(1, usual.annealing))


@dataclass(frozen=True)
class PassRecipe:
    """The pass over all the chunks of a large source, after a first fit on a sample."""

    sample: float = 0.5  # of a chunk, for a first fit of ratios, which takes more memory per event than the pass
    rate: float = 1 / 3  # of the usual one, at its start
    annealing: float = 0.6  # the last share of the pass, in which the rate falls to zero
    least_steps: int = 600  # enough for inputs to return and to be pruned
    batch_events: tuple[int, int] = (256, 4096)  # smaller batches upset the optimiser; larger are no cheaper per row
    members: int = 2  # on so many events, members hardly differ


@dataclass(frozen=True)
class BinnedRecipe:
    newton: NewtonRecipe = NewtonRecipe()
    dispersion: DispersionRecipe = DispersionRecipe()
    budgets: tuple[int, ...] = (500, 2500, 8000)  # bins for 1, 2 and more inputs, at which a step takes milliseconds
    first_layer: tuple[int, int] = (6, 14)  # least and most units: small, as the network grows if it must
    second_layer: tuple[int, int] = (5, 16)
    narrow_share: float = 0.5  # of the members, which never grow. Where the truth is plain, they are the closer ones
    narrow: float = 0.7  # their width
    light_work: float = 1e6  # rows x parameters below which members are cheap, and stacking them saves time
    light_members: int = 6
    members: int = 4
    stacked: int = 3
    temperature: float = 10  # members this close to the best differ by chance, and are worth averaging
    worth_a_bend: float = 3  # the score flatters networks that picked their few weights among many
    linear: bool = True


@dataclass(frozen=True)
class BlendRecipe:
    # Pruning is strong, as most covariates are useless. It takes most of the steps, and finishes the fit meanwhile.
    # Large output weights let the first layer learn from the first step on.
    descent: DescentRecipe = DescentRecipe(
        0.03,
        1024,
        60,
        decay=1,
        pruning=64,
        one_order=True,
        start=StartRecipe(first_layer=0.8, output_layer=0.5),
        soap=SoapRecipe(covariance_memory=0.5, refresh=16, nesterov=True, by_row=True),
        warm_up=5,
        annealing_checks=3,
        annealing=1.2,
    )
    least_gain_per_parameter: float = 0.25  # half of what each costs in variance. Annealing collects smaller gains
    # The decay is the ridge that suited real orders. Stopping early shrinks the coefficients further.
    linear_descent: DescentRecipe = DescentRecipe(0.005, 1024, 60, decay=20, one_order=True)
    width: tuple[int, int] = (32, 128)  # least and most; between them, two units per output
    members: int = 4
    mark_members: int = 2  # as every type has such a head, they would take most of the time, for little gain
    stacked: int = 2  # so that two cores share a head
    few_events: int = 30_000  # up to here, there is a member for each of 5 folds, so that every event validates
    few_folds: int = 5
    most_parameters: int = 150_000  # in all members, as a step costs in proportion. One is always trained
    few_batch_rows: int = 256  # larger batches would overfit within a few steps
    few_first_layer: float = 0.5  # keeps the units near linear at first, which few events cannot make up for later
    intensity_patience: int = 150  # most rows of a batch are quadrature nodes, and few are events
    few_patience: int = 120  # small batches teach less
    most_linear_values: float = 2e7  # on more data, the networks have nothing to gain from a linear fit
    shares: int = 9  # tried for the linear fit, from none to all; finer steps would fit the noise
    worth_a_network: float = 2  # of held-out loss, which flatters networks that were stopped on it
    worth_one_side: float = 0  # what the linear share pays for lying at either end, and less nearer to a half

    def descent_for(self, rows: int, parameters: int, intensity: bool) -> DescentRecipe:
        """The rows of an intensity include its quadrature nodes, so smaller gains keep it going."""
        descent = replace(self.descent, least_gain_per_event=self.least_gain_per_parameter * parameters / rows)
        if rows > self.few_events:
            return replace(descent, patience=self.intensity_patience) if intensity else descent
        start = replace(descent.start, first_layer=self.few_first_layer)
        return replace(descent, batch_rows=self.few_batch_rows, start=start, patience=self.few_patience)


@dataclass(frozen=True)
class RedundantRecipe:
    """`blend` for ratios on few events and many inputs that overlap, such as one signal at several time scales."""

    least_inputs: int = 20
    least_redundancy: float = 0.5  # of the median input
    most_events: int = 300  # per input
    few_events: int = 100  # per input. With more, the next two move towards their usual values
    dropout: float = 0.2
    pruning: float = 0.25  # of the usual, which leaves one copy of each signal and nothing to stand in for it
    # Mild pruning is a heavy-tailed prior: a few large coefficients, and the rest near 0.
    linear: DescentRecipe = DescentRecipe(
        0.02, 1024, 60, decay=1, pruning=4, annealing=1, least_pruning_steps=60, pruned_size=0.02
    )
    worth_one_side: float = 10  # on so few events, the share with the lowest held-out loss is mostly noise

    def applied_to(self, usual: BlendRecipe, events_per_input: float) -> BlendRecipe:
        share = min(1, self.few_events / events_per_input)
        pruning = usual.descent.pruning * (share * self.pruning + 1 - share)
        descent = replace(usual.descent, dropout=share * self.dropout, pruning=pruning)
        return replace(
            usual, descent=descent, linear_descent=self.linear, worth_a_network=0, worth_one_side=self.worth_one_side
        )


@dataclass(frozen=True)
class ShapedRecipe:
    # The decay is strong because the paper's networks have far more weights than the data determine.
    # With no rotations SOAP is Adam, which does as well on these networks, and can serve every width alike.
    descent: DescentRecipe = DescentRecipe(
        0.01,
        1024,
        60,
        decay=10,
        start=StartRecipe(inner_biases=0.1, near_identity=0.3),
        soap=SoapRecipe(widest_rotated=0),
    )
    depth: int = 8  # with the width, the paper's
    width: int = 64
    members: int = 3
    widest_stacked: int = 32  # stacking saves nothing on larger products
    budgets: tuple[int, ...] = (170, 1500, 1500)  # bins for 1, 2 and more inputs
    batch_bins: int = 160  # drawn by importance, these do as well as 1,024 drawn evenly; 64 could stop on a plateau
    most_bins: int = 6000  # at the coarsest width; beyond this, merging saves too little
    most_parameters: int = 200_000_000  # in one head, for memory's sake; 20 x 512 has 5 million


@dataclass(frozen=True)
class OwnNetworkRecipe:
    descent: DescentRecipe = DescentRecipe(0.01, 1024, 60, decay=1)
    members: int = 3
    least_events: int = 40  # one for each block of time; a head with fewer is a constant


@dataclass(frozen=True)
class Recipe:
    scaling: ScalingRecipe = ScalingRecipe()
    tails: TailRecipe = TailRecipe()
    ramps: RampRecipe = RampRecipe()
    bins: BinRecipe = BinRecipe()
    binned: BinnedRecipe = BinnedRecipe()
    blend: BlendRecipe = BlendRecipe()
    redundant: RedundantRecipe = RedundantRecipe()
    shaped: ShapedRecipe = ShapedRecipe()
    own_network: OwnNetworkRecipe = OwnNetworkRecipe()
    resuming: ResumingRecipe = ResumingRecipe()
    single_pass: PassRecipe = PassRecipe()
    least_share: float = 0.005  # a member with less would cost time in every prediction, and change none


RECIPE = Recipe()
