"""Forecasts and simulations from a fit, against theory and against the processes that were fitted."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import hawkesdl
from hawkesdl.cli.app import run
from hawkesdl.errors import ConfigError, DataError, SimulationError
from hawkesdl.events.chunks import latest
from hawkesdl.events.classes import Classes
from hawkesdl.events.reader import read_events
from hawkesdl.events.settings import ReadSettings
from hawkesdl.learners.hawkes.branching import HawkesStepper
from hawkesdl.models.forward.analogues import Analogues
from hawkesdl.models.forward.columns import Column
from hawkesdl.models.forward.interface import Events, Present, Reads
from hawkesdl.models.joint import JointModel
from hawkesdl.scores.backtest import score_table, summarise

NO_FIGURES = {"evaluation.figures": False}
EXCITED = {"types": {0: {"intensity": 0.5, "excitation": [{"source": 0, "branching": 0.6, "decay": 2}]}}}
JUMPS = np.array([[-0.2, 0.2], [0.4, -0.4]])
SWITCHED = {
    "covariates": {"mood": {"kind": "markov-chain", "states": ["calm", "busy"], "rates": JUMPS.tolist()}},
    "types": {0: {"intensity": "0.5 + 2 * (mood == 'busy')"}},
}
FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


def simulated(process, horizon):
    return hawkesdl.simulate({"simulation": process | {"horizon": horizon}})


@pytest.fixture(scope="module")
def excited():
    return hawkesdl.fit(simulated(EXCITED, 4000).frame, learner="hawkes")


@pytest.fixture(scope="module")
def switched():
    return simulated(SWITCHED, 8000)


def test_a_hawkes_forecast_has_the_mean_and_variance_of_theory(excited):
    (background,), ((branching,), (decay,)) = excited.model.backgrounds, excited.model.terms[2:]
    past, jump = np.array([0, 3, 4.5, 4.8, 4.9]), branching * decay

    def moments(_, m):
        """Of the count N and the intensity L: E N, E L, E N^2, E NL and E L^2."""
        n, rate, _, both, square = m
        drift = jump - decay
        return [
            rate,
            decay * background + drift * rate,
            2 * both + rate,
            decay * background * n + drift * both + square + jump * rate,
            (2 * decay * background + jump**2) * rate + 2 * drift * square,
        ]

    rate = background + jump * np.exp(-decay * (5 - past)).sum()
    n, _, square, *_ = solve_ivp(moments, (0, 8), [0, rate, 0, 0, rate**2], t_eval=[0.3, 8], rtol=1e-8).y
    result = hawkesdl.forecast(excited, pd.DataFrame({"time": past}), horizon=[0.3, 8], at=5, paths=100_000)
    np.testing.assert_allclose(result.table["expected"], n, rtol=0.012)
    np.testing.assert_allclose(result.table["variance"], square - n**2, rtol=0.03)

    def survival(wait):
        return np.exp(-background * wait + (rate - background) / decay * np.expm1(-decay * wait))

    assert result.table["probability"][0] == pytest.approx(1 - survival(0.3), abs=0.005)
    waits = result.tables["next_events"][["wait_q05", "wait_q50", "wait_q95"]].to_numpy()[0]
    np.testing.assert_allclose(survival(waits), [0.95, 0.5, 0.05], atol=0.005)


def test_the_residual_test_passes_the_sampler_and_rejects_one_that_forgets_its_events(excited, monkeypatch):
    def p_value():
        return hawkesdl.evaluate(excited, hawkesdl.simulate(fit=excited), overrides=NO_FIGURES).metrics["ks_p_value"]

    assert p_value() > 0.01
    honest = HawkesStepper.draw

    def forgetful(self, paths, rng):
        return honest(self, paths._replace(states=self.start(1), singly=True), rng)

    monkeypatch.setattr(HawkesStepper, "draw", forgetful)
    assert p_value() < 1e-9


def test_a_fit_of_a_simulation_recovers_the_model_and_is_scored_against_it(excited, tmp_path):
    hawkesdl.simulate(fit=excited, horizon=20_000, out=tmp_path / "drawn")
    again = hawkesdl.fit(tmp_path / "drawn", learner="hawkes", out=tmp_path / "again")
    np.testing.assert_allclose(again.model.terms[2:], excited.model.terms[2:], rtol=0.06)
    assert 0 < hawkesdl.evaluate(tmp_path / "again", overrides=NO_FIGURES).metrics["expected_likelihood_risk"] < 1e-3
    traits = hawkesdl.report(tmp_path / "drawn").tables["realism"].query("trait == 'dispersion' and at < 10")
    np.testing.assert_allclose(traits["simulated"], traits["training"], rtol=0.25)


def test_a_backtest_is_calibrated_and_beats_a_constant_rate(excited):
    events = hawkesdl.simulate(fit=excited, horizon=1500, seed=1)
    result = hawkesdl.forecast(excited, events, horizon=1, every=1, paths=200)
    scores = result.tables["backtest"].set_index(["model", "score"])
    assert scores.loc[("model", "coverage"), "value"] == pytest.approx(0.9, abs=0.025)
    assert scores.loc[("constant", "coverage"), "value"] < 0.85
    assert scores.loc[("constant", "crps"), "excess"] > scores.loc[("constant", "crps"), "excess_margin"]
    assert scores.loc[("trailing", "coverage"), "value"] == pytest.approx(0.9, abs=0.035)
    assert 0 < scores.loc[("trailing", "crps"), "excess"] < scores.loc[("constant", "crps"), "excess"]
    origins, times = result.table["origin"].to_numpy(), events.frame["time"].to_numpy()
    came = np.searchsorted(times, origins + 1) - np.searchsorted(times, origins)
    np.testing.assert_array_equal(result.table["observed"][:-1], came[:-1])


def test_the_origins_of_a_backtest_favour_no_instant_and_follow_the_seed(excited):
    events = hawkesdl.simulate(fit=excited, horizon=600, seed=1)
    first, again, other = (
        hawkesdl.forecast(excited, events, horizon=0.1, every=6, paths=2, seed=seed).table["origin"]
        for seed in (0, 0, 1)
    )
    assert (first // 6).tolist() == list(range(100))
    assert stats.kstest(first % 6 / 6, "uniform").pvalue > 0.001
    assert first.equals(again)
    assert not first.equals(other)


def test_the_origins_of_a_backtest_lie_on_a_coarse_clock():
    days = pd.DataFrame({"time": np.repeat(np.arange(300.0), np.random.default_rng(0).poisson(3, 300))})
    fitted = hawkesdl.fit(days, learner="hawkes", overrides={"table.tick": 1})
    daily, weekly = (hawkesdl.forecast(fitted, horizon=1, every=every, paths=2).table["origin"] for every in (1, 7))
    assert set(np.diff(daily)) == {1}
    assert set(weekly) < set(daily)


def with_branching(fitted, branching):
    kernels = [kernel.model_copy(update={"branchings": (branching,)}) for kernel in fitted.model.kernels]
    return replace(fitted, joint=JointModel(fitted.model.model_copy(update={"kernels": kernels})))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda wild: hawkesdl.forecast(wild, horizon=100, paths=20), SimulationError),
        (lambda wild: hawkesdl.simulate(fit=wild), SimulationError),
        (lambda wild: hawkesdl.simulate(fit=wild, horizon=2e7), SimulationError),
        (lambda wild: hawkesdl.simulate(fit=wild, horizon=1e9), ConfigError),
        (lambda wild: hawkesdl.forecast(wild, horizon=1e11), ConfigError),
    ],
)
def test_an_explosion_is_stopped_and_named(excited, call, error):
    with pytest.raises(error, match="fit is explosive"):
        call(with_branching(excited, 1.5))


def test_an_explosive_fit_is_called_so_before_it_explodes(excited, capsys):
    hawkesdl.forecast(excited, horizon=1, paths=10)
    assert "explosive" not in capsys.readouterr().err
    hawkesdl.forecast(with_branching(excited, 1.05), horizon=1, paths=10)
    assert "fit is explosive" in capsys.readouterr().err
    births = np.random.default_rng(0).exponential(1 / np.arange(1, 2000)).cumsum()
    steady = {"model.level": "constant", "model.baseline": "constant"}
    assert (
        hawkesdl.fit(pd.DataFrame({"time": births}), learner="hawkes", overrides=steady).metrics["spectral_radius"] > 1
    )
    assert "fit is explosive" in capsys.readouterr().err


def test_rare_types_have_no_floor_on_their_counts_and_no_chance_is_0_or_1():
    rng = np.random.default_rng(0)
    events = pd.DataFrame({"time": rng.exponential(size=600).cumsum(), "type": np.arange(600) % 30})
    fitted = hawkesdl.fit(events, learner="hawkes", overrides={"model.decay": 1})
    tables = hawkesdl.forecast(fitted, horizon=[1e-9, 0.05], paths=100).tables
    totals = tables["forecast"].groupby("horizon")["expected"].sum()
    np.testing.assert_allclose(totals, tables["totals"]["expected"])
    assert totals[1e-9] == 0
    for horizon in (1e-9, 500):
        tables = hawkesdl.forecast(fitted, horizon=horizon, paths=10).tables
        chances = pd.concat(tables[name].filter(like="probability").stack() for name in tables)
        assert len(chances) == 33 and chances.between(0, 1, inclusive="neither").all()


@pytest.mark.parametrize("holdout", [0, 0.2])
def test_every_window_has_a_forecast_though_the_fit_keeps_few_events(holdout, monkeypatch, tmp_path):
    monkeypatch.setattr(latest, "MOST_EVENTS", 1000)
    monkeypatch.setattr(latest, "MOST_STATES", 2000)
    monkeypatch.setattr(latest, "_LEAST_TAIL", 200)
    windows = hawkesdl.simulate({"simulation": SWITCHED | {"horizon": 300, "windows": 8}})
    fitted = hawkesdl.fit(windows, method="likelihood", learner="linear", holdout=holdout, out=tmp_path / "fit")
    kept, whole = (hawkesdl.forecast(tmp_path / "fit", data, horizon=5, paths=50).table for data in (None, windows))
    assert len(fitted.memory.training.windows) < 5
    pd.testing.assert_frame_equal(kept, whole)
    with pytest.raises(DataError, match="before the events that the fit keeps of the window 0"):
        hawkesdl.forecast(fitted, horizon=5, at=10)


def test_states_too_many_for_the_memory_are_refused_before_any_is_drawn():
    states = pd.DataFrame({"time": np.arange(20_000) / 1000, "x": np.sin(np.arange(20_000) / 500)})
    events = pd.DataFrame({"time": np.sort(np.random.default_rng(0).uniform(0.1, 20, 100))})
    fitted = hawkesdl.fit(events, states=states, method="likelihood", learner="linear")
    assert len(hawkesdl.simulate(fit=fitted, horizon=30).states) == pytest.approx(30_000, rel=0.05)
    with pytest.raises(ConfigError, match=r"rows of states in memory"):
        hawkesdl.simulate(fit=fitted, horizon=50_000)


def chain_counts(rates, horizon):
    """From each state: the integral of exp(Qt) times the rates."""
    return expm(horizon * np.block([[JUMPS, np.c_[rates]], [np.zeros((1, 3))]]))[:2, 2]


@pytest.mark.parametrize("law", ["known law", "learned law"])
def test_covariates_move_by_their_law_unless_a_path_is_given(switched, law):
    fitted = hawkesdl.fit(switched if law == "known law" else replace(switched, truth=None), method="likelihood")
    rates = fitted.predict(pd.DataFrame({"mood": ["calm", "busy"]}))["intensity_0"].to_numpy()
    origin = switched.states.query("mood == 'busy'")["time"].iloc[50] + 0.001

    def forecast(**more):
        return hawkesdl.forecast(fitted, switched, horizon=6, at=origin, paths=4000, **more)

    assert forecast().metrics["covariates"] == law
    assert forecast().table["expected"][0] == pytest.approx(chain_counts(rates, 6)[1], rel=0.05)
    held = forecast(overrides={"forecast.covariates": "held"})
    assert held.table["expected"][0] == pytest.approx(6 * rates[1], rel=0.02)
    given = forecast(states=pd.DataFrame({"time": [origin + 1], "mood": "calm"}))
    assert given.table["expected"][0] == pytest.approx(rates @ [5, 1], rel=0.03)


def test_a_diffusion_reverts_from_its_last_known_value():
    law = {"kind": "ornstein-uhlenbeck", "reversion": 0.5, "volatility": 1}
    events = simulated({"covariates": {"x": law}, "types": {0: {"intensity": 3}}}, 300)
    fitted = hawkesdl.fit(events, method="likelihood", learner="linear", type_covariates=["x"])
    last = events.frame.loc[events.frame["x"].idxmax()]
    paths = hawkesdl.forecast(fitted, horizon=2.1, at=last["time"], paths=5000, keep_paths=True).tables["paths"]
    late = paths.loc[paths["time"] > last["time"] + 1.9, "x"]
    assert late.mean() == pytest.approx(last["x"] / np.e, abs=0.1)
    assert late.var() == pytest.approx(1 - np.e**-2, rel=0.1)


def test_drawn_events_move_the_covariates_that_training_events_moved():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"time": rng.exponential(size=2000).cumsum(), "type": (rng.random(2000) < 0.1).cumsum() % 2})
    states = pd.DataFrame({"time": [0, *frame["time"]], "last": [0, *frame["type"]]})
    drawn = hawkesdl.simulate(fit=hawkesdl.fit(frame, states=states, method="likelihood", learner="linear")).frame
    assert (drawn["last"] == drawn["type"].shift())[1:].all()
    assert (drawn["last"] != drawn["type"]).mean() == pytest.approx(0.1, abs=0.03)


def test_on_a_clock_a_forecast_counts_just_the_ticks_of_its_horizon(switched):
    frame, states = (
        table.assign(time=(table["time"] + 34_200.3).round(1)) for table in (switched.frame, switched.states)
    )
    settings = {"method": "likelihood", "learner": "linear", "overrides": {"table.states_at_stamp": "after"}}
    fitted = hawkesdl.fit(frame[["time"]][1:], states=states.drop_duplicates("time"), **settings)
    origins = 41_000 + 7.13 * np.arange(30)
    paths = hawkesdl.forecast(fitted, horizon=3, at=origins, paths=200, keep_paths=True).tables["paths"]
    ticks = (paths["time"] * 10).round() - np.floor(paths["origin"] * 10 + 1e-3)
    np.testing.assert_allclose(paths["time"], paths["time"].round(1), rtol=0, atol=1e-6)
    assert (ticks.min(), ticks.max()) == (1, 30)


def test_a_record_of_states_is_a_plan_only_where_it_outlasts_the_events(switched):
    fitted = hawkesdl.fit(switched, method="likelihood", learner="linear")
    frame, states = switched.frame[["time"]], switched.states

    def expected(events, later):
        changed = states.assign(mood=states["mood"].mask(states["time"] > 50, later))
        return hawkesdl.forecast(fitted, events, states=changed, at=50, horizon=20, paths=100).table["expected"][0]

    assert expected(frame, "busy") == expected(frame, "calm")
    assert expected(frame.query("time <= 50"), "busy") > 1.5 * expected(frame.query("time <= 50"), "calm")


def test_a_record_of_states_that_events_move_is_not_read_past_the_origin():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"time": rng.exponential(size=600).cumsum(), "type": (rng.random(600) < 0.1).cumsum() % 2})
    states = pd.DataFrame({"time": [0, *frame["time"]], "last": [0, *frame["type"]]})
    fitted = hawkesdl.fit(frame, states=states, method="likelihood", learner="linear")
    flipped = states.assign(last=states["last"].mask(states["time"] > 500, 1 - states["last"]))
    one, two = (hawkesdl.forecast(fitted, frame, states=given, at=500, horizon=20).table for given in (states, flipped))
    pd.testing.assert_frame_equal(one, two, check_exact=True)


def test_time_passes_where_every_similar_state_was_cut_short_by_an_event():
    times = 0.001 * np.arange(1, 200)
    states = pd.DataFrame({"time": [0, *times], "x": 1.0})
    events = read_events(pd.DataFrame({"time": times}), ReadSettings(tick=0, states_at_stamp="after"), states)
    law = Analogues(events, Reads(Classes.of(events.frame), (Column("x"),)))
    for start in 34_832.433 * np.arange(1, 9):  # where a millisecond rounds up, and where it rounds down
        path, only = law(Present(start, start, np.ones(1)), 1, np.random.default_rng(0)), np.zeros(1, np.intp)
        for _ in range(50):
            path.renew(only)
        assert path.ahead.end_of(only)[0] > start + 0.01


def test_a_slow_covariate_keeps_its_level_through_events_and_a_fast_one_does_not():
    rng, times, paths = np.random.default_rng(0), np.arange(1.0, 2000), np.arange(200)
    states = pd.DataFrame(rng.normal(size=(2000, 6)), columns=list("abcdef")).assign(time=[0, *times])
    states["a"] = np.sin(states["time"] / 100)
    events = read_events(pd.DataFrame({"time": times}), ReadSettings(tick=0, states_at_stamp="after"), states)
    law = Analogues(events, Reads(Classes.of(events.frame), tuple(map(Column, "abcdef"))))

    def means_after_ten_events():
        following = law(Present(0, 0, np.full(6, 2.0)), len(paths), rng)
        for time in range(10):
            following.react(Events(paths, np.full(len(paths), time / 10), 0 * paths, None, None))
        return following.ahead.values[following.ahead.rows].mean(0)

    assert means_after_ten_events() == pytest.approx([2, 0, 0, 0, 0, 0], abs=0.4)
    law.persistence[:] = 0
    assert means_after_ten_events()[0] < 0.8


def test_of_windows_that_follow_one_another_only_the_latest_has_the_origin(excited):
    def windows(lag):
        events = pd.concat([pd.DataFrame({"window": k, "time": lag * k + np.geomspace(1, 50, 9)}) for k in range(3)])
        table = hawkesdl.forecast(excited, events, horizon=1, at=[20, 120], paths=10).table
        return table.groupby("origin")["window"].agg(list).tolist()

    assert windows(100) == [[0], [1]]
    assert windows(0) == [[0, 1, 2]] * 2


@pytest.mark.parametrize(
    ("written", "at"),
    [
        (lambda unix: pd.to_datetime(unix, unit="s"), "2023-11-16 12:00:00"),
        (lambda unix: pd.to_datetime(unix, unit="s"), pd.Timestamp("2023-11-16 12:00:00")),
        (lambda unix: unix, "2023-11-16T13:00:00+01:00"),
        (lambda unix: unix, 1_700_136_000),
        (lambda unix: unix, "216000"),
    ],
)
def test_an_origin_may_be_written_as_the_events_were(written, at):
    unix = 1_700_000_000 + np.random.default_rng(0).exponential(1000, 200).cumsum()
    fitted = hawkesdl.fit(pd.DataFrame({"time": written(unix)}), learner="hawkes")
    table = hawkesdl.forecast(fitted, horizon="90min,0.25d", at=at, paths=10).table
    assert table[["origin", "horizon"]].to_numpy().tolist() == [[216_000, 5400], [216_000, 21_600]]
    assert table["observed"][1] == ((unix > 1_700_136_000) & (unix <= 1_700_157_600)).sum()


@pytest.mark.parametrize("name", ["fit-hawkes", "fit-intensity"])
def test_a_fit_of_format_1_forecasts(name):
    table = hawkesdl.forecast(FORMAT_1 / name, FORMAT_1 / "simulate", horizon=5, paths=100).table
    assert (table["expected"] > 0).all() and table["observed"].isna().all()


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({}, ConfigError, "how far ahead"),
        ({"horizon": "1,soon"}, ConfigError, "forecast.horizons"),
        ({"horizon": -1}, ConfigError, "forecast.horizons"),
        ({"horizon": 1, "at": 5, "every": 1}, ConfigError, "Give only one"),
        ({"horizon": 1, "at": "2024-01-31"}, ConfigError, "have no dates"),
        ({"horizon": 1, "at": "5,soon"}, ConfigError, "--at: The time 'soon'"),
        ({"horizon": 1, "at": -5}, DataError, "before the events"),
        ({"horizon": 1, "every": 1e-6}, ConfigError, "origins; the limit"),
        ({"horizon": np.arange(1, 101), "paths": 10**6}, ConfigError, "GB of memory; the limit"),
        ({"horizon": np.arange(1, 101), "every": 0.003, "paths": 2}, ConfigError, "rows; the limit"),
        ({"horizon": 1e11}, ConfigError, "events or so; the limit"),
    ],
)
def test_a_wrong_request_is_refused(excited, keywords, error, message):
    with pytest.raises(error, match=message):
        hawkesdl.forecast(excited, **keywords)


def test_the_fan_ends_at_the_forecast_of_its_origin(excited):
    result = hawkesdl.forecast(excited, horizon=[2, 10], at=[100, 200], paths=300)
    fan, table = result.tables["fan"].set_index("ahead"), result.table.query("origin == 200")
    columns = ["expected", "q05", "q95", "observed"]
    np.testing.assert_allclose(fan.loc[[2, 10], columns], table[columns])


def test_the_crps_is_that_of_its_definition():
    counts = np.random.default_rng(0).poisson(3, (1, 4000))
    below = (counts <= np.arange(30)[:, None]).mean(1)
    crps = summarise(counts, np.array([5.0]), np.array([0.5]))[0, -2]
    assert crps == pytest.approx(((below - (np.arange(30) >= 5)) ** 2).sum(), abs=1e-3)


def test_the_intervals_of_a_backtest_allow_for_overlap():
    rng, inside = np.random.default_rng(0), []
    for _ in range(60):
        observed = np.convolve(rng.poisson(1, 1019), np.ones(20), "valid")
        table = pd.DataFrame({"window": 0, "origin": np.arange(1000.0), "horizon": 20.0, "observed": observed})
        inside.append(ratio_is_covered(table.assign(expected=20)))
    assert np.mean(inside) > 0.85


def ratio_is_covered(table, **keywords):
    row = score_table({"model": table.assign(probability=0.5, crps=0, pit=0.5)}, **keywords).iloc[-1]
    return abs(row["value"] - 1) < row["margin"]


def test_the_intervals_of_a_backtest_allow_for_errors_that_last_many_horizons():
    rng, table = np.random.default_rng(0), pd.DataFrame({"window": 0, "origin": np.arange(600.0), "horizon": 1.0})
    drifts = signal.lfilter([0.3], [1, -0.985], rng.normal(size=(100, 900)))[:, 300:]
    assert np.mean([ratio_is_covered(table.assign(expected=20, observed=20 + drift)) for drift in drifts]) > 0.8


def test_the_intervals_of_a_backtest_allow_for_windows_that_err_together():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"window": np.arange(30).repeat(50), "origin": np.tile(np.arange(50.0), 30), "horizon": 1.0})
    tables = (table.assign(expected=20, observed=np.tile(rng.poisson(20, 50), 30)) for _ in range(40))
    assert np.mean([ratio_is_covered(table, shared_calendar=True) for table in tables]) > 0.8


def test_the_command_writes_a_run_that_has_a_report(excited, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    excited.save()
    assert run(["forecast", "--horizon", "1,10", "--every", "40", "--paths", "50", "--keep-paths", "--out", "f"]) == 0
    table, paths = (pd.read_parquet(f"f/{name}.parquet") for name in ("forecast", "paths"))
    counted = paths.groupby("origin").size() / 50
    np.testing.assert_allclose(table.query("horizon == 10")["expected"], counted)
    assert set(hawkesdl.report("f").tables) == {"calibration", "fan", "rates"}


@pytest.mark.parametrize("at", [None, 50, 95])
def test_a_pooled_window_that_the_holdout_cuts_is_forecast_once(at):
    random = np.random.default_rng(0)
    sources = {name: pd.DataFrame({"time": np.sort(random.uniform(0, 100, 200))}) for name in "ab"}
    table = hawkesdl.forecast(hawkesdl.fit(sources, learner="hawkes"), horizon=1, at=at, paths=2).table
    assert table["window"].tolist() == ["a", "b"]
    assert table["origin"].tolist() == pytest.approx([at or events["time"].max() for events in sources.values()])


@pytest.mark.parametrize("stamp", ["before", "after"])
def test_rates_and_forecasts_on_a_clock_read_the_state_that_the_fit_read(stamp):
    days, hot = np.arange(1, 81), np.arange(1, 81) % 2
    events = pd.DataFrame({"time": days.repeat(np.random.default_rng(0).poisson(np.where(hot, 20, 2)))})
    states = pd.DataFrame({"time": days - (stamp == "after"), "hot": hot})
    settings = {"table.states_at_stamp": stamp, "model.baseline": "constant", "model.delays": False}
    fitted = hawkesdl.fit(events, states=states, learner="linear", method="likelihood", holdout=0, overrides=settings)
    np.testing.assert_allclose(hawkesdl.rates(fitted, at=[2, 3, 40, 41]).iloc[:, -1], [2, 20, 2, 20], rtol=0.4)
    predicted = fitted.predict(events, states=states)["rate_0"]
    np.testing.assert_allclose(predicted, np.where(events["time"] % 2, 20, 2), rtol=0.4)
    given = {"forecast.covariates": "given"}
    table = hawkesdl.forecast(fitted, events, states=states, at=[39, 40], horizon=1, paths=200, overrides=given).table
    np.testing.assert_allclose(table["expected"], [2, 20], rtol=0.4)
