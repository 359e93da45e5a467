"""The `model`, `network` and `training` sections of a config. Importing them does not load torch."""

from typing import Literal

from pydantic import Field

from hawkesdl.settings import Settings

Method = Literal["one-step", "two-step", "ratio"]
Activation = Literal["leaky_relu", "relu", "tanh", "silu", "gelu"]


class ModelSettings(Settings):
    method: Method = Field("two-step", description="Which heads to fit.")
    learner: Literal["network", "linear"] = Field("network", description="What each head is.")
    type_covariates: tuple[str, ...] | None = Field(None, description="X. By default, those that the data lists.")
    mark_covariates: tuple[str, ...] | dict[int | str, tuple[str, ...]] | None = Field(
        None, description="Y: one list, or a list for each type. By default, those that the data lists."
    )


class Shape(Settings):
    depth: int | None = Field(None, ge=1, le=64, description="Inner width x width layers. Unset: chosen from the data.")
    width: int | None = Field(None, ge=1, le=2048, description="Units a layer. Unset: chosen from the data.")
    activation: Activation | None = Field(None, description="Unset: the paper's LeakyReLU where a shape is given.")


class NetworkSettings(Shape):
    ensemble: int | None = Field(None, ge=1, le=64, description="Networks averaged in each head.")
    marks: Shape = Field(Shape(), description="Where the mark networks differ from the type network.")

    def of_marks(self) -> "NetworkSettings":
        return self.model_copy(update=self.marks.model_dump(exclude_none=True))


class TrainingSettings(Settings):
    holdout: float | None = Field(
        None, ge=0, lt=1, description="Last share of events kept aside. Unset: 0.2, or 0 on a simulation."
    )
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="`auto` uses CUDA where there is one.")
    merge: bool = Field(True, description="Merge nearby events into cells. False trains on the exact loss.")
    threads: int | None = Field(None, ge=1, description="Networks trained at once. Unset: one a core.")
