"""Each covariate's effect on the log rate of a type, or on the log ratio of two classes, adjusted for the others.

    effect(v) = mean over events of [f(x with the covariate at v) - f(x with it at its reference)]  +  correction(v)

f is the model's log rate or log ratio. The correction is a regression on all the covariates at once, with f as its
offset. It undoes what the model shrank or missed, and its error is the effect's.

A covariate of subjects gets the regression alone. A flexible model can learn its subjects by heart, and a subject's
past events reveal its covariates, so the model's own answer has an error that no residual would show.

In a Hawkes model, f is the log background, and so the correction scales only that part of the rate.

A covariate with delays moves together with its delayed copies, which gives the effect of holding it at v for good.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd

from hawkesdl.events.between.features import measured
from hawkesdl.models.clustered import t_intervals
from hawkesdl.models.interface import SelfExciting
from hawkesdl.models.level.reference import Reference
from hawkesdl.scores.description import level_label
from hawkesdl.scores.explanation.correction import Correction, rate_offset
from hawkesdl.scores.explanation.sample import Sample, log_types
from hawkesdl.scores.explanation.terms import Term, design_of, terms_of

COLUMNS = ("covariate", "value", "reference", "target", "against", "estimate", "lower", "upper", "p_value")
MOST_TARGETS = 50

_MOST_AVERAGED, _MOST_PREDICTIONS = 2000, 100_000
_LEAST_CORRELATION, _MOST_PAST_CONTROLS, _MOST_ROWS = 0.1, 20, 20_000
_LARGEST_LOG, _LARGEST_FACTOR, _FAINTEST_PAST = 50, 20, 1e-6


@dataclass(frozen=True)
class _Target:
    """The rate of the type `code` or, with `against`, the ratio of two types or of two classes."""

    name: str
    code: int
    against_name: str = ""
    against: int | None = None

    def of(self, logs: np.ndarray) -> np.ndarray:
        logs = logs[..., [self.code, self.against or 0]].clip(-_LARGEST_LOG - 50, _LARGEST_LOG)
        return logs[..., 0] if self.against is None else logs[..., 0] - logs[..., 1]


def effect_table(sample: Sample) -> pd.DataFrame:
    """A row for each `covariate`, `value` and `target`. A ratio is `against` the first type, or its type's first mark.

    `value` and `reference` are numbers if those of every covariate are, and otherwise text.
    """
    model, classes = sample.model, sample.model.classes
    labels = classes.without_marks().names
    if sample.timed:
        of_types = [_Target(label, code) for code, label in enumerate(labels)]
    else:
        of_types = [_Target(label, code, labels[0], 0) for code, label in enumerate(labels) if code]
    firsts = np.searchsorted(classes.type_index, classes.type_index)
    of_marks = [
        _Target(classes.names[code], code, classes.names[first], first)
        for code, first in enumerate(firsts.tolist())
        if code != first
    ]
    tables = [
        *_effects(sample, measured(model.type_covariates, model.history), of_types, marks=False),
        *_effects(sample, measured(model.mark_covariates, model.history), of_marks, marks=True),
    ]
    if not tables:
        return pd.DataFrame(columns=COLUMNS).astype(dict.fromkeys(COLUMNS[5:], float))
    table = pd.concat(tables, ignore_index=True)
    numeric = all(isinstance(value, float) for value in table["value"])
    table = table.assign(
        **{name: table[name].map(float if numeric else level_label) for name in ("value", "reference")}
    )
    order = np.argsort(pd.factorize(table["covariate"])[0], kind="stable")
    return table[list(COLUMNS)].take(order).reset_index(drop=True)


def _effects(sample: Sample, names: list[str], targets: list[_Target], marks: bool) -> Iterator[pd.DataFrame]:
    codes = sample.classes if marks else sample.types
    sizes = np.bincount(codes + 1, minlength=len(sample.model.classes) + 1)[1:]
    commonest = sorted((target for target in targets if sizes[target.code]), key=lambda target: -sizes[target.code])
    targets = [target for target in targets if target in commonest[:MOST_TARGETS]]
    if not targets or not (terms := terms_of(sample, names)):
        return
    positions = sample.events if marks else np.arange(len(sample))
    rows, codes = sample.rows.iloc[positions], codes[positions]
    design, exposure = design_of(terms, rows), (sample.exposure * sample.baseline)[positions]
    starts = np.cumsum([1, *(term.contrasts.shape[1] for term in terms)])
    places = {term: slice(start, stop) for term, start, stop in zip(terms, starts, starts[1:], strict=False)}

    for of_subjects in (True, False):
        alike = [term for term in terms if term.of_subjects == of_subjects]
        if not (reported := [term for term in alike if term.name not in sample.covariate_of]):
            continue
        of_past = shares = None
        if of_subjects:
            controls, logs = design_of(terms_of(sample, ["time"]), rows)[:, 1:], np.zeros((len(rows), len(sizes)))
            changes = [np.zeros((len(term.values), 1, len(sizes))) for term in reported]
        else:
            controls = _past_controls(sample, rows, np.hstack([design[:, places[term]] for term in alike]))
            if not sample.timed or sample.model.history is None or marks:
                logs = sample.model.log_probabilities(rows) if marks else sample.log_types
            elif isinstance(sample.model, SelfExciting) and sample.model.tells_background:
                logs, shares = sample.log_types, _background_shares(cast(Reference, sample.model), rows)
                if sample.levels.size:  # or the control for the past would take it up, and swell the effects
                    backgrounds = shares * sample.levels
                    totals = backgrounds + 1 - shares
                    logs, shares = logs + np.log(totals), backgrounds / totals
                of_past = 1 - shares
            else:
                of_past = _log_factors_of_past(sample, terms)
                logs = sample.log_types_without_past + of_past
            changes = _model_changes(sample, sample.rows if of_past is None else sample.without_past, reported, marks)
        if of_past is not None:
            controls = np.column_stack([controls, of_past[:, 0]])  # the last column is each target's own
        columns = np.hstack([design, controls])
        clusters = sample.clusters(of_subjects, len(targets) * columns.shape[1] ** 2)[positions]
        contrasts = np.vstack([_contrasts(sample, term, places, columns.shape[1]) for term in reported])
        for target in targets:
            used: slice | np.ndarray = slice(None)
            if of_past is not None:
                columns[:, -1] = _of_unit_size(of_past[:, target.code])
            if shares is not None:  # the covariates move only the background
                columns[:, : design.shape[1]] = design * shares[:, [target.code]]
            if target.against is None:
                happened = codes == target.code
                offset = rate_offset(exposure * np.exp(target.of(logs)), happened)
            else:
                used = np.isin(codes, (target.code, target.against))
                happened, offset = codes[used] == target.code, target.of(logs[used])
            correction = Correction(columns[used], offset, happened, of_rates=target.against is None)
            by_model = np.vstack([target.of(change) for change in changes])
            yield _table(reported, target, by_model, *correction.estimates(contrasts, clusters[used]))


def _of_unit_size(column: np.ndarray) -> np.ndarray:
    """The prior would decide the weight of a faint past, and the effects beside it would then seem undetermined."""
    return column / max(np.sqrt(np.square(column).mean()), _FAINTEST_PAST)


def _background_shares(model: Reference, rows: pd.DataFrame) -> np.ndarray:
    """(rows, types): the share of each rate that no earlier event adds."""
    firsts = np.unique(model.classes.type_index, return_index=True)[1]
    backgrounds = np.add.reduceat(model.background_rates(rows), firsts)
    rates = np.add.reduceat(model.class_rates(rows), firsts)
    return np.divide(backgrounds, rates, out=np.ones_like(rates), where=rates > 0).T


def _log_factors_of_past(sample: Sample, terms: list[Term]) -> np.ndarray:
    """(rows, types): what the past adds to the log rates, with the covariates at their references.

    Where the past stands in for a covariate, a model's effect of it is too small after a long spell at one value. With
    the two parts apart, the correction can weigh the past anew.
    """
    references = {
        term.name: pd.array(term.values[[term.reference]].repeat(len(sample)), dtype=sample.rows[term.name].dtype)
        for term in terms
    }
    seen, unseen = (log_types(sample.model, rows.assign(**references)) for rows in (sample.rows, sample.without_past))
    return np.nan_to_num(seen - unseen).clip(-_LARGEST_FACTOR, _LARGEST_FACTOR).astype(np.float32)


def _model_changes(sample: Sample, rows: pd.DataFrame, terms: list[Term], marks: bool) -> list[np.ndarray]:
    """For each term, how the model's logs move from the reference to each value, as (values, some events, logs)."""
    size = min(_MOST_AVERAGED, max(200, _MOST_PREDICTIONS // sum(len(term.values) for term in terms)))
    rows, changes = rows.iloc[sample.events[:: -(-len(sample.events) // size)]], []
    for term in terms:
        varied = rows.iloc[np.tile(np.arange(len(rows)), len(term.values))].reset_index(drop=True)
        varied[term.name] = pd.array(term.values.repeat(len(rows)), dtype=rows[term.name].dtype)
        for name in sample.with_delayed(term.name)[1:]:
            varied[name] = varied[term.name].astype(float)
        logs = sample.model.log_probabilities(varied) if marks else log_types(sample.model, varied)
        logs = logs.clip(-_LARGEST_LOG).reshape(len(term.values), len(rows), -1)
        changes.append(logs - logs[term.reference])
    return changes


def _past_controls(sample: Sample, rows: pd.DataFrame, covariates: np.ndarray) -> np.ndarray:
    """What the model's history tells of the `covariates`, as a few columns: their leading canonical variates.

    A model may credit the past with a slow covariate's effect. The correction can move it back only if it sees both.
    """
    names = [name for name in (sample.model.history.names if sample.model.history else ()) if name in rows]
    if not names:
        return covariates[:, :0]
    past, some = np.nan_to_num(rows[names].to_numpy(np.float32)), slice(None, None, 1 + len(rows) // _MOST_ROWS)
    past = past - past[some].mean(0)
    of_past, of_covariates = past[some].astype(float), covariates[some] - covariates[some].mean(0, dtype=float)
    whitening = _whitening(of_past)
    cross = whitening.T @ (of_past.T @ of_covariates / len(of_past)) @ _whitening(of_covariates)
    directions, correlations, _ = np.linalg.svd(cross, full_matrices=False)
    by_chance = np.sqrt(np.array(cross.shape) / len(sample.events)).sum()
    kept = np.flatnonzero(correlations > max(_LEAST_CORRELATION, by_chance))[:_MOST_PAST_CONTROLS]
    return past @ (whitening @ directions[:, kept]).astype(np.float32)


def _whitening(centred: np.ndarray) -> np.ndarray:
    """What turns the columns into uncorrelated ones of variance 1."""
    scales = centred.std(0).clip(1e-12)
    values, vectors = np.linalg.eigh(centred.T @ centred / len(centred) / scales / scales[:, None])
    kept = values > 1e-3
    return vectors[:, kept] / np.sqrt(values[kept]) / scales[:, None]


def _contrasts(sample: Sample, term: Term, places: dict[Term, slice], width: int) -> np.ndarray:
    """(values, width): what the whole design changes by, from the term's reference to each of its values."""
    contrasts = np.zeros((len(term.values), width))
    for moved, place in places.items():
        if moved.name in sample.with_delayed(term.name):
            contrasts[:, place] = replace(moved, values=term.values, reference=term.reference).contrasts
    return contrasts


def _table(
    terms: list[Term],
    target: _Target,
    by_model: np.ndarray,
    shifts: np.ndarray,
    errors: np.ndarray,
    freedom: np.ndarray,
) -> pd.DataFrame:
    """by_model: (values, events). Its mean has an error too, where the effect differs between events."""
    estimates = by_model.mean(1) + shifts
    errors = np.sqrt(errors**2 + by_model.var(1) / by_model.shape[1])
    places = [(term.name, value, term.values.tolist()[term.reference]) for term in terms for value in term.values]
    table = pd.DataFrame(places, columns=COLUMNS[:3], dtype=object).astype({"covariate": str})
    table = table.assign(target=target.name, against=target.against_name, estimate=estimates)
    return table.assign(**t_intervals(estimates, errors, freedom))
