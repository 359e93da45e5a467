"""All that a field of application may add to the commands. An ordinary table's domain adds nothing."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError
from hawkesdl.events.classes import Label
from hawkesdl.events.reading.feed_clock import FeedClock
from hawkesdl.events.table import KNOWN_AFTER, EventTable
from hawkesdl.models.breakdown import Breakdown
from hawkesdl.models.forward.interface import Events, Law, Stepper
from hawkesdl.models.joint import JointModel

if TYPE_CHECKING:
    from hawkesdl.models.forward.observation import Observation
    from hawkesdl.models.forward.sampler import Sampler
    from hawkesdl.models.forward.stream import Stream

Facts = Mapping[str, Any]
Table = TypeVar("Table", bound=EventTable)


class PathTracker(Protocol):
    """Follows one batch of a forecast's paths."""

    def add(self, events: Events) -> None: ...

    def finish(self, sampler: "Sampler") -> np.ndarray:
        """A row for each path."""


class Outlook(Protocol):
    """What a forecast gives beside the counts of events."""

    def watch(self, sampler: "Sampler", origin: float) -> PathTracker: ...

    def add(self, past: "Observation", origin: float, drawn: np.ndarray) -> None: ...

    def tables(self) -> dict[str, pd.DataFrame]: ...


class ClosedLoop(Protocol):
    """The rules by which events themselves set the covariates and the outcomes."""

    def stepper(self, joint: JointModel, simulating: bool) -> Stepper:
        """simulating: it makes up new events, and does not forecast real ones."""

    def start_simulating(self, sampler: "Sampler") -> None:
        """Prepare a new sampler that has a simulating stepper."""

    def law(self, training: EventTable, stepper: Stepper) -> Law: ...

    def table(self, law: Law, events: Events, windows: pd.DataFrame) -> EventTable: ...

    def outlook(self, law: Law, horizons: np.ndarray) -> Outlook: ...


@dataclass(frozen=True, eq=False)
class Domain:
    """The domain of events with these `facts`. A field overrides what it does differently."""

    facts: Facts

    # Reading and fitting.

    can_be_recut = False  # other settings would cut the same record into other events
    events_move_covariates = False  # as orders move a book

    @property
    def instrument(self) -> str | None:
        """What pooled events call this source. Sources that have the same one are one."""
        return None

    def takes_further_states(self) -> bool:
        """Whether covariates over time can be joined to a run of such events."""
        return False

    def pooled_facts(self, sources: Sequence[Facts]) -> dict[str, Any]:
        """The facts of pooled events that do not need all the sources to agree."""
        delays = sorted(pair for facts in sources for pair in facts.get(KNOWN_AFTER, {}).items())
        return {KNOWN_AFTER: dict(delays)} if delays else {}  # the longest of each outcome's

    def with_derived(self, rows: pd.DataFrame, wanted: Collection[str]) -> pd.DataFrame:
        """`rows` with the `wanted` columns that they lack, and that follow from their others."""
        return rows

    def listed_for_training(self, events: Table, cut: int) -> Table:
        """The events, listing only those default covariates that can be learned from the ones before the `cut`."""
        return events

    def first_history_lag(self, events: EventTable) -> int:
        """Of the recent types that history adds."""
        return 1

    def mirror_image(self, events: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame | None:
        """These columns of other events that are about as likely, by a symmetry of the field. None if it has none."""
        return None

    def reference_covariates(self, events: EventTable, chosen: Collection[str]) -> tuple[str, tuple[str, ...]] | None:
        """The name and columns of the smaller set that `compare` sets beside the `chosen` covariates."""
        return None

    def further_tables(self, events: EventTable) -> dict[str, pd.DataFrame]:
        """What a run holds beside these events, by the name of its file."""
        return {}

    # Other events beside these.

    def differences(self, facts: Facts) -> list[str]:
        """How events with those `facts` were made differently."""
        return []

    def check_alike(self, facts: Facts, name: str = "The data", reference: str = "the model's orders") -> None:
        """Refuse events whose columns have another meaning, and remark on any other difference."""

    def check_can_continue(self, facts: Facts) -> None:
        """Refuse events that a fit of these cannot go on from."""

    # Running forward.

    def stream(self, joint: JointModel, identity: str, clock: FeedClock) -> "Stream":
        from hawkesdl.models.forward.delayed_stream import DelayedStream, Stream  # numba is slow to load

        return (DelayedStream if joint.delays else Stream)(joint, identity, clock)

    def closed_loop(self) -> ClosedLoop | None:
        return None

    def signed_sums(self, types: Collection[Label]) -> dict[str, list[int]]:
        """What a forecast gives beside the counts, as a weight for each type."""
        return {}

    def traits(self, events: EventTable) -> pd.DataFrame | None:
        """Rows of `trait`, `at`, `label` and `value` that a simulation of such events should reproduce."""
        return None

    def writer(self, format: str) -> Callable[[EventTable, Path], object]:
        """What writes such events into a folder, as a vendor's files."""
        raise ConfigError("--format can only be lobster, and only with --from a fit of `ingest --events book`.")

    # Scores and pages.

    word_for_type = "type"
    caveat = ""  # under the scores of subsets

    def separation(self) -> float | None:
        """The seconds within which an event is often a piece of the one before."""
        return None

    def flags(self) -> dict[str, Any]:
        """What a result carries in its metrics. Every result has these two."""
        return {"market_orders": False, "sides_inferred": False}

    def warnings(self) -> list[str]:
        return []

    def qualified(self, label: str) -> str:
        """A figure's label, which must carry any warning too."""
        return label

    def title(self) -> str | None:
        return None

    def class_names(self) -> dict[tuple[int, int | None], str]:
        """By type and mark, and by type alone."""
        return {}

    def breakdowns(self) -> list[Breakdown]:
        return []

    def compared_traits(
        self, training: pd.DataFrame, events: EventTable
    ) -> tuple[pd.DataFrame, pd.DataFrame, str] | None:
        """The `training` events' traits beside those of `events`, their distances, and a caption for these."""
        return None

    def outlook_tables(self, tables: Mapping[str, pd.DataFrame]) -> list[tuple[str, pd.DataFrame, str]]:
        """What a forecast's page shows of an outlook: titles, tables with a `window` and an `origin`, and captions."""
        return []


def joint_flags(scored: Domain, fitted: Domain) -> dict[str, Any]:
    """What holds of the scored events or of the fit's holds of the scores."""
    return fitted.flags() | {name: value for name, value in scored.flags().items() if value}
