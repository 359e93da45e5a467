"""The `evaluation` and `compare` sections of a config."""

from pydantic import Field

from hawkesdl.settings import Settings


class EvaluationSettings(Settings):
    horizon: float | None = Field(
        None, gt=0, description="The length of each window of the fresh sample. Default: the fit's."
    )
    grid: int = Field(20, ge=1, le=1000, description="The grid's intervals per continuous covariate, G in (4.18).")
    figures: bool = Field(True, description="Draw the figures.")


class CompareSettings(Settings):
    folds: int = Field(5, ge=1, le=100, description="The most folds. Each refits every model.")
    warmup: float = Field(0.5, gt=0, lt=1, description="The share of events before the first fold.")
    separation: float = Field(0.001, ge=0, description="Also score events after a wait of over this many seconds.")
    confidence: float = Field(
        0.95, gt=0.5, lt=1, description="The level of the intervals and the model confidence set."
    )
    intensities: bool | None = Field(
        None, description="Also rank models of time. Default: true up to 50,000 events and 8 classes."
    )
    intensity_fits: int | None = Field(
        None,
        ge=1,
        le=100,
        description="The most fits of each model of time. Default: 1, or one per fold with one class.",
    )
    lightgbm: bool | None = Field(
        None, description="Also rank a tuned LightGBM, if it is installed. Default: as `intensities`."
    )
    learners: tuple[str, ...] = Field((), description="Installed networks of your own, to rank too.")
    resamples: int = Field(1000, ge=100, le=20_000, description="The number of bootstrap resamples.")
    jobs: int | None = Field(
        None, ge=1, description="How many fits run at once. Default: one per core, or 1 in a small comparison."
    )
    scheduler: str | None = Field(None, description="The address of a Dask scheduler. Default: this machine.")
