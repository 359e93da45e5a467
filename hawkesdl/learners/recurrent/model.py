"""A fitted recurrent model. It answers the Model protocol, and its `network` is a plain torch module."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import torch
from pydantic import Field, TypeAdapter
from safetensors.torch import load_file, save

from hawkesdl.errors import RunError
from hawkesdl.events.classes import Classes
from hawkesdl.learners.recurrent.arrays import row_blocks
from hawkesdl.learners.recurrent.encoders import build_member
from hawkesdl.learners.recurrent.history import LinearModels, Predictor, RecurrentHistory
from hawkesdl.learners.recurrent.network import Architecture, Encoder, MemberSpec, RecurrentNetwork
from hawkesdl.learners.recurrent.step import RecurrentStep
from hawkesdl.learners.training.scaling import Scaling, encode
from hawkesdl.learners.training.workers import choose_device, workers
from hawkesdl.models.baseline.factors import Baseline, log_relative
from hawkesdl.models.contrast import log_sum
from hawkesdl.models.heads import Head

_DESCRIPTION, _WEIGHTS, _CURVES = "recurrent.json", "weights.safetensors", "curves.parquet"


@dataclass(frozen=True, eq=False)
class Description:
    """All of a model but its networks' weights. An alias is a field's key in a saved run.

    heads: the first predicts the type or the class, and any others predict marks.
    scalings: the scalings of the heads' covariates.
    specs: the base models and the seed of each member.
    strict: whether tied events make one step, and so do not see one another.
    report: facts about the training, for the metrics.
    """

    heads: list[Head]
    scalings: list[Scaling]
    linear: LinearModels
    architecture: Architecture
    specs: Annotated[list[MemberSpec], Field(alias="roles")]
    strict: bool
    baseline: Baseline
    report: dict[str, Any]


@dataclass(frozen=True, eq=False)
class RecurrentModel:
    description: Description
    network: RecurrentNetwork
    curves: pd.DataFrame
    threads: int | None = None
    coefficients: None = None
    history_recipe: None = None

    @property
    def classes(self) -> Classes:
        return self.description.linear.classes

    @property
    def scalings(self) -> list[Scaling]:
        """The scalings of the present covariates, and of what is read of earlier events."""
        return [*self.description.scalings, *self.description.linear.features.scalings]

    @cached_property
    def history(self) -> RecurrentHistory:
        description, features = self.description, self.description.linear.features
        kernels = features.kernels
        return RecurrentHistory(
            types=features.classes.types,
            marks=features.classes.marks,
            scales=tuple(np.clip([min(kernels.knots[1], kernels.scales[0]), kernels.scales[-1]], 1e-9, 1e12)),
            strict=description.strict,
            ordered_ties=not description.strict,
            predictor=Predictor(description.linear, self.network, self.threads),
            answered=not description.scalings,
        )

    @property
    def type_covariates(self) -> tuple[str, ...]:
        return (*self.description.heads[0].covariates, *self.history.names)

    @property
    def mark_covariates(self) -> tuple[str, ...]:
        names = dict.fromkeys(name for head in self.description.heads[1:] for name in head.covariates)
        return (*names, *self.history.names) if self.classes.marks else ()

    def log_probabilities(self, states: pd.DataFrame) -> np.ndarray:
        logs = self._answers(states, self.description.heads)
        logs -= logs.max(1, keepdims=True)
        return logs - np.log(np.exp(logs).sum(1, keepdims=True))

    def _answers(self, states: pd.DataFrame, heads: list[Head]) -> np.ndarray:
        """Predict from the covariates of these heads alone, as (rows, classes). A baseline by type moves the shares."""
        logs = self._at_mean_baseline(states, heads)
        if (by_type := log_relative(self.description.baseline, states)) is None:
            return logs
        moved = logs + by_type[:, self.classes.type_index]
        return moved + (log_sum(logs.T) - log_sum(moved.T))[:, None]

    def _at_mean_baseline(self, states: pd.DataFrame, heads: list[Head]) -> np.ndarray:
        history, device = self.history, self.network.mixture_weights.device
        columns = states[list(history.names)]
        if history.answered:
            return columns.to_numpy(float, copy=True)
        covariates = covariate_inputs(self.description.scalings, states, heads)

        def answer(block: slice) -> np.ndarray:
            past = torch.tensor(columns.iloc[block].to_numpy(np.float32), device=device)
            present = torch.tensor(covariates[block], device=device)
            return history.predictor.answer(past, present, marks=len(heads) > 1).cpu().numpy()

        with workers(self.threads) as team:
            answers = team.map(answer, row_blocks(len(states)))
        return np.concatenate(answers, dtype=float)

    def step(self) -> RecurrentStep:
        parts = self.description
        return RecurrentStep(parts.linear, self.network.eval(), parts.scalings, parts.strict, parts.baseline)

    def summary(self) -> dict[str, Any]:
        return self.description.report

    def save(self, folder: Path) -> None:
        saved = TypeAdapter(Description).dump_python(self.description, mode="json", by_alias=True)
        (folder / _DESCRIPTION).write_text(json.dumps(saved))
        tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in self.network.state_dict().items()}
        (folder / _WEIGHTS).write_bytes(save(tensors))
        self.curves.to_parquet(folder / _CURVES, index=False)

    @staticmethod
    def of(
        description: Description, network: RecurrentNetwork, curves: pd.DataFrame, threads: int | None = None
    ) -> "RecurrentModel":
        kind = RecurrentModel if description.linear.rate is None else RecurrentIntensityModel
        return kind(description, network, curves, threads)

    @staticmethod
    def load(folder: Path, device: str, encoder: Encoder) -> "RecurrentModel":
        saved = TypeAdapter(Description).validate_python(json.loads((folder / _DESCRIPTION).read_text()))
        place = choose_device(device)
        members = [build_member(saved.architecture, spec, encoder, place) for spec in saved.specs]
        network = RecurrentNetwork(saved.architecture, members).to(place)
        try:
            network.load_state_dict(load_file(folder / _WEIGHTS))
        except RuntimeError as error:
            raise RunError(
                "This is not the encoder that the fit was trained with: its weights have other names or shapes. "
                "Give that encoder, or fit again."
            ) from error
        return RecurrentModel.of(saved, network, pd.read_parquet(folder / _CURVES))


class RecurrentIntensityModel(RecurrentModel):
    """A recurrent model that has a rate, and so answers the IntensityModel protocol too."""

    def log_intensities(self, states: pd.DataFrame) -> np.ndarray:
        logs, types = self._answers(states, self.description.heads[:1]), self.classes.type_index
        if len(types) == len(self.classes.types):
            return logs
        return np.logaddexp.reduceat(logs, np.unique(types, return_index=True)[1], axis=1)

    def baseline(self, times: np.ndarray) -> np.ndarray:
        return self.description.baseline.at(times)


def covariate_inputs(scalings: list[Scaling], rows: pd.DataFrame, heads: list[Head]) -> np.ndarray:
    """Encode the rows as (rows, inputs). The inputs of a scaling that none of the `heads` reads are 0."""
    encoded = encode(scalings, rows, heads)
    each = [encoded.get(scaling.name, np.zeros((len(scaling.inputs), len(rows)), np.float32)) for scaling in scalings]
    return np.concatenate([np.empty((0, len(rows)), np.float32), *each]).T
