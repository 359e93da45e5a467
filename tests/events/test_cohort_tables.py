"""Tables as cohorts keep them give the same events, windows and states as files that were built by hand."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.between.features import at_events, timed_rows, unknown_between
from hawkesdl.events.between.quadrature import whole_pieces
from hawkesdl.events.clock import BUSINESS_DAY, DAY, WEEK
from hawkesdl.events.reader import read_events
from hawkesdl.events.settings import ReadSettings
from hawkesdl.events.split import HeldOut, before, cut_at

STATUS, COUNT = {"status": "status"}, {"count": "count"}
SPELLINGS = [(0, 1, 1), (False, True, True), ("FALSE", "TRUE", "TRUE"), (0.0, 1.0, 2.0), ("censor", "death", "relapse")]


def read(table, states=None, windows=None, **stated):
    return read_events(table, ReadSettings(**stated), states, windows)


@st.composite
def times_at_risk(draw):
    """Rows with delayed entry and gaps. `kind` is 0 for no event, and `spell` numbers the unbroken stretches."""
    rows, spell = [], 0
    for subject in range(draw(st.integers(1, 4))):
        end, arm = 0, draw(st.sampled_from(["drug", "placebo"]))
        for row in range(draw(st.integers(1, 4))):
            gap = draw(st.sampled_from([0, 0, 3]))
            start, spell = end + gap, spell + (gap > 0 or row == 0)
            end = start + draw(st.integers(1, 9))
            rows.append((subject, spell, start, end, draw(st.integers(0, 2)), arm, draw(st.integers(0, 2))))
    table = pd.DataFrame(rows, columns=["subject", "spell", "start", "end", "kind", "arm", "dose"])
    assume(table["kind"].any())
    return table


def built_by_hand(rows, types=0, covariates=("arm", "dose"), **stated):
    """Three tables, in which each spell is a window."""
    rows = rows.assign(window=rows["spell"], type=types)
    events = rows[rows["kind"] > 0].assign(time=rows["end"])[["window", "time", "type"]]
    states = rows.assign(time=rows["start"])[["window", "time", *covariates]]
    windows = rows.groupby("window").agg(start=("start", "min"), end=("end", "max")).reset_index()
    return read(events, states, windows, states_at_stamp="after", **stated)


def contents(events, covariates):
    """What a model of time reads, whatever the windows are called, and however often a state is repeated."""
    bounds = events.windows[["start", "end"]].to_numpy()
    rows = at_events(events, covariates, None)
    assert rows[covariates].equals(events.frame[covariates].astype(rows[covariates].dtypes))
    seen = [
        (*bounds[w], *row)
        for w, row in zip(events.window_positions(), rows[["time", "type", *covariates]].to_numpy(), strict=True)
    ]
    pieces = whole_pieces(events, states=True)[0]
    held = events.states[covariates].to_numpy()[pieces.state]
    by_second = [
        (*bounds[window], second, *values)
        for window, end, length, values in zip(pieces.windows, pieces.times, pieces.weights, held, strict=True)
        for second in np.arange(round(end - length), round(end))
    ]
    return sorted(map(tuple, bounds)), sorted(seen), sorted(by_second)


@settings(max_examples=20)
@given(times_at_risk(), st.sampled_from(SPELLINGS), st.sampled_from([0, 1]), st.randoms(use_true_random=False))
def test_a_counting_process_is_its_events_states_and_windows(rows, spelling, tick, random):
    status = pd.Series(spelling).take(rows["kind"]).to_numpy()
    table = rows[["arm", "dose"]].assign(id=rows["subject"], tstart=rows["start"], tstop=rows["end"], status=status)
    table = table.take(random.sample(range(len(table)), len(table)))
    censored = spelling[0] if rows["kind"].all() else None  # 1 and 2 alone could be R's censored and dead
    events = read(table, columns={"window": "id", **STATUS}, tick=tick, censored=censored)
    expected = built_by_hand(rows, status if len(set(status[rows["kind"] > 0])) > 1 else 0, tick=tick)
    assert contents(events, ["arm", "dose"]) == contents(expected, ["arm", "dose"])
    assert sorted(events.subject_labels) == rows.groupby("spell")["subject"].first().tolist()
    assert (np.diff(events.subjects) >= 0).all() and events.subjects.max() == rows["subject"].max()


@settings(max_examples=15)
@given(times_at_risk())
def test_a_table_of_windows_has_gaps_and_covariates_beside_any_states(rows):
    rows = rows.assign(window=rows["subject"])
    table = rows[rows["kind"] > 0].assign(time=rows["end"])[["window", "time"]]
    states = rows.assign(time=rows["start"])[["window", "time", "dose"]]
    events = read(table, states, rows[["window", "start", "end", "arm"]], tick=0)
    assert contents(events, ["arm", "dose"]) == contents(built_by_hand(rows, tick=0), ["arm", "dose"])


@settings(max_examples=20)
@given(st.lists(st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=2, max_size=6), min_size=1, max_size=3))
def test_counts_are_their_events_states_and_windows(series):
    rows = [
        (window, day + 5 * window, kind, count, x)
        for window, days in enumerate(series)
        for day, (*counts, x) in enumerate(days)
        for kind, count in zip("ab", counts, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["window", "time", "type", "count", "x"])
    assume(table["count"].any())
    windows = table.groupby("window")["time"].agg(start="min", end="max").reset_index()
    expected = read(
        table.loc[table.index.repeat(table["count"]), ["window", "time", "type"]],
        table[["window", "time", "x"]].drop_duplicates(),
        windows.assign(start=windows["start"] - 1),
        tick=1,
        states_at_stamp="before",
    )
    events = read(table, columns=COUNT)
    assert events.observed.tick == 1 and events.duration == len(table) / 2
    assert contents(events, ["x"]) == contents(expected, ["x"])


@pytest.mark.parametrize(("step", "tick"), [("D", DAY), ("W", WEEK), ("B", BUSINESS_DAY), ("MS", 365.2425 * DAY / 12)])
def test_each_period_of_the_calendar_is_one_tick_and_zeros_at_the_ends_are_observed(step, tick):
    table = pd.DataFrame(
        {"date": pd.date_range("2021-01-04", periods=30, freq=step), "cases": [0] * 10 + [3] + [0] * 19}
    )
    events = read(table, columns={"count": "cases"})
    assert (len(events), len(events.windows), events.observed.tick) == (3, 1, tick)
    assert events.duration == pytest.approx(30 * tick)


def test_a_period_without_a_count_is_a_zero_only_where_zeros_were_left_out():
    def duration(counts, **stated):
        table = pd.DataFrame({"time": [1, 2, 3, 4, 7, 8, 9], "count": counts})
        return read(table, columns=COUNT, **stated).duration

    assert duration([1, 2, 1, 1, 3, 1, 2]) == 8  # as for events, the first only opens the window
    assert duration([0, 2, 1, 1, 3, 1, 2]) == duration([40, 52, 47, 41, 39, 50, 44]) == 7
    assert duration([0, 2, np.nan, 1, 3, 1, 2]) == 6
    assert duration([0, 2, 1, 1, 3, 1, 2], missing_periods="zero") == 9
    assert duration([1, 2, 1, 1, 3, 1, 2], missing_periods="unobserved") == 7


def test_counts_keep_their_covariates_beside_those_of_a_table_of_windows():
    table = pd.DataFrame({"window": [1, 1, 2, 2], "time": [1, 2, 1, 2], "count": [0, 2, 1, 3], "x": [5, 6, 7, 8]})
    windows = pd.DataFrame({"window": [1, 2], "start": 0, "end": 2, "size": [10, 20]})
    events = read(table, windows=windows, columns=COUNT)
    expected = read(table.assign(size=10 * table["window"]), columns=COUNT)
    assert contents(events, ["x", "size"]) == contents(expected, ["x", "size"])
    with pytest.raises(DataError, match="is empty, but the settings give the time observed"):
        read(table.assign(count=[0, None, 1, 3]), windows=windows, columns=COUNT)


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([1, -2, 0], "row 2: '-2' is no number of events"),
        ([1, 2.5, 0], "row 2: '2.5' is no number of events"),
        ([1, 10**15, 0], "the limit is 20,000,000"),
        ([np.nan] * 3, "every count is empty"),
    ],
)
def test_wrong_counts_are_refused(counts, message):
    with pytest.raises(DataError, match=message):
        read(pd.DataFrame({"time": [1, 2, 3], "count": counts}), columns=COUNT)


def test_a_period_that_two_exports_share_is_not_counted_twice():
    table = pd.DataFrame({"time": [1, 2, 3, 3, 4, 5], "count": [0, 1, 5, 5, 2, 0]})
    with pytest.raises(DataError, match=r"at 3.0 s is there twice"):
        read(table, columns=COUNT)
    assert len(read(table, columns=COUNT, repeated_rows="drop")) == 8


ROWS = pd.DataFrame({"window": [1, 1, 2], "start": [0, 5, 0], "time": [5, 9, 7], "status": [1, 0, 1]})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (ROWS.assign(start=[0, 4, 0]), "rows 1 and 2 overlap in time, and both are of the window 1"),
        (ROWS.drop(columns="window"), "overlap in time.*table.columns.window"),
        (ROWS.assign(start=0), "If the clock starts again with each row"),
        (ROWS.assign(start=[0, 10, 0]), "row 2: it does not end after it starts"),
        (ROWS.assign(start=[0, 9, 7]), "row 3: it does not end after it starts"),
        (ROWS.assign(status=[1, None, 0]), "row 2: a missing value"),
        (ROWS.assign(status=[2, 1, 2]), "which of 2, 1 means .* no event.*table.censored"),
        (ROWS.assign(status=["lost", "active", "lost"]), "table.censored"),
        (ROWS.assign(status=[1, 0, 2], type="a"), "both 'status' and 'type' name the kind"),
    ],
)
def test_rows_that_cannot_be_read_as_times_at_risk_are_refused(table, message):
    with pytest.raises(DataError, match=message):
        read(table, columns=STATUS)


def test_the_value_for_no_event_can_be_stated_and_is_never_guessed_against_the_columns_name():
    assert read(ROWS.assign(status=[2, 1, 2]), columns=STATUS, censored=1).frame["time"].tolist() == [5, 7]
    inverted = ROWS.rename(columns={"status": "censored"})
    with pytest.raises(DataError, match=r"table.censored"):
        read(inverted, columns={"status": "censored"})
    assert read(inverted, columns={"status": "censored"}, censored=1).frame["time"].tolist() == [9]
    with pytest.raises(DataError, match=r"table.columns.status"):
        read(inverted, columns={"start": "start"})
    with pytest.raises(ConfigError, match=r"leave out table.windows"):
        read(ROWS, windows=ROWS, columns=STATUS)


def test_without_starts_each_row_follows_the_last_from_time_zero():
    tied = pd.DataFrame({"window": [2], "time": [7], "status": [0]})
    events = read(pd.concat([ROWS.drop(columns="start"), tied]), columns=STATUS)
    assert events.windows.equals(read(ROWS, columns=STATUS).windows) and events.frame["time"].tolist() == [5, 7]


def test_a_row_without_time_or_event_is_passed_over():
    idle = pd.DataFrame({"window": [2, 3], "start": [7, 0], "time": [7, 0], "status": 0})
    assert read(pd.concat([ROWS, idle], ignore_index=True), columns=STATUS).windows.equals(
        read(ROWS, columns=STATUS).windows
    )


@pytest.mark.parametrize("dated", [False, True])
def test_rows_that_start_on_the_day_after_the_last_stop_leave_no_gap(dated):
    table = pd.DataFrame({"window": np.arange(4).repeat(3), "start": [1, 6, 7] * 4, "time": [5, 6, 20] * 4})
    if dated:
        table[["start", "time"]] = table[["start", "time"]].apply(pd.to_datetime, unit="D", origin="2024-01-01")
    events = read(table.assign(status=[1, 1, 0] * 4), columns=STATUS)
    assert (len(events.windows), events.duration) == (4, 80 * (DAY if dated else 1))


def test_a_start_or_a_stop_under_another_name_is_not_passed_over():
    table = pd.DataFrame({"window": 1, "since": [2, 5, 9, 14], "time": [5, 9, 14, 20], "status": [1, 1, 1, 0]})
    with pytest.raises(DataError, match=r"table.columns.start=since"):
        read(table, columns=STATUS, time_unit="d")
    with pytest.raises(DataError, match="would both be 'time'"):
        read(table.assign(tstop=table["time"], time=table["time"] - table["since"]), columns=STATUS)


def test_starts_are_read_as_the_stops_are_written_and_rows_without_events_need_no_type(tmp_path):
    path = tmp_path / "cohort.csv"
    path.write_text("window,start,stop,event,type\na,01/02/2024,13/02/2024,1,flu\nb,03/02/2024,20/02/2024,0,\n")
    events = read(path, columns={"status": "event"})
    assert events.duration == (12 + 17) * DAY and events.frame["type"].tolist() == ["flu"]


def test_an_event_in_a_gap_is_refused():
    with pytest.raises(DataError, match=r"not observed from 2.0 to 6.0 s, but has an event at 4.0 s"):
        read(pd.DataFrame({"time": [1, 4, 7]}), windows=pd.DataFrame({"start": [0, 6], "end": [2, 9]}))


def beside_events(events_each):
    windows = np.arange(len(events_each)).repeat(events_each)
    return pd.DataFrame({"window": windows, "time": 1.0 + np.arange(len(windows)) % 7, "treated": windows % 2})


def test_a_covariate_beside_the_events_is_the_subjects_only_on_evidence():
    def is_known(table, subjects=40, **stated):
        windows = pd.DataFrame({"window": range(subjects), "start": 0, "end": 10})
        return not unknown_between(read(table, windows=windows, **stated), ["treated"], None)

    repeated, mostly_single = beside_events([3] * 40), beside_events([2, 2] + [1] * 38)
    assert is_known(repeated)
    assert not is_known(mostly_single) and is_known(mostly_single, subject_covariates="treated")
    assert not is_known(repeated.assign(treated=repeated["treated"].mask(repeated.index == 70, 5)))
    assert not is_known(repeated, subjects=41)
    with pytest.raises(DataError, match=r"window 40 has no event.*table of windows"):
        is_known(repeated, subjects=41, subject_covariates="treated")
    with pytest.raises(DataError, match="changes within the window 0"):
        is_known(repeated.assign(treated=repeated.index), subject_covariates="treated")


@settings(max_examples=15)
@given(times_at_risk(), st.booleans(), st.floats(0.2, 0.8))
def test_a_cut_divides_the_time_observed_and_leaves_a_subject_its_earlier_spells_as_past(rows, shared, share):
    table = pd.DataFrame({"window": rows["subject"], "start": rows["start"], "time": rows["end"]})
    events = read(table.assign(status=rows["kind"] > 0), columns=STATUS, shared_calendar=shared, tick=0)
    assume(0 < (cut := cut_at(events, share)) < len(events))
    held_out = HeldOut.between(events, cut)
    context = held_out.context
    assert before(events, cut).duration + context.duration == events.duration
    assert np.array_equal(timed_rows(context, states=False), held_out.scored)
    of_its_subjects = events.subject_labels.isin(context.subject_labels).to_numpy()
    assert np.array_equal(context.first_observed, events.windows["start"][of_its_subjects])
    assert len(context) == np.count_nonzero(of_its_subjects[events.window_positions()])


def test_a_cohort_is_cut_between_subjects_from_every_arm():
    subjects = np.arange(200).repeat(3)
    table = pd.DataFrame({"window": subjects, "start": [0, 4, 20] * 200, "time": [4, 9, 30] * 200})
    events = read(table.assign(status=[1, 1, 0] * 200, treated=subjects >= 100), columns=STATUS, time_unit="d")
    for share in 0.8, 0.8025:
        cut = cut_at(events, share)
        training, held_out = before(events, cut), HeldOut.between(events, cut).context
        assert set(training.subject_labels).isdisjoint(held_out.subject_labels)
        assert training.duration + held_out.duration == events.duration
        assert 0.25 < held_out.frame["treated"].mean() < 0.75
