"""Whether two sets of orders were ingested alike, as a model's and those that it scores should be."""

from collections.abc import Mapping, Sequence
from typing import Any

from hawkesdl.errors import DataError
from hawkesdl.events.table import EventTable
from hawkesdl.markets.settings import IngestSettings, span_of
from hawkesdl.notices import notify

# The settings that change which orders there are, or their values; and those that give a column another meaning.
_OF_ORDERS = ("merge_tolerance", "hidden", "hours", "max_quote_age")
_OF_VALUES = (*_OF_ORDERS, "tick_size", "lot_size", "spread_cap", "mark_delay")
_OF_MEANING = ("events", "mark", "formulas")
_LAG = "columns.quotes.lag"
_SETTLED = ("venue", "time_zone")  # unless they are set, the files decide, and may decide otherwise on another day
UNLIKE = "unlike_settings"  # the fact that names those in which pooled sources differ


def telling_settings(settings: IngestSettings) -> dict[str, Any]:
    """The settings that are not at their defaults."""
    lag = settings.columns.quotes.lag
    return settings.model_dump(include={*_OF_VALUES, *_OF_MEANING}, exclude_defaults=True) | (
        {_LAG: lag} if lag else {}
    )


def pooled_settings(sources: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The facts of pooled orders that tell their settings, which are the first source's."""
    first, *others = (facts.get("settings", {}) for facts in sources)
    unlike = [key for key in (*_OF_VALUES, _LAG) if any(other.get(key) != first.get(key) for other in others)]
    return {"settings": first} | ({UNLIKE: unlike} if unlike else {})


def settings_of(facts: Mapping[str, Any]) -> IngestSettings:
    """Those that these orders were ingested with, as far as their facts tell."""
    told = {"spread_cap": facts.get("spread_cap"), "time_zone": facts.get("time_zone")} | facts.get("settings", {})
    return IngestSettings.model_validate({"columns": {"quotes": {"lag": told.pop(_LAG, 0)}}} | told)


def differences(
    facts: Mapping[str, Any], reference: Mapping[str, Any], keys: tuple[str, ...] = (*_OF_VALUES, _LAG, *_SETTLED)
) -> list[str]:
    """Each as `ingest.KEY is A, not B`. A table has none, as nothing is known of how it was made."""
    if "format" not in facts or "kind" not in reference:
        return []
    given, other = _settings(facts), _settings(reference)
    return [
        f"ingest.{key} is {_shown(given[key])}, not {_shown(other[key])}"
        for key in keys
        if key in given and key in other and given[key] != other[key]
    ]


def check_alike(
    facts: Mapping[str, Any], reference: Mapping[str, Any], name: str = "The data", other: str = "the model's orders"
) -> None:
    """Refuse a column that has another meaning, and remark on any other difference."""
    subject = f"{name} was ingested differently from {other}"
    formulas = tuple(f"formulas.{formula}" for formula in _settings(reference)["formulas"])
    if fatal := differences(facts, reference, ("events", "mark", *formulas)):
        raise DataError(f"{subject}: {'; '.join(fatal)}. Ingest both with the same settings.")
    found, given = differences(facts, reference), _settings(facts)
    if "format" in facts:
        found += [f"ingest.{key} is unset" for key in formulas if key not in given]
    if found:
        notify(f"{subject}: {'; '.join(found)}.")


def remark_on_unapplied(settings: IngestSettings, events: EventTable) -> None:
    """A config may serve both `ingest` and `fit`, but a fit takes the orders as they were ingested."""
    if "format" not in events.facts:
        return
    asked = telling_settings(settings)
    asked.pop("spread_cap", None)  # every ingest has the paper's `capped_spread`
    if settings.hours and not settings_of(events.facts).hours:  # which change nothing if all the orders are within them
        opens, closes = span_of(settings.hours)
        if opens <= events.windows["start"].min() and events.windows["end"].max() <= closes:
            del asked["hours"]
    if found := differences(events.facts, {"kind": None, "settings": asked}, tuple(asked)):
        notify(f"The orders were ingested without these settings: {'; '.join(found)}. To apply them, ingest again.")


def _settings(facts: Mapping[str, Any]) -> dict[str, Any]:
    if "settings" not in facts:  # all that a run of format 1 tells
        return {"mark": IngestSettings().mark, "spread_cap": facts.get("spread_cap"), "formulas": {}}
    settings = IngestSettings().model_dump() | {_LAG: 0} | facts["settings"]
    settings |= {key: facts.get(key) for key in _SETTLED}
    return settings | {f"formulas.{name}": "".join(text.split()) for name, text in settings["formulas"].items()}


def _shown(value: object) -> str:
    return "unset" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
