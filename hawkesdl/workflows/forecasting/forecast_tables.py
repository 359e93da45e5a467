"""From each origin's paths to the rows of a forecast's tables."""

import numpy as np
import pandas as pd

from hawkesdl.events.between.states import STATE_LAG
from hawkesdl.events.classes import Label
from hawkesdl.models.forward.chances import chance
from hawkesdl.models.forward.columns import as_frame
from hawkesdl.models.forward.interface import Events, Reads
from hawkesdl.models.forward.observation import Observation
from hawkesdl.progress import progress
from hawkesdl.scores.backtest import SUMMARY, SURE, chance_of_none, summarise
from hawkesdl.seeds import stream
from hawkesdl.workflows.forecasting.drawing import Drawing, Drawn
from hawkesdl.workflows.forecasting.origins import Origins

ALL = "all"
_COLUMNS = [*SUMMARY, "crps", "pit", "observed"]
_BLOCK_VALUES = 1 << 22
_LEVELS = {"wait_q05": 0.05, "wait_q50": 0.5, "wait_q95": 0.95}


class CountSeries:
    """The series that are forecast: each type's count, and then `sums`, which are weighted sums of those."""

    def __init__(self, reads: Reads, horizons: np.ndarray, sums: dict[str, list[int]], seed: int) -> None:
        self.types, self.horizons, self.sums, self.seed = reads.classes.types, horizons, sums, seed
        self.type_of_code = reads.codes_among(reads.classes.without_marks())
        self._weights = np.array(list(sums.values()), np.intp).reshape(len(sums), len(self.types)).T

    def observed(self, past: Observation, origin: float) -> np.ndarray:
        """(horizons, types), or NaN where the data do not cover the span."""
        first, stops = past.seen(origin), past.seen(origin + self.horizons)
        types = self.type_of_code[past.events.codes[first : stops[-1]]] + 1
        counts = np.array(
            [np.bincount(types[: stop - first], minlength=len(self.types) + 1)[1:] for stop in stops], float
        )
        counts[origin + self.horizons > past.end + STATE_LAG * past.tick + 4 * np.spacing(abs(past.end))] = np.nan
        return counts

    def rows(self, past: Observation, origin: float, counts: np.ndarray) -> np.ndarray:
        """From (paths, horizons, types) to (horizons, series, columns)."""
        observed = self.observed(past, origin)
        observed = np.concatenate([observed, observed @ self._weights], -1)
        uniforms = stream(self.seed, "forecast", "ranks", str(past.window), repr(origin)).random(observed.shape)
        size = len(self.types)
        of_types = _summaries(counts, observed[:, :size], uniforms[:, :size])
        of_sums = _summaries(counts @ self._weights, observed[:, size:], uniforms[:, size:])
        return np.concatenate([of_types, of_sums], 1)

    def tables(self, windows: list[Origins], rows: list[np.ndarray]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """That of the types, and that of the sums."""
        values, size = np.array(rows), len(self.types)
        return (
            self._table(windows, values[:, :, :size], "type", self.types),
            self._table(windows, values[:, :, size:], "series", tuple(self.sums)),
        )

    def _table(self, windows: list[Origins], values: np.ndarray, name: str, labels: tuple[Label, ...]) -> pd.DataFrame:
        inner = pd.DataFrame({"horizon": self.horizons}).merge(pd.DataFrame({name: list(labels)}), "cross")
        table = pd.DataFrame(values.reshape(-1, len(_COLUMNS)), columns=_COLUMNS)
        table = table.astype(dict.fromkeys(("q05", "q50", "q95"), np.int64))
        return _places(windows).merge(inner, "cross").join(table[[*SUMMARY, "observed", "crps", "pit"]])


def forecast_tables(drawing: Drawing, windows: list[Origins], counts: CountSeries) -> dict[str, pd.DataFrame]:
    rows, following, paths, reads = [], [], [], drawing.dynamics.stepper.reads
    with progress("Forecasting", sum(len(window.times) for window in windows)) as advance:
        for past, origin, drawn in drawing.each(windows):
            rows.append(counts.rows(past, origin, drawn.counts))
            if drawing.outlook:
                drawing.outlook.add(past, origin, drawn.watched)
            if drawing.ranks:
                following.append(_following(drawn, len(counts.types)))
            if drawn.events is not None:
                paths.append(_paths(drawn.events, reads, past.subject, origin))
            advance(1)
    tables = dict(zip(("forecast", "totals"), counts.tables(windows, rows), strict=True))
    if drawing.outlook:
        tables |= drawing.outlook.tables()
    if following:
        table = pd.DataFrame(np.concatenate(following), columns=["probability", *_LEVELS, "type", "type_probability"])
        table["type"] = pd.Series(counts.types).take(table["type"].astype(int)).to_numpy()
        tables["next_events"] = (
            _places(windows).merge(pd.DataFrame({"event": 1 + np.arange(drawing.ranks)}), "cross").join(table)
        )
    return tables | ({"paths": pd.concat(paths, ignore_index=True)} if paths else {})


def negative_binomial_forecast(
    means: np.ndarray, variances: np.ndarray, windows: list[Origins], counts: CountSeries, paths: int
) -> pd.DataFrame:
    """Of counts with these moments, as (origins, horizons, types). They and the chances have no noise."""
    rows, excess = [], np.maximum(variances / means.clip(SURE) - 1, SURE)
    origins = ((window.past, origin) for window in windows for origin in window.times.tolist())
    for (past, origin), mean, scale in zip(origins, means, excess, strict=True):
        rng = stream(counts.seed, "forecast", "rival", str(past.window), repr(origin))
        rows.append(counts.rows(past, origin, rng.poisson(rng.gamma(mean / scale, scale, (paths, *mean.shape)))))
    table, _ = counts.tables(windows, rows)
    chances = 1 - chance_of_none(means, variances)
    return table.assign(expected=means.ravel(), variance=variances.ravel(), probability=chances.ravel())


def _summaries(counts: np.ndarray, observed: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """As `CountSeries.rows`, for a few series at a time, since summarising makes several copies of them."""
    series, blocks = counts.reshape(len(counts), observed.size).T, 1 + counts.size // _BLOCK_VALUES
    parts = (np.array_split(array, blocks) for array in (series, observed.ravel(), uniforms.ravel()))
    rows = np.concatenate(list(map(summarise, *parts)))
    return np.column_stack([rows, observed.ravel()]).reshape(*observed.shape, len(_COLUMNS))


def _places(windows: list[Origins]) -> pd.DataFrame:
    labels = pd.Series([window.past.subject for window in windows]).repeat([len(window.times) for window in windows])
    return pd.DataFrame({"window": labels.array, "origin": np.concatenate([window.times for window in windows])})


def _following(drawn: Drawn, types: int) -> np.ndarray:
    """For each of the next events: its chance to come in time, its wait's quantiles, and its likeliest type."""
    waits = np.sort(drawn.waits, axis=0)[np.ceil(np.array([*_LEVELS.values()]) * len(drawn.waits)).astype(int) - 1]
    tallies = np.array([np.bincount(of_rank + 1, minlength=types + 1)[1:] for of_rank in drawn.types.T])
    came = tallies.sum(1)
    likeliest = chance(tallies.max(1) / came.clip(1), came)
    likeliest[(came == 0) | (types == 1)] = 1 / types
    return np.column_stack([chance(came / len(drawn.waits), len(drawn.waits)), waits.T, tallies.argmax(1), likeliest])


def _paths(events: Events, reads: Reads, window: Label, origin: float) -> pd.DataFrame:
    events = events.take(np.argsort(events.paths, kind="stable"))
    columns = {"window": window, "origin": origin, "path": events.paths, "time": events.times}
    further = as_frame(reads.covariates, events.covariates), as_frame(reads.outcomes, events.outcomes)
    return pd.concat([pd.DataFrame(columns | reads.labels(events.codes)), *further], axis=1)
