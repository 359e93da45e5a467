"""The page of a fit. Its scores and importance come from events that it was not trained on, or are left out."""

from dataclasses import replace
from functools import partial

import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.history_recipe import LEARNED_PREFIX
from hawkesdl.events.split import HeldOut
from hawkesdl.models.interface import SelfExciting
from hawkesdl.reporting.blocks import Block, Folded, Headline, Page, Picture, Section, facts, grid
from hawkesdl.reporting.excitation import MOST_KERNELS, branching_figure, kernels_figure
from hawkesdl.reporting.fits import MOST_HEADS, training_figure
from hawkesdl.scores.explanation.importance import PAST
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.fits.explaining import kept_events
from hawkesdl.workflows.fits.fitted import Fit
from hawkesdl.workflows.fits.scoring import scoring_config
from hawkesdl.workflows.fits.scoring_set import choose_scoring_set, given_events
from hawkesdl.workflows.results.evaluation import Evaluation, scored_events
from hawkesdl.workflows.results.explanations import Explanation
from hawkesdl.workflows.results.provenance import source_name

_NOTHING_HELD_OUT = (
    "The model was trained on all of its events, so this page has no scores, calibration or importance. "
    "Fit again with --holdout 0.2, or give report other events with --data."
)


def fit_page(fitted: Fit, data: inputs.Data | None, states: inputs.Table | None, seed: int) -> Page:
    metrics, source = fitted.metrics, source_name(fitted.origin)
    title = f"Fit: {metrics['method']} {metrics['learner']}"
    summary = f"Trained on {metrics['events']:,} events{source}"
    of_training = [_excitation(fitted), _model(fitted), _training(fitted.curves)]
    if data is None and states is None and fitted.truth is None and fitted.memory.held_out is None:
        headlines = [Headline("Training events", f"{metrics['events']:,}"), Headline("Held-out events", "0")]
        sections = [*_explanation(fitted, None, False, seed), *of_training]
        return Page(title, f"{summary}.", headlines, sections, [_NOTHING_HELD_OUT, *fitted.domain.warnings()])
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
        sections=[scores, *_explanation(fitted, test.held_out, data is not None, seed), *checks, *of_training],
    )


def _explanation(fitted: Fit, held_out: HeldOut | None, given: bool, seed: int) -> list[Section]:
    """As `explain` gives it, or on the scored events alone if the user has `given` them."""
    parts = [held_out] if given and held_out is not None else kept_events(fitted, held_out)
    if not parts:
        return []
    try:
        return Explanation.of(fitted, parts, held_out, seed).describe().sections
    except DataError as error:  # the rest of the page needs less of the events
        return [Section("Effects and influence", [str(error)])]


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
    return Section("Excitation", pictures[:1] if kernels.empty else pictures)


def _shown(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(PAST if name.startswith(LEARNED_PREFIX) else name for name in names))


def _training(curves: pd.DataFrame) -> Section:
    if curves.empty:
        return Section("Training", [])
    caption = "The loss of each function that the fit learns, for the leading member of its ensemble."
    if curves["validation_loss"].notna().any():
        caption += " Validation uses training events too, so it is not a held-out score."
    if (heads := curves["head"].nunique()) > MOST_HEADS:
        caption += f" The first {MOST_HEADS} of {heads} heads."
    return Section("Training", [Picture("training", partial(training_figure, curves), caption, curves)])
