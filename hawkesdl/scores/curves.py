"""The tables behind the paper's Figures 1-5: fitted and true functions along one covariate, at fixed others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from hawkesdl.events.history import with_history
from hawkesdl.models.interface import Model, covariates_of
from hawkesdl.scores.grid import DiscreteStates, fitted_and_true, learned_columns, span
from hawkesdl.scores.probabilities import Probabilities, class_label, first_classes

QUANTILES = (0.2, 0.4, 0.6, 0.8)
INTERVALS = 100
MAX_CURVES = 8
MAX_PANELS = 16

# From rows of covariates to the lower and upper bounds of the fitted probabilities, as (rows, classes).
Bounds = Callable[[pd.DataFrame], tuple[np.ndarray, np.ndarray]]


def curve_tables(
    model: Model,
    truth: Model,
    rows: pd.DataFrame,
    discrete_states: DiscreteStates,
    method: str,
    bounds: Bounds | None = None,
) -> dict[str, pd.DataFrame]:
    """The figures that apply to `method`, by file name. Each table has one row per point:

    `quantity` and `note` (the same throughout), `panel`, `panel_column`, `curve`, `covariate`, `value` (text where
    the covariate is discrete), `fitted` and `true`. With `bounds`, probabilities also have `lower` and `upper`.
    """
    slicer = _Slicer(model, truth, with_history(rows, model.history), discrete_states)
    classes = model.classes
    type_names = _to_vary(truth.type_covariates + model.type_covariates)
    mark_names = _to_vary(truth.mark_covariates + model.mark_covariates)
    joint_names = type_names if classes.marks is None else tuple(dict.fromkeys(type_names + mark_names))
    if not joint_names:
        return {}
    joint = slicer.slices(joint_names, 2)
    if method == "one-step":
        return {"figure1_log_ratios": _log_ratios(joint), "figure4_probabilities": _probabilities(joint, bounds)}
    tables = {}
    if type_names and len(classes.types) > 1:
        tables["figure2_type_log_ratios"] = _log_ratios(slicer.slices(type_names, 2, types_only=True))
    if mark_names and len(classes) > len(classes.types):
        tables["figure3_mark_log_ratios"] = _mark_log_ratios(slicer.slices(mark_names, 0))
    return tables | {"figure5_probabilities": _probabilities(joint, bounds)}


def _to_vary(names: tuple[str, ...]) -> tuple[str, ...]:
    learned = set(learned_columns(names))
    return tuple(name for name in dict.fromkeys(names) if name not in learned)


@dataclass(frozen=True)
class _Slices:
    layout: pd.DataFrame  # panel, panel_column, covariate and value of each point
    fitted: Probabilities
    true: Probabilities
    notes: tuple[str, ...]
    points: pd.DataFrame  # the covariates of each

    def commonest(self, candidates: Sequence[int], limit: int = MAX_CURVES) -> list[int]:
        shares = self.true.values.mean(0)
        return sorted(sorted(candidates, key=lambda position: -shares[position])[:limit])

    def curve(self, position: int, reference: int | None) -> pd.DataFrame:
        """The probability of one class, or its log-ratio to the class `reference`."""

        def values(probabilities: Probabilities) -> np.ndarray:
            if reference is None:
                return probabilities.values[:, position]
            logs = probabilities.logs
            possible = np.isfinite(logs[:, [position, reference]]).all(1)
            return np.subtract(logs[:, position], logs[:, reference], out=np.full(len(logs), np.nan), where=possible)

        label = class_label(*self.fitted.classes.pairs[position])
        return self.layout.assign(curve=label, fitted=values(self.fitted), true=values(self.true))

    def table(self, curves: list[pd.DataFrame], candidates: int, quantity: str) -> pd.DataFrame:
        shown = (f"The {len(curves)} most probable of {candidates} curves.",) if len(curves) < candidates else ()
        return pd.concat(curves, ignore_index=True).assign(quantity=quantity, note=" ".join(shown + self.notes))


@dataclass(frozen=True)
class _Slicer:
    model: Model
    truth: Model
    rows: pd.DataFrame
    discrete_states: DiscreteStates

    def slices(self, names: Sequence[str], panel_covariates: int, types_only: bool = False) -> _Slices:
        """Move along the first continuous one of `names`; the next ones tell the panels apart; the rest stand still."""
        along = next((name for name in names if name not in self.discrete_states), names[0])
        others = [name for name in names if name != along]
        varied = others[:panel_covariates]
        discrete = along in self.discrete_states
        values = list(self.discrete_states[along]) if discrete else span(self.rows[along], INTERVALS)
        shown = [str(value) for value in values] if discrete else values
        everything = _to_vary(covariates_of(self.truth) + covariates_of(self.model))
        typical = {name: self._typical(name) for name in everything if name != along and name not in varied}
        typical |= (past := self._typical_past())
        levels = [self._levels(name) for name in varied]
        columns = len(levels[-1]) if levels else 1
        points, layout = [], []
        for index, panel in enumerate(product(*levels)):
            fixed = {name: value for name, (value, _) in zip(varied, panel, strict=True)}
            points.append(pd.DataFrame(typical | fixed | {along: values}))
            place = {"panel": ", ".join(label for _, label in panel), "panel_column": index % columns}
            layout.append(pd.DataFrame(place | {"covariate": along, "value": shown}))
        covariates = pd.concat(points, ignore_index=True)
        fitted, true = fitted_and_true(self.model, self.truth, covariates)
        if types_only:
            fitted, true = fitted.types, true.types
        notes: tuple[str, ...] = ()
        if len(others) > len(varied):
            notes += ("Other covariates are at their median or commonest state.",)
        if past:
            notes += ("The past is that of a typical event.",)
        if any(name not in self.discrete_states for name in varied):
            notes += ("Percentages are quantiles.",)
        return _Slices(pd.concat(layout, ignore_index=True), fitted, true, notes, covariates)

    def _levels(self, name: str) -> list[tuple[object, str]]:
        """Up to four values of a covariate, each with its label."""
        if name in self.discrete_states:
            counts = self.rows[name].value_counts()
            states = [state for state in self.discrete_states[name] if state in counts.index[: len(QUANTILES)]]
            return [(state, f"{name} = {state}") for state in states]
        values = np.quantile(self.rows[name].to_numpy(float), QUANTILES)
        return [(value, f"{name} at {share:.0%}") for value, share in zip(values, QUANTILES, strict=True)]

    def _typical_past(self) -> dict[str, object]:
        """The learned state of the event that is nearest to the mean. The median of each column is no state at all."""
        states = self.rows[learned_columns(covariates_of(self.model))]
        distances = ((states - states.mean()) / states.std()).pow(2).sum(axis=1)
        return dict(states.iloc[distances.argmin()])

    def _typical(self, name: str) -> object:
        return self.rows[name].mode().iloc[0] if name in self.discrete_states else self.rows[name].median()


def _probabilities(slices: _Slices, bounds: Bounds | None) -> pd.DataFrame:
    size = len(slices.fitted.classes)
    ends = {} if bounds is None else dict(zip(("lower", "upper"), bounds(slices.points), strict=True))
    curves = [
        slices.curve(shown, None).assign(**{end: values[:, shown] for end, values in ends.items()})
        for shown in slices.commonest(range(size))
    ]
    return slices.table(curves, size, "Probability")


def _log_ratios(slices: _Slices) -> pd.DataFrame:
    """(4.6), or (4.9) where the classes are types."""
    classes = slices.fitted.classes
    curves = [slices.curve(shown, 0) for shown in slices.commonest(range(1, len(classes)))]
    return slices.table(curves, len(classes) - 1, f"Log-ratio to {class_label(*classes.pairs[0])}")


def _mark_log_ratios(slices: _Slices) -> pd.DataFrame:
    """(4.11), in a panel for each type."""
    classes = slices.fitted.classes
    references = first_classes(classes)[classes.type_index]
    candidates = [position for position in range(len(classes)) if position != references[position]]
    few_marks = len({classes.pairs[position][1] for position in candidates}) <= MAX_CURVES
    shown = slices.commonest(candidates, MAX_PANELS if few_marks else MAX_CURVES)
    panels = list(dict.fromkeys(references[shown]))
    curves = []
    for position in shown:
        reference = references[position]
        label, first_mark = classes.pairs[reference]
        place = {"panel": f"type {label}, to mark {first_mark}", "panel_column": panels.index(reference) % 4}
        curves.append(slices.curve(position, reference).assign(**place, curve=f"mark {classes.pairs[position][1]}"))
    return slices.table(curves, len(candidates), "Log-ratio of marks")
