"""The `network` and `training` sections of a config. Importing them does not load torch."""

import re
from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from hawkesdl.settings import Settings

Activation = Literal["leaky_relu", "relu", "tanh", "silu", "gelu"]


class Shape(Settings):
    depth: int | None = Field(None, ge=1, le=64, description="The number of inner layers. Default: inferred.")
    width: int | None = Field(None, ge=1, le=2048, description="Units per layer. Default: inferred.")
    activation: Activation | None = Field(
        None, description="The activation function. Default: `leaky_relu`, given a shape."
    )


class NetworkSettings(Shape):
    ensemble: int | None = Field(None, ge=1, le=64, description="The number of networks per head. Default: inferred.")
    marks: Shape = Field(Shape(), description="Another `depth`, `width` or `activation` for the mark networks.")
    linear_last: bool = Field(
        True, description="No activation follows the last inner layer, as in the paper's section 4."
    )
    max_weight: float | None = Field(None, gt=0, description="A bound on every absolute weight and bias.")
    max_nonzero: int | None = Field(None, ge=1, description="The most non-zero parameters per network, the paper's s.")
    max_output: float | None = Field(None, gt=0, description="A bound on a network's absolute outputs, the paper's F.")

    @property
    def shaped(self) -> bool:
        """Whether the paper's network is asked for. Any of its keys does that, and 8 x 64 fills in the rest."""
        return any((self.depth, self.width, self.max_weight, self.max_nonzero, self.max_output, not self.linear_last))

    def of_marks(self) -> "NetworkSettings":
        return self.model_copy(update=self.marks.model_dump(exclude_none=True))


class TrainingSettings(Settings):
    holdout: Annotated[float, Field(ge=0, lt=1)] | date | None = Field(
        None,
        description="The share of events to hold out, or their first date. "
        "Default: 0.2, or 0 on a simulation or a small cohort.",
    )
    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto", description="`cpu`, `cuda`, or `auto` for CUDA where there is a GPU."
    )
    merge: bool = Field(True, description="Merge similar events into bins, for speed.")
    threads: int | None = Field(None, ge=1, description="How many networks train at once. Default: one per core.")
    plan: Literal["auto", "binned", "blend", "shaped"] = Field(
        "auto", description="How the `network` learner trains each head."
    )
    learning_rate: float | None = Field(
        None, gt=0, le=1, description="The step size of gradient descent. Default: set by the plan."
    )
    batch_size: int | None = Field(None, ge=2, description="Rows per step. Default: set by the plan.")
    patience: int | None = Field(
        None,
        ge=1,
        description="Steps without a validation gain before the learning rate decays. Default: set by the plan.",
    )

    @property
    def asks_for_descent(self) -> bool:
        return any((self.learning_rate, self.batch_size, self.patience))

    @field_validator("holdout", mode="before")
    @classmethod
    def _share_or_date(cls, holdout: object) -> object:
        if isinstance(holdout, str) and not re.fullmatch(r"\d{4}-\d\d-\d\d|[-+]?[\d.]+(e-?\d+)?", holdout):
            raise ValueError("it should be a share such as 0.2, or a date written as 2024-03-18")
        return holdout

    @model_validator(mode="after")
    def _check_plan(self) -> Self:
        if self.plan == "binned" and self.asks_for_descent:
            raise ValueError("the plan `binned` has no learning_rate, batch_size or patience; use the plan `blend`")
        return self
