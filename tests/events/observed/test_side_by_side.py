import numpy as np
import pandas as pd
import pytest

from hawkesdl.events.reader import read_events
from hawkesdl.events.settings import ReadSettings

RANDOM = np.random.default_rng(0)
WINDOWS, TIMES, DRAWS = RANDOM.integers(0, 200, 6000), RANDOM.uniform(0, 60, 6000), RANDOM.logistic(size=6000)
TRIALS = pd.DataFrame({"window": WINDOWS, "time": TIMES, "type": DRAWS > 0}).astype({"type": int})


def with_odds(log_odds):
    return TRIALS.assign(type=(log_odds > DRAWS).astype(int))


SHARED = {
    "dates": TRIALS.assign(time=pd.Timestamp("2024-01-01") + pd.to_timedelta(TIMES, unit="min")),
    "weeks in seconds": TRIALS.assign(time=TIMES * 86_400),
    "sessions that start far apart": TRIALS.assign(time=TIMES + 3 * WINDOWS),
    "daily shocks, in days": with_odds(2 * RANDOM.normal(size=60)[TIMES.astype(int)]),
    "shocks to the marks": TRIALS.assign(mark=(2 * RANDOM.normal(size=60)[TIMES.astype(int)] > DRAWS[::-1]) * 1),
    "the same weather": TRIALS.assign(wind=RANDOM.normal(size=60)[TIMES.astype(int)]),
    "all busy on day 0": with_odds(2 * RANDOM.normal(size=60)[TIMES.astype(int)]).assign(
        time=TIMES // 1, window=WINDOWS % 10
    ),
}
SEPARATE = {
    "the time as a covariate": TRIALS.assign(since_cue=TIMES // 3),
    "a level for each window": TRIALS.assign(dose=RANDOM.normal(size=200)[WINDOWS]),
    "trials": TRIALS,
    "a smooth response": with_odds(3 * np.sin(TIMES / 10)),
    "a brief response": with_odds(4 * (np.abs(TIMES - 10) < 2) - 2),
    "times of day": TRIALS.assign(time=34_200 + 390 * TIMES),
    "long sequences from 0": TRIALS.assign(time=1e5 * (TIMES - TRIALS.groupby("window")["time"].transform("min"))),
    "dated days": TRIALS.assign(time=pd.Timestamp("2024-01-01") + pd.to_timedelta(WINDOWS + TIMES / 99, unit="D")),
}


@pytest.mark.parametrize("name", SHARED | SEPARATE)
def test_a_shared_calendar_is_told_from_clocks_that_start_again(name):
    table = (SHARED | SEPARATE)[name]
    assert read_events(table).observed.shared_calendar == (name in SHARED)
    assert read_events(table, ReadSettings(shared_calendar=name not in SHARED)).observed.shared_calendar == (
        name not in SHARED
    )


@pytest.mark.parametrize(("column", "shared"), [("user_id", True), ("Machine", True), ("TrialNo", False)])
def test_the_name_of_the_windows_tells_where_the_times_do_not(column, shared, capsys):
    events = read_events(TRIALS.rename(columns={"window": column}), ReadSettings(columns={"window": column}))
    assert events.observed.shared_calendar == shared
    assert "taken for trials" not in capsys.readouterr().err


def test_a_guess_that_the_windows_are_trials_is_announced(capsys):
    read_events(TRIALS, ReadSettings(shared_calendar=False))
    read_events(SEPARATE["long sequences from 0"])
    assert "shared_calendar" not in capsys.readouterr().err
    read_events(TRIALS)
    assert "table.shared_calendar=true" in capsys.readouterr().err
