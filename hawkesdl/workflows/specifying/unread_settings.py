"""Every setting of a fit is read by its learner, or refused."""

from collections.abc import Mapping, Sequence
from functools import cache, reduce
from typing import Any

from hawkesdl.config.keys import keys_of
from hawkesdl.config.tree import Config, Origin
from hawkesdl.errors import ConfigError
from hawkesdl.events.history import HISTORY_PREFIX
from hawkesdl.learners.registry import LEARNERS, READ_BY_ALL, find_learner
from hawkesdl.models.settings import AUTO, ModelSettings
from hawkesdl.notices import notify

SECTIONS = ("model", "network", "history", "training")
# Values that hold for a learner which does not read their key.
_SATISFIED: dict[str, Any] = {
    "model.type_covariates": (),
    "model.mark_covariates": (),
    "model.outcomes": (),
    "model.delays": False,
    "model.outcome_covariates": (),
    "history.enabled": True,
    "training.device": "cpu",
}
_PAPERS_SHAPE = ("network.depth", "network.width")


@cache
def setting_defaults() -> dict[str, Any]:
    """Of each key of `SECTIONS` that is no section itself."""
    fields = {key: field for key, field in keys_of(Config).items() if key.partition(".")[0] in SECTIONS}
    sections = {key.rpartition(".")[0] for key in fields}
    return {key: field.default for key, field in fields.items() if key not in sections}


def asked_settings(config: Config) -> list[str]:
    """The keys whose values ask something of a learner. A default does not, as a saved config spells out all."""
    return [
        key
        for key, default in setting_defaults().items()
        if reduce(getattr, key.split("."), config) not in (default, _SATISFIED.get(key, default))
    ]


def with_needed_learner(config: Config) -> Config:
    """`auto` may come to mean `network`, which reads no outcomes."""
    needed = config.model.learner == AUTO and config.model.outcomes
    return config.changed({"model.learner": "recurrent"}) if needed else config


def unread_settings(config: Config, origins: Mapping[str, Origin], marked: bool = True) -> dict[str, str]:
    """The asked keys that this fit would not read, each with the reason. marked: the events have marks."""
    reasons = {key: _reason(key, config, marked) for key in asked_settings(config)}
    if find_learner(config.model.learner).learns_history:
        packaged = (key for key in _PAPERS_SHAPE if key in reasons and origins.get(key) == "packaged")
        reasons |= dict.fromkeys(packaged, "it is the shape of the paper's network")
    return {key: reason for key, reason in reasons.items() if reason}


def as_read(
    configs: Sequence[Config], origins: Mapping[str, Origin], marked: bool = True, given: Config | None = None
) -> list[Config]:
    """The configs of one command's fits, each without the settings that it does not read.

    A setting that none reads is refused, unless it has one of the `origins`, and so was not written by the user.
    given: the user's config, if the others have further settings filled in.
    """
    unread = [unread_settings(config, origins, marked) for config in configs]
    asked = [asked_settings(config) for config in configs]
    read = {key for keys, reasons in zip(asked, unread, strict=True) for key in keys if key not in reasons}
    by_none = {key: reason for reasons in unread for key, reason in reasons.items() if key not in read}
    if given is not None:
        by_none = {key: by_none[key] for key in asked_settings(given) if key in by_none}
    if refused := [f"{key} would change nothing: {why}." for key, why in by_none.items() if key not in origins]:
        raise ConfigError("\n".join(refused) + f" Leave {'them' if len(refused) > 1 else 'it'} out.")
    if by_none:
        notify(f"These inherited settings do not apply here, and are left out: {', '.join(by_none)}.")
    return [
        config.changed({key: setting_defaults()[key] for key in reasons}) if reasons else config
        for config, reasons in zip(configs, unread, strict=True)
    ]


def _reason(key: str, config: Config, marked: bool) -> str | None:
    model, learner = config.model, find_learner(config.model.learner)
    if key == "model.method" and model.method not in learner.methods:
        return f"the {model.learner_name} learner is fitted by the method {learner.methods[0]}"
    if key not in (*READ_BY_ALL, *learner.reads):
        readers = " or ".join(name for name, other in LEARNERS.items() if key in other.reads)
        return f"it is read by --learner {readers}, and not by {model.learner_name}"
    if model.method not in learner.methods:
        model = model.model_copy(update={"method": learner.methods[0]})
    if key.startswith("history.") and key != "history.enabled" and learner.reads_history_covariates:
        return _why_no_history(config, marked)
    if key == "history.weights" and model.outcomes is not None and set(config.history.weights) - set(model.outcomes):
        return "model.outcomes does not list its outcomes" if learner.learns_history else None
    if key.startswith(("network.", "training.")):
        return _unread_by_plan(key, config, marked)
    return _unread_by_method(key, model)


def _unread_by_method(key: str, model: ModelSettings) -> str | None:
    if key in ("model.baseline", "model.period") and not model.of_intensities:
        return f"the method {model.method} has no baseline, unlike likelihood and mixed"
    if key == "model.outcome_covariates" and not model.outcome_heads:
        return "no outcome is modelled, unless you add --amount or --place"
    if key == "model.period" and model.baseline == "constant":
        return "model.baseline is constant"
    if key == "model.delay_step" and (not model.delays or (model.delays is True and not model.of_intensities)):
        return "model.delays names no delays, and none are searched for"
    if key == "model.mark_covariates" and model.method == "ratio":
        return "the method ratio predicts no marks, unlike two-step"
    return None


def _unread_by_plan(key: str, config: Config, marked: bool) -> str | None:
    network, training, method = config.network, config.training, config.model.method
    if key.startswith("network.marks.") and method not in ("two-step", "mixed"):
        return f"the method {method} has no mark networks, unlike two-step and mixed"
    if key.startswith("network.marks.") and not marked:
        return "the events have no marks"
    shaped = training.plan == "shaped" or network.shaped or network.of_marks().shaped
    if key == "training.merge" and not shaped and (training.plan == "blend" or training.asks_for_descent):
        return "these settings train by the plan blend, which merges no events"
    return None


def _why_no_history(config: Config, marked: bool) -> str | None:
    model, enabled = config.model, config.history.enabled
    if enabled is False:
        return "history.enabled is false"
    if enabled or model.type_covariates is None or (marked and model.mark_covariates is None):
        return None
    if any(name.startswith(HISTORY_PREFIX) for name in model.named_covariates):
        return None
    return "the named covariates include no history, unless you add --history"
