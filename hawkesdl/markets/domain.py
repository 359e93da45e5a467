"""What the commands say and draw differently for market orders. They are known by their facts, never by a column."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.classes import Classes, Label
from hawkesdl.events.table import EventTable
from hawkesdl.markets.covariates import CAPPED_SPREAD, capped
from hawkesdl.markets.settings import IngestSettings
from hawkesdl.models.breakdown import Breakdown

Facts = Mapping[str, Any]

KIND = "market orders"
PAPER_COVARIATES = ("imbalance", "last_sign", "spread")
SIDES = {"0": "Sell", "1": "Buy"}
EFFECTS = {"0": ", price unchanged", "1": ", price changed", "None": ""}
SPREAD_GROUPS = 3
INFERRED_SIDES = "Sides were inferred. The tick rule ties a side to the last sign, which flatters its prediction."


def flags(*facts: Facts) -> dict[str, bool]:
    """What a result carries in its metrics, given the facts of all the data behind it."""
    return {
        "market_orders": any(own.get("kind") == KIND for own in facts),
        "sides_inferred": any(own.get("sides_inferred") for own in facts),
    }


def warnings(metrics: Facts) -> list[str]:
    return [INFERRED_SIDES] if metrics.get("sides_inferred") else []


def qualified(label: str, metrics: Facts) -> str:
    """A figure's label, which must carry the warning too."""
    return f"{label}, inferred sides" if metrics.get("sides_inferred") else label


def board_columns(metrics: Facts) -> dict[str, bool]:
    """What a leaderboard repeats in each row, as it is often read apart from its run."""
    return {"sides_inferred": metrics["sides_inferred"]}


def word_for_type(metrics: Facts) -> str:
    return "side" if metrics.get("market_orders") else "type"


def title(facts: Facts) -> str | None:
    if facts.get("kind") != KIND:
        return None
    return f"Market orders: {facts['symbol']}" if facts.get("symbol") else "Market orders"


def can_be_recut(facts: Facts) -> bool:
    """Other settings of `ingest` cut the same fills into other orders."""
    return facts.get("kind") == KIND


def class_name(side: Label, mark: Label | None) -> str:
    return SIDES[str(side)] + EFFECTS[str(mark)]


def declared(events: EventTable, settings: IngestSettings) -> EventTable:
    """A table that the user says holds market orders."""
    labelled = all(str(side) in SIDES and str(mark) in EFFECTS for side, mark in Classes.of(events.frame).pairs)
    if not labelled:
        raise DataError("With `domain: markets`, the type is 0 for a sell and 1 for a buy, and the mark is 0 or 1.")
    return replace(events, facts=events.facts | {"kind": KIND, "spread_cap": settings.spread_cap})


def with_derived(rows: pd.DataFrame, wanted: Collection[str], facts: Facts) -> pd.DataFrame:
    """`rows` with the column that `ingest` derives from `spread`, if it is `wanted` and they have only that."""
    if CAPPED_SPREAD not in wanted or CAPPED_SPREAD in rows or not _numeric(rows, "spread"):
        return rows
    return rows.assign(**{CAPPED_SPREAD: capped(rows["spread"].to_numpy(), facts.get("spread_cap"))})


def first_history_lag(events: EventTable) -> int:
    """Of the recent types that history adds. `last_sign` already gives the latest."""
    return 2 if "last_sign" in events.frame and events.frame["type"].nunique() <= 2 else 1


def reference_covariates(events: EventTable, chosen: Collection[str]) -> tuple[str, tuple[str, ...]] | None:
    """The name and columns of the smaller set that `compare` sets beside the `chosen` covariates."""
    if events.facts.get("kind") != KIND or not set(PAPER_COVARIATES) <= set(chosen):
        return None
    return "paper", (*PAPER_COVARIATES[:2], CAPPED_SPREAD if CAPPED_SPREAD in events.frame else "spread")


def breakdowns(metrics: Facts) -> list[Breakdown]:
    return [FIGURE_7] if metrics["market_orders"] else []


def _numeric(rows: pd.DataFrame, name: str) -> bool:
    return name in rows and rows[name].dtype.kind in "iuf"


def _figure_7_groups(rows: pd.DataFrame) -> pd.DataFrame:
    if not all(_numeric(rows, name) for name in PAPER_COVARIATES):
        return pd.DataFrame(columns=PAPER_COVARIATES)
    table = rows[list(PAPER_COVARIATES)].dropna()
    table = table[table["last_sign"].isin([-1, 1])].astype({"last_sign": int})
    spread = table["spread"].to_numpy(float)
    groups = _spread_groups(spread)
    labels = [_spread_label(spread[groups == group]) for group in np.unique(groups)]
    return table.assign(spread=pd.Categorical.from_codes(groups, labels))


def _spread_groups(spread: np.ndarray) -> np.ndarray:
    """Narrow, middle and wide spreads, as equal in number as ties allow: 1, 2 and 3 ticks where it is capped at 3."""
    groups = np.zeros(len(spread), int)
    for group in range(SPREAD_GROUPS - 1):
        rest = spread[groups == group]
        values = np.unique(rest)
        if len(values) < 2:
            break
        remaining = SPREAD_GROUPS - group
        highest = values[max(len(values) - remaining, 0)]  # leaves a value for each later group
        groups[spread > min(np.quantile(rest, 1 / remaining, method="lower"), highest)] = group + 1
    return groups


def _spread_label(spreads: np.ndarray) -> str:
    low, high = spreads.min(), spreads.max()
    return f"{low:g} to {high:g} ticks" if low < high else f"{low:g} tick{'s' * int(low != 1)}"


FIGURE_7 = Breakdown(
    name="figure7_order_flow",
    title="Market orders",
    caption="The paper's Figure 7: the next order's class by imbalance, last sign and spread. Type 0 is a sell and "
    "type 1 a buy. Mark 1 is an order that changes the price.",
    along="imbalance",
    panel="last_sign",
    curve="spread",
    panel_titles={-1: "after a sell", 1: "after a buy"},
    class_name=class_name,
    groups=_figure_7_groups,
)
BREAKDOWNS = {FIGURE_7.name: FIGURE_7}
