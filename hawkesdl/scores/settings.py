"""The `evaluation` and `compare` sections of a config."""

from pydantic import Field

from hawkesdl.settings import Settings


class EvaluationSettings(Settings):
    horizon: float | None = Field(None, gt=0, description="Length of the fresh sample. Unset: the fit's own horizon.")
    grid: int = Field(20, ge=1, le=1000, description="G of (4.18): intervals along each continuous covariate.")
    figures: bool = Field(True, description="Draw the figures. Their tables are written either way.")


class CompareSettings(Settings):
    folds: int = Field(5, ge=1, le=100, description="Most walk-forward steps. Each refits every model.")
    warmup: float = Field(0.5, gt=0, lt=1, description="First share of the events, which is fitted on but not scored.")
    separation: float = Field(
        0.001, ge=0, description="Events over this many seconds after the last are also scored alone."
    )
    confidence: float = Field(0.95, gt=0.5, lt=1, description="Level of the intervals and the model confidence set.")
    intensities: bool | None = Field(
        None, description="Also rank intensity models by log-likelihood. Unset: up to 50,000 events and 8 classes."
    )
    intensity_fits: int | None = Field(
        None, ge=1, le=100, description="Most fits of each intensity model. Unset: 1, or with one class one a fold."
    )
    lightgbm: bool | None = Field(
        None, description="Also rank a tuned LightGBM. Unset: if it is installed, up to 50,000 events and 8 classes."
    )
    learners: tuple[str, ...] = Field((), description="Installed networks of your own, to rank beside the others.")
    resamples: int = Field(1000, ge=100, le=20_000, description="Block-bootstrap resamples.")
