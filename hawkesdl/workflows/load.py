"""`load`: a run directory back into Python."""

from pathlib import Path

from hawkesdl.errors import RunError
from hawkesdl.models.settings import LearnerChoice
from hawkesdl.notices import notify
from hawkesdl.runs import store
from hawkesdl.runs.store import Run
from hawkesdl.workflows.dataset import KINDS, Dataset, load_dataset
from hawkesdl.workflows.fitted import Fit, load_fit
from hawkesdl.workflows.sweep.findings import Sweep, load_sweep


def load(
    run: str | Path | Run | None = None, *, device: str | None = None, learner: LearnerChoice | None = None
) -> Fit | Dataset | Sweep | Run:
    """Open a run, by default the latest: a Fit, the Dataset of a simulation or ingest, a Sweep, or else a Run.

    A fit of your own network needs that network again, as `learner`.
    """
    opened = choose_run(run)
    if opened.kind == "fit":
        return load_fit(opened, device, learner)
    if opened.kind == "sweep":
        return load_sweep(opened)
    return load_dataset(opened) if opened.kind in KINDS else opened


def choose_fit(fit: Fit | str | Path | Run | None, device: str | None = None) -> Fit:
    """`fit` itself, the one saved there, or the latest."""
    return fit if isinstance(fit, Fit) else load_fit(choose_run(fit, "fit"), device)


def choose_run(run: str | Path | Run | None, *kinds: str) -> Run:
    """The run that was named; else the latest of these kinds, saying which."""
    if run is not None:
        return store.open_run(run, *kinds)
    latest, what = store.latest_run(*kinds), " or ".join(kinds) or "run"
    if latest is None:
        raise RunError(f"There is no finished {what} in runs/. Make one with `hawkesdl fit`, or name a run.")
    notify(f"Using {latest.path}, the latest {what}.")
    return latest
