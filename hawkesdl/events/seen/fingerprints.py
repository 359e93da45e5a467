"""Which events a model was trained on, so that none of them is ever scored as held out.

An event counts as seen only on evidence that chance cannot supply. There are three kinds:

- a run of events equals a run of training events, and is too long or too irregular to do so by luck;
- single events match far more often than luck would let them on this clock, or nearly all match that could;
- the gaps of a shifted or rounded copy line up with the training events' (`alignment.py`).

If none is found, the search is repeated in any other unit of time that the events suggest.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.classes import Classes
from hawkesdl.events.seen.alignment import copied, scale_between, usual_scale

_FALSE_ALARM = 1e-4  # the chance that a table of new events has any called seen, by each kind of evidence
_LEAST_EXCESS = 10  # single matches count where they are this many times what chance gives, so that few are wrong
_ANCHORS = (1, 8, 64)  # lengths of the stretches that place a run. A crowded clock needs the longer ones
_NEARLY_ALL = 0.99
_PATTERN, _MOST_PATTERNS = 34, 10_000  # the events of a stretch that suggests another unit, and the most such stretches
_RISE = 1.0137  # an odd ratio, so that rounding errors do not decide between equal gaps
_SAMPLE, _STEP_SAMPLE = 1000, 30_000
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """Each training event's `time`, the code of its `type` and, if there are `columns`, a `hash` of those."""

    table: pd.DataFrame
    columns: tuple[str, ...]

    @classmethod
    def of(cls, events: pd.DataFrame, types: Classes, covariates: tuple[str, ...]) -> "Fingerprints":
        """The window and the most varied covariate tell apart events that share a time."""
        varied = most_varied(events, covariates)
        columns = (*varied, "window") if "window" in events else varied
        return cls(_table(events, types, columns), columns)

    def followed_by(self, events: pd.DataFrame, types: Classes) -> "Fingerprints":
        """Those of a model that went on to train on `events`."""
        columns = self.columns if set(self.columns) <= set(events) else ()
        later = _table(events, types, columns)[~self.seen(events, types)]
        return Fingerprints(pd.concat([self.table[later.columns], later], ignore_index=True), columns)

    def seen(self, events: pd.DataFrame, types: Classes, between: bool = False, same_unit: bool = False) -> np.ndarray:
        """Whether each event was trained on.

        between: the same records can be cut into other events, so any between two training ones count too.
        same_unit: the model reads times, so a table that turns out to have another unit is refused.
        """
        table = _table(events, types, self.columns if set(self.columns) <= set(events) else ())
        if (seen := self._seen_at(1, table, between)).any():
            return seen
        for scale in _other_scales(table, self.table):
            if (seen := self._seen_at(scale, table, between)).any():
                if same_unit:
                    raise DataError(
                        "Some of these events are the fit's training events, with their times in another unit. The "
                        f"model reads times, so multiply them by {scale:.6g}, or state their unit in table.time_unit."
                    )
                break
        return seen

    def _seen_at(self, scale: float, table: pd.DataFrame, between: bool) -> np.ndarray:
        """As `seen`, with the table's times multiplied by `scale`."""
        table = table.assign(time=table["time"] * scale)
        plain, trained = table[["time", "type"]], self.table[["time", "type"]]
        seen, matches = np.zeros(len(table), bool), _are_among(plain, trained)
        if matches.any():
            seen = _in_runs(plain, trained, matches)
        if (matches & ~seen).any():
            rest = ~seen
            seen[rest] = _beyond_chance(matches[rest], plain[rest], trained)
            if "hash" in table:
                seen[rest] |= _beyond_chance(_are_among(table[rest], self.table), table[rest], self.table)
        if not seen.all():
            times, codes = plain["time"].to_numpy(), plain["type"].to_numpy()
            seen |= copied(times, codes, trained["time"].to_numpy(), trained["type"].to_numpy(), between, scale)
        return seen

    def save(self, file: Path) -> None:
        self.table.to_parquet(file, compression=None, use_dictionary=["type"], write_statistics=False)

    @classmethod
    def load(cls, file: Path, columns: list[str]) -> "Fingerprints":
        return cls(pd.read_parquet(file), tuple(columns))


def most_varied(events: pd.DataFrame, covariates: Iterable[str]) -> tuple[str, ...]:
    """One of the numeric `covariates`, if there is any."""
    numeric = [name for name in covariates if pd.api.types.is_numeric_dtype(events[name])]
    return tuple(sorted(numeric, key=lambda name: -events[name].iloc[:_SAMPLE].nunique())[:1])


