"""`load`: a run directory back into Python."""

from pathlib import Path

from hawkesdl.models.settings import LearnerChoice
from hawkesdl.runs.store import Run, choose_run
from hawkesdl.workflows.data.dataset import KINDS, Dataset, load_dataset
from hawkesdl.workflows.fits.fitted import Fit, load_fit
from hawkesdl.workflows.results.explanations import Explanation
from hawkesdl.workflows.results.sweeps import Sweep, load_sweep


def load(
    run: str | Path | Run | None = None, *, device: str | None = None, learner: LearnerChoice | None = None
) -> Fit | Dataset | Sweep | Explanation | Run:
    """Open a run, by default the latest: a Fit, a Dataset, a Sweep, an Explanation, or else a Run.

    A fit of your own network needs that network again, as `learner`.
    """
    opened = choose_run(run)
    if opened.kind == "fit":
        return load_fit(opened, device, learner)
    if opened.kind == "sweep":
        return load_sweep(opened)
    if opened.kind == "explain":
        return Explanation.read(opened)
    return load_dataset(opened) if opened.kind in KINDS else opened
