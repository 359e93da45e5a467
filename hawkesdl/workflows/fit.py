"""`fit`: choose the events, hold out the last, settle what to fit, and hand it to the learner."""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from threading import Thread
from typing import Any

from hawkesdl.config.overrides import Overrides, flag_changes, parse_overrides
from hawkesdl.config.tree import ConfigSource, load_config, setting_origins
from hawkesdl.errors import ConfigError
from hawkesdl.events.table import COHORT, SOURCES
from hawkesdl.learners.registry import find_learner, is_classifier
from hawkesdl.models.settings import LearnerChoice
from hawkesdl.notices import notify
from hawkesdl.runs import store
from hawkesdl.runs.recording import check_free, new_run
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.fits import pooling
from hawkesdl.workflows.fits.fitted import Fit, choose_fit, label_of
from hawkesdl.workflows.fits.resume import can_resume, config_after, inherited_origins, resumed, with_time_scales_of
from hawkesdl.workflows.fits.training import as_sources, open_and_split, reading_notice, train
from hawkesdl.workflows.specifying.default_learner import specify_by_default
from hawkesdl.workflows.specifying.problem import is_small_cohort, specify_source, with_only_method, with_usable_method
from hawkesdl.workflows.specifying.unread_settings import as_read, with_needed_learner


def fit(
    data: inputs.Data | pooling.Several | None = None,
    config: ConfigSource = None,
    *,
    method: str | None = None,
    learner: LearnerChoice | None = None,
    type_covariates: Sequence[str] | None = None,
    mark_covariates: Sequence[str] | Mapping[Any, Sequence[str]] | None = None,
    amounts: Sequence[str] | None = None,
    place: Sequence[str] | None = None,
    states: inputs.Table | None = None,
    history: bool | None = None,
    holdout: float | str | date | None = None,
    start: Fit | str | Path | store.Run | None = None,
    intervals: float | None = None,
    device: str | None = None,
    seed: int | None = None,
    overrides: Overrides = None,
    out: store.Out | None = None,
) -> Fit:
    """Fit a model to a DataFrame, a table, a run or a Dataset. With `out`, save it as a run.

    A list of data, or a dictionary of them by name, is pooled.
    The keywords are the flags of `hawkesdl fit`. They win over `overrides`, which win over `config`.
    `start` is `--from`: an earlier fit to continue training.
    """
    if is_classifier(learner):
        raise ConfigError(
            "A classifier cannot be saved as a fit. Rank it with compare(data, models={name: classifier})."
        )
    earlier = None if start is None else choose_fit(start, device, learner)
    flags = {
        "method": method,
        "learner": learner,
        "type_covariates": type_covariates,
        "mark_covariates": mark_covariates,
        "amounts": amounts,
        "place": place,
        "holdout": holdout,
        "intervals": intervals,
        "device": device,
        "history": history,
        "seed": seed,
    }
    changes = parse_overrides(overrides) | flag_changes(flags)
    settings = with_needed_learner(load_config(config if earlier is None else config_after(earlier, config), changes))
    origins = setting_origins(config, changes) if earlier is None else inherited_origins(changes)
    model = with_usable_method(settings.model)
    if method is not None and model.method != method:
        raise ConfigError(
            f"--learner {model.learner_name} is fitted by --method {model.method}, not {method}. Leave out --method."
        )
    if earlier is not None and SOURCES in earlier.origin["facts"]:
        data = as_sources(settings.data if data is None else data)
    if earlier is not None and not can_resume(earlier, settings):
        settings, earlier = with_time_scales_of(earlier, settings), None
    method_is_open = "method" not in settings.model.model_fields_set
    (settings,) = as_read([settings], origins)
    check_free(out)
    # Reading and hashing leave the interpreter free, so the learner's libraries load meanwhile.
    Thread(target=find_learner(model.learner).imported).start()
    source, cut, named = open_and_split(data, states, settings, earlier, keep=out is not None)
    if method_is_open:
        settings, named = (with_only_method(each, source.table) for each in (settings, named))
    if "mark" not in source.table.frame:
        (settings,) = as_read([settings], origins, marked=False)
    if earlier is None:
        problem = specify_source(source, settings, cut, specify_by_default)
    else:
        problem, cut = resumed(earlier, source, settings, cut)
    problem.announce(settings.model)
    if settings.training.holdout is None and (share := named.training.holdout):
        which = "whole subjects with about" if COHORT in source.table.facts else "the last"
        notify(f"Holding out {which} {share:.0%} of the events for evaluate; --holdout 0 fits them all.")
    elif settings.training.holdout is None and is_small_cohort(source.table):
        notify(f"Fitting all {cut:,} events, as they are few; --holdout 0.2 keeps some subjects for evaluate.")
    if problem.source.before(cut).is_large:
        notify(reading_notice(problem, cut, settings))
    recorded = problem.recorded(named)
    if out is None:
        return train(problem, cut, recorded, earlier)
    with new_run("fit", label_of(recorded.model), out) as draft:
        fitted = train(problem, cut, recorded, earlier)
        fitted.record(draft)
    return fitted.saved_in(store.open_run(draft.path))
