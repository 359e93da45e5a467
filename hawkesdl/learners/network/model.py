"""A fitted model: scalings, and a function for each head. It answers the Model protocol."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
import torch
from pydantic import TypeAdapter
from safetensors.torch import load_file, save
from torch import Tensor

from hawkesdl.events.classes import Classes
from hawkesdl.events.history import History, with_history
from hawkesdl.learners.network.modules import HeadModule, ModelModule
from hawkesdl.learners.network.step import NetworkStep
from hawkesdl.learners.old_formats import upgrade_network
from hawkesdl.learners.specification import Specification
from hawkesdl.learners.training.scaling import Scaling, encode
from hawkesdl.learners.training.workers import choose_device, workers
from hawkesdl.models.baseline.factors import Baseline, log_relative
from hawkesdl.models.contrast import log_sum
from hawkesdl.models.heads import Head

_PIECE = 32_768  # rows that one thread predicts at a time
_DESCRIPTION = "model.json"
_WEIGHTS = "weights.safetensors"
_CURVES = "curves.parquet"
_COEFFICIENTS = "coefficients.parquet"


class HeadFunction(Protocol):
    """What a learner makes of one head."""

    @property
    def head(self) -> Head: ...

    def log_rates(self, inputs: np.ndarray) -> np.ndarray:
        """From (inputs, rows) to the log-probabilities or log-intensities of its columns, as (columns, rows)."""

    def as_module(self) -> HeadModule:
        """A copy that can be trained."""

    def saved(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """JSON values and tensors, from which its learner can restore it."""


Restore = Callable[[Head, dict[str, Any], dict[str, Tensor]], HeadFunction]


@dataclass(frozen=True, eq=False)
class NetworkModel:
    """report: JSON facts about the training. threads: how many to predict with; None for one per core.

    factor: the learned baseline of an intensity model, unless it is constant.
    """

    method: str
    classes: Classes
    type_covariates: tuple[str, ...]
    mark_covariates: tuple[str, ...]
    history: History | None
    scalings: list[Scaling]
    functions: list[HeadFunction]
    report: dict[str, Any]
    curves: pd.DataFrame
    coefficients: pd.DataFrame | None = None
    threads: int | None = None
    factor: Baseline | None = None

    @property
    def history_recipe(self) -> History | None:
        return self.history

    def log_probabilities(self, states: pd.DataFrame) -> np.ndarray:
        """(4.14) or (4.15), as (rows, classes)."""
        return self._sum_of(self.functions, states, normalised=True).T

    def _sum_of(self, functions: list[HeadFunction], states: pd.DataFrame, normalised: bool) -> np.ndarray:
        """What these heads say of each class, as (classes, rows). `normalised` turns intensities into shares."""
        encoded = encode(self.scalings, states, [function.head for function in functions])
        result, by_type = np.zeros((len(self.classes), len(states))), log_relative(self.factor, states)

        def fill(start: int) -> None:
            part = slice(start, min(start + _PIECE, len(states)))
            for function in functions:
                pieces = [encoded[name][:, part] for name in function.head.covariates]
                log_rates = function.log_rates(np.concatenate([np.empty((0, part.stop - start), np.float32), *pieces]))
                if by_type is not None and function.head.intensity:
                    log_rates = log_rates + by_type[part].T[function.head.types(self.classes)]
                if normalised:
                    log_rates = function.head.contrast.log_shares(log_rates)
                columns = np.array(function.head.columns)
                result[columns >= 0, part] += log_rates[columns[columns >= 0]]

        with workers(self.threads) as team:
            team.map(fill, range(0, len(states), _PIECE))
        return result

    def inputs(self, rows: pd.DataFrame) -> Tensor:
        """What `as_module` reads: the scaled covariates of these rows, as (rows, inputs)."""
        heads = [function.head for function in self.functions]
        encoded = encode(self.scalings, with_history(rows, self.history), heads)
        return torch.from_numpy(np.concatenate([np.empty((0, len(rows)), np.float32), *encoded.values()]).T.copy())

    def as_module(self) -> ModelModule:
        """A trainable copy on the CPU, from `inputs` to the log-probabilities of the classes."""
        heads = {function.head: function.as_module() for function in self.functions}
        return ModelModule(heads, self.scalings).cpu().eval()

    def step(self) -> NetworkStep:
        modules = {function.head: function.as_module().cpu().eval() for function in self.functions}
        return NetworkStep(self.classes, self.history, self.scalings, modules, self.factor or Baseline())

    def summary(self) -> dict[str, Any]:
        return self.report

    def save(self, folder: Path) -> None:
        heads, tensors = [], dict[str, Tensor]()
        for number, function in enumerate(self.functions):
            entry, weights = function.saved()
            heads.append({"head": asdict(function.head)} | entry)
            # safetensors refuses tensors that share memory, as tied weights do.
            tensors |= {f"{number}.{name}": tensor.cpu().contiguous().clone() for name, tensor in weights.items()}
        description = {
            "method": self.method,
            "classes": {"types": self.classes.types, "marks": self.classes.marks},
            "type_covariates": self.type_covariates,
            "mark_covariates": self.mark_covariates,
            "history": self.history and self.history.model_dump(),
            "scalings": [scaling.model_dump() for scaling in self.scalings],
            "heads": heads,
            "report": self.report,
            "baseline": self.factor and self.factor.model_dump(),
        }
        (folder / _DESCRIPTION).write_text(json.dumps(description, indent=1))
        (folder / _WEIGHTS).write_bytes(save(tensors))
        self.curves.to_parquet(folder / _CURVES, index=False)
        if self.coefficients is not None:
            self.coefficients.to_parquet(folder / _COEFFICIENTS, index=False)

    @staticmethod
    def started_from(specification: Specification) -> "NetworkModel | None":
        start = specification.start
        return start.model if start and isinstance(start.model, NetworkModel) else None

    @staticmethod
    def load(folder: Path, device: str, restore: Restore) -> "NetworkModel":
        saved = json.loads((folder / _DESCRIPTION).read_text())
        tensors = load_file(folder / _WEIGHTS, str(choose_device(device)))
        upgrade_network(saved, tensors)
        functions = []
        for number, entry in enumerate(saved["heads"]):
            prefix = f"{number}."
            weights = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
            functions.append(restore(TypeAdapter(Head).validate_python(entry["head"]), entry, weights))
        return (NetworkIntensityModel if functions[0].head.intensity else NetworkModel)(
            saved["method"],
            TypeAdapter(Classes).validate_python(saved["classes"]),
            tuple(saved["type_covariates"]),
            tuple(saved["mark_covariates"]),
            saved["history"] and History(**saved["history"]),
            TypeAdapter(list[Scaling]).validate_python(saved["scalings"]),
            functions,
            saved["report"],
            pd.read_parquet(folder / _CURVES),
            pd.read_parquet(folder / _COEFFICIENTS) if (folder / _COEFFICIENTS).exists() else None,
            factor=saved["baseline"] and Baseline(**saved["baseline"]),
        )


class NetworkIntensityModel(NetworkModel):
    """An IntensityModel. Its first head gives the log-intensity of each type, or of each class."""

    def log_intensities(self, states: pd.DataFrame) -> np.ndarray:
        by_class, types = self._sum_of(self.functions[:1], states, normalised=False), self.classes.type_index
        if len(self.functions[0].head.labels) == len(self.classes.types):
            return by_class[np.unique(types, return_index=True)[1]].T
        return np.array([log_sum(by_class[types == index]) for index in range(len(self.classes.types))]).T

    def baseline(self, times: np.ndarray) -> np.ndarray:
        return np.ones(len(times)) if self.factor is None else self.factor.at(times)
