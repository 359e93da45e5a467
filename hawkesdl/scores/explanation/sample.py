"""The rows on which a model is explained: its events and, for a model of time, nodes that cover the time at risk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from hawkesdl.events.between.features import at_events, at_nodes, measured, timed_rows
from hawkesdl.events.between.quadrature import Nodes, Rule, nodes_at_events, place_nodes
from hawkesdl.events.history import History, with_history
from hawkesdl.events.split import HeldOut
from hawkesdl.events.table import HELD_OUT, SUBJECT, EventTable
from hawkesdl.models.interface import IntensityModel, Model, covariates_of
from hawkesdl.models.level.filtered import FilteredLevel
from hawkesdl.models.level.level import Level
from hawkesdl.scores.probabilities import Probabilities

LEAST_SUBJECTS = 10  # with fewer, errors come from blocks of time
_BLOCKS, _LEAST_PER_BLOCK = 40, 5
_GROUPS, _MOST_VALUES = (100, 500), 500_000  # the range of the most clusters of subjects, and what they hold together
_NODES, _STRATA = 10_000, (2, 8)  # in all where the events are few, and the range for each event
_FEW_EVENTS, _MOST_STATES = 500, 500_000


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows in order of subject and then of time. For a ratio model, the time at risk is the events themselves.

    rows: what the model reads. without_past: the same, had no event come before.
    counts: each type's decayed counts, as (rows, types, scales).
    types, classes: of an event, or -1 for a node. exposure: the seconds that a row stands for, or 1 for a ratio.
    subjects: codes from 0 up. levels: (rows, chains), the hidden level given the earlier events, if the fit has one.
    covariate_of: for each delayed covariate, the one that it copies, and with which it is explained.
    """

    model: Model
    rows: pd.DataFrame
    without_past: pd.DataFrame
    counts: np.ndarray
    types: np.ndarray
    classes: np.ndarray
    exposure: np.ndarray
    subjects: np.ndarray
    levels: np.ndarray
    covariate_of: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        model: Model,
        parts: Sequence[HeldOut],
        rng: np.random.Generator,
        counts: History | None = None,
        level: Level | None = None,
    ) -> "Sample":
        """parts: in order of time. counts: the recipe of the decayed counts, where influence is to be measured."""
        rule = _rule(sum(map(len, parts)))
        pieces = [_piece_of(model, part, rule, rng, counts, level) for part in parts]
        facts = pd.concat([piece.facts for piece in pieces], ignore_index=True)

        # Windows are numbered through all the parts.
        firsts = np.cumsum([0, *(len(part.context.windows) for part in parts[:-1])])
        windows = facts["window"].to_numpy() + firsts.repeat([len(piece.facts) for piece in pieces])
        of_windows = pd.factorize(np.concatenate([_subject_labels(part.context) for part in parts]))[0]
        subjects = pd.factorize(of_windows[windows])[0]
        order = np.lexsort((facts["time"].to_numpy(), windows, subjects))

        rows = pd.concat([piece.rows for piece in pieces]).take(order).reset_index(drop=True)
        pasts = pd.concat([piece.without_past for piece in pieces]).take(order).reset_index(drop=True)
        without_past = pd.concat([rows.drop(columns=list(pasts)), pasts], axis=1)
        shape = (0, 0) if counts is None else (len(counts.types), len(counts.scales))
        decayed = np.hstack([piece.counts for piece in pieces]).take(order, axis=1).T.reshape(len(rows), *shape)
        types, classes, exposure = (facts[name].to_numpy()[order] for name in ("type", "class", "exposure"))
        levels = facts.filter(like="level").to_numpy(float)[order]
        return cls(model, rows, without_past, decayed, types, classes, exposure, subjects[order], levels)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def timed(self) -> bool:
        return isinstance(self.model, IntensityModel)

    @cached_property
    def events(self) -> np.ndarray:
        """Their positions among the rows."""
        return np.flatnonzero(self.types >= 0)

    @cached_property
    def baseline(self) -> np.ndarray:
        if isinstance(self.model, IntensityModel):
            return self.model.baseline(self.rows["time"].to_numpy())
        return np.ones(len(self))

    @cached_property
    def log_types(self) -> np.ndarray:
        return log_types(self.model, self.rows)

    @cached_property
    def log_types_without_past(self) -> np.ndarray:
        return self.log_types if self.model.history is None else log_types(self.model, self.without_past)

    @cached_property
    def subject_count(self) -> int:
        return int(self.subjects[-1]) + 1

    def with_delayed(self, name: str) -> list[str]:
        return [name, *(copy for copy, covariate in self.covariate_of.items() if covariate == name)]

    def is_of_subjects(self, name: str) -> bool:
        """Whether a covariate never changes within a subject."""
        if self.subject_count < 2:
            return False
        known = self.rows[name].notna().to_numpy()
        codes, subjects = pd.factorize(self.rows[name][known])[0], self.subjects[known]
        return not np.diff(codes)[np.diff(subjects) == 0].any()

    def clusters(self, by_subject: bool = False, values_each: int = 1) -> np.ndarray:
        """A rising code for each row: its subject, a group of subjects if they are many, or a block of time.

        values_each: the size of what is computed for a cluster. Groups save time, but make the errors noisier.
        """
        if by_subject or self.subject_count >= LEAST_SUBJECTS:
            groups = min(self.subject_count, int(np.clip(_MOST_VALUES // values_each, *_GROUPS)))
            return self.subjects * groups // self.subject_count
        blocks = int(np.clip(len(self.events) // _LEAST_PER_BLOCK, 2, _BLOCKS))
        elapsed = self.exposure.cumsum() - self.exposure
        return np.minimum(elapsed * blocks // self.exposure.sum(), blocks - 1).astype(int)


def log_types(model: Model, rows: pd.DataFrame) -> np.ndarray:
    """(rows, types): the log-intensities of a model of time, and otherwise the log-probabilities."""
    if isinstance(model, IntensityModel):
        return model.log_intensities(rows)
    return Probabilities(model.classes, model.log_probabilities(rows)).types.logs


def cluster_slices(clusters: np.ndarray) -> list[slice]:
    edges = np.flatnonzero(np.diff(clusters, prepend=-1, append=-1))
    return [slice(*pair) for pair in pairwise(edges)]


@dataclass(frozen=True, eq=False)
class _Piece:
    """The rows of one part: its nodes, and then its events.

    without_past: the model's history, had no event come before. counts: as (columns, rows).
    """

    rows: pd.DataFrame
    without_past: pd.DataFrame
    counts: np.ndarray
    facts: pd.DataFrame


def _rule(events: int) -> Rule:
    """Few events get paired nodes, whose weights add up to each subject's time at risk, whatever the seed."""
    if events < _FEW_EVENTS:
        return Rule(_STRATA[1] / 2, _MOST_STATES, paired=True)
    return Rule(float(np.clip(_NODES / events, *_STRATA)), _MOST_STATES)


def _piece_of(
    model: Model, part: HeldOut, rule: Rule, rng: np.random.Generator, counts: History | None, level: Level | None
) -> _Piece:
    events, history, names = part.context, model.history, model.type_covariates
    if isinstance(model, IntensityModel):
        events.observed.check_rates()
        states = bool(measured(names, history))
        recipes = [recipe for recipe in (history, counts) if recipe is not None]
        fastest = min(recipes, key=lambda recipe: min(recipe.scales), default=None)
        nodes = place_nodes(events, rule, rng, fastest, states)
        frame, scored = at_events(events, names, history), timed_rows(events, states)
    else:
        nodes = Nodes(np.empty(0), np.empty(0), *np.empty((3, 0), int))
        frame, scored = with_history(events.frame, history), part.scored
    classes = model.classes if "mark" in frame else model.classes.without_marks()
    types = classes.without_marks().codes(frame)
    scored = scored[types[scored] >= 0]
    times = np.append(nodes.times, frame["time"].to_numpy()[scored])
    windows = np.append(nodes.windows, events.window_positions()[scored])
    columns = ["time", *covariates_of(model)]
    between = [at_nodes(events, nodes, names, history).filter(columns)] if len(nodes) else []
    rows = pd.concat([*between, frame[columns].iloc[scored]], ignore_index=True)
    pasts = pd.DataFrame(index=rows.index)
    if history is not None:
        unseen = Nodes(times, np.zeros(len(times)), windows, events.window_edges()[windows], np.zeros(len(times), int))
        pasts = at_nodes(events, unseen, (), history)
    no_event = np.full(len(nodes), -1)
    known_classes = classes.codes(frame)[scored] if classes == model.classes else np.full(len(scored), -1)
    facts = {
        "time": times,
        "window": windows,
        "type": np.append(no_event, types[scored]),
        "class": np.append(no_event, known_classes),
        "exposure": np.append(nodes.weights, np.full(len(scored), float(not len(nodes)))),
    }
    if level is not None and level.law.varies:
        filtered = FilteredLevel(level, events)
        means = np.vstack([filtered.means(nodes), filtered.means(nodes_at_events(events).take(scored))])
        facts |= {f"level {chain}": of_chain for chain, of_chain in enumerate(means.T)}
    return _Piece(rows, pasts, _decayed_counts(events, nodes, scored, counts), pd.DataFrame(facts, copy=False))


def _decayed_counts(events: EventTable, nodes: Nodes, scored: np.ndarray, recipe: History | None) -> np.ndarray:
    """As (columns, rows), at the nodes and then at the `scored` events."""
    if recipe is None:
        return np.empty((0, len(nodes) + len(scored)), np.float32)
    names = list(recipe.names)
    between = [at_nodes(events, nodes, (), recipe)[names].to_numpy(np.float32).T] if len(nodes) else []
    return np.hstack([*between, at_events(events, (), recipe)[names].to_numpy(np.float32).T.take(scored, axis=1)])


def _subject_labels(events: EventTable) -> np.ndarray:
    """Labels, since one subject may be in both the training events and the held-out ones."""
    labels = events.windows[SUBJECT if SUBJECT in events.windows else "window"]
    return labels.astype(str).str.removesuffix(HELD_OUT).to_numpy(object)
