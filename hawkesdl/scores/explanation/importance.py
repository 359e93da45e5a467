"""What each covariate is worth: the held-out log-likelihood that a model loses when it cannot see it.

Without a covariate, the model's rates or probabilities are averaged over values drawn from other rows. For one of
several related covariates, those rows are alike in the rest of them, so that it is worth only what they do not tell.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from hawkesdl.events.between.features import measured
from hawkesdl.models.clustered import clustered, t_intervals
from hawkesdl.models.interface import IntensityModel, covariates_of
from hawkesdl.scores.explanation.sample import Sample
from hawkesdl.scores.probabilities import Probabilities, at_codes

RELATED = 0.7  # mean absolute rank correlation
PAST = "earlier events"
_BOUNDED = ("estimate", "lower", "upper")
COLUMNS = ("covariate", *_BOUNDED, "for_marks", "group", *(f"group_{name}" for name in _BOUNDED))

DRAWS = 6
_BINS, _LEAST_PER_BIN = 20, 50
_MOST_ROWS, _MOST_LEVELS = 10_000, 8


def importance_table(sample: Sample, rng: np.random.Generator, copies: Mapping[str, str] | None = None) -> pd.DataFrame:
    """A row for each `covariate`, in nats per event, and one for all that the model reads of earlier events.

    copies: for each delayed covariate, the one that it copies. They are hidden together, and have one row.
    for_marks: the part of the estimate that comes from the marks.
    group: the first of the related covariates. The `group_` columns give what they are worth together.
    """
    model, seen = sample.model, _Likelihood(sample)
    columns = measured(covariates_of(model), model.history)
    copies = {copy: name for copy, name in (copies or {}).items() if copy in columns and name in columns}
    names = [name for name in columns if name not in copies]

    def with_copies(group: Sequence[str]) -> list[str]:
        return [*group, *(copy for copy, name in copies.items() if name in group)]

    of_types = [name for name in names if name in model.type_covariates or not sample.timed]
    events = sample.rows.iloc[sample.events]
    records = []
    for group in related_groups(events, of_types) + related_groups(events, [n for n in names if n not in of_types]):
        at_risk = sample.exposure if group[0] in of_types else (sample.types >= 0).astype(float)
        by_subject = all(map(sample.is_of_subjects, group))
        together = seen.lost_without(with_copies(group), _donors(sample, group[0], (), at_risk, rng), by_subject)
        for name in group:
            alone = together
            if others := [other for other in group if other != name]:
                alone = seen.lost_without(with_copies([name]), _donors(sample, name, others, at_risk, rng), by_subject)
            records.append(_record(name, group[0], alone, together))
    # A history may also have columns that follow only the clock.
    computed = [name for name in covariates_of(model) if name not in columns]
    if past := [name for name in computed if not np.allclose(sample.rows[name], sample.without_past[name])]:
        donors = _donors(sample, sample.log_types[:, -1], (), sample.exposure, rng)
        together = seen.lost_without(past, donors, by_subject=False)
        records.append(_record(PAST, PAST, together, together))
    table = pd.DataFrame(records, columns=COLUMNS)
    return table.sort_values(["group_estimate", "group", "estimate"], ascending=False, ignore_index=True)


def related_groups(rows: pd.DataFrame, names: Sequence[str]) -> list[tuple[str, ...]]:
    """Each of two near copies is worth little beside the other, however much they are worth together."""
    if len(names) < 2:
        return [(name,) for name in names]

    from scipy.cluster.hierarchy import fcluster, linkage

    parts = [_ranks(rows[name].iloc[:: 1 + len(rows) // _MOST_ROWS]) for name in names]
    starts = np.cumsum([0, *(part.shape[1] for part in parts[:-1])])
    values = np.hstack(parts)
    values -= values.mean(0)
    values /= np.maximum(np.linalg.norm(values, axis=0), 1e-12)
    closeness = np.maximum.reduceat(np.maximum.reduceat(np.abs(values.T @ values), starts), starts, axis=1)
    tree = linkage((1 - closeness).clip(0)[np.triu_indices(len(names), 1)], "average")
    clusters = pd.Series(names).groupby(fcluster(tree, 1 - RELATED, "distance"), sort=False)
    return [tuple(members) for _, members in clusters]


class _Likelihood:
    """Of each row of a sample, as the model sees it and with some of its columns hidden."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.types, self.marks = self._terms(sample.rows)

    def lost_without(self, names: Sequence[str], donors: np.ndarray, by_subject: bool) -> dict[str, float]:
        """donors: (draws, rows), the rows whose values of `names` stand in for each row's own."""
        sample = self.sample
        others = sample.rows.drop(columns=list(names)).take(np.tile(np.arange(len(sample)), len(donors)))
        hidden = sample.rows[list(names)].take(donors.ravel())
        types, marks = self._terms(pd.concat([part.reset_index(drop=True) for part in (others, hidden)], axis=1))
        clusters, events = sample.clusters(by_subject), len(sample.events)
        losses = np.bincount(clusters, self.types + self.marks - types - marks)
        sizes = np.bincount(clusters, sample.types >= 0)
        estimate = losses.sum() / events
        errors = clustered((losses - estimate * sizes)[:, None], np.array([[float(events)]]))
        bounds = t_intervals(np.array([estimate]), errors.standard_errors, errors.degrees_of_freedom)
        found = {"estimate": estimate, "for_marks": (self.marks - marks).sum() / events}
        return found | {name: bounds[name].item() for name in ("lower", "upper")}

    def _terms(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Each row's log-likelihood of its time and type, and of its mark, at the mean rates of its copies."""
        sample, model, copies = self.sample, self.sample.model, len(rows) // len(self.sample)
        types, classes = np.tile(sample.types, copies), np.tile(sample.classes, copies)
        marked, log_marks = np.flatnonzero(classes >= 0), np.zeros(len(rows))
        if isinstance(model, IntensityModel):
            logs = model.log_intensities(rows)
            if model.classes.marks is not None and len(marked):
                log_marks[marked] = at_codes(Probabilities.of(model, rows.iloc[marked]).log_marks, classes[marked])
        else:
            probabilities = Probabilities.of(model, rows)
            logs = probabilities.types.logs
            log_marks[marked] = at_codes(probabilities.log_marks, classes)[marked]
        log_rates = np.where(types >= 0, at_codes(logs, types), 0)
        rates = np.array([np.exp(logs).sum(1), np.exp(log_rates), np.exp(log_rates + log_marks)])
        total, *of_events = rates.reshape(3, copies, -1).mean(1)
        of_type, of_class = np.log(np.maximum(of_events, np.finfo(float).tiny))
        return of_type - sample.exposure * sample.baseline * total, of_class - of_type


def _donors(
    sample: Sample, lead: str | np.ndarray, alike: Sequence[str], weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(draws, rows): for each row, others that spread evenly over the values of `lead`, given the columns `alike`."""
    ranks = _ranks(sample.rows[lead] if isinstance(lead, str) else pd.Series(lead))
    places, bins = ranks @ np.arange(1, ranks.shape[1] + 1), np.zeros(len(sample), int)
    if alike:
        known = np.hstack([np.ones((len(sample), 1)), *(_ranks(sample.rows[name]) for name in alike)])
        expected = known @ np.linalg.lstsq(known.T @ known, known.T @ places)[0]
        size = int(np.clip(len(sample.events) // _LEAST_PER_BIN, 2, _BINS))
        borders = np.quantile(expected, np.arange(1, size + 1) / size, weights=weights, method="inverted_cdf")
        bins = np.searchsorted(np.unique(borders)[:-1], expected)
    order = np.lexsort((places, bins))
    order = order[weights[order] > 0]
    totals = np.bincount(bins, weights)
    shares = (np.arange(DRAWS)[:, None] + rng.random(len(sample))) / DRAWS
    drawn = np.searchsorted(weights[order].cumsum(), totals.cumsum()[bins] - shares * totals[bins])
    return order[drawn.clip(max=len(order) - 1)]


def _record(name: str, group: str, alone: dict[str, float], together: dict[str, float]) -> dict[str, object]:
    return {"covariate": name, "group": group, **alone, **{f"group_{key}": together[key] for key in _BOUNDED}}


def _ranks(column: pd.Series) -> np.ndarray:
    """(rows, 1) ranks of numbers, or indicators of the commonest categories."""
    if column.dtype.kind in "biuf":
        return column.rank(pct=True).fillna(0.5).to_numpy(float)[:, None]
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    return (codes[:, None] == np.argsort(-np.bincount(codes))[:_MOST_LEVELS]).astype(float)
