"""What the commands say and draw differently for market orders. They are known by their facts, never by a column."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.classes import Classes
from hawkesdl.events.reading.feed_clock import FeedClock
from hawkesdl.events.table import EventTable
from hawkesdl.markets.covariates import CAPPED_SPREAD, PAPER_COVARIATES, TIME_OF_DAY, capped, hours_of
from hawkesdl.markets.figure7 import figure_7
from hawkesdl.markets.likeness import check_alike as check_alike
from hawkesdl.markets.likeness import differences as differences
from hawkesdl.markets.likeness import pooled_settings, telling_settings
from hawkesdl.markets.own_covariates import FurtherStates as FurtherStates
from hawkesdl.markets.own_covariates import with_further_states as with_further_states
from hawkesdl.markets.settings import IngestSettings
from hawkesdl.markets.top import names as top
from hawkesdl.markets.top import realism as realism
from hawkesdl.models.breakdown import Breakdown
from hawkesdl.models.forward.interface import Law, Stepper
from hawkesdl.models.interface import FittedModel

if TYPE_CHECKING:
    from hawkesdl.markets.top.loop import BookLaw as BookLaw
    from hawkesdl.markets.top.outlook import Outlook as Outlook
    from hawkesdl.models.forward.stream import Stream

Facts = Mapping[str, Any]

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


def flags(*facts: Facts) -> dict[str, Any]:
    """What a result carries in its metrics, given the facts of all the data behind it."""
    marks = [own["settings"]["mark"] for own in facts if "mark" in own.get("settings", ())]
    return {
        "market_orders": any(own.get("kind") == KIND for own in facts),
        "sides_inferred": any(own.get("sides_inferred") for own in facts),
    } | ({"mark": marks[0]} if marks else {})


def pooled_facts(facts: list[Facts]) -> dict[str, Any]:
    """Those of pooled events that do not need all the sources to agree."""
    if facts[0].get("kind") != KIND:
        return {}
    return {"sides_inferred": flags(*facts)["sides_inferred"]} | pooled_settings(facts)


def warnings(metrics: Facts) -> list[str]:
    found = [INFERRED_SIDES] if metrics.get("sides_inferred") else []
    if other := metrics.get("other_settings"):
        found.append(f"These orders were ingested differently from the model's: {'; '.join(other)}.")
    return found


def caveat(metrics: Facts) -> str:
    return AT_ARRIVAL if metrics.get("market_orders") else ""


def separation(metrics: Facts) -> float | None:
    return SEPARATION if metrics.get("market_orders") else None


def qualified(label: str, metrics: Facts) -> str:
    """A figure's label, which must carry the warning too."""
    return f"{label}, inferred sides" if metrics.get("sides_inferred") else label


def board_columns(metrics: Facts) -> dict[str, bool]:
    """What a leaderboard repeats in each row, as it is often read apart from its run."""
    return {"sides_inferred": metrics["sides_inferred"]}


def word_for_type(metrics: Facts) -> str:
    return "side" if metrics.get("market_orders") else "type"


def title(facts: Facts) -> str | None:
    if facts.get("kind") not in (KIND, top.KIND):
        return None
    return facts["kind"].capitalize() + (f": {facts['symbol']}" if facts.get("symbol") else "")


def further_tables(events: EventTable) -> dict[str, pd.DataFrame]:
    """What a run holds beside these events, by the name of its file."""
    return {"book": top.best_quotes(events)} if closes_loop(events.facts) else {}


def closes_loop(facts: Facts) -> bool:
    """Events at the best quotes change the book, which then gives the covariates."""
    return facts.get("kind") == top.KIND


def classical_covariates(facts: Facts) -> tuple[str, ...]:
    """Those of the queue-reactive model, for a book."""
    return top.QUEUE_REACTIVE if closes_loop(facts) else ()


def check_same_book(facts: Facts, reference: Facts) -> None:
    """A fit moves prices by its own tick, so it cannot go on from a book that has another."""
    own, fitted = facts.get("tick_size"), reference.get("tick_size")
    if closes_loop(reference) and own and fitted and own != fitted:
        raise DataError(
            f"These events have a tick size of {own:g}, and the fit's have one of {fitted:g}. Fit these events."
        )


def stream_of(model: FittedModel, identity: str, clock: FeedClock, facts: Facts) -> "Stream":
    """That of a market also takes raw quotes and trades."""
    from hawkesdl.models.forward.stream import Stream  # numba is slow to load

    if facts.get("kind") not in (KIND, top.KIND):
        return Stream(model, identity, clock)
    from hawkesdl.markets.live.stream import MarketStream

    return MarketStream(model, identity, clock, facts)


