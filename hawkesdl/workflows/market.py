"""`market`: a fit of book events as a market to trade in."""

from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from hawkesdl.config.tree import load_config
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.markets.top.exchange import Terms
from hawkesdl.markets.top.impact import default_strength
from hawkesdl.markets.top.loop import BookLaw
from hawkesdl.markets.top.market import Market
from hawkesdl.runs.store import Run
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.fits.fitted import Fit, choose_fit
from hawkesdl.workflows.fits.scoring import scoring_config
from hawkesdl.workflows.forecasting.dynamics import Dynamics
from hawkesdl.workflows.forecasting.origins import observations, observed_tables


def market(
    fit: Fit | str | Path | Run | None = None,
    data: inputs.Data | None = None,
    *,
    at: float | None = None,
    paths: int = 1,
    seed: int | None = None,
    impact: float | None = None,
    latency: float = 0,
    maker_fee: float = 0,
    taker_fee: float = 0,
) -> Market:
    """A market that goes on from the last window of `data`, or of the fit's own events: at its end, or `at` a time.

    impact: by how much a trade of size 1 at first moves the price. By default, volume and volatility set it.
    latency: in seconds. The fees are shares of the value traded, and a negative one is a rebate.
    """
    for name, value in (("impact", impact or 0), ("latency", latency)):
        if not 0 <= value < np.inf:
            raise ConfigError(f"{name} is {value}, but it must be finite, and 0 or more.")
    for name, value in (("maker_fee", maker_fee), ("taker_fee", taker_fee)):
        if not abs(value) < 1:
            raise ConfigError(f"{name} is {value}, but it is a share of the value traded: 0.0001 for one basis point.")
    fitted = choose_fit(fit)
    dynamics = Dynamics.of(fitted, simulating=True)
    config = load_config(scoring_config(fitted), paths=max(paths, 2), seed=seed)
    if not dynamics.loop:
        raise ConfigError("A market needs a fit of the events of `ingest --events book`.")
    if paths < 1 or paths % 1:
        raise ConfigError(f"paths is {paths}, but a market needs a whole number, and at least one.")
    dynamics.warn_if_explosive()
    past = observations(observed_tables(fitted, config, data, None), dynamics)[-1]
    time = float(past.end if at is None else at)
    if not (past.seen(time) and time <= past.end):
        raise DataError(
            f"at is {time:.10g}, but the book is known only from {past.first_time:.10g} to {past.end:.10g} s."
        )
    law, state = cast(BookLaw, dynamics.law), next(past.replayed(dynamics.stepper, np.array([time])))
    chances = next(past.level_chances(np.array([time])))
    start = partial(dynamics.sampler, law, state, past.present(time), past.clock(time), int(paths), chances=chances)
    strength = default_strength(law.training) if impact is None else impact / law.tick
    terms = Terms(float(strength), float(maker_fee), float(taker_fee))
    return Market(start, config.seed, terms, float(latency), fitted.origin["facts"])
