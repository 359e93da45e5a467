"""`market`: a fit of book events as a market to trade in."""

from pathlib import Path

import numpy as np

from hawkesdl.config.tree import load_config
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.markets.top.market import Market
from hawkesdl.runs.store import Run
from hawkesdl.seeds import stream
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
) -> Market:
    """A market that goes on from the last window of `data`, or of the fit's own events: at its end, or `at` a time."""
    fitted = choose_fit(fit)
    dynamics, config = Dynamics.of(fitted), load_config(scoring_config(fitted), paths=max(paths, 2), seed=seed)
    if not dynamics.loop:
        raise ConfigError("A market needs a fit of the events of `ingest --events book`.")
    if paths < 1:
        raise ConfigError(f"paths is {paths}, but a market needs at least one.")
    dynamics.warn_if_explosive()
    past = observations(observed_tables(fitted, config, data, None), dynamics)[-1]
    time = float(past.end if at is None else at)
    if not (past.seen(time) and time <= past.end):
        raise DataError(
            f"at is {time:.10g}, but the book is known only from {past.first_time:.10g} to {past.end:.10g} s."
        )
    state, rng = next(past.replayed(dynamics.stepper, np.array([time]))), stream(config.seed, "data", "market")
    chances = next(past.level_chances(np.array([time])))
    sampler = dynamics.sampler(dynamics.law, state, past.present(time), past.clock(time), paths, rng, chances=chances)
    return Market(sampler, fitted.origin["facts"])
