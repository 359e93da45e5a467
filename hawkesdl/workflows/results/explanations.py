"""What `explain` returns, and its page, whose sections a fit's page shares."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from hawkesdl.events.split import HeldOut
from hawkesdl.reporting.blocks import Block, Folded, Headline, Page, Picture, Section, drawing, grid
from hawkesdl.scores.explanation.importance import RELATED
from hawkesdl.scores.explanation.tables import BY_LAG, EFFECTS, IMPORTANCE, INFLUENCE
from hawkesdl.wording import cell, time_unit
from hawkesdl.workflows.fits.explaining import explain_fit
from hawkesdl.workflows.fits.fitted import Fit
from hawkesdl.workflows.results.provenance import source_name
from hawkesdl.workflows.results.result import Result

_MOST_SHOWN, _MOST_EFFECTS, _MOST_PANELS = 16, 24, 12


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Result):
    """What `explain` returns. Each table has `estimate`, `lower` and `upper`, at 95%."""

    @classmethod
    def of(cls, fitted: Fit, parts: list[HeldOut], held_out: HeldOut | None, seed: int) -> Self:
        found = explain_fit(fitted, parts, held_out, seed)
        return cls(found.metrics, found.tables)

    @property
    def influence(self) -> pd.DataFrame:
        """The events of each `target` that one event of each `source` adds directly, and for how long."""
        return self.tables[INFLUENCE]

    @property
    def effects(self) -> pd.DataFrame:
        """The change in the log rate or log ratio of each `target`, at each `value` of each `covariate`."""
        return self.tables[EFFECTS]

    @property
    def importance(self) -> pd.DataFrame:
        """The held-out nats per event that each `covariate` is worth."""
        return self.tables[IMPORTANCE]

    def describe(self) -> Page:
        metrics = self.metrics
        fit = source_name(self.run.record | {"inputs": ()}) if self.run else ""
        return Page(
            f"Explanation: {metrics['method']} {metrics['learner']}",
            f"The fit{fit}, on {metrics['events']:,} events, with errors by {metrics['errors_by']}.",
            [
                Headline("Events", f"{metrics['events']:,}"),
                Headline("Held-out events", f"{metrics['held_out_events']:,}"),
            ],
            [
                Section("Which covariates matter", self._importance_blocks()),
                Section("How they matter", self._effect_blocks()),
                Section("How events influence one another", self._influence_blocks()),
            ],
            self.domain.warnings(),
        )

    def _importance_blocks(self) -> list[Block]:
        table = self.importance
        if table.empty:
            return []
        if not self.metrics["held_out_events"]:
            return ["Importance needs held-out events. Fit again with --holdout 0.2, or give others with --data."]
        caption = f"What the model loses on {self.metrics['held_out_events']:,} held-out events without each covariate."
        shown = pd.DataFrame(
            {"covariate": table["covariate"], "nats per event": table["estimate"].map("{:.4f}".format)}
        )
        shown["95% interval"] = _intervals(table, 4)
        if (related := table["group"].duplicated(keep=False)).any():
            shown["group"] = table["group"].where(related, "")
            shown["together"] = table["group_estimate"].map("{:.4f}".format).where(related, "")
            caption += (
                f" A group has rank correlations of about {RELATED} or more, so its members cover for one another."
            )
        picture = Picture(IMPORTANCE, drawing("explanations.importance_figure", table), "", table)
        return [picture, *_shortened(shown, _MOST_SHOWN, caption, "most important")]

    def _effect_blocks(self) -> list[Block]:
        if self.effects.empty:
            return []
        ranks = {name: rank for rank, name in enumerate(self.importance["covariate"])}
        table = self._named(self.effects).sort_values("covariate", key=lambda names: names.map(ranks), kind="stable")
        table["target"] = table["target"].where(table["against"] == "", table["target"] + " / " + table["against"])
        estimated = table[table["estimate"].notna() & (table["value"] != table["reference"])]["covariate"].unique()
        drawn = table[table["covariate"].isin(estimated[:_MOST_PANELS])]
        picture = Picture(
            EFFECTS, drawing("explanations.effects_figure", drawn, self.metrics["of_rates"]), "", self.effects
        )

        # Of a number, the lowest and the highest value tell most.
        table = table[table["value"] != table["reference"]]
        undetermined = table["estimate"].isna().groupby(table["covariate"]).transform("all")
        left_out, table = table.loc[undetermined, "covariate"].unique().tolist(), table[~undetermined]
        curves = table.groupby(["covariate", "target"], sort=False)
        numeric = pd.to_numeric(table["value"], errors="coerce").notna().groupby(table["covariate"]).transform("all")
        table = table[~numeric | (curves.cumcount() == 0) | (curves.cumcount(ascending=False) == 0)]
        shown = table[["covariate", "value", "reference", "target"]].assign(effect=table["estimate"].map(_number))
        shown["95% interval"] = _intervals(table, 3)
        if shown["target"].nunique() == 1 and self.metrics["of_rates"]:
            shown = shown.drop(columns="target")
        what = "rate" if self.metrics["of_rates"] else "ratio"
        caption = f"The change in the log {what} from the reference to the value, adjusted for the other covariates."
        if left_out:
            caption += f" Not estimable: {cell(left_out)}."
        if self.effects["estimate"].isna().any():
            caption += " An effect is not estimable if its level has no events, or if other covariates determine it."
        return [picture, *_shortened(shown, _MOST_EFFECTS, caption, "first")] if len(shown) else [caption]

    def _influence_blocks(self) -> list[Block]:
        table = self._named(self.influence).dropna(subset="estimate")
        if table.empty:
            return []
        caption = "The events of the target that one event of the source adds directly."
        if not self.metrics["of_rates"]:
            caption += " A ratio fit takes the times as given, so what one type gains, the others lose."
        pictures: list[Block] = []
        if len(table) > 1:
            pictures.append(Picture(INFLUENCE, drawing("excitation.influence_figure", table), "", self.influence))
        by_lag = self.tables[BY_LAG]
        pictures.append(Picture(BY_LAG, drawing("excitation.lags_figure", self._named(by_lag)), "", by_lag))
        table = table.sort_values("p_value", kind="stable") if len(table) > _MOST_SHOWN else table
        shown = table[["source", "target"]].assign(influence=table["estimate"].map(_number))
        shown["95% interval"] = _intervals(table, 3)
        shown["half within"], shown["90% within"] = table["median_lag"].map(_lag), table["duration"].map(_lag)
        return [*pictures, *_shortened(shown, _MOST_SHOWN, caption, "clearest")]

    def _named(self, table: pd.DataFrame) -> pd.DataFrame:
        """With the field's own names for the classes, if it has any."""
        pairs = self.domain.class_names().items()
        names = {str(label) if mark is None else f"{label}_{mark}": name for (label, mark), name in pairs}
        columns = table.columns.intersection(["source", "target", "against"])
        return table.assign(**{column: table[column].map(lambda name: names.get(name, name)) for column in columns})


def _shortened(table: pd.DataFrame, most: int, caption: str, which: str) -> list[Block]:
    if len(table) <= most:
        return [grid(table, caption)]
    return [
        grid(table.head(most), f"{caption} The {most} {which} of {len(table):,}."),
        Folded("More rows", grid(table)),
    ]


def _number(value: float) -> str:
    return "-" if np.isnan(value) else f"{value:.3f}"


def _intervals(table: pd.DataFrame, digits: int) -> list[str]:
    bounds = zip(table["lower"], table["upper"], strict=True)
    return [
        "not estimable" if np.isnan(lower) else f"{lower:.{digits}f} to {upper:.{digits}f}" for lower, upper in bounds
    ]


def _lag(seconds: float) -> str:
    if np.isnan(seconds):
        return "-"
    unit, size = time_unit(seconds)
    return f"{float(f'{seconds / size:.2g}'):g} {unit}"
