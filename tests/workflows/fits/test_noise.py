"""However events were recorded, no model finds anything in noise, and later tables are read as the first was."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import hawkesdl
from hawkesdl.errors import DataError
from hawkesdl.learners.registry import LEARNERS, find_learner

SIZE = 1500

# From times in ticks to times as written.
CLOCKS = {
    "continuous": lambda ticks: ticks,
    "seconds": np.floor,
    "frames in 6 decimals": lambda ticks: (np.floor(ticks) / 60).round(6),
    "frames in ms": lambda ticks: (np.floor(ticks) / 48 + 0.004).round(3),
    "strays": lambda ticks: np.floor(ticks) + 0.3 * (np.arange(len(ticks)) % 500 == 9),
    "nudged": lambda ticks: np.floor(ticks) + 0.001 * pd.Series(ticks).groupby(np.floor(ticks)).cumcount().to_numpy(),
    "two sources": lambda ticks: np.where(np.arange(len(ticks)) % 2, np.floor(ticks), ticks.round(3)),
}
TIE_ORDERS = {
    "as drawn": lambda table: table,
    "by type": lambda table: table.sort_values("type", kind="stable"),
    "newest first": lambda table: table.sort_values(["time", "type"])[::-1],
}


def noise(random, shape, clock, per_tick):
    """A Poisson process with three equally likely types."""
    if shape == "one window":
        windows, ticks = np.zeros(SIZE, int), random.exponential(1 / per_tick, SIZE).cumsum()
    elif shape == "sequences":
        windows, ticks = np.arange(SIZE) // 50, random.exponential(1 / per_tick, (SIZE // 50, 50)).cumsum(1).ravel()
    else:
        length = 40 if shape == "users" else 10
        windows, ticks = random.integers(0, SIZE / per_tick / length, SIZE), random.uniform(0, length, SIZE)
    table = pd.DataFrame({"window": windows, "time": ticks, "type": random.integers(0, 3, SIZE)})
    table["time"] = CLOCKS[clock](ticks) if shape != "users" else 1.7e9 + CLOCKS[clock](ticks)
    return table


def quick(learner):
    return {"network.ensemble": 1} if "network.ensemble" in find_learner(learner).reads else {}


def gain_of(table, learner, method, **overrides):
    """Held-out nats per event over the constant rate, or over the class frequencies."""
    fitted = hawkesdl.fit(table, learner=learner, method=method, history=True, overrides=quick(learner) | overrides)
    metrics = hawkesdl.evaluate(fitted).metrics
    if method != "likelihood":
        return np.log(3) - metrics["log_loss"]
    assert metrics["expected_events"] < 1.4 * metrics["events"]
    return metrics["log_likelihood_per_event"] - metrics["poisson_log_likelihood_per_event"]


@pytest.mark.parametrize(
    ("learner", "method"),
    [
        pytest.param(
            name,
            method,
            marks=[pytest.mark.slow] * (name == "recurrent" or (name, method) == ("network", "likelihood")),
        )
        for name, learner in LEARNERS.items()
        for method in ("two-step", "likelihood")
        if method in learner.methods and name != "mixture"  # which averages two of the others
    ],
)
@settings(max_examples=10)
@given(
    clock=st.sampled_from(list(CLOCKS)),
    order=st.sampled_from(list(TIE_ORDERS)),
    shape=st.sampled_from(["one window", "trials", "sequences", "users"]),
    per_tick=st.sampled_from([0.3, 2]),
    seed=st.integers(0, 99),
)
@example(clock="nudged", order="as drawn", shape="trials", per_tick=2, seed=0)
def test_no_model_gains_on_noise(learner, method, clock, order, shape, per_tick, seed):
    table = TIE_ORDERS[order](noise(np.random.default_rng(seed), shape, clock, per_tick))
    # By Markov's inequality, chance gives the 300 held-out events over 9 nats once in 8,000 tables.
    assert gain_of(table, learner, method) < 0.03


@pytest.mark.parametrize("method", ["two-step", "likelihood"])
def test_a_recurrent_model_gains_nothing_from_nudged_ties(method):
    assert gain_of(noise(np.random.default_rng(0), "trials", "nudged", 2), "recurrent", method) < 0.03


@pytest.mark.parametrize("history", [{}, {"history.scales": [5], "history.recent": 0, "history.gap": False}])
def test_no_network_gains_or_loses_on_a_crowded_clock(history):
    random = np.random.default_rng(1)
    table = pd.DataFrame(
        {"time": np.sort(random.integers(0, 600, (3, 6000))).ravel(), "type": np.repeat([0, 1, 2], 6000)}
    )
    assert abs(gain_of(table, "network", "two-step", **history)) < 0.003


def test_the_same_check_fails_where_the_recording_is_misdescribed():
    table = TIE_ORDERS["by type"](noise(np.random.default_rng(0), "one window", "seconds", 2))
    assert gain_of(table, "linear", "two-step", **{"table.ordered_ties": True}) > 0.05
    assert gain_of(table.drop_duplicates("time"), "linear", "likelihood", **{"table.tick": 0.01}) > 0.05


def test_the_order_of_tied_rows_changes_no_prediction_or_rank():
    table = noise(np.random.default_rng(0), "trials", "seconds", 2)
    fits = [hawkesdl.fit(order(table), learner="linear", history=True) for order in TIE_ORDERS.values()]
    for fitted, order in zip(fits, TIE_ORDERS.values(), strict=True):
        pd.testing.assert_frame_equal(fitted.predict(order(table)).sort_index(), fits[0].predict(table), atol=1e-4)
    boards = [
        hawkesdl.compare(order(table), overrides={"compare.intensities": False, "compare.resamples": 100}).leaderboard
        for order in TIE_ORDERS.values()
    ]
    assert np.ptp([board.set_index("model").loc["markov", "log_loss"] for board in boards]) < 1e-9


def test_a_model_of_ordered_ties_gains_nothing_from_events_whose_ties_have_no_order():
    training, later = (
        TIE_ORDERS["by type"](noise(np.random.default_rng(seed), "one window", "seconds", 2)) for seed in (0, 1)
    )
    fitted = hawkesdl.fit(training, learner="linear", history=True, overrides={"table.ordered_ties": True})
    assert hawkesdl.evaluate(fitted, later).metrics["log_loss"] < 1.05
    assert hawkesdl.evaluate(fitted, hawkesdl.read_events(later, history=True)).metrics["log_loss"] > 1.08


def test_later_tables_are_put_on_the_clock_of_the_training_events(tmp_path):
    table = noise(np.random.default_rng(0), "one window", "frames in ms", 0.3)
    fitted = hawkesdl.load(hawkesdl.fit(table, learner="linear", history=True, out=tmp_path / "fit").run)
    held_out, again = hawkesdl.evaluate(fitted).metrics, hawkesdl.evaluate(fitted, table).metrics
    assert again["training_events_left_out"] == fitted.metrics["events"]
    assert again["log_loss"] == pytest.approx(held_out["log_loss"])
    expected = fitted.predict(hawkesdl.read_events(table))
    pd.testing.assert_frame_equal(fitted.predict(table), expected, atol=1e-5)


def test_rows_of_a_new_window_are_said_to_lack_their_past(capsys):
    table = noise(np.random.default_rng(0), "sequences", "continuous", 2)
    fitted, held_out = hawkesdl.fit(table, learner="linear", history=True), table.tail(50)
    for rows, lacking in [(held_out, False), (held_out.tail(5), True), (held_out.iloc[[3]], True)]:
        capsys.readouterr()
        fitted.predict(rows)
        assert ("reads earlier events" in capsys.readouterr().err) == lacking


def test_a_doubt_about_rates_stops_only_fits_and_scores_of_rates(capsys):
    random = np.random.default_rng(0)
    table = noise(random, "trials", "continuous", 0.3)
    fitted = hawkesdl.fit(table, learner="hawkes")
    table["time"] *= random.exponential(1, SIZE)[table["window"]]
    for stopped in (lambda: hawkesdl.fit(table, learner="hawkes"), lambda: hawkesdl.evaluate(fitted, table)):
        with pytest.raises(DataError, match=r"table\.window_end"):
            stopped()
    assert hawkesdl.fit(table, learner="linear", history=True).metrics["events"] == 0.8 * SIZE
    assert "likelihoods" not in hawkesdl.compare(table, overrides={"compare.resamples": 100}).tables
    assert "models of time are left out" in capsys.readouterr().err


def test_a_ratio_fit_on_dates_asks_which_days_state_is_meant():
    random = np.random.default_rng(0)
    states = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=400), "rain": random.integers(0, 2, 400)})
    days = random.integers(1, 400, 3000)
    wet = random.logistic(size=3000) < 2 * states["rain"].to_numpy()[days]
    table = pd.DataFrame({"date": states["date"].to_numpy()[days], "type": wet.astype(int)})
    with pytest.raises(DataError, match=r"table\.states_at_stamp"):
        hawkesdl.fit(table, states=states, learner="linear")
    fitted = hawkesdl.fit(table, states=states, learner="linear", overrides={"table.states_at_stamp": "before"})
    assert fitted.coefficients.set_index("term").loc["rain", "estimate"] == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize("method", ["two-step", "likelihood"])
def test_users_on_one_calendar_are_held_out_by_time_in_every_workflow(method, tmp_path):
    table = noise(np.random.default_rng(0), "users", "seconds", 0.3)
    fitted = hawkesdl.fit(table, learner="linear", method=method, history=True, out=tmp_path / "fit")
    assert fitted.holdout.events.frame["time"].min() > fitted.holdout.context.windows["start"].min()
    last_trained = np.sort(table["time"])[round(0.8 * SIZE) - 1]
    assert len(fitted.holdout) == (table["time"] > last_trained).sum()
    assert fitted.holdout.events.frame["time"].nunique() == table["time"].max() - last_trained
    score = "log_loss" if method == "two-step" else "log_likelihood"
    in_memory = hawkesdl.evaluate(fitted).metrics
    for other in (hawkesdl.evaluate(tmp_path / "fit"), hawkesdl.evaluate(fitted, table)):
        assert other.metrics["events"] == in_memory["events"]
        assert other.metrics[score] == pytest.approx(in_memory[score])


@pytest.mark.parametrize("learner", LEARNERS)
def test_sequences_of_fixed_length_on_a_clock_give_their_rate(learner):
    times = np.floor(np.random.default_rng(0).exponential(1 / 0.4, (2500, 3)).cumsum(1))
    table = pd.DataFrame({"window": np.arange(2500).repeat(3), "time": times.ravel()})
    fitted = hawkesdl.fit(table, learner=learner, method="likelihood", holdout=0, overrides=quick(learner))
    later = table["time"] > table.groupby("window")["time"].transform("min")
    assert fitted.predict(table)["rate_0"][later].mean() == pytest.approx(0.4, rel=0.05)  # whole last ticks give 0.36
