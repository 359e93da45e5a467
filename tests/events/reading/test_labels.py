"""Codes such as 038 and 250.0 stay apart, from any file and in every use of a fit."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hawkesdl
from hawkesdl.config.yaml_text import format_yaml, parse_yaml
from hawkesdl.errors import DataError
from hawkesdl.events.reader import read_events
from hawkesdl.events.settings import ReadSettings

CODES = ["042", "42", "714", "714.0", "714.00"]
WRITERS = {
    "table.csv": lambda table, path: table.to_csv(path, index=False),
    "table.xlsx": lambda table, path: table.to_excel(path, index=False),
    "table.json": lambda table, path: table.to_json(path),
    "table.parquet": pd.DataFrame.to_parquet,
    "hive": lambda table, path: table[:2].to_parquet(path, partition_cols=["type"]),
}


def types_of(types, **settings):
    table = pd.DataFrame({"time": range(len(types)), "type": types})
    return read_events(table, ReadSettings(**settings)).frame["type"].tolist()


@pytest.mark.parametrize("name", WRITERS)
def test_codes_stay_as_written_in_every_format_and_column(tmp_path, name):
    table = pd.DataFrame({"time": range(5)} | dict.fromkeys(["type", "mark", "window", "ward"], CODES))
    WRITERS[name](table, tmp_path / name)
    frame = read_events(tmp_path / name, ReadSettings(categorical=["ward"])).frame
    assert len(frame) == (2 if name == "hive" else 5)
    assert frame[list(table)].to_dict("list") == table[: len(frame)].to_dict("list")


@given(st.lists(st.from_regex(r"[-+]?0?[0-2](\.0{1,2}|\.5|e\+00)?", fullmatch=True), min_size=1, max_size=6))
def test_different_spellings_stay_different_or_are_asked_about(labels):
    try:
        read = types_of(labels)
    except DataError as error:
        assert "one label or two" in str(error)
        read = types_of(labels, labels={"type": "text"})
    assert pd.factorize(pd.Series(read))[0].tolist() == pd.factorize(pd.Series(labels))[0].tolist()


def test_a_float_that_a_spreadsheet_wrote_is_its_whole_number():
    assert types_of(["1.0", "2.0"]) == types_of([1.0, 2.0]) == types_of(np.array([1, 2.0], object)) == [1, 2]
    with pytest.raises(DataError, match=r"row 3: '1\.0' and '1' may be one label or two.*table\.labels"):
        types_of(["1", "2", "1.0"])
    assert types_of(["1", "02", "1.0"], labels={"type": "number"}) == [1, 2, 1]
    assert types_of(["1", "2.5", "1.0"]) == ["1", "2.5", "1.0"]


@pytest.mark.parametrize("seen", [["09", "10"], ["10", "11"]])
def test_padded_windows_match_their_bounds_whichever_had_events(seen):
    bounds = pd.DataFrame({"window": ["09", "10", "11"], "start": 0, "end": 5})
    events = read_events(pd.DataFrame({"time": [1, 2], "window": seen}), windows=bounds)
    assert events.windows["window"][events.window_positions()].tolist() == seen


def coded_events(codes):
    rng = np.random.default_rng(0)
    wards = rng.integers(len(codes), size=400)
    types = np.where(rng.random(400) < 0.7, wards, rng.integers(len(codes), size=400))
    return pd.DataFrame(
        {"time": rng.random(400).cumsum(), "type": np.take(codes, types), "ward": np.take(codes, wards)}
    )


def test_a_fit_reads_later_rows_by_its_own_codes(tmp_path, exported):
    table = coded_events(CODES)
    settings = {"learner": "linear", "history": True, "overrides": {"table.categorical": ["ward"]}}
    fitted = hawkesdl.load(hawkesdl.fit(table, out=tmp_path / "fit", **settings).run)
    # Alone, these rows would pass for a spreadsheet's 714.
    rows = pd.DataFrame({"time": [1.0, 2.0, 3.0], "type": "714.0", "ward": "714.0"})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    expected, stream, graph = fitted.predict(tmp_path / "rows.csv"), fitted.stream(), exported(fitted)
    among_others = pd.concat([rows, table.assign(time=table["time"] + 3)])
    np.testing.assert_allclose(expected, fitted.predict(among_others)[:3], atol=1e-5)
    for time, row in zip(rows["time"], expected.to_numpy(), strict=True):
        np.testing.assert_allclose(stream.predict(time, {"ward": "714.0"}), row, atol=1e-5)
        stream.update(time, "714.0")
    assert graph.names("classes") == sorted(json.loads(graph.metadata["levels"])["ward"]) == CODES
    assert graph.gap(rows, expected) < 1e-5
    with pytest.raises(DataError, match="holds floats"):
        fitted.predict(pd.read_csv(tmp_path / "rows.csv"))


def test_a_run_from_before_the_setting_reads_padded_labels_as_it_was_trained(tmp_path, monkeypatch):
    table = coded_events(["01", "02"]).astype({"ward": "category"})
    merging = {"table.labels": {"type": "number", "ward": "number"}}
    with monkeypatch.context() as patch:

        def without_the_setting(values):
            del values["table"]["labels"]
            return format_yaml(values)

        patch.setattr("hawkesdl.config.tree.format_yaml", without_the_setting)
        fitted = hawkesdl.fit(table, learner="linear", history=True, overrides=merging, out=tmp_path / "fit")
    assert "labels" not in parse_yaml((tmp_path / "fit/config.yaml").read_text(), "config")["table"]
    pd.testing.assert_frame_equal(hawkesdl.load(tmp_path / "fit").predict(table), fitted.predict(table))
