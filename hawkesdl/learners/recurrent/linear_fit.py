"""Prepare what the networks need before training: their inputs, the linear models and the tables of the loss."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from hawkesdl.events.between.features import at_events
from hawkesdl.learners.recurrent.arrays import parts
from hawkesdl.learners.recurrent.exposure import Exposure
from hawkesdl.learners.recurrent.fit_setup import FitSetup
from hawkesdl.learners.recurrent.history import LinearModels
from hawkesdl.learners.recurrent.kernels import Kernels
from hawkesdl.learners.recurrent.linear_rate import LinearRate, fit_linear_rate
from hawkesdl.learners.recurrent.linear_shares import LinearShares, fit_linear_shares
from hawkesdl.learners.recurrent.model import Description, covariate_inputs
from hawkesdl.learners.recurrent.sequence import EventFeatures, EventSequence, Spans
from hawkesdl.learners.recurrent.training_data import LossRows, Segments, TrainingData, tabulated
from hawkesdl.learners.training.scaling import Scaling, learn_scaling
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.seeds import stream


@dataclass(frozen=True, eq=False)
class LinearFit:
    """The scalings of the heads' covariates, the fitted linear models, and the tables to train on."""

    scalings: list[Scaling]
    linear: LinearModels
    data: TrainingData

    @classmethod
    def of(cls, setup: FitSetup, baseline: Baseline, earlier: Description | None = None) -> "LinearFit":
        """With an `earlier` model, its scalings and linear models are kept."""
        events, recipe, rng = setup.events, setup.recipe, stream(setup.seed, "training", "linear")
        scalings = earlier.scalings if earlier else setup.scalings()
        features = earlier.linear.features if earlier else setup.features(scalings, baseline)
        past = setup.past()
        steps = setup.steps(features, past)
        if not earlier:
            features = steps.standardised(features, rng)
        frame, rate, pieces, counts = events.frame, None, None, setup.classes.counts(events.frame) + 0.5
        starts = {"frequencies": np.log(counts / counts.sum()), "weights": np.zeros(0)}
        if setup.timed:
            between = list(setup.heads[0].covariates)
            frame = at_events(events, between, None)
            exposure = Exposure.of(events, frame, between, steps, features.kernels, bool(baseline), recipe, rng)
            factors, rate = baseline.at(exposure.middles), earlier.linear.rate if earlier else None
            if rate is None:
                scalings = [
                    _over_time(setup.with_survey(frame[own.name]), exposure) if own.name in between else own
                    for own in scalings
                ]
                rate, kernels = fit_linear_rate(steps, exposure, factors, features, recipe.linear, rng)
                features = replace(features, kernels=kernels)
            pieces = _piece_rows(setup, steps, exposure, factors, rate, features.kernels, scalings)
            starts |= _starting_weights(pieces, rate.weights, len(features.kernels.knots), recipe.linear.floor)
        spans, codes = steps.spans(past, features.kernels), setup.classes.codes(frame)
        shares = earlier.linear.shares if earlier else _shares(setup, steps, spans, codes, features, rng)
        linear, rows = LinearModels(setup.classes, features, rate, shares), None
        if len(setup.classes) > 1:
            rows = _event_rows(setup, steps, spans, codes, linear, covariate_inputs(scalings, frame, setup.heads))
        numbers, segments = np.arange(len(steps)), Segments.of(steps.edges, recipe.ensemble.longest_segment)
        inputs = tabulated(len(steps), lambda part: steps.inputs(features, numbers[part]), torch.float16, setup.device)
        data = TrainingData(
            segments, inputs, torch.from_numpy(steps.codes).long().to(setup.device), pieces, rows, starts
        )
        return cls(scalings, linear, data)


