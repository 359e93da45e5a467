"""`compare`: fit each model on earlier events, score it on the next, and rank them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.estimation.settings import ModelSettings
from hawkesdl.evaluation.baselines import class_counts, frequency_forecast, markov_forecast
from hawkesdl.evaluation.folds import walk_forward
from hawkesdl.evaluation.forecast import Forecast
from hawkesdl.evaluation.leaderboard import leaderboard, likelihood_board
from hawkesdl.evaluation.order_flow import INFERRED_SIDES, PAPER_COVARIATES, is_order_flow
from hawkesdl.events.classes import Classes
from hawkesdl.events.covariates import mark_covariate_names
from hawkesdl.events.spread import CAPPED_SPREAD
from hawkesdl.experiments.configuration.config import FIT_SECTIONS, Config, ConfigSource, load_config, write_config
from hawkesdl.experiments.configuration.overrides import Overrides
from hawkesdl.experiments.data import sources
from hawkesdl.experiments.data.datasets import Dataset
from hawkesdl.experiments.fits.fitting import prepare
from hawkesdl.experiments.fits.learners import learn
from hawkesdl.experiments.notices import notify
from hawkesdl.experiments.scoring.intensity_comparing import walk_intensities, wants_intensities
from hawkesdl.experiments.storage import runs
from hawkesdl.experiments.storage.recording import check_free, new_run
from hawkesdl.experiments.storage.results import Result
from hawkesdl.progress import progress
from hawkesdl.seeds import derive

# From (first, stop) to a forecast of events `first:stop` that has learned only from those before.
Entrant = Callable[[int, int], Forecast]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """What `compare` returns. Its tables are `leaderboard`, `folds` and, with intensity models, `likelihoods`."""

    @property
    def leaderboard(self) -> pd.DataFrame:
        """A row a model, best first."""
        return self.tables["leaderboard"]

    def figures(self) -> dict[str, Any]:
        from hawkesdl.reporting.leaderboard import leaderboard_figure

        confidence, separation = self.metrics["confidence"], self.metrics["separation"]
        note = INFERRED_SIDES * self.metrics["sides_inferred"]
        boards = {name: table for name, table in self.tables.items() if name in ("leaderboard", "likelihoods")}
        if self.metrics["classes"] == 1:
            boards = {"leaderboard": boards["likelihoods"]}
        return {name: leaderboard_figure(board, confidence, separation, note) for name, board in boards.items()}


def compare(
    data: sources.Data | None = None,
    config: ConfigSource = None,
    *,
    type_covariates: Sequence[str] | None = None,
    mark_covariates: Sequence[str] | Mapping[Any, Sequence[str]] | None = None,
    states: sources.Table | None = None,
    history: bool | None = None,
    device: str | None = None,
    seed: int | None = None,
    overrides: Overrides = None,
    out: runs.Out | None = None,
) -> Comparison:
    """Rank baselines, linear models and networks by walk-forward log loss, and intensity models by log-likelihood.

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
    check_free(out)
    between_events = settings.compare.intensities is not False
    dataset = sources.choose_data(data, settings, states, keep=out is not None, between_events=between_events)
    folds = walk_forward(dataset, settings.compare)
    classes = Classes.of(dataset.frame)
    timed = wants_intensities(dataset, classes, settings)
    # With all that is scored held out, the time scales of the history covariates follow the warm-up alone.
    changes = {"training.holdout": 1 - folds[0][0] / len(dataset), "compare.intensities": timed}
    settings = sources.naming_source(settings.changed(changes), dataset, data, states)
    if len(classes) > 1:
        dataset, settings = prepare(dataset, settings.changed({"model.learner": "network", "model.method": "two-step"}))
    if out is None:
        return _walk(dataset, classes, folds, settings)
    with new_run("compare", "compare", out) as draft:
        result = _walk(dataset, classes, folds, settings)
        result.record(draft)
        write_config(settings, draft.folder, *FIT_SECTIONS, "compare")
        draft.record |= {
            "seeds": {"root": settings.seed}
            | {name: derive(settings.seed, name) for name in ("training", "bootstrap")},
            "parent": dataset.run and str(dataset.run.path),
            "inputs": dataset.inputs,
            "facts": dataset.facts,
        }
    return replace(result, run=runs.open_run(draft.path))


