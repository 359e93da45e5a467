"""`report`: any run as one HTML page."""

from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hawkesdl.config.tree import load_config, write_config
from hawkesdl.errors import ConfigError, RunError
from hawkesdl.notices import notify
from hawkesdl.reporting.blocks import Page
from hawkesdl.reporting.html import as_html
from hawkesdl.reporting.style import save
from hawkesdl.runs import store
from hawkesdl.runs.recording import check_free, new_run
from hawkesdl.runs.stamps import now
from hawkesdl.version import __version__
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.data.dataset import KINDS, Dataset, load_dataset
from hawkesdl.workflows.fits.fitted import Fit
from hawkesdl.workflows.load import load
from hawkesdl.workflows.results.comparison import Comparison
from hawkesdl.workflows.results.evaluation import Evaluation
from hawkesdl.workflows.results.events import events_page
from hawkesdl.workflows.results.explanations import Explanation
from hawkesdl.workflows.results.fits import fit_page
from hawkesdl.workflows.results.forecasts import Forecast
from hawkesdl.workflows.results.provenance import provenance
from hawkesdl.workflows.results.result import Result
from hawkesdl.workflows.results.sweeps import Sweep

FILE = "report.html"

Subject = Dataset | Fit | Evaluation | Explanation | Forecast | Comparison | Sweep

_RESULTS: dict[str, Any] = {"evaluate": Evaluation, "forecast": Forecast, "compare": Comparison}
_REPORTED = (*KINDS, "fit", "evaluate", "explain", "forecast", "compare", "sweep")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report(Result):
    """What `report` returns. `html` is the whole page, which a notebook shows."""

    page: Page
    html: str = ""

    @property
    def path(self) -> Path | None:
        """The page's file, if the report is saved."""
        return self.run.path / FILE if self.run else None

    def describe(self) -> Page:
        return self.page

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{escape(self.html)}" style="width: 100%; height: 800px; border: 0"></iframe>'


def report(
    run: Subject | str | Path | store.Run | None = None,
    data: inputs.Data | None = None,
    *,
    states: inputs.Table | None = None,
    device: str | None = None,
    seed: int | None = None,
    out: store.Out | None = None,
) -> Report:
    """A page on a run, by default the latest, or on what another call returned. With `out`, save it as a run.

    A fit is scored as by `evaluate`, on the new events of `data` if that is given.
    """
    check_free(out)
    config = load_config(seed=seed)
    subject = run if isinstance(run, Subject) else _open(_choose(run), device)
    page = _page(subject, data, states, config.seed)
    page = replace(page, sections=[*page.sections, provenance(subject.run)])
    name = "" if subject.run is None else f" on {subject.run.path.resolve().name}"
    byline = f"hawkesdl {__version__} report{name} · {now()[:10]}"
    tables = {picture.name: picture.table for picture in page.pictures if picture.table is not None}
    result = Report({"title": page.title, "page": FILE}, tables, page=page)
    if out is None:
        with TemporaryDirectory() as folder:
            for figure_name, figure in result.figures().items():
                save(figure, Path(folder), figure_name)
            return replace(result, html=as_html(page, byline, Path(folder)))
    with new_run("report", "report", out) as draft:
        result.record(draft)
        html = as_html(page, byline, draft.folder)
        (draft.folder / FILE).write_text(html, encoding="utf-8", errors="backslashreplace")
        write_config(config, draft.folder, "seed")
        draft.record |= {"parent": subject.run and str(subject.run.path), "seeds": {"root": config.seed}}
    return replace(result, html=html, run=store.open_run(draft.path))


def _choose(named: str | Path | store.Run | None) -> store.Run:
    """Given a report, use the run that it describes."""
    if named is None:
        run = store.latest_run(*_REPORTED)
        if run is None:
            raise RunError("There is no run in runs/ to report on. Make one with `hawkesdl fit`, or name a run.")
        notify(f"Using {run.path}, the latest run.")
        return run
    run = store.open_run(named)
    parent = run.record.get("parent") if run.kind == "report" else None
    return store.open_run(parent or run, *_REPORTED)


def _open(run: store.Run, device: str | None) -> Any:
    if run.kind in KINDS:
        return load_dataset(run, states=False)
    return _RESULTS[run.kind].read(run) if run.kind in _RESULTS else load(run, device=device)


def _page(subject: Subject, data: inputs.Data | None, states: inputs.Table | None, seed: int) -> Page:
    if isinstance(subject, Fit):
        return fit_page(subject, data, states, seed)
    if data is not None or states is not None:
        raise ConfigError("--data and --states give a fit events to be scored on. Name a fit, or leave them out.")
    return events_page(subject) if isinstance(subject, Dataset) else subject.describe()