def _starting_weights(pieces: LossRows, linear: np.ndarray, hats: int, floor: float) -> dict[str, np.ndarray]:
    """The first weights of the bases for each footing. `floor` keeps the linear ones above 0, so that they can grow."""
    arrivals, values, integrals = (pieces.columns[name] for name in ("arrivals", "values", "integrals"))
    came = np.sum([(arrivals[part] @ values[part].float()).tolist() for part in parts(len(values))], axis=0)
    exposed = np.sum([integrals[part].double().sum(0).tolist() for part in parts(len(values))], axis=0)
    shares = np.append(came[:hats] + 1, np.full(len(came) - hats, came[:hats].sum() / (len(came) - hats)))
    spread = np.divide(shares, exposed, out=np.zeros(len(came)), where=exposed > 0)
    plain = np.where(spread[:hats] > 0, spread[:hats], spread[:hats].max())
    return {"weights": linear, "plain": plain, "linear": (1 - floor) * linear + floor * spread / 2}


def _over_time(came: pd.Series, exposure: Exposure) -> Scaling:
    """A scaling that covers a covariate's values between events, as well as those at them."""
    column = pd.concat([came, exposure.covariates[came.name]], ignore_index=True)
    return learn_scaling(column)


def _piece_rows(
    setup: FitSetup,
    steps: EventSequence,
    exposure: Exposure,
    factors: np.ndarray,
    rate: LinearRate,
    kernels: Kernels,
    scalings: list[Scaling],
) -> LossRows:
    pieces, ends = exposure.pieces, exposure.ends(kernels.tick)
    seconds = (exposure.weights * factors * pieces.lengths).astype(np.float32)[:, None]
    covariates = covariate_inputs(scalings, exposure.covariates, setup.heads[:1])
    functions = {
        "values": lambda part: rate.bases(steps, ends[part], kernels),
        "integrals": lambda part: rate.bases(steps, pieces[part], kernels) * seconds[part],
    }
    columns = {name: tabulated(len(pieces), own, torch.bfloat16, setup.device) for name, own in functions.items()}
    weights = torch.tensor(rate.weights, dtype=torch.float32, device=setup.device)
    for name, bases in {"linear_rates": columns["values"], "linear_expected": columns["integrals"]}.items():
        columns[name] = torch.cat([bases[part].float() @ weights for part in parts(len(bases))])
    columns["covariates"] = torch.tensor(covariates, dtype=torch.float16, device=setup.device).contiguous()
    columns["arrivals"] = torch.tensor(exposure.arrivals, dtype=torch.float32, device=setup.device)
    return LossRows(pieces.steps, columns)


def _shares(
    setup: FitSetup,
    steps: EventSequence,
    spans: Spans,
    codes: np.ndarray,
    features: EventFeatures,
    rng: np.random.Generator,
) -> LinearShares:
    size, sources = len(setup.classes), steps.jumps.shape[1]
    if size == 1:
        return LinearShares.constant(np.ones(1), sources * (len(features.kernels.scales) + 1))
    belongs = np.zeros((sources, size), np.float32)
    belongs[features.sources, np.arange(size) if setup.read == setup.classes else setup.read.type_index] = 1
    belongs[belongs.sum(1) > 1] = 0
    return fit_linear_shares(steps, spans, codes, belongs, features, setup.recipe.linear, rng)


def _event_rows(
    setup: FitSetup, steps: EventSequence, spans: Spans, codes: np.ndarray, linear: LinearModels, covariates: np.ndarray
) -> LossRows:
    kernels, offsets = linear.features.kernels, linear.shares.offsets(steps, codes)

    def logs(part: slice) -> np.ndarray:
        return linear.shares.logs(offsets[spans.steps[part]], steps.counts_at(spans[part], kernels))

    columns = {
        "linear": tabulated(len(codes), logs, torch.float16, setup.device),
        "waits": torch.from_numpy(kernels.describe(spans.ages)).to(setup.device),
        "covariates": torch.tensor(covariates, dtype=torch.float16, device=setup.device).contiguous(),
        "codes": torch.from_numpy(codes).long().to(setup.device),
    }
    return LossRows(spans.steps, columns)
