"""The page of a fit. Its scores, importance and curves come from events that it was not trained on, or are left out."""

from dataclasses import replace
from functools import partial

import pandas as pd

from hawkesdl.events.history_recipe import LEARNED_PREFIX
from hawkesdl.models.interface import SelfExciting, covariates_of
from hawkesdl.reporting.blocks import Block, Folded, Headline, Page, Picture, Section, facts, grid
from hawkesdl.reporting.excitation import MOST_KERNELS, branching_figure, kernels_figure
from hawkesdl.reporting.fits import MOST_HEADS, importance_figure, responses_figure, training_figure
from hawkesdl.scores.importance import LEARNED_PAST, RELATED, importance_table
from hawkesdl.scores.responses import response_table
from hawkesdl.scores.trial import ScoringSet
from hawkesdl.seeds import stream
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.fits.fitted import Fit
from hawkesdl.workflows.fits.scoring import scoring_config
from hawkesdl.workflows.fits.scoring_set import choose_scoring_set, given_events
from hawkesdl.workflows.results.evaluation import Evaluation, scored_events
from hawkesdl.workflows.results.provenance import source_name

_MOST_CURVE_PANELS, _LEAST_EVENTS = 6, 50
_MOST_EXPLAINED = 20_000  # covariates times classes. Shuffling more would take minutes.
_NOTHING_HELD_OUT = (
    "The model was trained on all of its events, so this page has no scores, calibration, importance or curves. "
    "Fit again with --holdout 0.2, or give report other events with --data."
)


def fit_page(fitted: Fit, data: inputs.Data | None, states: inputs.Table | None, seed: int) -> Page:
    metrics, source = fitted.metrics, source_name(fitted.origin)
    title = f"Fit: {metrics['method']} {metrics['learner']}"
    summary = f"Trained on {metrics['events']:,} events{source}"
    of_training = [_excitation(fitted), _model(fitted), _training(fitted.curves)]
    if data is None and states is None and fitted.truth is None and fitted.memory.held_out is None:
        headlines = [Headline("Training events", f"{metrics['events']:,}"), Headline("Held-out events", "0")]
        return Page(title, f"{summary}.", headlines, of_training, [_NOTHING_HELD_OUT, *fitted.domain.warnings()])
    config = scoring_config(fitted).changed({"seed": seed})
    test = choose_scoring_set(fitted, config, data, states)
    evaluation, events = Evaluation.of(fitted, test, config), given_events(test)
    tested = source_name({"parent": events.run and events.run.path, "inputs": events.inputs})
    page = evaluation.describe()
    scores, *checks = page.sections
    return replace(
        page,
        title=title,
        summary=f"{summary}, and scored on {scored_events(evaluation.metrics)}{tested}.",
        sections=[scores, *_explanations(fitted, test, seed), *checks, *of_training],
    )


def _explanations(fitted: Fit, test: ScoringSet, seed: int) -> list[Section]:
    model, intervals = fitted.model, fitted.intervals
    if len(covariates_of(model)) * len(model.classes) > _MOST_EXPLAINED:
        return []
    rows = test.rows_for(model)
    rows = rows.iloc[test.held_out.context.in_order_of_time(rows)]
    if len(model.classes) < 2 or len(rows) < _LEAST_EVENTS or not set() < set(covariates_of(model)) <= set(rows):
        return []
    importance = importance_table(model, rows, stream(seed, "evaluation", "importance"))
    groups = importance.drop_duplicates("lead")
    caption = (
        "How much worse the predictions of held-out events get when a covariate is shuffled among them. Covariates "
        f"with a rank correlation of about {RELATED} or more are shuffled together. This is what the model relies "
        "on, and says nothing of causes."
    )
    which: list[Block] = [Picture("importance", partial(importance_figure, importance), caption, importance)]
    if related := [(group[0], ", ".join(group[1:])) for group in groups["covariates"] if len(group) > 1]:
        which.append(Folded("Related covariates", grid(pd.DataFrame(related, columns=["Covariate", "Shuffled with"]))))
    leading = [group for group in groups["covariates"] if group != [LEARNED_PAST]][:_MOST_CURVE_PANELS]
    if not leading:
        return []
    responses = response_table(model, rows, leading, intervals.bounds if intervals else None)
    caption = "One covariate moves, and any related ones follow it. The rest stay at their median or commonest state."
    if (shown := responses["curve"].nunique()) < len(model.classes):
        caption += f" The {shown} most probable of {len(model.classes)} classes."
    if intervals is not None:
        caption += f" Bands: pointwise {100 * intervals.level:g}% intervals."
    how: list[Block] = [Picture("responses", partial(responses_figure, responses), caption, responses)]
    return [Section("Which covariates matter", which), Section("How they matter", how)]


def _model(fitted: Fit) -> Section:
    model = fitted.model
    covariates = {"type covariates": _shown(model.type_covariates), "mark covariates": _shown(model.mark_covariates)}
    blocks: list[Block] = [facts(covariates | fitted.metrics)]
    if "aic" in fitted.metrics:
        blocks.append("The log-likelihood, AIC and BIC here are those of the training events.")
    if fitted.coefficients is not None:
        blocks.append(grid(fitted.coefficients.rename(columns=lambda name: name.replace("_", " "))))
    if heads := fitted.metrics.get("heads"):
        blocks.append(Folded("Each head", grid(pd.DataFrame(heads))))
    return Section("The model", blocks)


def _excitation(fitted: Fit) -> Section:
    model = fitted.model
    if not isinstance(model, SelfExciting) or (ratios := model.branching_table()).empty:
        return Section("Excitation", [])
    kernels = model.kernel_table(MOST_KERNELS)
    of_ratios = "How many events of the target class one event of the source class triggers directly."
    of_kernels = "The rate that one event of the source class adds to the target class."
    if len(ratios) > MOST_KERNELS:
        of_kernels += f" The {MOST_KERNELS} of {len(ratios):,} kernels with the largest branching ratios."
    pictures: list[Block] = [
        Picture("branching", partial(branching_figure, ratios, fitted.model.classes.names), of_ratios, ratios),
        Picture("kernels", partial(kernels_figure, kernels), of_kernels, kernels),
    ]
    return Section("Excitation", pictures)


def _shown(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(LEARNED_PAST if name.startswith(LEARNED_PREFIX) else name for name in names))


def _training(curves: pd.DataFrame) -> Section:
    if curves.empty:
        return Section("Training", [])
    caption = "The loss of each function that the fit learns, for the leading member of its ensemble."
    if curves["validation_loss"].notna().any():
        caption += " Validation uses training events too, so it is not a held-out score."
    if (heads := curves["head"].nunique()) > MOST_HEADS:
        caption += f" The first {MOST_HEADS} of {heads} heads."
    return Section("Training", [Picture("training", partial(training_figure, curves), caption, curves)])
