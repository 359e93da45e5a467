import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hawkesdl.errors import HawkesError
from hawkesdl.events.reading.times import Spelling, parse_times

MOMENT = pd.Timestamp("2024-01-31 13:05:09.25").value


def parsed(values, dates=None, windows=None, **spelling):
    return parse_times(pd.Series(values, name="time"), "file", Spelling(**spelling), dates, windows)


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ("2024-01-31T13:05:09.25", "local"),
        ("2024/1/31 13:05:09,250", "local"),
        ("31.01.2024 13:05:09.25", "local"),
        ("1/31/24 1:05:09.25 PM", "local"),
        ("Wed, 31 Jan 2024 13:05:09.25", "local"),
        ("January 31st, 2024 13:05:09.25", "local"),
        ("20240131-13:05:09.250", "local"),
        ("2024-01-31T13:05:09.25Z", "utc"),
        ("2024-01-31 18:35:09.25 +05:30", "utc"),
        ("2024-01-31 08:05:09.25 EST", "utc"),
        (pd.Timestamp("2024-01-31 14:05:09.25", tz="Europe/Paris"), "utc"),
        (MOMENT / 10**9, "utc"),
        (MOMENT // 10**6, "utc"),
        (MOMENT // 10**3, "utc"),
        (MOMENT, "utc"),
        (str(MOMENT), "utc"),
    ],
)
def test_spellings_of_one_moment(value, kind):
    times = parsed([value])
    assert (times.nanoseconds.tolist(), times.kind) == ([MOMENT], kind)


def test_nanoseconds_survive_as_seconds_from_midnight():
    times = parsed([MOMENT, MOMENT + 1])
    assert np.diff(times.seconds(times.first_day)) == pytest.approx(1e-9, rel=0.01)


def test_day_and_month_are_never_guessed():
    with pytest.raises(HawkesError, match=r"row 1.*table\.date_order"):
        parsed(["01/02/2024", "03/02/2024"])
    assert str(parsed(["01/02/2024"], date_order="mdy").first_day) == "2024-01-02"
    assert str(parsed(["01/02/2024", "13/02/2024"]).first_day) == "2024-02-01"


def test_times_of_day_take_their_dates_and_zone():
    assert parsed(["9:30", "09:30:00.5"]).seconds(None).tolist() == [34200, 34200.5]
    times = parsed(["08:05:09.25"], dates=pd.Series([20240131]), zone="America/New_York")
    assert times.nanoseconds.tolist() == [MOMENT]


def test_spreadsheet_days_are_told_from_seconds_since_midnight():
    stamps = pd.date_range("2024-01-31 09:30", periods=20, freq="7s", unit="ns")
    assert (parsed((stamps - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)).nanoseconds == stamps.asi8).all()
    for seconds in (45_000 + np.arange(50) / 200, 45_000 + np.random.default_rng(0).random(50)):
        assert parsed(seconds).kind == "elapsed"


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (np.float32([1, 2]), {}, "float32"),
        ([1.0, np.inf], {}, "row 2.*infinite"),
        ([1.0, np.nan], {}, "row 2.*missing"),
        (["1", "2", "soon"], {}, "row 3: 'soon'"),
        ([MOMENT // 10**6, MOMENT // 10**3], {}, "time_unit"),
        (["2024-01-31", "2024-02-30"], {}, "row 2"),
        (["2024-01-31 10:00", "2024-01-31 25:00"], {}, "row 2"),
        (["2024-01-31 10:00Z", "2024-01-31 11:00"], {}, "row 2.*zone"),
        (["2024-03-31 02:30"], {"zone": "Europe/Paris"}, "row 1.*skip"),
        (["2024-03-31 02:30"], {"zone": "Paris"}, "time_zone"),
    ],
)
def test_bad_times_are_refused(values, options, message):
    with pytest.raises(HawkesError, match=message):
        parsed(values, **options)


STAMPS = pd.Series(pd.date_range("2023-12-20 07:00", periods=90, freq="7h", unit="ns"))
CLOCKS = pd.Series(pd.date_range("1970-01-01 08:00", periods=200, freq="191s", unit="ns"))


def nanoseconds(stamps):
    return stamps.astype("int64").tolist()