def _walk(dataset: Dataset, classes: Classes, folds: list[tuple[int, int]], config: Config) -> Comparison:
    covariate_sets = _covariate_sets(dataset, classes, config.model) if len(classes) > 1 else {}
    entrants = _entrants(dataset, classes, covariate_sets, config) if len(classes) > 1 else {}
    timed = walk_intensities(dataset, classes, folds, config) if config.compare.intensities else None

    def forecasts() -> Iterator[tuple[str, Forecast]]:  # one model's at a time, so that memory holds one
        with progress("Comparing", len(entrants) * len(folds)) as advance:
            for name, entrant in entrants.items():
                parts = []
                for first, stop in folds:
                    parts.append(entrant(first, stop).log_probabilities)
                    advance(1)
                yield name, Forecast(classes, np.concatenate(parts))
        yield from timed.forecasts.items() if timed else ()

    seed = derive(config.seed, "bootstrap")
    board, by_fold = leaderboard(forecasts(), dataset, folds, config.compare, seed)
    tables = {"folds": by_fold}
    if timed is not None:
        ranked = tables["likelihoods"] = likelihood_board(timed.terms, timed.duration, config.compare, seed)
        board = board.merge(ranked.filter(regex="^model$|^log_likelihood"), "left", "model")
        if len(classes) == 1:  # every log loss is 0
            board = ranked.merge(board.drop(columns=ranked.columns[1:]), on="model")
    inferred = bool(dataset.facts.get("sides_inferred"))
    metrics = {
        "best": board["model"].iloc[0],
        "log_loss": float(board["log_loss"].iloc[0]),
        "confidence_set": board.loc[board["in_confidence_set"], "model"].tolist(),
        **({} if timed is None else _best_likelihood(tables["likelihoods"])),
        "classes": len(classes),
        "events": len(dataset) - folds[0][0],
        "warmup_events": folds[0][0],
        "folds": len(folds),
        "confidence": config.compare.confidence,
        "separation": config.compare.separation,
        "market_orders": is_order_flow(classes, dataset.frame),
        "sides_inferred": inferred,
        "covariates": {
            name: model.model_dump(include={"type_covariates", "mark_covariates"}, mode="json")
            for name, model in covariate_sets.items()
        },
    }
    return Comparison(metrics, {"leaderboard": board.assign(sides_inferred=inferred)} | tables)


def _best_likelihood(ranked: pd.DataFrame) -> dict[str, Any]:
    return {"best_intensity": ranked["model"][0], "log_likelihood_per_event": float(ranked["log_likelihood"][0])}


def _covariate_sets(dataset: Dataset, classes: Classes, chosen: ModelSettings) -> dict[str, ModelSettings]:
    """`all` the chosen covariates and, where they are fewer, the `paper`'s three or the `base` ones without history."""
    everything = _names(chosen)
    if not everything:
        notify("The events have no covariates, so no ratio model is fitted. --history adds some.")
        return {}
    if is_order_flow(classes, dataset.frame) and everything >= set(PAPER_COVARIATES):
        spread = CAPPED_SPREAD if CAPPED_SPREAD in dataset.frame else "spread"
        name, types = "paper", tuple(spread if name == "spread" else name for name in PAPER_COVARIATES)
        marks = () if classes.marks is None else types
    else:

        def base(names: Any) -> Any:
            if isinstance(names, Mapping):
                return {label: base(own) for label, own in names.items()}
            return tuple(name for name in names if name not in dataset.history_names)

        name, types, marks = "base", base(chosen.type_covariates), base(chosen.mark_covariates)
    fewer = chosen.model_copy(update={"type_covariates": types, "mark_covariates": marks})
    return ({name: fewer} if 0 < len(_names(fewer)) < len(everything) else {}) | {"all": chosen}


def _names(model: ModelSettings) -> set[str]:
    return {*(model.type_covariates or ()), *mark_covariate_names(model.mark_covariates or ())}


def _entrants(
    dataset: Dataset, classes: Classes, covariate_sets: dict[str, ModelSettings], config: Config
) -> dict[str, Entrant]:
    def frequencies(first: int, stop: int) -> Forecast:
        return frequency_forecast(classes, class_counts(classes, dataset.frame.iloc[:first]), stop - first)

    def fitted(model: ModelSettings, first: int, stop: int) -> Forecast:
        predictor = learn(dataset.part(0, first), config.model_copy(update={"model": model}), classes)
        return Forecast.of(predictor, dataset.frame.iloc[first:stop])

    # Without marks, the two methods are one.
    kinds = {"linear": ("ratio", "linear"), "network": ("ratio", "network")}
    if classes.marks is not None:
        kinds = {"linear": ("two-step", "linear")} | {
            method: (method, "network") for method in ("one-step", "two-step")
        }
    entrants: dict[str, Entrant] = {"frequencies": frequencies, "markov": partial(markov_forecast, classes, dataset)}
    for covariates, model in covariate_sets.items():
        for name, (method, learner) in kinds.items():
            label = f"{name} ({covariates})" if len(covariate_sets) > 1 else name
            entrants[label] = partial(fitted, model.model_copy(update={"method": method, "learner": learner}))
    return entrants
