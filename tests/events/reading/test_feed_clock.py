"""A table, an origin, a stream and a graph read a time alike."""

from datetime import date, datetime, timedelta
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hawkesdl
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.reading.digits import read_digits
from hawkesdl.events.reading.feed_clock import FeedClock
from hawkesdl.events.settings import ReadSettings

START = pd.Timestamp("2024-01-31")


def unix(unit):
    return lambda stamps: stamps.as_unit(unit).asi8


def digits(format):
    return lambda stamps: stamps.strftime(format).astype(int)


# How the times are written, their step, and the settings that they need.
WRITINGS = {
    "unix seconds": (unix("s"), "s", {}),
    "unix milliseconds": (unix("ms"), "s", {}),
    "unix nanoseconds": (unix("ns"), "s", {}),
    "days as digits": (digits("%Y%m%d"), "D", {}),
    "minutes as digits": (digits("%Y%m%d%H%M"), "min", {}),
    "spreadsheet": (lambda stamps: (stamps - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1), "min", {}),
    "day first": (lambda stamps: stamps.strftime("%d/%m/%Y"), "D", {}),
    "stated": (lambda stamps: stamps.strftime("%d.%m.%Y %Hh%M"), "min", {"table.time_format": "%d.%m.%Y %Hh%M"}),
}


def events(write, step, steps):
    stamps = START + pd.to_timedelta(steps, step)
    return pd.DataFrame({"time": write(stamps), "type": np.random.default_rng(0).integers(2, size=len(steps))})


@pytest.mark.parametrize("name", WRITINGS)
def test_times_written_as_the_table_wrote_them_read_alike_everywhere(name, exported):
    write, step, settings = WRITINGS[name]
    training = events(write, step, np.random.default_rng(1).integers(1, 4, 120).cumsum() - 1)
    model = {"learner": "linear", "method": "likelihood", "history": True, "holdout": 0}
    fitted = hawkesdl.fit(training, overrides=settings | {"model.baseline": "constant"}, **model)
    seconds = hawkesdl.read_events(training, overrides=settings).frame["time"]
    assert hawkesdl.rates(fitted, at=str(training["time"][100]))["time"].tolist() == pytest.approx([seconds[100]])

    # These few straddle the first midnight of training, and show neither the order of a date nor a format.
    rows = events(write, step, [-20, -19, 1, 2, 4, 5])
    expected, stream, streamed = fitted.predict(rows).filter(regex="^p_"), fitted.stream(), []
    for time, label in zip(rows["time"], rows["type"], strict=True):
        streamed.append(stream.predict(time))
        stream.update(time, label)
    np.testing.assert_allclose(streamed, expected, atol=1e-5)
    assert np.ptp(streamed, axis=0).min() > 1e-4
    if rows["time"].dtype.kind in "if":
        assert exported(fitted).gap(rows.astype({"time": float}), expected) < 1e-5


@given(
    moment=st.datetimes(datetime(1980, 1, 1), datetime(2049, 12, 31)),
    format=st.sampled_from(["%Y%m", "%Y%m%d", "%d%m%y", "%Y%m%d%H%M%S", "%H%M%S"]),
)
def test_digits_are_read_as_strptime_reads_them(moment, format):
    text, origin = moment.strftime(format), date(1900, 1, 1)
    expected = (datetime.strptime(text, format) - datetime(1900, 1, 1)).total_seconds()
    assert read_digits(int(text), format, origin) == read_digits(float(text), format, origin) == (True, expected)


def test_seconds_that_spell_no_date_stay_seconds():
    facts = {"time_origin": "2023-01-01", "time_format": "%Y%m%d"}
    clock = FeedClock.of(ReadSettings(origin="2023-01-01"), facts, None, last_time=4e7)
    seconds = [*np.arange(0, 4e7, 86_400), 20230229.0, 20230101.5]
    assert list(map(clock.seconds, seconds)) == clock.move(np.array(seconds)).tolist() == seconds
    with pytest.raises(DataError, match="dates with no zone"):
        clock.seconds("2023-02-01T00:00Z")


