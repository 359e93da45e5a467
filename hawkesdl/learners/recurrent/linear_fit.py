"""The first stage of a fit: the linear models, and from them the data that the networks train on."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hawkesdl.events.between.features import at_events
from hawkesdl.learners.recurrent.exposure import Exposure
from hawkesdl.learners.recurrent.features import EventFeatures
from hawkesdl.learners.recurrent.fit_setup import FitSetup
from hawkesdl.learners.recurrent.history import LinearModels
from hawkesdl.learners.recurrent.linear_rate import fit_linear_rate
from hawkesdl.learners.recurrent.linear_shares import LinearShares, fit_linear_shares
from hawkesdl.learners.recurrent.model import Description, covariate_inputs
from hawkesdl.learners.recurrent.sequence import EventSequence, Spans
from hawkesdl.learners.recurrent.training_data import TrainingData, rows_of_events, rows_of_pieces
from hawkesdl.learners.recurrent.weighting import class_weights
from hawkesdl.learners.training.scaling import Scaling, learn_scaling
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.seeds import stream

_STANDARDISED = 10_000  # steps from which the means and spreads of the inputs are taken


@dataclass(frozen=True, eq=False)
class LinearFit:
    """The scalings of the heads' covariates, the fitted linear models, and the networks' training data."""

    scalings: list[Scaling]
    linear: LinearModels
    data: TrainingData

    @classmethod
    def of(cls, setup: FitSetup, baseline: Baseline, earlier: Description | None = None) -> "LinearFit":
        """Fit the linear models. With an `earlier` model, its scalings and linear models are kept."""
        events, recipe, rng = setup.events, setup.recipe, stream(setup.seed, "training", "linear")
        scalings = earlier.scalings if earlier else setup.scalings()
        features = earlier.linear.features if earlier else setup.features(scalings, baseline)
        frame, past = events.frame, setup.past()
        sequence = setup.sequence(features, past)
        if not earlier:
            features = features.standardised(sequence.rows(rng.integers(len(sequence), size=_STANDARDISED)))

        rate, piece_rows = None, None
        if setup.timed:
            between = list(setup.heads[0].covariates)
            frame = at_events(events, between, None)
            exposure = Exposure.of(setup, frame, between, sequence, features.kernels, bool(baseline), rng)
            factors, rate = baseline.at(exposure.middles), earlier.linear.rate if earlier else None
            if rate is None:
                scalings = [
                    _over_time(setup, frame[scaling.name], exposure) if scaling.name in between else scaling
                    for scaling in scalings
                ]
                rate, kernels = fit_linear_rate(sequence, exposure, factors, features, recipe.linear, rng)
                features = replace(features, kernels=kernels)
            piece_rows = rows_of_pieces(setup, sequence, exposure, factors, rate, features.kernels, scalings)

        spans, codes = sequence.spans(past, features.kernels), setup.classes.codes(frame)
        weights = class_weights(setup, baseline)
        shares = (
            earlier.linear.shares if earlier else _fit_shares(setup, sequence, spans, codes, weights, features, rng)
        )
        linear, event_rows = LinearModels(setup.classes, features, rate, shares), None
        if len(setup.classes) > 1:
            covariates = covariate_inputs(scalings, frame, setup.heads)
            event_rows = rows_of_events(sequence, spans, codes, weights, linear, covariates, setup.device)
        return cls(scalings, linear, TrainingData.of(setup, sequence, linear, piece_rows, event_rows))


def _over_time(setup: FitSetup, at_the_events: pd.Series, exposure: Exposure) -> Scaling:
    """Learn a scaling that covers a covariate's values between events, as well as those at them."""
    between = exposure.covariates[at_the_events.name]
    return learn_scaling(pd.concat([setup.with_survey(at_the_events), between], ignore_index=True))


def _fit_shares(
    setup: FitSetup,
    sequence: EventSequence,
    spans: Spans,
    codes: np.ndarray,
    weights: np.ndarray | None,
    features: EventFeatures,
    rng: np.random.Generator,
) -> LinearShares:
    size, sources = len(setup.classes), sequence.jumps.shape[1]
    if size == 1:
        return LinearShares.constant(np.ones(1), sources * (len(features.kernels.scales) + 1))
    predicted_as = np.arange(size) if setup.past_classes == setup.classes else setup.past_classes.type_index
    belongs = np.zeros((sources, size), np.float32)
    belongs[features.sources, predicted_as] = 1
    belongs[belongs.sum(1) > 1] = 0
    return fit_linear_shares(sequence, spans, codes, belongs, features, setup.recipe.linear, rng, weights)
