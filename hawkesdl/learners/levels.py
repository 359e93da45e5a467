"""The hidden level of any learner of time.

A model with a past would take a level for excitation. So a plain Hawkes process with a level is fitted first, and the
learner is trained given that level. A model with covariates, or with no past, has its level's chain fitted afterwards,
to what its own rates leave unexplained.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from hawkesdl.errors import DataError
from hawkesdl.events.between.features import measured, unknown_between
from hawkesdl.events.between.held_covariates import changed
from hawkesdl.events.between.quadrature import Nodes
from hawkesdl.events.chunks.latest import latest
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.split import before, cut_at
from hawkesdl.events.table import COHORT, EventTable
from hawkesdl.learners.hawkes.model import HawkesModel
from hawkesdl.learners.registry import Learner
from hawkesdl.learners.specification import Specification
from hawkesdl.models.forward.analogues import follows_events
from hawkesdl.models.interface import FittedModel, IntensityModel
from hawkesdl.models.level.chain import FEW_TYPES, Chain, LevelLaw
from hawkesdl.models.level.filtered import FilteredLevel
from hawkesdl.models.level.level import FILE, REFERENCE, Level, LevelFacts
from hawkesdl.models.level.reference import POOLED, as_read_by

_LEAST_SCALE = 0.75  # of a model's exposure. Below it, the model has missed the bursts that the reference sees.
_SAMPLE = 10_000  # events, on which two exposures are compared
_MOST_COVARIATES = 50  # that the reference reads


def fit_with_level(
    learner: Learner, source: Source[Any], specification: Specification
) -> tuple[FittedModel, Level | None]:
    settings = specification.model
    if not settings.of_intensities or settings.level == "constant":
        return learner.fit(source, specification), None
    asked = settings.type_covariates or ()
    events, names = latest(source, settings.named_covariates), measured(asked, source.table.history)
    # Covariates that the events move, such as an order book's, are a kind of past too.
    of_past = bool(names) and COHORT not in events.facts and follows_events(events)
    reads_past = not learner.has_kernels and (learner.learns_history or len(names) < len(asked) or of_past)
    drivers = [] if of_past or len(names) > _MOST_COVARIATES or unknown_between(events, names, None) else names
    reference = _reference(events, specification, bool(names), drivers) if reads_past else None
    if reference is not None and reference.level is not None and reference.level.varies:
        offset = _Offset(_level_of_reference(reference, reference, events))
        errors = reference.drivers.errors_by_term() if reference.drivers else {}
        specification = replace(specification, offset=offset, offset_errors=errors)
    model = learner.fit(source, specification)
    if not isinstance(model, IntensityModel):
        return model, None
    if isinstance(model, HawkesModel):
        return model, _level_of_reference(model, model, events)
    if reference is not None and of_past:
        return model, _level_of_reference(model, reference, events)
    if reference is not None and not names:
        return model, _by_model_exposure(_level_of_reference(model, reference, events), events)
    level = _level_given_rates(model, reference or _constant(events), events)
    if min(level.facts.exposure_scales or ()) < _LEAST_SCALE:
        level = _level_given_rates(model, _constant(events), events)
    return model, _centred(level, events)


def load_level(model: FittedModel, folder: Path) -> Level | None:
    if not (folder / FILE).exists():
        return None
    reference = model if isinstance(model, HawkesModel) else HawkesModel.load(folder / REFERENCE)
    return Level(cast(IntensityModel, model), reference, LevelFacts.model_validate_json((folder / FILE).read_bytes()))


class _Offset:
    """The factor of the filtered level. A learner asks about one table several times."""

    def __init__(self, level: Level) -> None:
        self._level, self._latest = level, cast(FilteredLevel | None, None)

    def __call__(self, events: EventTable, nodes: Nodes) -> np.ndarray:
        filtered = self._latest
        if filtered is None or filtered.events is not events:
            filtered = self._latest = FilteredLevel(self._level, events)
        return filtered.factors(nodes)


def _reference(
    events: EventTable, specification: Specification, pooled: bool, drivers: list[str]
) -> HawkesModel | None:
    """drivers: the covariates that it reads, as their effects would otherwise pass for a level."""
    from hawkesdl.learners.hawkes.learner import fit_hawkes  # numba is slow to load

    classes = specification.classes.without_marks()
    classes = POOLED if pooled or len(classes) > FEW_TYPES else classes
    model, seed = specification.model, specification.seed
    try:
        return fit_hawkes(as_read_by(classes, events), classes, "auto", model, seed, covariates=drivers)
    except DataError:  # too few events for a kernel
        return None


def _constant(events: EventTable) -> HawkesModel:
    """The reference of a model whose whole rate is background."""
    return HawkesModel(
        types=POOLED.types,
        marks=None,
        backgrounds=(len(events) / events.duration,),
        background_errors=(None,),
        kernels=(),
        decay_structure="fixed",
        training_log_likelihood=0,
        converged=True,
    )


def _level(model: IntensityModel, reference: HawkesModel, events: EventTable) -> Level:
    lengths = (events.windows["end"] - events.windows["start"]).to_numpy(float)
    law = reference.level or LevelLaw(chains=(Chain(rate=sum(reference.backgrounds)),))
    facts = LevelFacts(
        law=law,
        counts=model.classes.counts(events.frame).tolist(),
        background_share=min(sum(reference.backgrounds) * events.duration / len(events), 1),
        wait=events.duration / len(events),
        window_length=float(np.median(lengths)),
        exposure_scales=(1.0,) * len(law.chains) if reference.drivers else None,
        tick=events.observed.tick,
        needs_states=bool(reference.drivers),
        held=all(_is_held(events, name) for name in measured(model.type_covariates, model.history)),
    )
    return Level(model, reference, facts)


def _is_held(events: EventTable, name: str) -> bool:
    if events.states is None or name not in events.states:
        return False
    continues = np.diff(events.subjects[events.window_positions(events.states)], prepend=-1) == 0
    return not (changed(events.states[name]) & continues).any()


def _centred(level: Level, events: EventTable) -> Level:
    if not any(chain.moves for chain in level.law.chains):
        return level
    from hawkesdl.learners.training.chains import with_centres  # numba is slow to load

    return level.changed(law=with_centres(FilteredLevel(level, events)))


def _level_of_reference(model: IntensityModel, reference: HawkesModel, events: EventTable) -> Level:
    return _centred(_level(model, reference, events), events)


def _level_given_rates(model: IntensityModel, reference: HawkesModel, events: EventTable) -> Level:
    from hawkesdl.learners.training.chains import chain_given_rates  # numba is slow to load

    needs_states = bool(measured(model.type_covariates, model.history))
    level = _level(model, reference, events).changed(exposure_scales=(1.0,), needs_states=needs_states)
    law, scale = chain_given_rates(FilteredLevel(level, events))
    return level.changed(law=law, exposure_scales=(scale,))


def _by_model_exposure(level: Level, events: EventTable) -> Level:
    """Far from the training rate a model and its reference part ways, and only this filter makes up for that.

    Levels that are fixed for each subject keep the filter that the model was trained with. The model has already made
    up for that one's errors, and they would be made up for twice.
    """
    if level.law.varies and not any(chain.moves for chain in level.law.chains):
        return level
    sample = before(events, cut_at(events, min(_SAMPLE / len(events), 1)))
    unscaled = level.changed(exposure_scales=(1.0,) * len(level.law.chains))
    scales = FilteredLevel(level, sample).total_exposures / FilteredLevel(unscaled, sample).total_exposures
    agree = ((scales > _LEAST_SCALE) & (scales < 1 / _LEAST_SCALE)).all()
    return level.changed(exposure_scales=tuple(scales.tolist())) if agree else level
