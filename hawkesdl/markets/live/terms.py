"""How to read a live feed, which by default is as the training files were read, and which fits can take one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from hawkesdl.errors import ConfigError
from hawkesdl.events.history import HISTORY_PREFIX
from hawkesdl.markets.likeness import UNLIKE, settings_of
from hawkesdl.markets.live.messages import finite
from hawkesdl.markets.settings import DAY, span_of
from hawkesdl.markets.sources import VENDORS
from hawkesdl.markets.top import names as top
from hawkesdl.models.forward.columns import Column

OUTCOMES = ("outcome_size", "outcome_price")


class FeedTerms(NamedTuple):
    """Times are seconds. sequenced: the order of the messages tells which quote each fill met, so no `lag` applies."""

    sequenced: bool
    opens: float
    closes: float
    lag: float
    lot_size: float

    @classmethod
    def of(cls, facts: Mapping[str, Any]) -> Self:
        settings, vendor = settings_of(facts), VENDORS[facts.get("format", "custom")]
        opens, closes = span_of(settings.hours or vendor.hours)
        lot_size = settings.lot_size if vendor.round_lots else None
        return cls(vendor.sequenced, opens, closes, settings.columns.quotes.lag, lot_size or 1)

    @property
    def last_time(self) -> float:
        """Where the trading day ends. A session that crosses midnight ends at its close."""
        return self.closes if self.opens < 0 else max(self.closes, DAY)

    def changed(self, sequenced: bool | None, hours: str | None, lag: float | None, lot_size: float | None) -> Self:
        """What is None stays as it is."""
        try:
            opens, closes = (self.opens, self.closes) if hours is None else span_of(str(hours))
        except ValueError as error:
            raise ConfigError(f"hours is {hours!r}, but {error}.") from None
        lag = self.lag if lag is None else finite("lag", lag)
        if not 0 <= lag < DAY:
            raise ConfigError(f"lag is {lag:g}, but it is the seconds by which quotes come sooner than trades.")
        lot_size = self.lot_size if lot_size is None else finite("lot_size", lot_size)
        if lot_size <= 0:
            raise ConfigError(f"lot_size is {lot_size:g}, but it must be positive.")
        return type(self)(self.sequenced if sequenced is None else bool(sequenced), opens, closes, lag, lot_size)


def why_not_raw(facts: Mapping[str, Any], joined: Sequence[str], outcomes: Sequence[Column]) -> str | None:
    """What keeps a fit from taking raw messages, such as an `ingest.formulas` entry that reads a history covariate."""
    if facts.get(UNLIKE):
        return f"This model's sources differ in ingest.{facts[UNLIKE][0]}"
    of_book = facts.get("kind") == top.KIND
    if of_book and "tick_size" not in facts:
        return "This model's books differ in their tick size"
    computed = top.OUTCOMES if of_book else OUTCOMES
    needed = [name for name in joined if name.startswith(HISTORY_PREFIX)]
    needed += [column.name for column in outcomes if not (column.name in computed or column.optional)]
    return f"This model reads {needed[0]!r}, which a stream cannot compute" if needed else None
