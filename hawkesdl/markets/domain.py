"""The domains of market data. Events are known as such by their facts, never by a column."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.classes import Classes, Label
from hawkesdl.events.reading.feed_clock import FeedClock
from hawkesdl.events.table import SOURCES, EventTable
from hawkesdl.markets.covariates import CAPPED_SPREAD, PAPER_COVARIATES, TIME_OF_DAY, mirror_image, with_time_of_day
from hawkesdl.markets.figure7 import figure_7
from hawkesdl.markets.likeness import check_alike, differences, pooled_settings, telling_settings
from hawkesdl.markets.settings import IngestSettings
from hawkesdl.markets.top import names as top
from hawkesdl.markets.top import realism
from hawkesdl.models.breakdown import Breakdown
from hawkesdl.models.domain import ClosedLoop, Domain, Facts, Table
from hawkesdl.models.joint import JointModel

if TYPE_CHECKING:
    from hawkesdl.models.forward.stream import Stream

KIND = "market orders"
SIDES = {0: "Sell", 1: "Buy"}
# By `ingest.mark`: what marks 0 and 1 are called, and what an order of mark 1 does.
MARKS = {
    "empties_queue": ("queue remains", "queue emptied", "is large enough to empty the best queue"),
    "price_change": ("price unchanged", "price changed", "is followed by a change of the mid-price"),
}
SEPARATION = 0.001  # seconds, within which an order is often a piece of the one before
INFERRED_SIDES = (
    "Sides were inferred. The tick rule ties a side to the last sign, which makes it look easier to predict."
)
AT_ARRIVAL = (
    "Covariates are read at the order's arrival, so these scores are not those of a forecast made any earlier. "
    "An order that closely follows another is often a piece of it, and easy to predict."
)
_PRICES = {
    "horizon": "Horizon (s)",
    "p_up": "Up",
    "expected_change": "Mean change",
    "change_q05": "5%",
    "change_q95": "95%",
    "p_fill_bid": "Bid filled",
    "p_fill_ask": "Ask filled",
}


def domain_of(facts: Facts) -> Domain:
    if facts.get("kind") == KIND:
        return OrdersDomain(facts)
    if facts.get("kind") == top.KIND:
        return BookDomain(facts)
    return MarketDomain(facts) if "sides_inferred" in facts else Domain(facts)


def domain_of_result(metrics: Facts) -> Domain:
    """As far as the flags among its metrics tell. They do not tell a book from other events."""
    facts = {**metrics, "settings": {"mark": metrics["mark"]} if "mark" in metrics else {}}
    return OrdersDomain(facts) if metrics.get("market_orders") else MarketDomain(facts)


def declared(events: EventTable, settings: IngestSettings) -> EventTable:
    """A table that the user says holds market orders."""
    if not all(
        str(side) in ("0", "1") and str(mark) in ("0", "1", "None") for side, mark in Classes.of(events.frame).pairs
    ):
        raise DataError("With `domain: markets`, the type is 0 for a sell and 1 for a buy, and the mark is 0 or 1.")
    stated = {"kind": KIND, "spread_cap": settings.spread_cap, "settings": telling_settings(settings)}
    if "time_origin" not in events.facts:  # as in an ingest, a feed's times are then seconds since midnight
        stated |= {"time_unit": "s", "time_format": None}
    observed = events.observed.model_copy(update={"late_marks": settings.mark == "price_change"})
    return replace(events, facts=events.facts | stated, observed=observed)


class MarketDomain(Domain):
    """What holds of all market data, even where they are pooled with other events."""

    events_move_covariates = True

    def differences(self, facts: Facts) -> list[str]:
        return differences(facts, self.facts)

    def check_alike(self, facts: Facts, name: str = "The data", reference: str = "the model's orders") -> None:
        check_alike(facts, self.facts, name, reference)

    def flags(self) -> dict[str, Any]:
        flags = super().flags() | {"sides_inferred": bool(self.facts.get("sides_inferred"))}
        settings = self.facts.get("settings", {})
        return flags | {"mark": settings["mark"]} if "mark" in settings else flags

    def warnings(self) -> list[str]:
        found = [INFERRED_SIDES] if self.facts.get("sides_inferred") else []
        if other := self.facts.get("other_settings"):
            found.append(f"These orders were ingested differently from the model's: {'; '.join(other)}.")
        return found

    def qualified(self, label: str) -> str:
        return f"{label}, inferred sides" if self.facts.get("sides_inferred") else label

    def outlook_tables(self, tables: Mapping[str, pd.DataFrame]) -> list[tuple[str, pd.DataFrame, str]]:
        if "prices" not in tables:
            return []
        caption = (
            "Up: the chance that the mid-price's next move is upward, whenever it comes. Then its change over the "
            "horizon, and the chance that a small order at the back of each best queue is filled by then."
        )
        return [("The book ahead", tables["prices"][["window", "origin", *_PRICES]].rename(columns=_PRICES), caption)]


class FeedDomain(MarketDomain):
    """Events that follow from a feed of quotes and trades, which a stream can take raw."""

    @property
    def instrument(self) -> str | None:
        return self.facts.get("symbol")

    def pooled_facts(self, sources: Sequence[Facts]) -> dict[str, Any]:
        inferred = any(facts.get("sides_inferred") for facts in sources)
        return super().pooled_facts(sources) | {"sides_inferred": inferred} | pooled_settings(sources)

    def title(self) -> str:
        return self.facts["kind"].capitalize() + (f": {self.instrument}" if self.instrument else "")


class OrdersDomain(FeedDomain):
    can_be_recut = True
    word_for_type = "side"
    caveat = AT_ARRIVAL

    def takes_further_states(self) -> bool:
        """True of an ingest, as its windows are days."""
        return "format" in self.facts

    def stream(self, joint: JointModel, identity: str, clock: FeedClock) -> "Stream":
        from hawkesdl.markets.live.stream import MarketStream  # numba is slow to load

        return MarketStream(joint, identity, clock, self.facts)

    def with_derived(self, rows: pd.DataFrame, wanted: Collection[str]) -> pd.DataFrame:
        return with_time_of_day(rows, wanted)

    def listed_for_training(self, events: Table, cut: int) -> Table:
        """A holdout may leave one day of several, whose drift would pass for an effect of the time of day."""
        if cut == len(events) or TIME_OF_DAY not in (events.type_covariates or ()):
            return events
        if len(np.unique(events.window_positions()[:cut])) > len(self.facts.get(SOURCES, [None])):
            return events
        of_types, of_marks = (
            tuple(name for name in names or () if name != TIME_OF_DAY)
            for names in (events.type_covariates, events.mark_covariates)
        )
        return replace(events, type_covariates=of_types, mark_covariates=of_marks)

    def first_history_lag(self, events: EventTable) -> int:
        """`last_sign` already gives the latest type."""
        return 2 if "last_sign" in events.frame else 1

    def mirror_image(self, events: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame | None:
        """Only of an ingest, as a user's own columns may have the same names and another meaning."""
        return mirror_image(events, columns) if "format" in self.facts else None

    def reference_covariates(self, events: EventTable, chosen: Collection[str]) -> tuple[str, tuple[str, ...]] | None:
        if not set(PAPER_COVARIATES) <= set(chosen):
            return None
        return "paper", (*PAPER_COVARIATES[:2], CAPPED_SPREAD if CAPPED_SPREAD in events.frame else "spread")

    def signed_sums(self, types: Collection[Label]) -> dict[str, list[int]]:
        return {"signed flow": [1 if str(side) == "1" else -1 for side in types]}

    def separation(self) -> float:
        return SEPARATION

    def flags(self) -> dict[str, Any]:
        return super().flags() | {"market_orders": True}

    def class_names(self) -> dict[tuple[int, int | None], str]:
        effects = {None: ""} | {mark: f", {self._marks[mark]}" for mark in (0, 1)}
        return {(side, mark): name + effect for side, name in SIDES.items() for mark, effect in effects.items()}

    def breakdowns(self) -> list[Breakdown]:
        return [figure_7(self.class_names(), self._marks[2])]

    @property
    def _marks(self) -> tuple[str, str, str]:
        return MARKS[self.flags().get("mark", "empties_queue")]


