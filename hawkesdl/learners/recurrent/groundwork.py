"""Prepare what the networks need before training: their inputs, the linear models and the tables of the loss."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from hawkesdl.events.between.features import at_events
from hawkesdl.learners.recurrent.arrays import parts
from hawkesdl.learners.recurrent.exposure import Exposure
from hawkesdl.learners.recurrent.history import Linear
from hawkesdl.learners.recurrent.kernels import Kernels
from hawkesdl.learners.recurrent.linear_rate import LinearRate, fit_linear_rate
from hawkesdl.learners.recurrent.linear_shares import LinearShares, fit_linear_shares
from hawkesdl.learners.recurrent.model import Description, covariate_inputs
from hawkesdl.learners.recurrent.request import Request
from hawkesdl.learners.recurrent.steps import Moments, Reading, Steps
from hawkesdl.learners.recurrent.tables import Chunks, LossRows, Tables, tabulated
from hawkesdl.learners.training.scaling import Scaling, learn_scaling
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.seeds import stream


@dataclass(frozen=True, eq=False)
class Groundwork:
    """The scalings of the heads' covariates, the fitted linear models, and the tables to train on."""

    scalings: list[Scaling]
    linear: Linear
    tables: Tables

    @classmethod
    def of(cls, request: Request, baseline: Baseline, earlier: Description | None = None) -> "Groundwork":
        """With an `earlier` model, its scalings and linear models are kept."""
        events, recipe, rng = request.events, request.recipe, stream(request.seed, "training", "linear")
        scalings = earlier.scalings if earlier else request.scalings()
        reading = earlier.linear.reading if earlier else request.reading(scalings, baseline)
        past = request.past()
        steps = request.steps(reading, past)
        if not earlier:
            reading = steps.standardised(reading, rng)
        frame, rate, pieces, counts = events.frame, None, None, request.classes.counts(events.frame) + 0.5
        starts = {"frequencies": np.log(counts / counts.sum()), "weights": np.zeros(0)}
        if request.timed:
            between = list(request.heads[0].covariates)
            frame = at_events(events, between, None)
            exposure = Exposure.of(events, frame, between, steps, reading.kernels, bool(baseline), recipe, rng)
            factors, rate = baseline.at(exposure.middles), earlier.linear.rate if earlier else None
            if rate is None:
                scalings = [
                    _over_time(request.with_survey(frame[own.name]), exposure) if own.name in between else own
                    for own in scalings
                ]
                rate, kernels = fit_linear_rate(steps, exposure, factors, reading, recipe.linear, rng)
                reading = replace(reading, kernels=kernels)
            pieces = _piece_rows(request, steps, exposure, factors, rate, reading.kernels, scalings)
            starts |= _starting_weights(pieces, rate.weights, len(reading.kernels.knots), recipe.linear.floor)
        moments, codes = steps.moments(past, reading.kernels), request.classes.codes(frame)
        shares = earlier.linear.shares if earlier else _shares(request, steps, moments, codes, reading, rng)
        linear, rows = Linear(request.classes, reading, rate, shares), None
        if len(request.classes) > 1:
            rows = _event_rows(request, steps, moments, codes, linear, covariate_inputs(scalings, frame, request.heads))
        numbers, chunks = np.arange(len(steps)), Chunks.of(steps.edges, recipe.ensemble.longest_chunk)
        inputs = tabulated(len(steps), lambda part: steps.inputs(reading, numbers[part]), torch.float16, request.device)
        tables = Tables(chunks, inputs, torch.from_numpy(steps.codes).long().to(request.device), pieces, rows, starts)
        return cls(scalings, linear, tables)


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
    request: Request,
    steps: Steps,
    exposure: Exposure,
    factors: np.ndarray,
    rate: LinearRate,
    kernels: Kernels,
    scalings: list[Scaling],
) -> LossRows:
    pieces, ends = exposure.pieces, exposure.ends(kernels.tick)
    seconds = (exposure.weights * factors * pieces.lengths).astype(np.float32)[:, None]
    covariates = covariate_inputs(scalings, exposure.covariates, request.heads[:1])
    functions = {
        "values": lambda part: rate.bases(steps, ends[part], kernels),
        "integrals": lambda part: rate.bases(steps, pieces[part], kernels) * seconds[part],
    }
    columns = {name: tabulated(len(pieces), own, torch.bfloat16, request.device) for name, own in functions.items()}
    weights = torch.tensor(rate.weights, dtype=torch.float32, device=request.device)
    for name, bases in {"linear_rates": columns["values"], "linear_expected": columns["integrals"]}.items():
        columns[name] = torch.cat([bases[part].float() @ weights for part in parts(len(bases))])
    columns["covariates"] = torch.tensor(covariates, dtype=torch.float16, device=request.device).contiguous()
    columns["arrivals"] = torch.tensor(exposure.arrivals, dtype=torch.float32, device=request.device)
    return LossRows(pieces.steps, columns)


def _shares(
    request: Request, steps: Steps, moments: Moments, codes: np.ndarray, reading: Reading, rng: np.random.Generator
) -> LinearShares:
    size, sources = len(request.classes), steps.jumps.shape[1]
    if size == 1:
        return LinearShares.constant(np.ones(1), sources * (len(reading.kernels.scales) + 1))
    belongs = np.zeros((sources, size), np.float32)
    belongs[reading.sources, np.arange(size) if request.read == request.classes else request.read.type_index] = 1
    belongs[belongs.sum(1) > 1] = 0
    return fit_linear_shares(steps, moments, codes, belongs, reading, request.recipe.linear, rng)


def _event_rows(
    request: Request, steps: Steps, moments: Moments, codes: np.ndarray, linear: Linear, covariates: np.ndarray
) -> LossRows:
    kernels, habits = linear.reading.kernels, linear.shares.habits(steps, codes)

    def logs(part: slice) -> np.ndarray:
        return linear.shares.logs(habits[moments.steps[part]], steps.counts_at(moments[part], kernels))

    columns = {
        "linear": tabulated(len(codes), logs, torch.float16, request.device),
        "waits": torch.from_numpy(kernels.describe(moments.ages)).to(request.device),
        "covariates": torch.tensor(covariates, dtype=torch.float16, device=request.device).contiguous(),
        "codes": torch.from_numpy(codes).long().to(request.device),
    }
    return LossRows(moments.steps, columns)
