"""LightGBM, tuned as a careful user would tune it, as a rival in `compare`. A run cannot hold it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.cores import usable_cores
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.classes import Classes
from hawkesdl.events.history import History
from hawkesdl.learners.classifier import as_numbers
from hawkesdl.learners.specification import Specification
from hawkesdl.models.interface import Model
from hawkesdl.models.marked_types import mark_covariates

# From small, random trees, which suit few and noisy events, to large ones.
SHAPES = (
    {"num_leaves": 8, "min_data_in_leaf": 30, "extra_trees": True},
    {"num_leaves": 15, "min_data_in_leaf": 100, "extra_trees": False},
    {"num_leaves": 48, "min_data_in_leaf": 200, "extra_trees": True},
)
_COMMON = {"bagging_fraction": 0.8, "bagging_freq": 1, "lambda_l2": 10, "verbose": -1, "force_col_wise": True}
_LEARNING_RATE, _PATIENCE, _MOST_ROUNDS = 0.04, 60, 2000
_VALIDATION = 0.2  # the last share of the events, on which the shape and the number of rounds are chosen
_REFIT_ROUNDS = 1.1  # times those chosen: the refit has more events
_WIDE = 12  # with more covariates, each tree sees half of them
_FEW_EVENTS = 20  # a head with fewer has nothing to validate on, and gives the frequencies
_EVENTS_PER_THREAD = 50_000  # on fewer, threads only wait for one another


def is_installed() -> bool:
    return find_spec("lightgbm") is not None


@dataclass(eq=False)
class TunedBooster:
    """A classifier with scikit-learn's two methods. Fitted again, it keeps the shape that it chose the first time."""

    seed: int = 0
    shapes: tuple[dict[str, Any], ...] = SHAPES
    counts: np.ndarray = field(init=False)
    booster: Any = None

    def fit(self, inputs: np.ndarray, labels: np.ndarray, classes: int | None = None) -> "TunedBooster":
        """labels: from 0 to `classes` - 1, in order of time."""
        self.counts, self.booster = np.bincount(labels, minlength=classes or 0), None
        if len(labels) < _FEW_EVENTS or np.count_nonzero(self.counts) < 2 or not inputs.shape[1]:
            return self
        size = len(self.counts)
        objective = {"objective": "multiclass", "num_class": size} if size > 2 else {"objective": "binary"}
        self.booster = self.trained(inputs, labels, objective)
        return self

    def trained(self, inputs: np.ndarray, labels: np.ndarray, objective: dict[str, Any]) -> Any:
        """LightGBM's own booster, for any of its objectives."""
        import lightgbm

        common: dict[str, Any] = _COMMON | objective | {"learning_rate": _LEARNING_RATE, "seed": self.seed % 2**31}
        common |= {"feature_fraction": 0.5 if inputs.shape[1] > _WIDE else 1}
        common |= {"num_threads": 1 if len(labels) < _EVENTS_PER_THREAD else usable_cores()}
        cut, tries = round(len(labels) * (1 - _VALIDATION)), []
        for shape in self.shapes:
            training, validation = (lightgbm.Dataset(inputs[rows], labels[rows]) for rows in np.s_[:cut, cut:])
            stop = lightgbm.early_stopping(_PATIENCE, verbose=False)
            tried = lightgbm.train(common | shape, training, _MOST_ROUNDS, [validation], callbacks=[stop])
            tries.append((min(tried.best_score["valid_0"].values()), tried.best_iteration, shape))
        _, rounds, shape = min(tries, key=lambda tried: tried[0])
        self.shapes = (shape,)
        return lightgbm.train(common | shape, lightgbm.Dataset(inputs, labels), round(_REFIT_ROUNDS * rounds))

    def predict_proba(self, inputs: np.ndarray) -> np.ndarray:
        """One more event, spread over the classes, keeps the loss finite for a class that was never seen."""
        events = self.counts.sum()
        if self.booster is None:
            shares = np.tile(self.counts / max(events, 1), (len(inputs), 1))
        else:
            shares = self.booster.predict(inputs)
            shares = shares if shares.ndim > 1 else np.column_stack([1 - shares, shares])
        return (events * shares + 1 / len(self.counts)) / (events + 1)


@dataclass(frozen=True, eq=False)
class BoostedModel:
    """heads: for the type and then for each type's mark, the columns that its classifier reads, and that classifier."""

    classes: Classes
    type_covariates: tuple[str, ...]
    mark_covariates: tuple[str, ...]
    history: History | None
    heads: list[tuple[pd.Index, TunedBooster]]

    def log_probabilities(self, states: pd.DataFrame) -> np.ndarray:
        inputs = as_numbers(states, self.type_covariates + self.mark_covariates)
        types, *marks = (
            np.log(head.predict_proba(inputs.reindex(columns=columns, fill_value=0).to_numpy()))
            for columns, head in self.heads
        )
        return types[:, self.classes.type_index] + np.hstack(marks) if marks else types


@dataclass(frozen=True, eq=False)
class Boosting:
    """The two-step model as boosted trees. shapes: those to try for each head, if not all of SHAPES."""

    specification: Specification
    shapes: tuple[tuple[dict[str, Any], ...], ...] = ()

    def tuned_as(self, model: Model) -> Callable[[Source[Any]], BoostedModel]:
        """A `fit` that keeps to the shapes which an earlier one chose."""
        assert isinstance(model, BoostedModel)
        return replace(self, shapes=tuple(head.shapes for _, head in model.heads)).fit

    def fit(self, source: Source[Any]) -> BoostedModel:
        events, model, classes = source.whole(), self.specification.model, self.specification.classes
        of_types, of_marks = model.type_covariates or (), mark_covariates(model, classes)
        frame = events.frame.iloc[events.in_order_of_time(events.frame)]
        types, codes = classes.without_marks().codes(frame), classes.codes(frame)
        tasks = [(as_numbers(frame, of_types), types, len(classes.types))]
        for index, marks in enumerate(classes.marks or ()):
            of_type = types == index
            tasks.append(
                (as_numbers(frame[of_type], of_marks), codes[of_type] - (classes.type_index < index).sum(), len(marks))
            )
        heads = []
        for number, (inputs, labels, size) in enumerate(tasks):
            head = TunedBooster(self.specification.seed, self.shapes[number] if self.shapes else SHAPES)
            heads.append((inputs.columns, head.fit(inputs.to_numpy(), labels, size)))
        history = events.history_among(of_types + of_marks)
        return BoostedModel(classes, of_types, of_marks, history, heads)
