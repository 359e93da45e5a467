"""Which covariates a model relies on: the rise in held-out log loss when their values are shuffled among events."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hawkesdl.events.history_recipe import LEARNED_PREFIX
from hawkesdl.models.interface import Model, covariates_of
from hawkesdl.scores.classification import event_scores
from hawkesdl.scores.probabilities import Probabilities
from hawkesdl.scores.risk import BATCHES, estimate

RELATED = 0.7  # mean absolute rank correlation
LEARNED_PAST = "earlier events"
TARGETS = {"type_log_loss": "Type", "mark_log_loss": "Mark, given the type"}

_MOST_ROWS, _LEAST_SCORES, _MOST_SHUFFLES = 30_000, 10_000, 10
_MOST_LEVELS = 8


def related_groups(rows: pd.DataFrame, names: Sequence[str]) -> list[tuple[str, ...]]:
    """Shuffled alone, each of two near copies would hide behind the other, and make rows that never occur."""
    if learned := tuple(name for name in names if name.startswith(LEARNED_PREFIX)):
        return [*related_groups(rows, [name for name in names if name not in learned]), learned]
    if len(names) < 2:
        return [(name,) for name in names]

    from scipy.cluster.hierarchy import fcluster, linkage

    parts = [_ranks(_thinned(rows[name], _LEAST_SCORES)) for name in names]
    starts = np.cumsum([0, *(part.shape[1] for part in parts[:-1])])
    values = np.hstack(parts)
    values -= values.mean(0)
    values /= np.maximum(np.linalg.norm(values, axis=0), 1e-12)
    closeness = np.maximum.reduceat(np.maximum.reduceat(np.abs(values.T @ values), starts), starts, axis=1)
    tree = linkage((1 - closeness).clip(0)[np.triu_indices(len(names), 1)], "average")
    clusters = pd.Series(names).groupby(fcluster(tree, 1 - RELATED, "distance"), sort=False)
    return [tuple(members) for _, members in clusters]


def importance_table(model: Model, rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """A row for each group of `covariates` and `target`, by falling total `rise`, in nats per event.

    `rows` are held-out events, in order of time, with every covariate. `lead` is the group's first covariate.
    """
    names = covariates_of(model)
    rows = _thinned(rows, _MOST_ROWS)[[*names, *rows.columns.intersection(["type", "mark"])]].reset_index(drop=True)
    shuffles = int(np.clip(_LEAST_SCORES // len(rows), 1, _MOST_SHUFFLES))
    orders = [rng.permutation(len(rows)) for _ in range(shuffles)]
    batches = np.arange(len(rows)) * BATCHES // len(rows)

    def losses(events: pd.DataFrame) -> pd.DataFrame:
        probabilities = Probabilities(model.classes, model.log_probabilities(events))
        return event_scores(probabilities, events).filter(list(TARGETS))

    unshuffled, records = losses(rows), []
    for group in related_groups(rows, names):
        shown = [LEARNED_PAST] if group[0].startswith(LEARNED_PREFIX) else list(group)
        others, members = rows.drop(columns=list(group)), rows[list(group)]
        shuffled = [pd.concat([others, members.take(order).set_axis(rows.index)], axis=1) for order in orders]
        rises = pd.concat([losses(events) - unshuffled for events in shuffled]).groupby(np.tile(batches, shuffles))
        for target, means in rises.mean().items():
            facts = {"lead": shown[0], "covariates": shown, "target": TARGETS[str(target)]}
            records.append(facts | estimate("rise", means.dropna().to_numpy()))
    table = pd.DataFrame(records)
    return table.iloc[np.argsort(-table.groupby("lead")["rise"].transform("sum"), kind="stable")].reset_index(drop=True)


def _thinned(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    return rows.iloc[:: -(-len(rows) // most)]


def _ranks(column: pd.Series) -> np.ndarray:
    """(rows, 1) ranks of numbers, or indicators of the commonest categories."""
    if column.dtype.kind in "biuf":
        return column.rank(pct=True).fillna(0.5).to_numpy(float)[:, None]
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    return (codes[:, None] == np.argsort(-np.bincount(codes))[:_MOST_LEVELS]).astype(float)
