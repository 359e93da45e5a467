import numpy as np
import pandas as pd
import pytest

from hawkesdl.errors import DataError
from hawkesdl.events.classes import Classes
from hawkesdl.events.table import EventTable, Observed
from hawkesdl.models.baseline.choice import propose_baseline
from hawkesdl.models.baseline.factors import Baseline, Factor
from hawkesdl.models.baseline.periods import DAY
from hawkesdl.models.settings import ModelSettings

YEAR = 365.2425 * DAY


def thinned(factor, end, size=40_000, seed=0):
    """Times at a rate proportional to `factor`, which is at most 2."""
    random = np.random.default_rng(seed)
    times = np.sort(random.uniform(0, end, size))
    return times[2 * random.random(size) < factor(times)]


def table(times, end, tick=0):
    windows = pd.DataFrame({"window": [0], "start": [0.0], "end": [float(end)]})
    times = np.ceil(times / tick) * tick if tick else times
    return EventTable(pd.DataFrame({"time": times, "type": 0}), windows, observed=Observed(tick=tick))


def proposed(events, **settings):
    proposal = propose_baseline(events, ModelSettings(**settings), False)
    return Baseline() if proposal is None else proposal.baseline


def wave(period, height=1.0):
    return lambda times: 1 + height * np.cos(2 * np.pi * times / period)