def _other_scales(table: pd.DataFrame, training: pd.DataFrame) -> Iterator[float]:
    """Factors that may take the table's times to the unit of the training times. They are guesses, and no evidence."""
    times, known_times = table["time"].to_numpy(), training["time"].to_numpy()
    if min(len(table), len(training)) > _PATTERN:
        patterns, known = _patterns(table), _patterns(training)
        distinct = patterns.drop_duplicates()
        found = pd.Index(distinct).get_indexer(pd.Index(known))
        places = np.flatnonzero(found >= 0)
        places, rows = places[:: 1 + len(places) // _MOST_PATTERNS], np.arange(_PATTERN)
        starts = distinct.index.to_numpy()[found[places]]
        if scale := scale_between(times, starts[:, None] + rows, known_times, places[:, None] + rows):
            yield scale
    # A random subset keeps no stretch whole, but it lasts about as long as the training events.
    if min(len(table), len(training)) > 1 and (scale := usual_scale(np.ptp(times), np.ptp(known_times))):
        matches = _are_among(table[["time", "type"]].assign(time=times * scale), training[["time", "type"]])
        if matches.sum() > min(len(table), len(training)) / 4:  # a few could be jobs that run on round minutes
            yield scale


def _patterns(table: pd.DataFrame) -> pd.Series:
    """For the stretch from each event on, a number for what no unit changes: its types, and which of its gaps grow."""
    gaps = np.abs(np.diff(table["time"].to_numpy()))
    codes = table["type"].to_numpy()[_ties_by_type(table)[2:]].astype(np.uint64)
    patterns = _mixed([codes, (gaps[1:] > _RISE * gaps[:-1]).astype(np.uint64)])
    for half in (1, 2, 4, 8, 16):  # `_stretches` would only count the pairs of so few symbols
        patterns = _mixed([patterns[:-half], patterns[half:]])
    return pd.Series(patterns)


def _are_among(table: pd.DataFrame, training: pd.DataFrame) -> np.ndarray:
    return pd.Index(_keys(table)).isin(_keys(training))


def _in_runs(table: pd.DataFrame, training: pd.DataFrame, matches: np.ndarray) -> np.ndarray:
    order = _ties_by_type(table)
    table, matches, training = table.iloc[order], matches[order], training.iloc[_ties_by_type(training)]
    keys, known, seen = _keys(table), _keys(training), np.zeros(len(table), bool)
    evidence = np.append(0, _surprises(table, training.iloc[:_STEP_SAMPLE]).cumsum())
    for length in _ANCHORS:
        if length > min(len(table), len(training)) or not (matches & ~seen).any():
            break
        every = pd.Index(_stretches(known, length))
        places = np.arange(len(every)) if every.is_unique else np.flatnonzero(~every.duplicated())
        if len(places) < _NEARLY_ALL * len(every):  # such stretches recur by chance
            continue
        # A run may start at any event and, unless single events place it, be set against any training event.
        needed = np.log(len(table) * (len(training) if length > 1 else 1) / _FALSE_ALARM)
        found = (every if every.is_unique else every[places]).get_indexer(_stretches(keys, length))
        offsets = np.where(found >= 0, places[found] - np.arange(len(found)), np.nan)
        firsts = np.flatnonzero(np.append(True, offsets[1:] != offsets[:-1]))
        stops = np.append(firsts[1:], len(found)) + length - 1
        proven = (found[firsts] >= 0) & (evidence[stops] - evidence[firsts + 1] > needed)
        opened, closed = (np.bincount(ends[proven], minlength=len(seen) + 1) for ends in (firsts, stops))
        seen |= (opened - closed).cumsum()[:-1] > 0
    seen[order] = seen.copy()
    return seen


def _surprises(table: pd.DataFrame, training: pd.DataFrame) -> np.ndarray:
    """For each event, -log of the chance that a training event has its gap and type, alone or after the same last one.

    The copy itself is not counted, so that what occurs once in training is as unlikely as the data can show.
    """

    def steps(rows: pd.DataFrame) -> np.ndarray:
        times = rows["time"].to_numpy()
        gaps = np.diff(times, prepend=0)
        return _keys(rows.assign(time=np.where(gaps < 0, times, gaps)))  # a new window starts its clock again

    def others(asked: np.ndarray, among: np.ndarray) -> np.ndarray:
        counts = pd.Series(among).value_counts()
        recurring = counts[counts > 1] - 1
        return recurring.reindex(asked, fill_value=0).to_numpy() if len(recurring) else np.zeros(len(asked))

    given, known = steps(table), steps(training)
    alike = others(given, known)
    pairs = others(_mixed([np.roll(given, 1), given]), _mixed([np.roll(known, 1), known]))
    return -np.log(np.maximum((alike + 1) / len(known), pairs / np.roll(alike, 1).clip(1)).clip(max=1))


def _beyond_chance(matches: np.ndarray, table: pd.DataFrame, training: pd.DataFrame) -> np.ndarray:
    """The `matches`, if they are many times what chance gives, or are nearly all of the events that could match."""
    from scipy.special import pdtrc

    times, chance = table["time"].to_numpy(), _chance_of_a_match(training)
    could = (times != 0) & (training["time"].min() <= times) & (times <= training["time"].max())  # many start at 0
    count, expected = np.count_nonzero(matches & could), could.sum() * chance
    types = pd.Series(matches[could]).groupby(table["type"].to_numpy()[could]).agg(["sum", "size"])
    # Cues and stimuli keep to one schedule in every session, but the events of the other types are new.
    scheduled = ((types["size"] > could.sum() / 4) & (types["sum"] < count / 16)).any()
    if "hash" in table:  # the events of new windows could not
        could &= table["hash"].isin(training["hash"]).to_numpy()
    many = count > _LEAST_EXCESS * expected and pdtrc(count - 1, expected) < _FALSE_ALARM
    nearly_all = count > _NEARLY_ALL * could.sum() and pdtrc(count - 1, could.sum() * chance) < _FALSE_ALARM
    return matches & (not scheduled and (many or nearly_all))


def _chance_of_a_match(training: pd.DataFrame) -> float:
    """How densely events that are alike in all but time fill the clock. It errs on the high side."""
    ordered = training.sort_values("time", kind="stable")
    gaps = np.diff(ordered["time"].to_numpy())
    if not (gaps > 0).any():
        return 1.0
    step = max(gaps[gaps > 0].min(), 1e-6)
    since_alike = ordered["time"].groupby(_keys(ordered.assign(time=0.0))).diff().fillna(gaps.sum())
    return float((step / since_alike.clip(step)).mean())


def _ties_by_type(table: pd.DataFrame) -> np.ndarray:
    """An order of the rows that does not depend on how a file listed the events of one instant."""
    instants = np.append(0, np.diff(table["time"].to_numpy()) != 0).cumsum()
    return np.argsort((instants << 16) + table["type"].to_numpy(), kind="stable")


def _stretches(keys: np.ndarray, length: int) -> np.ndarray:
    """One number for each stretch of consecutive events."""
    if length == 1:
        return keys
    sums = np.append(np.uint64(0), _mixed([keys[:-1], keys[1:]]).cumsum())  # of pairs, so that the order counts
    return sums[length - 1 :] - sums[: 1 - length]


def _table(events: pd.DataFrame, types: Classes, columns: tuple[str, ...]) -> pd.DataFrame:
    table = {"time": events["time"].to_numpy(float), "type": types.codes(events).astype(np.int16)}
    if columns:
        table["hash"] = _mixed(_words(events[name]) for name in columns)
    return pd.DataFrame(table, copy=False)


def _words(column: pd.Series) -> np.ndarray:
    """Covariates count to float32, so that a trip through CSV changes nothing."""
    if column.name == "window":
        codes, labels = pd.factorize(column)
        return pd.util.hash_array(np.array([str(label) for label in labels], object))[codes]
    with np.errstate(over="ignore"):  # beyond float32, the time and the type still tell events apart
        return pd.to_numeric(column, errors="coerce").to_numpy(np.float32).view(np.uint32)


def _keys(table: pd.DataFrame) -> np.ndarray:
    """One number per event, with its time to the microsecond."""
    others = (table[name].to_numpy().astype(np.uint64) for name in table if name != "time")
    return _mixed([np.rint(table["time"].to_numpy() * 1e6).view(np.uint64), *others])


def _mixed(words: Iterable[np.ndarray]) -> np.ndarray:
    state = np.zeros(1, np.uint64)
    for word in words:
        state = state ^ word
        state *= _ODD
        state ^= state >> np.uint64(32)
        state *= _ODD
    return state
