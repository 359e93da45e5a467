"""The `network` and `training` sections of a config. Importing them does not load torch."""

import re
from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from hawkesdl.settings import Settings

Activation = Literal["leaky_relu", "relu", "tanh", "silu", "gelu"]


class Shape(Settings):
    depth: int | None = Field(None, ge=1, le=64, description="Inner width x width layers. Unset: chosen from the data.")
    width: int | None = Field(None, ge=1, le=2048, description="Units per layer. Unset: chosen from the data.")
    activation: Activation | None = Field(None, description="Unset: the paper's LeakyReLU where a shape is given.")


class NetworkSettings(Shape):
    ensemble: int | None = Field(None, ge=1, le=64, description="Networks in each head, beside any linear fit.")
    marks: Shape = Field(Shape(), description="Where the mark networks differ from the type network.")
    linear_last: bool = Field(True, description="No activation follows the last inner layer, as in section 4.")
    max_weight: float | None = Field(None, gt=0, description="Bound on the size of every weight and bias.")
    max_nonzero: int | None = Field(None, ge=1, description="s: the most parameters of a network that are not zero.")
    max_output: float | None = Field(None, gt=0, description="F: bound on the size of a network's outputs.")

    @property
    def shaped(self) -> bool:
        """Whether the paper's network is asked for. Any of its keys does that, and 8 x 64 fills in the rest."""
        return any((self.depth, self.width, self.max_weight, self.max_nonzero, self.max_output, not self.linear_last))

    def of_marks(self) -> "NetworkSettings":
        return self.model_copy(update=self.marks.model_dump(exclude_none=True))


class TrainingSettings(Settings):
    holdout: Annotated[float, Field(ge=0, lt=1)] | date | None = Field(
        None, description="Last share of events kept aside, or their first date. Unset: 0.2, or 0 on a simulation."
    )
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="`auto` uses CUDA where there is one.")
    merge: bool = Field(True, description="Merge nearby events into bins. False trains on the exact loss.")
    threads: int | None = Field(None, ge=1, description="Networks trained at once. Unset: one per core.")
    plan: Literal["auto", "binned", "blend", "shaped"] = Field(
        "auto", description="How the `network` learner trains each head. `auto` chooses from the data."
    )
    learning_rate: float | None = Field(None, gt=0, le=1, description="Of descent. Unset: 0.03 in `blend`, else 0.01.")
    batch_size: int | None = Field(
        None, ge=2, description="Rows per step of descent. Unset: 1,024, or 256 on few rows in `blend`."
    )
    patience: int | None = Field(
        None, ge=1, description="Steps with no held-out gain before descent anneals. Unset: 150 in `blend`, else 60."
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
