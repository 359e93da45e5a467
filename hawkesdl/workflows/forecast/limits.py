"""Refuse a forecast that would take too long or too much memory, before any of it is drawn."""

from hawkesdl.errors import ConfigError
from hawkesdl.workflows.forecast.drawing import MAX_HELD, Drawing

MAX_DRAWN = 1e10  # events, at the training rate
MAX_ROWS = 20_000_000


def check_size(drawing: Drawing, origins: int) -> None:
    dynamics, remedy = drawing.dynamics, "Ask for fewer origins or --paths, or a shorter --horizon."
    events = origins * drawing.paths * (1 + dynamics.rate * drawing.horizons[-1])
    dynamics.check_events(events, dynamics.most_kept_events if drawing.keep else MAX_DRAWN, remedy)
    if (held := drawing.paths * drawing.values_per_path) > MAX_HELD:
        raise ConfigError(
            f"The paths from one origin would take {8e-9 * held:.3g} GB of memory; the limit is {8e-9 * MAX_HELD:.3g} "
            f"GB. Ask for at most {MAX_HELD // drawing.values_per_path:,} --paths, or fewer horizons or next events."
        )
    types = len(dynamics.stepper.reads.classes.types)
    if (rows := origins * (len(drawing.horizons) * types + drawing.ranks)) > MAX_ROWS:
        raise ConfigError(
            f"The forecast's tables would have {rows:,} rows; the limit is {MAX_ROWS:,}. Ask for fewer origins, "
            "horizons or next events."
        )