def test_digits_follow_the_zone_in_a_stream_and_are_refused_by_a_graph():
    facts = {"time_origin": "2024-07-01", "time_origin_in_utc": True, "time_format": "%Y%m%d%H%M"}
    clock = FeedClock.of(ReadSettings(origin="2024-07-01", time_zone="Europe/Paris"), facts, None, last_time=1e5)
    assert clock.seconds(202407011200) == 36_000
    np.testing.assert_array_equal(clock.move(np.array([202407011200.0, 36_000])), [np.nan, 36_000])


def test_a_span_has_a_unit_only_if_the_times_had_one():
    table = pd.DataFrame({"time": np.random.default_rng(0).uniform(0, 30, 200)})
    plain = hawkesdl.fit(table, learner="hawkes")
    for asked in (
        {"horizon": "1d"},
        {"horizon": [1, timedelta(days=1)]},
        {"horizon": 1, "every": "2h"},
        {"horizon": 1, "at": "20d"},
        {"overrides": ["forecast.horizons=1d"]},
    ):
        with pytest.raises(ConfigError, match=r"plain numbers.*table\.time_unit"):
            hawkesdl.forecast(plain, **asked)
    in_days = hawkesdl.fit(table, learner="hawkes", overrides={"table.time_unit": "d"})
    for fitted, asked, seconds in (
        (plain, {"horizon": "2s", "at": 20, "overrides": ["table.time_unit=s"]}, [20, 2]),
        (in_days, {"horizon": "1d", "overrides": ["forecast.at=20d"]}, [20 * 86_400, 86_400]),
        (in_days, {"horizon": "1h", "at": "900000s"}, [900_000, 3600]),
    ):
        assert hawkesdl.forecast(fitted, paths=2, **asked).table.loc[0, ["origin", "horizon"]].tolist() == seconds


@pytest.mark.parametrize("unit", ["ms", "min", "d"])
def test_under_a_stated_unit_numbers_are_seconds_and_the_other_kind_stops(unit, exported):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"time": random.exponential(40, 300).cumsum(), "type": random.integers(2, size=300)})
    settings = {"table.time_unit": unit}
    fitted = hawkesdl.fit(table, learner="linear", history=True, overrides=settings, holdout=0)
    frame, expected = hawkesdl.read_events(table, overrides=settings).frame, fitted.predict(table)

    def streamed(rows):
        stream = fitted.stream()
        for time, label in zip(rows["time"], rows["type"], strict=True):
            yield stream.predict(time)
            stream.update(time, label)

    np.testing.assert_allclose(list(streamed(frame)), expected, atol=1e-5)
    assert exported(fitted).gap(frame, expected) < 1e-5
    with pytest.raises(DataError, match="a stream takes a plain number as seconds"):
        list(streamed(table))
    timed = hawkesdl.fit(table, learner="hawkes", overrides=settings)
    for read in fitted.predict, partial(hawkesdl.evaluate, fitted), partial(hawkesdl.forecast, timed, horizon=1):
        with pytest.raises(DataError, match="look like seconds"):
            read(frame)
    np.testing.assert_allclose(fitted.predict(frame.assign(time=pd.to_timedelta(frame["time"], "s"))), expected, 1e-4)

    number, seconds, clock = table["time"][200], frame["time"][200], fitted.feed_clock
    assert clock.read_all([seconds, f"{number}{unit}", f"{number}s"]) == pytest.approx([seconds, seconds, number])
    with pytest.raises(DataError, match=f"Write .*{unit} or"):
        clock.read_all([str(number)])


def test_an_origin_that_may_be_seconds_or_the_digits_of_a_clock_stops():
    clock = FeedClock.of(ReadSettings(time_format="%H%M%S"), {"time_format": "%H%M%S"}, None, 80_000, first_time=100)
    assert clock.read_all([103000]) == clock.read_all(["37800s"]) == clock.read_all(["10:30:00"]) == [37_800]
    with pytest.raises(DataError, match="may be seconds"):
        clock.read_all([45000.0])
