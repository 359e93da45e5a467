"""Origins and spans as users write them, in seconds on the clock of a fit's events."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

import numpy as np

from hawkesdl.config.overrides import Overrides, dotted, flag_changes, parse_overrides
from hawkesdl.config.tree import Config
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.reading.feed_clock import FeedClock
from hawkesdl.workflows.fits.fitted import Fit
from hawkesdl.workflows.fits.scoring import scoring_config

Times = Sequence[float | str] | np.ndarray | float | str | date | timedelta

_FLAGS = {"forecast.at": "--at", "forecast.horizons": "--horizon", "forecast.every": "--every"}


def config_on_clock(fitted: Fit, overrides: Overrides, **flags: Any) -> Config:
    """The settings for running a fit forward. Times are read alike, whether they come by a flag or by `--set`."""
    changes = parse_overrides(overrides)
    if isinstance(changes.get("forecast"), dict):
        changes |= dict(dotted(changes.pop("forecast"), "forecast."))
    changes |= flag_changes(flags)
    written = {key: changes.pop(key) for key in _FLAGS if changes.get(key) is not None}
    config = scoring_config(fitted).changed(changes)
    clock = replace(fitted, config=config).feed_clock
    return config.changed({key: _seconds(key, given, clock) for key, given in written.items()})


def _seconds(key: str, given: Any, clock: FeedClock) -> Any:
    try:
        if key == "forecast.every":
            return clock.span(given)
        if key == "forecast.horizons":
            return [clock.span(span) for span in _each(given)]
        return clock.read_all(_each(given))
    except DataError as error:
        raise ConfigError(f"{_FLAGS[key]}: {error}") from None


def _each(given: Any) -> list[Any]:
    if isinstance(given, str):
        return given.split(",")
    return list(given) if isinstance(given, list | tuple) else list(np.ravel(given))