class BookDomain(FeedDomain):
    """Every event at the best quotes."""

    def further_tables(self, events: EventTable) -> dict[str, pd.DataFrame]:
        return {"book": top.best_quotes(events)}

    def check_can_continue(self, facts: Facts) -> None:
        """A fit moves prices by its own tick, so it cannot go on from a book that has another."""
        given, fitted = facts.get("tick_size"), self.facts.get("tick_size")
        if given and fitted and given != fitted:
            raise DataError(
                f"These events have a tick size of {given:g}, and the fit's have one of {fitted:g}. Fit these events."
            )

    def stream(self, joint: JointModel, identity: str, clock: FeedClock) -> "Stream":
        from hawkesdl.markets.live.book_stream import BookStream  # numba is slow to load

        return BookStream(joint, identity, clock, self.facts)

    def closed_loop(self) -> ClosedLoop:
        from hawkesdl.markets.top.closed_loop import BookLoop  # numba is slow to load

        return BookLoop()

    def traits(self, events: EventTable) -> pd.DataFrame:
        return realism.traits(events)

    def writer(self, format: str) -> Callable[[EventTable, Path], object]:
        from hawkesdl.markets.top.lobster_pairs import write_lobster

        return write_lobster if format == "lobster" else super().writer(format)

    def compared_traits(self, training: pd.DataFrame, events: EventTable) -> tuple[pd.DataFrame, pd.DataFrame, str]:
        both = realism.side_by_side(training, self.traits(events))
        distances = pd.DataFrame(realism.distances(both).items(), columns=["Trait", "Distance"])
        return both, distances, realism.ABOUT_DISTANCES
