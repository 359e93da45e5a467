"""Daily cycles across a change to or from summer time."""

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.models.baseline.factors import Factor
from hawkesdl.models.baseline.local_clock import LocalClock

NO_FIGURES = {"evaluation.figures": False}
BUSY, QUIET = 20 / 3600, 1 / 3600


def calls(start, days, follows="Europe/Paris"):
    """Busy from 09:00 to 17:00 in the zone that they follow, and stamped in Paris."""
    rng = np.random.default_rng(0)
    seconds = np.sort(rng.uniform(0, days * 86_400, int(days * 86_400 * BUSY)))
    times = pd.Timestamp(start, tz=follows) + pd.to_timedelta(seconds.round(3), "s")
    kept = rng.random(len(times)) < np.where((times.hour >= 9) & (times.hour < 17), 1, QUIET / BUSY)
    return pd.DataFrame({"time": times[kept].tz_convert("Europe/Paris"), "type": rng.integers(2, size=kept.sum())})


def is_busy(fitted, events, times):
    times = [pd.Timestamp(time, tz="Europe/Paris") for time in times]
    return (hawkesdl.rates(fitted, events, at=times).filter(like="rate_").sum(axis=1) > BUSY / 4).tolist()


@pytest.mark.parametrize("learner", ["hawkes", "linear"])
@pytest.mark.parametrize("start", ["2024-10-20", "2024-10-12"], ids=["change in training", "change in holdout"])
def test_office_hours_stay_where_they_are_on_the_local_clock(learner, start):
    events = calls(start, 18)
    fitted = hawkesdl.fit(events, learner=learner, method="likelihood")
    assert fitted.metrics["baseline_period"] == 86_400
    for day in "2024-10-25", "2024-10-29":
        assert is_busy(fitted, events, [f"{day} 08:30", f"{day} 09:30", f"{day} 16:30"]) == [False, True, True]
    origin = "2024-10-29 08:00+01:00"
    expected = hawkesdl.forecast(fitted, events, at=origin, horizon=[3600, 7200], overrides=NO_FIGURES).tables["totals"]
    assert expected["expected"].tolist() == pytest.approx([1, 21], rel=0.2, abs=2)


def test_a_cycle_that_keeps_to_utc_is_not_moved():
    events = calls("2024-10-20", 18, follows="UTC")
    fitted = hawkesdl.fit(events, learner="hawkes")
    assert is_busy(fitted, events, ["2024-10-25 10:30", "2024-10-29 10:30"]) == [False, True]


def test_a_cycle_of_half_a_day_keeps_its_period():
    events = calls("2024-10-20", 18)
    twice = pd.concat([events, events.assign(time=events["time"] + pd.Timedelta("12h"))]).sort_values("time")
    assert hawkesdl.fit(twice, learner="hawkes").metrics["baseline_period"] in (43_200, 86_400)


def test_sessions_may_span_midnight_in_utc():
    rng, sessions = np.random.default_rng(0), []
    for day in pd.bdate_range("2024-04-01", periods=11):
        seconds = np.sort(np.append(rng.uniform(0, 21_600, 100), rng.uniform(0, 1800, 50))).round(3)
        times = pd.Timestamp(f"{day.date()} 10:00", tz="Australia/Sydney") + pd.to_timedelta(seconds, "s")
        sessions.append(pd.DataFrame({"time": times, "window": str(day.date())}))
    assert hawkesdl.fit(pd.concat(sessions), learner="hawkes").metrics["baseline_factors"] == "cycle of 86400 s"


@pytest.mark.parametrize(("zone", "is_shared"), [("Europe/Berlin", True), ("America/New_York", False)])
def test_pooled_sources_follow_a_clock_that_they_share(zone, is_shared, capsys):
    one, other = calls("2024-10-20", 18)[::2], calls("2024-10-20", 18)[1::2]
    fitted = hawkesdl.fit([one, other.assign(time=other["time"].dt.tz_convert(zone))], learner="hawkes")
    assert any(factor.clock for factor in fitted.model.background_baseline.all_factors) == is_shared
    assert ("keeps to UTC" in capsys.readouterr().err) != is_shared


def test_without_a_zone_a_change_of_the_clocks_is_no_shorter_day():
    events = calls("2024-02-01", 120)
    fitted = hawkesdl.fit(events.assign(time=events["time"].dt.tz_convert("UTC")), learner="hawkes", holdout=0)
    assert fitted.metrics["baseline_period"] == 86_400


def test_a_mean_counts_the_repeated_hour_twice_and_the_skipped_one_not_at_all():
    clock = LocalClock(changes=(90_000, 270_000), jumps=(3600, -3600))
    values = np.random.default_rng(0).uniform(0.1, 5, 24)
    factor = Factor(period=86_400, phases=1800 + 3600 * np.arange(24), values=values, cyclic=True, terms=3, clock=clock)
    for start, end in (81_000, 95_400), (88_200, 275_400), (264_600, 271_800):
        mean = factor.at(np.linspace(start, end, 200_001)).mean()
        assert factor.mean_between(np.array([start], float), np.array([end], float))[0] == pytest.approx(mean, rel=1e-3)


def test_hourly_counts_pass_through_the_repeated_hour():
    hours = pd.date_range("2024-10-26", "2024-10-28", freq="h", tz="Europe/Paris")
    table = pd.DataFrame({"time": hours.tz_localize(None), "n": 1})
    events = hawkesdl.read_events(table, overrides={"table.columns.count": "n", "table.time_zone": "Europe/Paris"})
    assert np.diff(events.frame["time"]).tolist() == [3600] * (len(hours) - 1)
