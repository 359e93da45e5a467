"""`export`: a fit as one ONNX file."""

from pathlib import Path

from hawkesdl.runs.store import Run
from hawkesdl.workflows.fits.fitted import Fit, choose_fit
from hawkesdl.workflows.fits.onnx_file import onnx_path


def export(fit: Fit | str | Path | Run | None = None, out: str | Path | None = None, *, float64: bool = False) -> Path:
    """Write a fit, by default the latest, as an ONNX graph that needs neither hawkesdl nor torch. Returns `out`.

    An earlier export at `out` stays as it is until the new one is whole.
    float64: the graph takes its covariates and gives its probabilities as float64, even where float32 would do.
    """
    path = onnx_path(out)
    return choose_fit(fit, "cpu").export(path, float64=float64)
