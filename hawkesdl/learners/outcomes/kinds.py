"""The kinds of head. Each has a module, imported on first use, that defines two functions.

fit(events, reads, strict, specification) -> OutcomeHead
load(folder, reads, strict) -> OutcomeHead
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from hawkesdl.events.chunks.source import Source
from hawkesdl.events.table import EventTable
from hawkesdl.learners.specification import Specification
from hawkesdl.models.forward.columns import Column
from hawkesdl.models.forward.interface import Reads
from hawkesdl.models.interface import FittedModel
from hawkesdl.models.joint import HEADS_FILE, HEADS_FOLDER
from hawkesdl.models.outcomes import OutcomeHead
from hawkesdl.models.step import Step

_MODULES = {"amount": "hawkesdl.learners.outcomes.amount.learner"}
_MOST_EVENTS = 400_000  # of a source on disk: the latest


def fit_heads(
    model: FittedModel, events: EventTable | Source[Any], specification: Specification
) -> tuple[OutcomeHead, ...]:
    if not (asked := specification.model.outcome_heads):
        return ()
    if isinstance(events, Source):
        events = (events.between(max(0, events.stop - _MOST_EVENTS)) if events.is_large else events).whole()
    step = model.step()
    strict = step.strict or not events.observed.ordered_ties
    return tuple(
        import_module(_MODULES[kind]).fit(
            events, _reads(step, names, specification.model.late_among(names)), strict, specification
        )
        for kind, names in asked
    )


def load_heads(model: FittedModel, folder: Path) -> Iterator[OutcomeHead]:
    if not (file := folder / HEADS_FOLDER / HEADS_FILE).exists():
        return
    step = model.step()
    for number, entry in enumerate(json.loads(file.read_bytes())):
        reads = _reads(step, entry["columns"], entry["late"])
        yield import_module(_MODULES[entry["kind"]]).load(file.parent / str(number), reads, entry["strict"])


def _reads(step: Step, names: tuple[str, ...], late: tuple[str, ...]) -> Reads:
    columns = tuple(Column(name, optional=True, late=name in late) for name in names)
    return replace(step.reads, outcomes=columns, remembers_covariates=False)
