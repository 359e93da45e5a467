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
from hawkesdl.models.settings import HEAD_SETTINGS
from hawkesdl.notices import notify

_MODULES = {kind: f"hawkesdl.learners.outcomes.{kind}.learner" for kind in HEAD_SETTINGS}
_MOST_EVENTS = 400_000  # of a source on disk: the latest


def fit_heads(
    model: FittedModel, events: EventTable | Source[Any], specification: Specification
) -> tuple[OutcomeHead, ...]:
    if not (asked := specification.model.outcome_heads):
        return ()
    from hawkesdl.learners.training.scaling import learn_scaling  # torch is slow to load

    if isinstance(events, Source):
        if events.is_large:
            events = events.between(events.stop - latest(len(events), _MOST_EVENTS, "modelled outcomes"))
        events = events.whole()
    step, settings, heads = model.step(), specification.model, []
    covariates = {column.name: column for column in step.reads.covariates}
    further = (name for name in settings.outcome_covariates or () if name not in covariates)
    covariates |= {name: learn_scaling(events.frame[name]).column for name in further}
    strict = step.strict or not events.observed.ordered_ties
    for kind, names in asked:
        outcomes = tuple(Column(name, optional=True, late=not settings.is_known_at_once(name)) for name in names)
        reads = Reads(step.reads.classes, tuple(covariates.values()), outcomes)
        heads.append(import_module(_MODULES[kind]).fit(events, reads, strict, specification))
    return tuple(heads)


def latest(count: int, most: int, subject: str) -> int:
    """How many of `count` training events a head takes, to bound its time and memory."""
    if count > most:
        notify(f"Only the latest {most:,} of {count:,} training events are used for {subject}.")
    return min(count, most)


def load_heads(model: FittedModel, folder: Path) -> Iterator[OutcomeHead]:
    if not (file := folder / HEADS_FOLDER / HEADS_FILE).exists():
        return
    classes = model.step().reads.classes
    for number, entry in enumerate(json.loads(file.read_bytes())):
        reads = Reads(classes, _columns(entry["covariates"]), _columns(entry["outcomes"]))
        yield import_module(_MODULES[entry["kind"]]).load(file.parent / str(number), reads, entry["strict"])


def _columns(saved: list[dict[str, Any]]) -> tuple[Column, ...]:
    return tuple(replace(Column(**fields), levels=tuple(fields["levels"])) for fields in saved)
