"""The classes of a marked process: its types, and each type's own marks."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError

Label = int | str

MAX_TYPES = 500
MAX_CLASSES = 1000


@dataclass(frozen=True)
class Classes:
    """Classes are ordered by type, then mark. Without marks (`marks` is None) each type is one class."""

    types: tuple[Label, ...]
    marks: tuple[tuple[Label, ...], ...] | None = None

    def __post_init__(self) -> None:
        if len(self.types) > MAX_TYPES or len(self) > MAX_CLASSES:
            raise DataError(
                f"There are {len(self.types):,} types and {len(self):,} (type, mark) classes; the limits are "
                f"{MAX_TYPES} and {MAX_CLASSES:,}. 'type' and 'mark' hold labels, not measurements: group their values."
            )
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise DataError(f"Two classes would share the column 'p_{repeated[0]}'. Rename one type or mark.")

    @classmethod
    def of(cls, events: pd.DataFrame) -> "Classes":
        """The classes that occur in `events`, in the sorted order of their labels."""
        type_codes, types = _sorted_codes(events["type"])
        if "mark" not in events or len(types) > MAX_TYPES:
            return cls(types)
        mark_codes, marks = _sorted_codes(events["mark"])
        seen = np.zeros((len(types), len(marks)), bool)
        seen[type_codes, mark_codes] = True
        return cls(types, tuple(tuple(marks[index] for index in np.flatnonzero(row)) for row in seen))

    def __len__(self) -> int:
        return len(self.types) if self.marks is None else sum(map(len, self.marks))

    @cached_property
    def pairs(self) -> tuple[tuple[Label, Label | None], ...]:
        """(type, mark) of each class."""
        if self.marks is None:
            return tuple((label, None) for label in self.types)
        return tuple((label, mark) for label, marks in zip(self.types, self.marks, strict=True) for mark in marks)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """`<type>_<mark>`, or `<type>` without marks: the suffixes of a prediction's columns."""
        return tuple(str(label) if mark is None else f"{label}_{mark}" for label, mark in self.pairs)

    @cached_property
    def type_index(self) -> np.ndarray:
        """For each class, the position of its type."""
        sizes = 1 if self.marks is None else [len(marks) for marks in self.marks]
        return np.repeat(np.arange(len(self.types)), sizes)

    def without_marks(self) -> "Classes":
        return Classes(self.types)

    def codes(self, events: pd.DataFrame) -> np.ndarray:
        """The class of each event, or -1 where it is none of these. The labels 1 and "1" are the same."""
        type_codes = _positions(events["type"], [str(label) for label in self.types])
        if self.marks is None:
            return type_codes
        marks = sorted({str(mark) for _, mark in self.pairs})
        lookup = np.full((len(self.types) + 1, len(marks) + 1), -1, np.int32)  # index -1 lands on the padding
        lookup[self.type_index, [marks.index(str(mark)) for _, mark in self.pairs]] = np.arange(len(self))
        return lookup[type_codes, _positions(events["mark"], marks)]

    def counts(self, events: pd.DataFrame) -> np.ndarray:
        """How many of `events` are of each class."""
        return np.bincount(self.codes(events) + 1, minlength=len(self) + 1)[1:]


def _sorted_codes(labels: pd.Series) -> tuple[np.ndarray, tuple[Label, ...]]:
    codes, values = pd.factorize(labels, sort=True)
    return codes, tuple(values.tolist())


def _positions(labels: pd.Series, known: list[str]) -> np.ndarray:
    codes, values = pd.factorize(labels)
    places = {label: place for place, label in enumerate(known)}
    return np.array([*(places.get(str(value), -1) for value in values), -1], np.int32).take(codes)
