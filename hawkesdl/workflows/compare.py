"""`compare`: fit each model on earlier events, score it on the next, and rank them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from hawkesdl.config.overrides import Overrides, flag_changes, parse_overrides
from hawkesdl.config.tree import (
    FIT_SECTIONS,
    Config,
    ConfigSource,
    load_config,
    packaged_record,
    setting_origins,
    write_config,
)
from hawkesdl.errors import ConfigError
from hawkesdl.events.chunks.source import Source
from hawkesdl.runs import store
from hawkesdl.runs.recording import check_free, new_run
from hawkesdl.scores.fold_scores import FoldScorer
from hawkesdl.scores.leaderboard import fold_losses, leaderboard, likelihood_board
from hawkesdl.scores.walk_forward import Fold, walk_forward
from hawkesdl.seeds import derive
from hawkesdl.workflows.comparing.entrants import check_models, with_settings_as_read
from hawkesdl.workflows.comparing.lineup import Lineup, choose_lineup
from hawkesdl.workflows.comparing.runner import FoldRunner
from hawkesdl.workflows.comparing.schedule import score_entrants
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.data.dataset import Dataset
from hawkesdl.workflows.data.default_data import choose_source
from hawkesdl.workflows.results.comparison import Comparison
from hawkesdl.workflows.specifying.unread_columns import check_columns, check_ignored


def compare(
    data: inputs.Data | None = None,
    config: ConfigSource = None,
    *,
    models: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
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
    flags = {
        "compare.jobs": jobs,
        "compare.scheduler": scheduler,
        "type_covariates": type_covariates,
        "mark_covariates": mark_covariates,
        "history": history,
        "device": device,
        "seed": seed,
    }
    changes = parse_overrides(overrides) | flag_changes(flags)
    settings = load_config(config, changes)
    check_models(models or {})
    if settings.model.outcome_heads:
        raise ConfigError("compare ranks classes and times, and no outcome. Leave those out, or use fit and evaluate.")
    check_free(out)
    between_events = settings.compare.intensities is not False
    source = choose_source(data, settings, states, keep=out is not None, between_events=between_events)
    dataset, folds = source.table, walk_forward(source, settings.compare)
    check_ignored(settings.model, dataset.covariates)
    check_columns(dataset, settings.changed({"model.learner": "recurrent"}))  # some of the models read the times
    lineup = choose_lineup(source, folds, settings, models or {})
    origins, marked = setting_origins(config, changes), "mark" in dataset.frame
    lineup = replace(lineup, entrants=with_settings_as_read(lineup.entrants, settings, origins, marked))
    if out is None:
        return _rank(source, lineup, folds, settings)
    with new_run("compare", "compare", out) as draft:
        result = _rank(source, lineup, folds, settings)
        result.record(draft)
        anywhere = settings.changed({"compare.jobs": None, "compare.scheduler": None})
        write_config(inputs.naming_source(anywhere, dataset, data, states), draft.folder, *FIT_SECTIONS, "compare")
        draft.record |= {
            "seeds": {"root": settings.seed}
            | {name: derive(settings.seed, name) for name in ("training", "bootstrap")},
            "parent": dataset.run and str(dataset.run.path),
            "inputs": dataset.inputs,
            "facts": dataset.facts,
            **packaged_record(settings, origins),
        }
    return replace(result, run=store.open_run(draft.path))


def _rank(source: Source[Dataset], lineup: Lineup, folds: list[Fold], config: Config) -> Comparison:
    runner = FoldRunner(lineup.sources, FoldScorer(folds, config.compare.separation), config.seed)
    models, seed = score_entrants(lineup.entrants, runner, config.compare), derive(config.seed, "bootstrap")
    board, tables, best_timed = leaderboard(models, config.compare, seed), {"folds": fold_losses(models, folds)}, {}
    if (ranked := likelihood_board(models, config.compare, seed)) is not None:
        tables["likelihoods"] = ranked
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
        "events": len(source) - folds[0][0],
        "warmup_events": folds[0][0],
        "folds": len(folds),
        "confidence": config.compare.confidence,
        "separation": config.compare.separation,
        **source.table.domain.flags(),
        "covariates": {
            name: model.model_dump(include={"type_covariates", "mark_covariates"}, mode="json")
            for name, model in lineup.covariate_sets.items()
        },
    }
    board = board.assign(sides_inferred=metrics["sides_inferred"])  # it is often read apart from its run
    return Comparison(metrics, {"leaderboard": board} | tables)
