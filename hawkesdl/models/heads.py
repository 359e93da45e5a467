"""An estimator is a list of heads. A head says which events it counts, in which columns, and from which covariates."""

from dataclasses import dataclass

import numpy as np

from hawkesdl.errors import DataError
from hawkesdl.events.classes import Classes
from hawkesdl.models.contrast import INTENSITY, RATIO, Contrast
from hawkesdl.models.marked_types import mark_covariates, marked_types
from hawkesdl.models.settings import ModelSettings


@dataclass(frozen=True)
class Head:
    """columns: for each class, the head's column that counts it, or -1 if the head ignores it."""

    name: str
    covariates: tuple[str, ...]
    columns: tuple[int, ...]
    labels: tuple[str, ...]
    intensity: bool = False

    @property
    def contrast(self) -> Contrast:
        """The formulas of its kind."""
        return INTENSITY if self.intensity else RATIO

    @property
    def outputs(self) -> int:
        return self.contrast.outputs_for(len(self.labels))

    def types(self, classes: Classes) -> np.ndarray:
        """The type of each column, for a head that counts all of these classes."""
        return classes.type_index[np.unique(self.columns, return_index=True)[1]]

    @property
    def of_marks(self) -> bool:
        return self.name.startswith("mark")


def classes_for(model: ModelSettings, classes: Classes) -> Classes:
    """The classes that the method predicts."""
    classes = classes.without_marks() if model.method == "ratio" else classes
    if len(classes) == 1 and not model.of_intensities:
        raise DataError(
            f"Every event is of the class {classes.names[0]!r}, so there is no ratio to learn. "
            "To learn when events come, use --method likelihood."
        )
    return classes


def heads_for(model: ModelSettings, classes: Classes) -> list[Head]:
    """The log-probability of a class is the sum of the heads that count it. An intensity head comes first."""
    x = model.type_covariates or ()
    if model.method in ("one-step", "likelihood"):  # (4.8), Example 2.1
        both = tuple(dict.fromkeys(x + mark_covariates(model, classes)))
        return [Head("joint", both, tuple(range(len(classes))), classes.names, model.of_intensities)]
    labels = classes.without_marks().names  # (4.10), Example 2.3
    return [
        Head("type", x, tuple(classes.type_index.tolist()), labels, model.of_intensities),
        *_mark_heads(model, classes),
    ]


def _mark_heads(model: ModelSettings, classes: Classes) -> list[Head]:  # (4.12)
    heads = []
    for label, covariates in marked_types(model, classes).items():
        position = classes.types.index(label)
        of_type, marks = classes.type_index == position, (classes.marks or ())[position]
        columns = tuple(np.where(of_type, np.cumsum(of_type) - 1, -1).tolist())
        heads.append(Head(f"mark {label}", covariates, columns, tuple(map(str, marks))))
    return heads
