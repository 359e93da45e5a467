"""Changing anything after an origin changes nothing before it, unless the user names a scenario."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import hawkesdl

END, ORIGIN = 200, 150.25
SCORES = ["observed", "crps", "pit"]
QUICK = {"training.patience": 2}
LATE_MARKS = {"domain": "markets", "ingest.mark": "price_change"}
WITH_STATES = {"method": "mixed", "learner": "linear", "history": True}
BARE = {
    "hawkes": {"learner": "hawkes", "overrides": {"history.weights": {"outcome_size": "log"}}},
    "linear": {"method": "mixed", "learner": "linear"},
    "recurrent": {"method": "mixed", "learner": "recurrent", "overrides": QUICK},
}

EVERYTHING = {"time", "type", "mark", "outcome_size", "states"}
changes = st.sets(st.sampled_from(sorted(EVERYTHING)), min_size=1)
seeds = st.integers(1, 1000)


@dataclass
class Record:
    """Events whose rate follows `busy`, a state that is drawn anew each second."""

    events: pd.DataFrame
    states: pd.DataFrame

    @classmethod
    def drawn(cls, seed):
        rng = np.random.default_rng(seed)
        busy = rng.integers(0, 2, END)
        seconds = np.arange(END).repeat(rng.poisson(1 + 3 * busy))
        times, size = np.sort(seconds + rng.random(len(seconds))), len(seconds)
        labels = {"type": rng.integers(0, 2, size), "mark": rng.integers(0, 2, size)}
        events = pd.DataFrame({"time": times, **labels, "outcome_size": rng.exponential(size=size)})
        return cls(events, pd.DataFrame({"time": np.arange(END, dtype=float), "busy": busy}))

    def changed_after(self, origin, what, seed):
        """The number of events stays, so that a holdout begins at the same one."""
        rng, events, states = np.random.default_rng(seed), self.events.copy(), self.states.copy()
        later = events["time"] > origin
        for name in sorted(what & {"type", "mark", "outcome_size"}):
            events.loc[later, name] = rng.choice(events[name].unique()[: rng.integers(1, 50)], later.sum())
        if "time" in what:
            events.loc[later, "time"] = np.sort(rng.uniform(origin, END, later.sum()))
        if "states" in what:
            states.loc[states["time"] > origin, "busy"] = rng.integers(2)
        return Record(events, states)

    @property
    def joined(self):
        return self.events.assign(busy=self.states["busy"].to_numpy()[self.events["time"].astype(int)])


TRAINING, LATER = Record.drawn(0), Record.drawn(1)


@pytest.fixture(scope="module")
def with_states():
    return hawkesdl.fit(TRAINING.events, states=TRAINING.states, **WITH_STATES)


@pytest.fixture(scope="module", params=BARE)
def bare(request):
    return hawkesdl.fit(TRAINING.events, **BARE[request.param])


def assert_same_until(origin, compute, what, seed, record=LATER):
    one, two = compute(record), compute(record.changed_after(origin, what, seed))
    assert len(one)
    pd.testing.assert_frame_equal(one, two, rtol=1e-5)


def foreseen(forecast, origin=ORIGIN):
    tables = [forecast.tables[name] for name in ("forecast", "totals", "next_events")]
    return pd.concat(tables).drop(columns=SCORES).loc[lambda table: table["origin"] <= origin]


@settings(max_examples=6)
@given(changes, seeds, st.sampled_from([0, 5, 120]))
@example(EVERYTHING, 1, 5)
def test_a_forecast_with_states_that_begin_at_any_time(with_states, what, seed, first_state):
    def compute(record):
        states = record.states[first_state:]
        return foreseen(
            hawkesdl.forecast(with_states, record.joined, states=states, at=[100, ORIGIN], horizon=9, paths=20)
        )

    assert_same_until(ORIGIN, compute, what, seed)


def test_states_that_begin_late_still_give_the_present(with_states):
    def expected(busy):
        states = pd.DataFrame({"time": [ORIGIN - 1e-6], "busy": busy})
        forecast = hawkesdl.forecast(with_states, LATER.joined, states=states, at=ORIGIN, horizon=0.5)
        return forecast.tables["totals"]["expected"][0]

    assert expected(1) > 1.5 * expected(0)


def test_a_record_that_is_named_as_a_scenario_is_read(with_states):
    def expected(busy):
        states = LATER.states.assign(busy=LATER.states["busy"].mask(LATER.states["time"] > ORIGIN, busy))[5:]
        request = {"at": ORIGIN, "horizon": 20, "paths": 50, "overrides": {"forecast.covariates": "given"}}
        return hawkesdl.forecast(with_states, LATER.joined, states=states, **request).tables["totals"]["expected"][0]

    assert expected(1) > 1.5 * expected(0)


def test_one_record_of_states_for_several_days_is_no_scenario_for_the_first(with_states):
    def compute(record):
        days = record.joined.assign(window=lambda events: (events["time"] > ORIGIN).astype(int))
        return foreseen(hawkesdl.forecast(with_states, days, states=record.states, horizon=9, paths=20))

    assert_same_until(ORIGIN, compute, EVERYTHING, 1)


@settings(max_examples=3)
@given(changes, seeds)
@example(EVERYTHING, 1)
def test_forecasts_and_rates_from_the_events_alone(bare, what, seed):
    def compute(record):
        forecast = hawkesdl.forecast(bare, record.events, at=ORIGIN, horizon=3, paths=10)
        return pd.concat([foreseen(forecast), hawkesdl.rates(bare, record.events, at=[100, ORIGIN])])

    assert_same_until(ORIGIN, compute, what, seed)


@pytest.fixture
def backtest(monkeypatch):
    """The forecasts of the model and of its rivals, of which a run keeps only the scores."""
    from hawkesdl.workflows.forecasting import computing

    score_table, scored = computing.score_table, {}
    monkeypatch.setattr(computing, "score_table", lambda tables, _: scored.update(tables) or score_table(tables))

    def run(fit, events, **more):
        hawkesdl.forecast(fit, events, horizon=3, every=20, paths=20, **more)
        assert list(scored) == ["model", "constant", "trailing", "hawkes"]
        return pd.concat(scored).drop(columns=SCORES)

    return run


def test_a_backtest_and_its_rivals(with_states, backtest):
    def compute(record):
        return backtest(with_states, record.events, states=record.states).loc[lambda table: table["origin"] <= ORIGIN]

    assert_same_until(ORIGIN, compute, EVERYTHING, 1)


def test_no_model_of_a_backtest_reads_a_mark_that_is_settled_later(backtest):
    """Here a mark says that the next event comes soon, so the last one before an origin tells of the time after it."""

    def drawn(seed):
        rng = np.random.default_rng(seed)
        marks = rng.integers(0, 2, 600)
        waits = rng.exponential(np.where(marks, 0.2, 3))
        return pd.DataFrame({"time": waits.cumsum() - waits, "type": rng.integers(0, 2, 600), "mark": marks})

    fit, events = hawkesdl.fit(drawn(0), method="mixed", learner="linear", overrides=LATE_MARKS), drawn(1)
    one, two = (backtest(fit, rows) for rows in (events, events.assign(mark=1 - events["mark"])))
    pd.testing.assert_frame_equal(one, two)


@pytest.mark.parametrize("waits", [False, True])
@settings(max_examples=3)
@given(what=changes, seed=seeds)
@example(what=EVERYTHING, seed=1)
def test_a_prediction(bare, waits, what, seed):
    def compute(record):
        return bare.predict(record.events, waits=waits)[record.events["time"] <= ORIGIN]

    assert_same_until(ORIGIN, compute, what, seed)


def test_a_prediction_does_not_read_its_own_event(bare):
    def compute(record):
        return bare.predict(record.events)[: np.count_nonzero(LATER.events["time"] <= ORIGIN) + 1]

    assert_same_until(ORIGIN, compute, EVERYTHING - {"time"}, 1)


@settings(max_examples=3)
@given(changes, seeds)
def test_a_stream_that_has_gone_on_and_is_restored(bare, what, seed):
    def compute(record):
        stream, saved = bare.stream(), None
        for time, kind, mark, size in record.events.itertuples(index=False):
            saved = saved or (time > ORIGIN and stream.save())
            stream.predict(time)
            stream.update(time, kind, mark, outcome_size=size)
        stream.restore(saved)
        return pd.DataFrame(stream.predict(ORIGIN))

    assert_same_until(ORIGIN, compute, what, seed)


@pytest.mark.parametrize("name", [*BARE, "with states", "ratios"])
def test_held_out_rows_change_neither_a_fit_nor_its_simulations(name):
    others = {"with states": WITH_STATES, "ratios": {"learner": "network", "history": True, "overrides": QUICK}}

    def compute(record):
        fit = hawkesdl.fit(record.events, states=record.states if name in others else None, **(BARE | others)[name])
        drawn = [] if name == "ratios" else [hawkesdl.simulate(fit=fit, horizon=10).frame]
        return pd.concat([fit.predict(LATER.joined), *drawn])

    last_trained = TRAINING.events["time"][round(0.8 * len(TRAINING.events)) - 1]
    assert_same_until(last_trained, compute, EVERYTHING, 1, TRAINING)


def test_held_out_states_do_not_decide_how_many_events_a_fit_keeps(monkeypatch):
    monkeypatch.setattr("hawkesdl.events.chunks.latest.MOST_STATES", 100)

    def kept(states):
        return len(hawkesdl.fit(TRAINING.events, states=states, **WITH_STATES).memory.training)

    crowded = pd.DataFrame({"time": np.linspace(END - 0.9, END, 500), "busy": 1})
    assert kept(TRAINING.states) == kept(pd.concat([TRAINING.states, crowded]))