def in_loop(stepper: Stepper) -> Stepper:
    from hawkesdl.markets.top.loop import BookStepper  # numba is slow to load

    return BookStepper(stepper)


def law_of(training: EventTable, stepper: Stepper) -> "BookLaw":
    from hawkesdl.markets.top.loop import BookLaw

    return BookLaw.of(training, stepper)


def outlook_of(law: Law, horizons: np.ndarray) -> "Outlook":
    from hawkesdl.markets.top.outlook import Outlook

    return Outlook(cast("BookLaw", law), horizons)


def outlook_tables(tables: Mapping[str, pd.DataFrame]) -> list[tuple[str, pd.DataFrame, str]]:
    """What a forecast's page shows of an outlook: titles, tables with a `window` and an `origin`, and captions."""
    if "prices" not in tables:
        return []
    caption = (
        "Up: the chance that the mid-price's next move is upward, whenever it comes. Then its change over the "
        "horizon, and the chance that a small order at the back of each best queue is filled by then."
    )
    return [("The book ahead", tables["prices"][["window", "origin", *_PRICES]].rename(columns=_PRICES), caption)]


def traits(events: EventTable) -> pd.DataFrame | None:
    """Rows of `trait`, `at`, `label` and `value` that a simulation of such events should reproduce."""
    return realism.traits(events) if closes_loop(events.facts) else None


def writer_of(format: str, facts: Facts) -> Callable[[EventTable, Path], object]:
    """What writes such events into a folder, as a vendor's files."""
    if format != "lobster" or not closes_loop(facts):
        raise ConfigError("--format can only be lobster, and only with --from a fit of `ingest --events book`.")
    from hawkesdl.markets.top.lobster_pairs import write_lobster

    return write_lobster


def can_be_recut(facts: Facts) -> bool:
    """Other settings of `ingest` cut the same fills into other orders."""
    return facts.get("kind") == KIND


def instrument(facts: Facts) -> str | None:
    return facts.get("symbol") if facts.get("kind") in (KIND, top.KIND) else None


def takes_further_states(facts: Facts) -> bool:
    """True of an ingest, as its windows are days."""
    return facts.get("kind") == KIND and "format" in facts


def signed_sums(facts: Facts, types: Collection[object]) -> dict[str, list[int]]:
    """What a forecast gives beside the counts, as a weight for each type."""
    return {"signed flow": [1 if str(side) == "1" else -1 for side in types]} if facts.get("kind") == KIND else {}


def class_names(metrics: Facts) -> dict[tuple[int, int | None], str]:
    """By type and mark, and by type alone. There are none for other events than market orders."""
    if not metrics.get("market_orders"):
        return {}
    effects = {None: ""} | {mark: f", {_marks(metrics)[mark]}" for mark in (0, 1)}
    return {(side, mark): name + effect for side, name in SIDES.items() for mark, effect in effects.items()}


def _marks(metrics: Facts) -> tuple[str, str, str]:
    return MARKS[metrics.get("mark", "empties_queue")]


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


def with_derived(rows: pd.DataFrame, wanted: Collection[str], facts: Facts) -> pd.DataFrame:
    """`rows` with the `wanted` columns that they lack, and that `ingest` derives from their spread or their time."""
    if CAPPED_SPREAD in wanted and CAPPED_SPREAD not in rows and _numeric(rows, "spread"):
        rows = rows.assign(**{CAPPED_SPREAD: capped(rows["spread"].to_numpy(), facts.get("spread_cap"))})
    if TIME_OF_DAY in wanted and TIME_OF_DAY not in rows and facts.get("kind") == KIND and _numeric(rows, "time"):
        rows = rows.assign(**{TIME_OF_DAY: hours_of(rows["time"])})
    return rows


def first_history_lag(events: EventTable) -> int:
    """Of the recent types that history adds. `last_sign` already gives the latest."""
    return 2 if events.facts.get("kind") == KIND and "last_sign" in events.frame else 1


def reference_covariates(events: EventTable, chosen: Collection[str]) -> tuple[str, tuple[str, ...]] | None:
    """The name and columns of the smaller set that `compare` sets beside the `chosen` covariates."""
    if events.facts.get("kind") != KIND or not set(PAPER_COVARIATES) <= set(chosen):
        return None
    return "paper", (*PAPER_COVARIATES[:2], CAPPED_SPREAD if CAPPED_SPREAD in events.frame else "spread")


def breakdowns(metrics: Facts) -> list[Breakdown]:
    return [figure_7(class_names(metrics), _marks(metrics)[2])] if metrics.get("market_orders") else []


def _numeric(rows: pd.DataFrame, name: str) -> bool:
    return name in rows and rows[name].dtype.kind in "iuf"
