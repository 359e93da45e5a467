import pickle
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hawkesdl.errors import DataError
from hawkesdl.events import split
from hawkesdl.events.chunks import source as sources
from hawkesdl.events.chunks.samples import thinned
from hawkesdl.events.chunks.storage import load_events, open_events, write_chunks, write_events
from hawkesdl.events.classes import Classes
from hawkesdl.events.split import HeldOut
from hawkesdl.events.table import EventTable

SIZES = [30, 5, 41, 17, 60, 1, 23, 38, 12, 29, 44, 20]
DAYS = [f"2024-03-{day:02}" for day in range(1, 1 + len(SIZES))]
TOTAL, CHUNK = sum(SIZES), 64


def table():
    rng = np.random.default_rng(0)
    times = np.concatenate([np.sort(rng.integers(1, 50, size)) for size in SIZES]).astype(float)  # with ties
    types = np.append(rng.integers(0, 2, TOTAL - 1), 2)
    frame = pd.DataFrame({"time": times, "type": types, "window": np.repeat(DAYS, SIZES), "x": np.arange(TOTAL) / 2})
    states = pd.DataFrame({"time": 0.0, "window": DAYS, "x": 1.0})
    return EventTable(frame.assign(y=1.5), pd.DataFrame({"window": DAYS, "start": 0.0, "end": 50.0}), states)


TABLE = table()


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    facts = write_chunks([split.before(TABLE, 93), HeldOut.between(TABLE, 93).context], folder)
    pd.testing.assert_frame_equal(load_events(folder, facts).frame, TABLE.frame)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "CHUNK_VALUES", 62 * CHUNK)
        return pickle.loads(pickle.dumps(open_events(folder, facts)))


@settings(max_examples=15, deadline=None)
@given(cuts=st.lists(st.integers(0, TOTAL), min_size=2, max_size=2, unique=True), spread=st.booleans())
def test_the_chunks_of_a_range_add_up_to_that_range_in_memory(stored, cuts, spread):
    first, stop = sorted(cuts)
    whole, chunks = HeldOut.between(TABLE, first, stop), list(stored.between(first, stop).held_out(spread))
    for name, key in (("frame", "x"), ("windows", "window"), ("states", "window")):
        joined = pd.concat([getattr(chunk.events, name) for chunk in chunks]).sort_values(key, ignore_index=True)
        pd.testing.assert_frame_equal(joined, getattr(whole.events, name))
    assert sum(len(chunk.context) for chunk in chunks) == len(whole.context)
    assert max(map(len, chunks)) <= CHUNK + max(SIZES)
    pd.testing.assert_frame_equal(stored.before(stop).whole().frame, split.before(TABLE, stop).frame)


def test_a_source_is_cut_where_its_table_is(stored):
    for holdout in (0, 0.2, 0.37, 0.5, 0.9):
        assert stored.training_cut(holdout) == split.cut_at(TABLE, 1 - holdout)
    assert stored.training_cut(date(2024, 3, 5)) == split.cut_on(TABLE, date(2024, 3, 5))
    with pytest.raises(DataError, match="leaves 0 of 320 events"):
        stored.training_cut(date(2020, 1, 1))


def test_samples_span_the_days_and_classes_come_from_every_chunk(stored):
    assert stored.is_large and not stored.before(3 * CHUNK).is_large
    assert np.ptp(stored.parts(spread=True)[0]) > 2 * np.ptp(stored.parts()[0])
    sample = thinned(stored, 1).frame
    assert len(sample) < 1.2 * CHUNK and sample["window"].nunique() >= len(DAYS) - 2
    assert sample["x"].max() == TABLE.frame["x"].max()
    assert stored.classes() == Classes((0, 1, 2))


def test_only_the_named_covariates_are_read(stored):
    assert next(stored.reading(["y"]).chunks()).covariates == ("y",)
    assert next(stored.reading(["computed"]).chunks()).covariates == ("x", "y")
    assert next(stored.plain().chunks()).covariates == ()


def test_a_file_whose_row_groups_span_windows_is_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_VALUES", 64 * CHUNK)
    source = open_events(tmp_path, write_events(TABLE, tmp_path))
    assert not source.is_large and len(source.parts()) == 1
    pd.testing.assert_frame_equal(source.whole().frame, TABLE.frame)
