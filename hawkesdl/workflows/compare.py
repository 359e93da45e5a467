"""`compare`: fit each model on earlier events, score it on the next, and rank them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.config.overrides import Overrides
from hawkesdl.config.tree import FIT_SECTIONS, Config, ConfigSource, load_config, write_config
from hawkesdl.events.split import HeldOut, before
from hawkesdl.markets import domain
from hawkesdl.progress import progress
from hawkesdl.reporting.blocks import Page
from hawkesdl.runs import store
from hawkesdl.runs.recording import check_free, new_run
from hawkesdl.scores.leaderboard import leaderboard, likelihood_board
from hawkesdl.scores.probabilities import Probabilities
from hawkesdl.scores.trial import ScoringSet, Trial
from hawkesdl.scores.walk_forward import Fold, walk_forward
from hawkesdl.seeds import derive
from hawkesdl.workflows import inputs
from hawkesdl.workflows.dataset import Dataset
from hawkesdl.workflows.default_data import choose_data
from hawkesdl.workflows.entrants import Entrant, Lineup, check_models, choose_lineup
from hawkesdl.workflows.pages.comparison import comparison_page
from hawkesdl.workflows.results import Result


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """What `compare` returns. Its tables are `leaderboard`, `folds` and, with intensity models, `likelihoods`."""

    @property
    def leaderboard(self) -> pd.DataFrame:
        """One row per model, best first."""
        return self.tables["leaderboard"]

    def describe(self) -> Page:
        return comparison_page(self)


@dataclass(frozen=True, eq=False)
class _Walk:
    """One model over all its folds, in the order of time. terms: each event's log-likelihood, if it knows time."""

    probabilities: Probabilities
    terms: np.ndarray | None
    duration: float


def compare(
    data: inputs.Data | None = None,
    config: ConfigSource = None,
    *,
    models: Mapping[str, Any] | None = None,
    type_covariates: Sequence[str] | None = None,
    mark_covariates: Sequence[str] | Mapping[Any, Sequence[str]] | None = None,
    states: inputs.Table | None = None,
    history: bool | None = None,
    device: str | None = None,
    seed: int | None = None,
    overrides: Overrides = None,
    out: store.Out | None = None,
) -> Comparison:
    """Rank baselines, linear models and networks by walk-forward log loss, and intensity models by log-likelihood.

    `models` are more entrants, by name: your own networks, or classifiers with `fit` and `predict_proba`.
    With `out`, save the result as a run.
    """
    settings = load_config(
        config,
        overrides,
        type_covariates=type_covariates,
        mark_covariates=mark_covariates,
        history=history,
        device=device,
        seed=seed,
    )
    check_models(models or {})
    check_free(out)
    between_events = settings.compare.intensities is not False
    dataset = choose_data(data, settings, states, keep=out is not None, between_events=between_events)
    folds = walk_forward(dataset, settings.compare)
    lineup = choose_lineup(dataset, folds, settings, models or {})
    if out is None:
        return _rank(dataset, lineup, folds, settings)
    with new_run("compare", "compare", out) as draft:
        result = _rank(dataset, lineup, folds, settings)
        result.record(draft)
        write_config(inputs.naming_source(settings, dataset, data, states), draft.folder, *FIT_SECTIONS, "compare")
        draft.record |= {
            "seeds": {"root": settings.seed}
            | {name: derive(settings.seed, name) for name in ("training", "bootstrap")},
            "parent": dataset.run and str(dataset.run.path),
            "inputs": dataset.inputs,
            "facts": dataset.facts,
        }
    return replace(result, run=store.open_run(draft.path))


def _walk(entrant: Entrant, seed: int) -> _Walk:
    events, logs, terms, duration = entrant.events, [], [], 0.0
    for first, stop in entrant.folds:
        model = entrant.fit(before(events, first))
        trial = Trial(model, ScoringSet(HeldOut.between(events, first, stop)), derive(seed, "evaluation", first))
        logs.append(trial.probabilities.logs[events.in_order_of_time(trial.test.rows)])
        if trial.rates is not None:
            terms.append(trial.rates.terms[events.in_order_of_time(trial.rates.frame)])
            duration += trial.rates.span.duration
    timed = np.concatenate(terms) if terms else None
    return _Walk(Probabilities(model.classes, np.concatenate(logs)), timed, duration)


def _rank(dataset: Dataset, lineup: Lineup, folds: list[Fold], config: Config) -> Comparison:
    terms: dict[str, np.ndarray] = {}
    durations = []

    def walks() -> Iterator[tuple[str, Probabilities]]:  # one model at a time, so that memory holds one
        with progress("Comparing", sum(len(entrant.folds) for entrant in lineup.entrants)) as advance:
            for entrant in lineup.entrants:
                walk = _walk(entrant, config.seed)
                if walk.terms is not None:
                    terms[entrant.name] = walk.terms
                    durations.append(walk.duration)
                advance(len(entrant.folds))
                yield entrant.name, walk.probabilities

    seed = derive(config.seed, "bootstrap")
    board, by_fold = leaderboard(walks(), dataset, folds, config.compare, seed)
    tables, best_timed = {"folds": by_fold}, {}
    if terms:
        ranked = tables["likelihoods"] = likelihood_board(terms, durations[0], config.compare, seed)
        best_timed = {"best_intensity": ranked["model"][0], "log_likelihood_per_event": ranked["log_likelihood"][0]}
        board = board.merge(ranked.filter(regex="^model$|^log_likelihood"), "left", "model")
        if len(lineup.classes) == 1:  # every log loss is 0
            board = ranked.merge(board.drop(columns=ranked.columns[1:]), on="model")
    metrics = {
        "best": board["model"].iloc[0],
        "log_loss": float(board["log_loss"].iloc[0]),
        "confidence_set": board.loc[board["in_confidence_set"], "model"].tolist(),
        **best_timed,
        "classes": len(lineup.classes),
        "events": len(dataset) - folds[0][0],
        "warmup_events": folds[0][0],
        "folds": len(folds),
        "confidence": config.compare.confidence,
        "separation": config.compare.separation,
        **domain.flags(dataset.facts),
        "covariates": {
            name: model.model_dump(include={"type_covariates", "mark_covariates"}, mode="json")
            for name, model in lineup.covariate_sets.items()
        },
    }
    return Comparison(metrics, {"leaderboard": board.assign(**domain.board_columns(metrics))} | tables)
