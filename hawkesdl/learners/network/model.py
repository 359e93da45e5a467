"""A fitted model: scalings and heads that answer the Model protocol."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter
from safetensors.torch import load_file, save
from torch import Tensor

from hawkesdl.errors import DataError, suggestion
from hawkesdl.events.classes import Classes
from hawkesdl.events.history import History
from hawkesdl.learners.network.ensemble import Ensemble
from hawkesdl.learners.network.ramps import Ramp
from hawkesdl.learners.network.scaling import Scaling
from hawkesdl.learners.network.stack import Architecture, Stack
from hawkesdl.learners.network.workers import choose_device, workers
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.heads import Head

_PIECE = 32_768
_DESCRIPTION, _WEIGHTS, _CURVES, _COEFFICIENTS = (
    "model.json",
    "weights.safetensors",
    "curves.parquet",
    "coefficients.parquet",
)


@dataclass(frozen=True, eq=False)
class NetworkModel:
    """report: JSON facts about the training. threads: how many to predict with; None for one a core.

    factor: the learned baseline of an intensity model, unless it is constant.
    """

    method: str
    classes: Classes
    type_covariates: tuple[str, ...]
    mark_covariates: tuple[str, ...]
    history: History | None
    scalings: list[Scaling]
    ensembles: list[Ensemble]
    report: dict[str, Any]
    curves: pd.DataFrame
    coefficients: pd.DataFrame | None = None
    threads: int | None = None
    factor: Baseline | None = None

    def log_probabilities(self, states: pd.DataFrame) -> np.ndarray:
        """(4.14) or (4.15), as (rows, classes)."""
        return self._sum_of(self.ensembles, states, True).T

    def _sum_of(self, ensembles: list[Ensemble], states: pd.DataFrame, normalised: bool) -> np.ndarray:
        """What these heads say of each class, as (classes, rows). `normalised` turns intensities into shares."""
        read = {name for ensemble in ensembles for name in ensemble.head.covariates}
        encoded = encode([scaling for scaling in self.scalings if scaling.name in read], states)
        result = np.zeros((len(self.classes), len(states)))

        def fill(start: int) -> None:
            part = slice(start, min(start + _PIECE, len(states)))
            for ensemble in ensembles:
                pieces = [encoded[name][:, part] for name in ensemble.head.covariates]
                log_rates = ensemble.log_rates(np.concatenate([np.empty((0, part.stop - start), np.float32), *pieces]))
                if normalised and ensemble.head.intensity:
                    log_rates -= _log_sum(log_rates)
                columns = np.array(ensemble.head.columns)
                result[columns >= 0, part] += log_rates[columns[columns >= 0]]

        with workers(self.threads) as team:
            team.map(fill, range(0, len(states), _PIECE))
        return result

    def summary(self) -> dict[str, Any]:
        return self.report

    def save(self, folder: Path) -> None:
        tensors: dict[str, Tensor] = {}
        heads = []
        for number, ensemble in enumerate(self.ensembles):
            for position, (stack, shares) in enumerate(zip(ensemble.stacks, ensemble.shares, strict=True)):
                tensors |= {f"{number}.{position}.weights": stack.weights, f"{number}.{position}.shares": shares}
            shapes = [stack.architecture.model_dump() for stack in ensemble.stacks]
            ramps = [ramp.model_dump() for ramp in ensemble.ramps]
            heads.append({"head": asdict(ensemble.head), "ramps": ramps, "networks": shapes})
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
        (folder / _WEIGHTS).write_bytes(save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}))
        self.curves.to_parquet(folder / _CURVES, index=False)
        if self.coefficients is not None:
            self.coefficients.to_parquet(folder / _COEFFICIENTS, index=False)

    @staticmethod
    def load(folder: Path, device: str = "auto") -> "NetworkModel":
        saved = json.loads((folder / _DESCRIPTION).read_text())
        tensors = load_file(folder / _WEIGHTS, str(choose_device(device)))
        ensembles = []
        for number, entry in enumerate(saved["heads"]):
            names = [f"{number}.{position}" for position in range(len(entry["networks"]))]
            stacks = [
                Stack(Architecture(**shape), tensors[f"{name}.weights"])
                for name, shape in zip(names, entry["networks"], strict=True)
            ]
            head, ramps = TypeAdapter(Head).validate_python(entry["head"]), [Ramp(**ramp) for ramp in entry["ramps"]]
            ensembles.append(Ensemble(head, tuple(ramps), stacks, [tensors[f"{name}.shares"] for name in names]))
        return (NetworkIntensityModel if ensembles[0].head.intensity else NetworkModel)(
            saved["method"],
            TypeAdapter(Classes).validate_python(saved["classes"]),
            tuple(saved["type_covariates"]),
            tuple(saved["mark_covariates"]),
            saved["history"] and History(**saved["history"]),
            TypeAdapter(list[Scaling]).validate_python(saved["scalings"]),
            ensembles,
            saved["report"],
            pd.read_parquet(folder / _CURVES),
            pd.read_parquet(folder / _COEFFICIENTS) if (folder / _COEFFICIENTS).exists() else None,
            factor=saved["baseline"] and Baseline(**saved["baseline"]),
        )


class NetworkIntensityModel(NetworkModel):
    """An IntensityModel. Its first head gives the log-intensity of each type, or of each class."""

    def log_intensities(self, states: pd.DataFrame) -> np.ndarray:
        by_class, types = self._sum_of(self.ensembles[:1], states, False), self.classes.type_index
        if len(self.ensembles[0].head.labels) == len(self.classes.types):
            return by_class[np.unique(types, return_index=True)[1]].T
        return np.array([_log_sum(by_class[types == own]) for own in range(len(self.classes.types))]).T

    def baseline(self, times: np.ndarray) -> np.ndarray:
        return np.ones(len(times)) if self.factor is None else self.factor.at(times)


def _log_sum(logs: np.ndarray) -> np.ndarray:
    largest = logs.max(0)
    return largest + np.log(np.exp(logs - largest).sum(0))


def encode(scalings: list[Scaling], rows: pd.DataFrame) -> dict[str, np.ndarray]:
    """The inputs of each covariate, as float32 (inputs, rows)."""
    for scaling in scalings:
        if scaling.name not in rows:
            raise DataError(f"The model needs the column {scaling.name!r}. {suggestion(scaling.name, rows.columns)}")
    return {scaling.name: scaling.encode(rows[scaling.name]) for scaling in scalings}