def shop(day):
    return lambda times: 2.0 * (times / day % 1 > 0.35) * (times / day % 1 < 0.75) * (times // day % 7 != 3)


@pytest.mark.parametrize("baseline", ["auto", "periodic"])
@pytest.mark.parametrize("period", [1, 7.3123456])
def test_a_periodic_factor_and_its_period_are_found(period, baseline):
    found, times = proposed(table(thinned(wave(period), 2000), 2000), baseline=baseline), np.linspace(0, 2000, 50_009)
    assert found.periods == pytest.approx([period], rel=1e-4)
    assert found.terms == 2
    assert np.abs(found.at(times) - wave(period)(times)).max() < 0.08


@pytest.mark.parametrize(
    ("factor", "end", "tick", "periods"),
    [
        (shop(DAY), 56 * DAY, 0, [DAY, 7 * DAY]),
        (shop(1440), 56 * 1440, 0, [1440, 7 * 1440]),  # a plain number of minutes
        (wave(YEAR, 0.5), 2900 * DAY, DAY, [YEAR]),
        (wave(YEAR, 0.5), 30 * YEAR, YEAR / 12, [YEAR]),
        (wave(400, 0.5), 1130, 0, [400]),
        (lambda times: 0.5 + times / 1000, 1000, 0, []),
        (lambda times: np.where(times < 610, 2, 1.2), 1000, 0, []),
        (lambda times: wave(13, 0.4)(times) * (1.4 - times / 1500), 1000, 0, [13]),
    ],
)
def test_patterns_are_found_unasked(factor, end, tick, periods):
    found = proposed(table(thinned(factor, end), end, tick))
    assert sorted(found.periods) == pytest.approx(periods)
    times = np.arange(1, round(end / tick) + 1) * tick if tick else np.linspace(0, end, 100_003)
    truth = factor(times - tick / 2)
    assert np.abs(found.at(times) - truth / truth.mean()).mean() < 0.04


def test_an_intraday_factor_has_mean_one_over_the_hours_observed():
    def factor(times):
        hours = times % DAY / 3600
        return np.where((hours > 9) & (hours < 17), 0.5 + 1.5 * ((hours - 13) / 4) ** 2, 0)

    times, days = thinned(factor, 3 * DAY, 400_000), np.arange(3)
    windows = pd.DataFrame({"window": days, "start": days * DAY + 9 * 3600, "end": days * DAY + 17 * 3600})
    events = EventTable(pd.DataFrame({"time": times, "type": 0, "window": (times // DAY).astype(int)}), windows)
    baseline, open_times = proposed(events, baseline="intraday"), np.linspace(9.001, 16.999, 5000) * 3600
    assert baseline.at(open_times).mean() == pytest.approx(1, abs=0.002)
    assert np.std(baseline.at(open_times) - factor(open_times)) < 0.1 * np.std(factor(open_times))


@pytest.mark.parametrize("apart", [0, DAY])
def test_four_bursty_days_at_different_levels_show_a_busy_close(apart):
    random, length, parts = np.random.default_rng(0), 23_400, []
    for day, level in enumerate([1, 2, 0.7, 1.3]):
        times = thinned(lambda times: 0.7 + 1.3 * np.exp((times - length) / 1500), length, int(5000 * level), day)
        times = times.repeat(random.geometric(0.3, len(times)))
        times = np.sort(times + random.exponential(1, len(times)))
        parts.append(pd.DataFrame({"time": day * apart + 34_200 + times[times < length], "type": 0, "window": day}))
    starts = 34_200.0 + apart * np.arange(4)
    windows = pd.DataFrame({"window": range(4), "start": starts, "end": starts + length})
    found = proposed(EventTable(pd.concat(parts), windows))
    assert found.has_response or found.periods == [DAY]
    noon, close = found.at(5 * apart + np.array([45_900, 57_500.0]))
    assert close / noon == pytest.approx(2.7, rel=0.25)


def test_exponential_growth_takes_one_term():
    found = proposed(table(thinned(lambda times: 2 * np.exp(3 * (times / 1000 - 1)), 1000), 1000))
    assert found.terms == 1
    assert np.divide(*found.at(np.array([1000.0, 0]))) == pytest.approx(np.exp(3), rel=0.15)


def test_a_common_course_keeps_its_last_rate_after_the_windows_end():
    parts = [pd.DataFrame({"time": thinned(lambda t: 0.2 + t / 60, 100, 300, n), "window": n}) for n in range(20)]
    windows = pd.DataFrame({"window": range(20), "start": 0.0, "end": 100.0})
    found = proposed(EventTable(pd.concat(parts).assign(type=0), windows))
    middle, end, later = found.at(np.array([50, 99.9, 200]))
    assert later == pytest.approx(end, rel=0.02)
    assert later / middle == pytest.approx(1.8, rel=0.1)
    assert not found.has_response  # excitation could give such a rise


@pytest.mark.parametrize("change", [None, "pace", "types"])
def test_busy_subjects_that_close_first_are_no_course_but_a_change_within_them_is(change):
    random = np.random.default_rng(0)
    times = (random.exponential(size=(300, 40)) / random.gamma(3, size=(300, 1))).cumsum(1)
    times = times**1.3 if change == "pace" else times
    types = random.random(times.shape) < (np.exp(-times / 8) if change == "types" else random.random((300, 1)))
    frame = pd.DataFrame({"window": np.arange(300).repeat(40), "time": times.ravel(), "type": types.ravel() * 1})
    events = EventTable(frame, pd.DataFrame({"window": range(300), "start": 0.0, "end": times[:, -1]}))
    proposal = propose_baseline(events, ModelSettings(), False, Classes.of(frame))
    assert (proposal is None) == (change is None)
    assert change != "pace" or not proposal.baseline.has_response


def of_types(factors, end=2000):
    parts = [
        pd.DataFrame({"time": thinned(factor, end, 8000, seed), "type": seed}) for seed, factor in enumerate(factors)
    ]
    events = EventTable(pd.concat(parts).sort_values("time", ignore_index=True), table([], end).windows)
    return propose_baseline(events, ModelSettings(), False, Classes.of(events.frame)).baseline


@pytest.mark.parametrize(
    ("factors", "groups"),
    [
        ([wave(13, 0.5)] * 3, 1),
        ([wave(13, 0.5), wave(13, -0.5)], 2),  # their sum is flat
        ([wave(13, 0.5)] * 3 + [np.ones_like], 2),
        ([wave(13, 0.5), wave(50, 0.5), lambda times: 0.5 + times / 2000], 3),
    ],
)
def test_types_share_a_baseline_unless_they_differ(factors, groups):
    found, times = of_types(factors), np.linspace(0, 2000, 5003)
    assert found.summary().get("baseline_groups", 1) == groups
    assert np.abs(found.by_type(times) - np.column_stack([factor(times) for factor in factors])).mean(0).max() < 0.06


@pytest.mark.parametrize("stepped", [False, True])
@pytest.mark.parametrize(("period", "cyclic", "after"), [(5, True, None), (7, False, None), (None, False, 3)])
def test_the_mean_over_a_gap_is_that_of_the_values_in_it(period, cyclic, after, stepped):
    phases = (np.arange(200) + 0.5) / 40
    shape = {"phases": phases, "values": 1.5 + np.sin(phases), "terms": 2, "stepped": stepped}
    factor = Factor(period=period, cyclic=cyclic, after=after, **shape)
    baseline = Baseline(groups=(Baseline(), Baseline(factors=(factor,))), group_of_type=(1, 0), group_shares=(0.5, 0.5))
    starts, ends = np.array([[-3, 20], [1, 1], [4, 8], [0.3, 0.9], [1e9 + 0.31, 1e9 + 0.310001]]).T
    means = [baseline.by_type(np.linspace(start, end, 5000)).mean(0) for start, end in zip(starts, ends, strict=True)]
    np.testing.assert_allclose(baseline.mean_between(starts, ends), means, rtol=2e-3)


def test_bursts_pass_for_no_pattern():
    events = table(np.sort((thinned(np.ones_like, 2000, 4000)[:, None] + np.arange(10) * 1e-5).ravel()), 2001)
    assert not proposed(events)
    assert proposed(events, baseline="periodic", period=1).terms == 0
    with pytest.raises(DataError, match="no period"):
        proposed(events, baseline="periodic")


@pytest.mark.parametrize("tick", [0, 0.1, 1 / 60, 5])
def test_neither_noise_nor_its_clock_is_a_pattern(tick):
    assert not any(proposed(table(thinned(np.ones_like, 1000, 6000, seed), 1000, tick)) for seed in range(10))


def test_a_rate_that_wanders_at_every_scale_is_seldom_a_trend():
    found = 0
    for seed in range(10):
        walk = np.random.default_rng(seed).normal(size=1000).cumsum()
        rates = 0.3 + 1.7 * (walk - walk.min()) / np.ptp(walk)
        found += bool(proposed(table(thinned(lambda times, rates=rates: rates[times.astype(int)], 1000), 1000)))
    assert found <= 3