@given(
    seconds=st.lists(st.integers(0, 2 * 10**9), min_size=1, max_size=5),
    day=st.sampled_from(["%d/%m/%Y", "%d.%m.%y", "%Y/%m/%d", "%d %B %Y", "%a, %b %d, %Y", "%d-%b-%Y", "%Y%m%d"]),
    clock=st.sampled_from([" %H:%M:%S", ":%H:%M:%S", " %I:%M:%S %p", "T%H:%M:%S,000"]),
)
@settings(max_examples=40, deadline=None)
def test_what_strftime_writes_comes_back(seconds, day, clock):
    stamps = pd.to_datetime(pd.Series(seconds), unit="s").dt.as_unit("ns")
    times = parsed(stamps.dt.strftime(day + clock), date_order="dmy", zone="UTC")
    assert times.nanoseconds.tolist() == nanoseconds(stamps)


@pytest.mark.parametrize("number", [int, float, str])
@pytest.mark.parametrize("format", ["%Y%m", "%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S"])
def test_digits_that_start_with_a_year_are_dates(format, number):
    text = STAMPS.dt.strftime(format)
    assert parsed(text.map(number)).nanoseconds.tolist() == nanoseconds(
        pd.to_datetime(text, format=format).dt.as_unit("ns")
    )


@pytest.mark.parametrize(
    ("stamps", "format"),
    [
        (STAMPS, "%y%m%d%H%M"),
        (STAMPS, "%y%m%d%H%M%S"),
        (STAMPS.dt.floor("D"), "%y%m%d"),
        (STAMPS.dt.floor("D"), "%d%m%Y"),
        (CLOCKS, "%H%M%S"),
        (CLOCKS.dt.floor("min"), "%H%M"),
    ],
)
def test_other_digits_stop_until_their_format_is_given(stamps, format):
    numbers = stamps.dt.strftime(format).astype(int)
    with pytest.raises(HawkesError, match=f"table.time_format to '{format}'"):
        parsed(numbers)
    assert parsed(numbers, format=format).nanoseconds.tolist() == nanoseconds(stamps)
    assert np.ptp(parsed(numbers, unit="s").seconds(None)) == np.ptp(numbers)


@pytest.mark.parametrize(
    ("values", "spelling", "seconds"),
    [
        ([5, 1415], {"format": "%H%M"}, [300, 51_300]),
        ([93_001, 141_500], {"format": "%H%M%S"}, [34_201, 51_300]),
        ([93_001.25, 141_500], {"format": "%H%M%S.%f"}, [34_201.25, 51_300]),
        ([93_001_250, 95_900_000], {"format": "%H%M%S%f"}, [34_201.25, 35_940]),
        ([9.5, 14.25], {"unit": "h"}, [34_200, 51_300]),
        ([0.25, 0.5], {"format": "spreadsheet"}, [21_600, 43_200]),
        ([34_290_250, 51_399_000], {"unit": "ms"}, [34_290.25, 51_399]),
    ],
)
def test_numbers_beside_dates_are_not_taken_for_seconds(values, spelling, seconds):
    dates = pd.Series(["1970-01-02"] * 2, name="date")
    with pytest.raises(HawkesError, match=f"table.time_{next(iter(spelling))}"):
        parsed(values, dates)
    assert (parsed(values, dates, **spelling).seconds(None) - 86_400).tolist() == seconds


def test_seconds_since_midnight_take_a_spreadsheets_dates():
    times = parsed([34_290.5, 57_599], pd.Series([25_570, 25_571], name="Date"))
    assert times.seconds(None).tolist() == [86_400 + 34_290.5, 2 * 86_400 + 57_599]


@pytest.mark.parametrize("scale", [0.01, 1, 30, 500, 3000, 60_000, 10**6])
def test_ordinary_seconds_raise_no_doubt(scale):
    random = np.random.default_rng(0)
    for size in (3, 30, 3000):
        seconds = random.exponential(scale, size).cumsum() % 2e8
        for values in (seconds, seconds.round(3), seconds.astype(int)):
            assert parsed(values).seconds(None).tolist() == values.tolist()


@pytest.mark.parametrize(("step", "decimals"), [("s", 5), ("s", 6), ("min", 4), ("min", 5)])
def test_spreadsheet_days_are_known_from_the_values_that_their_few_decimals_skip(step, decimals):
    random = np.random.default_rng(0)
    stamps = (pd.Timestamp("2024-01-31") + pd.to_timedelta(random.uniform(0, 90, 300), unit="D")).floor(step)
    days = ((stamps - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)).to_numpy().round(decimals)
    assert (parsed(days).nanoseconds == stamps.as_unit("ns").asi8).all()
    seconds = random.uniform(45_000, 45_090, 300)
    for values in (seconds, np.floor(seconds * 4000) / 4000, np.floor(seconds * 60) / 60, np.floor(seconds * 30) / 30):
        assert parsed(values.round(decimals)).kind == "elapsed"


