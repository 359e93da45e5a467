"""The page of a simulation or an ingest."""

from functools import partial

import pandas as pd

from hawkesdl.config.yaml_text import format_yaml
from hawkesdl.events.classes import Classes
from hawkesdl.reporting.blocks import Block, Code, Headline, Page, Picture, Section, drawing, facts, grid
from hawkesdl.reporting.description import activity_figure, histograms_figure, waits_figure
from hawkesdl.scores.description import activity_table, histogram_table, waits_table
from hawkesdl.scores.probabilities import class_label
from hawkesdl.scores.realism import SHARES, side_by_side
from hawkesdl.wording import cell, counted
from hawkesdl.workflows.data.dataset import Dataset
from hawkesdl.workflows.results.provenance import source_name

_MOST_HISTOGRAMS = 12


def events_page(events: Dataset) -> Page:
    record = events.run.record if events.run else {}
    size = f"{counted(len(events), 'event')} in {counted(len(events.windows), 'window')}"
    title, summary, origin = "Events", f"{size}.", []
    first = list[Section]()
    if events.report is not None:
        title = events.domain.title() or title
        summary = f"{size}{source_name(record)}."
        kept = {name: value for name, value in events.report.items() if name not in ("events", "classes", "covariates")}
        origin = [Section("What was read, kept and dropped", [facts(kept)])]
    elif events.truth is not None:
        title, summary = "Simulation", f"{size}, drawn exactly from a known process."
        process = events.truth.model_dump(mode="json", exclude_defaults=True)
        origin = [Section("The process", [Code(format_yaml(process))])]
    elif events.drawn_from is not None:
        title, summary = "Simulation", f"{size}, drawn by the fit{source_name(record)}."
        first = _realism(events, events.drawn_from.traits())
    classes = Classes.of(events.frame)
    headlines = [
        Headline("Events", f"{len(events):,}", f"of {counted(len(classes.types), 'type')}"),
        Headline("Observed time", f"{cell(events.duration)} s", counted(len(events.windows), "window")),
        Headline("Events per second", cell(len(events) / events.duration if events.duration else None), "on average"),
        Headline("Covariates", f"{len(events.covariates):,}"),
    ]
    described = [_classes(events, classes), _timing(events), _covariates(events)] if len(events) else []
    return Page(title, summary, headlines, first + described + origin, events.domain.warnings())


def _realism(events: Dataset, training: pd.DataFrame | None) -> list[Section]:
    if training is None or not len(events):
        return []
    table = side_by_side(training.dropna(subset="unit"), events)
    shares = table.loc[table["trait"] == SHARES, ["label", "training", "simulated"]].fillna(0)
    caption = "A Poisson process has a variance equal to its mean, and no autocorrelation."
    blocks: list[Block] = [grid(shares.set_axis(["Type", "Share in training", "Share in simulation"], axis=1))]
    if len(shares) < len(table):
        blocks.insert(0, Picture("realism", drawing("forecasts.realism_figure", table), caption, table))
    if compared := events.domain.compared_traits(training, events):
        both, distances, about = compared
        blocks += [Picture("traits", drawing("forecasts.traits_figure", both), "", both)]
        blocks += [grid(distances, about)]
    return [Section("Does it look real?", blocks)]


def _classes(events: Dataset, classes: Classes) -> Section:
    counts = classes.counts(events.frame)
    table = pd.DataFrame({"Class": [class_label(*pair) for pair in classes.pairs]})
    if names := events.domain.class_names():
        table["Meaning"] = table["Class"].map({class_label(*pair): name for pair, name in names.items()})
    return Section("Classes", [grid(table.assign(Events=counts, Share=[f"{n / len(events):.1%}" for n in counts]))])


def _timing(events: Dataset) -> Section:
    activity, waits = activity_table(events), waits_table(events)
    blocks: list[Block] = [Picture("activity", partial(activity_figure, activity), "", activity)]
    if len(waits):
        caption = "Where the curve rises before the dashed one, events cluster or their rate varies."
        blocks.append(Picture("waits", partial(waits_figure, waits), caption, waits))
    return Section("When events come", blocks)


def _covariates(events: Dataset) -> Section:
    computed = events.history_names
    names = [name for name in events.covariates if name not in computed and events.frame[name].notna().any()]
    if not names:
        return Section("Covariates", [])
    table = histogram_table(events.frame, names[:_MOST_HISTOGRAMS])
    caption = "As they stood just before each event. Histograms span the central 99% of the values."
    if len(names) > _MOST_HISTOGRAMS:
        caption += f" Not drawn: {cell(names[_MOST_HISTOGRAMS:])}."
    if computed:
        caption += f" Another {len(computed):,} are computed from earlier events."
    return Section("Covariates", [Picture("covariates", partial(histograms_figure, table), caption, table)])
