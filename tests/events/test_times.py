import numpy as np
import pandas as pd
import pytest

from hawkesdl.errors import HawkesError
from hawkesdl.events.times import parse_times

MOMENT = pd.Timestamp("2024-01-31 13:05:09.25").value


def parsed(values, **options):
    return parse_times(pd.Series(values, name="time"), "file", **options)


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
        (["2024-03-31 02:30"], {"zone": "Europe/Paris"}, "skip or repeat"),
        (["2024-03-31 02:30"], {"zone": "Paris"}, "time_zone"),
    ],
)
def test_bad_times_are_refused(values, options, message):
    with pytest.raises(HawkesError, match=message):
        parsed(values, **options)