def test_times_of_day_that_pass_midnight_are_not_sorted_into_one_day():
    with pytest.raises(HawkesError, match=r"row 3.*past midnight"):
        parsed(["22:10:00", "23:59:30", "00:00:10", "01:15:00"])
    assert parsed(["13:00:00", "15:59:30", "09:30:10", "11:15:00"]).kind == "elapsed"


def test_a_busy_autumn_night_with_no_change_of_the_clocks_is_read():
    random = np.random.default_rng(0)
    seconds = np.sort(random.uniform(0, 20 * 86_400, 50_000))
    late = seconds + random.exponential(10, len(seconds))

    def read(values):
        return parsed(pd.Timestamp("2024-10-20") + pd.to_timedelta(values, unit="s"))

    def with_a_job(hours):
        return np.sort(np.append(seconds, seconds[np.isin(seconds // 3600, hours)] + 0.5))

    nights = 2 + 24 * np.arange(20)
    for values in (late, with_a_job(nights), with_a_job(nights[nights % 5 > 0]), with_a_job(nights[::7])):
        assert read(values).kind == "local"
    seconds = np.arange(0, 20 * 86_400, 30.0)
    with pytest.raises(HawkesError, match="pass twice"):
        read(with_a_job(nights[[3, 7]]))


@pytest.mark.parametrize("rate", [24, 48, 120])
def test_frame_times_and_spreadsheet_days_are_not_confused(rate):
    values = 45_000 + np.arange(0, 3000, 7) / rate
    with pytest.raises(HawkesError, match=r"time_format to 'spreadsheet'.*time_unit"):
        parsed(values)
    assert parsed(values, unit="s").seconds(None).tolist() == values.tolist()
    assert set(np.diff(parsed(values, format="spreadsheet").seconds(None))) == {7 * 86_400 / rate}


def test_spreadsheet_days_keep_their_milliseconds():
    stamps = pd.date_range("2024-01-31 09:30", periods=20, freq="7013ms", unit="ns")
    days = ((stamps - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)).to_numpy().round(10)
    assert (parsed(days).nanoseconds == stamps.asi8).all()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["03/Feb/2025:23:59:01 -0700"], ["2025-02-04 06:59:01"]),
        (["Wed Jan 31 2024 14:05:09 GMT+0100 (CET)"], ["2024-01-31 13:05:09"]),
        (
            ["Wed Jan 31 14:05:09 2024 +0100", "Thu Feb 1 00:05:09 2024 -0730"],
            ["2024-01-31 13:05:09", "2024-02-01 07:35:09"],
        ),
        (["Wed Jan 31 14:05:09 +0100 2024"], ["2024-01-31 13:05:09"]),
        (["Thu Feb  1 08:05:09 AM EST 2024"], ["2024-02-01 13:05:09"]),
        (["Thu Feb  1 13:05:09 2024"], ["2024-02-01 13:05:09"]),
        (["27.10.2024 02:50 +02:00", "27.10.2024 02:10 +01:00"], ["2024-10-27 00:50", "2024-10-27 01:10"]),
        (["2024-10-27T02:50+02:00", "2024-10-27T02:10+01:00"], ["2024-10-27 00:50", "2024-10-27 01:10"]),
        (["2024-03", "2024-11"], ["2024-03-01", "2024-11-01"]),
        (["03/2024", "11/2024"], ["2024-03-01", "2024-11-01"]),
        (["May 2024", "June 2024"], ["2024-05-01", "2024-06-01"]),
        (["31-Dec-99", "01-Jan-00"], ["1999-12-31", "2000-01-01"]),
    ],
)
def test_logs_offsets_and_months(values, expected):
    assert parsed(values).nanoseconds.tolist() == [pd.Timestamp(text).value for text in expected]


@pytest.mark.parametrize(
    ("values", "spelling", "expected"),
    [
        (["24-03-15"], {"date_order": "ymd"}, "2024-03-15"),
        (["24/03/15"], {"date_order": "dmy"}, "2015-03-24"),
        (["13:05:09 on 31.01.2024"], {"format": "%H:%M:%S on %d.%m.%Y"}, "2024-01-31 13:05:09"),
        (["31.01.2024 13h05"], {"format": "%d.%m.%Y %Hh%M"}, "2024-01-31 13:05"),
        (["45:10"], {"format": "%M:%S"}, "1970-01-01 00:45:10"),
        ([1_331_000_000_000_000 // 10], {"unit": "us"}, "1974-03-21 12:13:20"),
    ],
)
def test_the_setting_that_an_error_names_gives_the_reading(values, spelling, expected):
    with pytest.raises(HawkesError, match=rf"table\.(time_)?{next(iter(spelling))}"):
        parsed(values)
    assert parsed(values, **spelling).nanoseconds.tolist() == [pd.Timestamp(expected).value]


@pytest.mark.parametrize(
    ("values", "spelling", "message"),
    [
        ([*range(20240101, 20240131), 20240231], {}, "row 31"),
        (["2024/01/31", "2024/13/01"], {}, "row 2"),
        (["31 Jan 2024", "Feb 2024"], {}, "row 2"),
        (["Oct 26 09:15:04"], {}, "time_format"),
        (["2024-01-15:13:05"], {}, "time_format"),
        (["15/02/24", "30/02/24"], {}, "row 2"),
        (["2024Q2"], {}, "time_format"),
        (["1/31/55"], {}, "row 1"),
        (["-00:30:10"], {}, "row 1"),
        (["09:30", "2024-01-31 09:31"], {}, "row 2"),
        (["0930"], {"format": "%Q"}, "not a strptime format"),
    ],
)
def test_times_that_would_be_misread_are_refused(values, spelling, message):
    with pytest.raises(HawkesError, match=message):
        parsed(values, **spelling)


def autumn_night(step, zone="Europe/Paris", start="2024-10-26 20:07"):
    instants = pd.Series(pd.date_range(start, periods=12 * 60 // step, freq=f"{step}min", tz="UTC", unit="ns"))
    return instants, instants.dt.tz_convert(zone).dt.tz_localize(None)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("step", [1, 23, 47])
@pytest.mark.parametrize(("zone", "start"), [("Europe/Paris", "2024-10-26 20:07"), ("America/Chicago", "2023-11-05")])
def test_the_order_of_the_rows_settles_a_repeated_hour(zone, start, step, order):
    instants, clock = (series[::order] for series in autumn_night(step, zone, start))
    assert parsed(clock, zone=zone).nanoseconds.tolist() == nanoseconds(instants)
    with pytest.raises(HawkesError, match=r"pass twice.*table\.time_zone"):
        parsed(clock)


def test_a_repeated_hour_is_settled_in_each_window():
    instants, clock = (pd.concat([series] * 2, ignore_index=True) for series in autumn_night(23))
    windows = pd.Series(np.repeat(["a", "b"], len(clock) // 2))
    assert parsed(clock, windows=windows, zone="Europe/Paris").nanoseconds.tolist() == nanoseconds(instants)


def test_a_repeated_hour_that_nothing_settles_is_refused():
    dense, sparse = autumn_night(1)[1], autumn_night(125)[1]
    for clock in (dense.sort_values(), dense.sample(frac=1, random_state=0), sparse):
        with pytest.raises(HawkesError, match="does not show which one"):
            parsed(clock, zone="Europe/Paris")
    for clock in (dense.sort_values(), dense.sample(frac=1, random_state=0)):
        with pytest.raises(HawkesError, match="pass twice"):
            parsed(clock)


def test_a_clock_that_never_changes_needs_no_zone():
    clock = autumn_night(1, "UTC")[1]
    for rows in (clock, clock[::-1], clock.sample(frac=1, random_state=0)):
        assert parsed(rows).nanoseconds.tolist() == nanoseconds(rows)


@pytest.mark.parametrize(("zone", "start"), [("Europe/Paris", "2024-03-29"), ("America/Chicago", "2024-03-08")])
def test_a_skipped_hour_is_refused_unless_it_is_empty_every_night(zone, start):
    instants = pd.Series(pd.date_range(start, periods=96 * 60, freq="min", tz="UTC", unit="ns"))
    clock = instants.dt.tz_convert(zone).dt.tz_localize(None)
    with pytest.raises(HawkesError, match=r"03:00.*skip.*table\.time_zone"):
        parsed(clock)
    assert parsed(clock, zone=zone).nanoseconds.tolist() == nanoseconds(instants)
    for rows in (clock[clock.dt.hour != 2], clock[::20]):
        assert parsed(rows).kind == "local"
