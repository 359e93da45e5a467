"""Every command takes the tables that cohorts keep."""

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.errors import DataError

COLUMNS = {"table.columns": {"window": "id", "status": "status"}}
RATE, EFFECT = 0.02, -1.0


def cohort(subjects, first=0, seed=0):
    """Listed by arm. Nobody is observed from 100 to 300, and `age` has no effect."""
    rng, rows = np.random.default_rng(seed), []
    for subject in range(subjects):
        treated, age = subject >= subjects / 2, rng.normal(50, 10)
        for start, end in (0, 100), (300, 400):
            stops = np.sort(rng.uniform(start, end, rng.poisson(100 * RATE * np.exp(EFFECT * treated))))
            for begin, stop in zip([start, *stops], [*stops, end], strict=True):
                rows.append((first + subject, begin, stop, stop < end, treated, age))
    return pd.DataFrame(rows, columns=["id", "tstart", "tstop", "status", "treated", "age"])


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    out = tmp_path_factory.mktemp("cohort") / "fit"
    return hawkesdl.load(hawkesdl.fit(cohort(200), learner="linear", overrides=COLUMNS, out=out).run.path)


def test_one_type_gets_a_model_of_time_over_the_time_at_risk(fitted):
    estimates = fitted.coefficients.set_index("term")
    assert abs(estimates.loc["treated", "estimate"] - EFFECT) < 4 * estimates.loc["treated", "standard_error"]
    assert fitted.config.model.method == "likelihood"
    assert fitted.duration == 200 * fitted.memory.windows["subject"].nunique()


def test_the_training_table_is_scored_on_its_held_out_subjects_alone(fitted):
    scores = [hawkesdl.evaluate(fitted, data).metrics["log_likelihood_per_event"] for data in (None, cohort(200))]
    assert scores[0] == pytest.approx(scores[1])


def test_a_small_cohort_is_fitted_whole():
    table = cohort(30)
    assert hawkesdl.fit(table, learner="linear", overrides=COLUMNS).metrics["events"] == table["status"].sum()


def test_a_subject_is_forecast_once_from_its_last_spell_with_its_own_covariates(fitted):
    table = pd.DataFrame({"id": [900, 900, 901, 901], "tstart": [0, 399] * 2, "tstop": [1, 400] * 2, "status": False})
    table = table.assign(treated=table["id"] > 900, age=50)
    forecast = hawkesdl.forecast(fitted, table, horizon=5000, paths=200).table
    assert forecast["window"].tolist() == [900, 901] and forecast["origin"].tolist() == [400, 400]
    rates = fitted.predict(table.drop_duplicates("id"))["rate_0"].to_numpy()
    assert forecast["expected"].to_numpy() == pytest.approx(5000 * rates, rel=0.15)
    assert hawkesdl.forecast(fitted, table, horizon=5, at=[50, 350], paths=5).table["origin"].tolist() == [50, 350] * 2


def test_competing_types_get_rates_and_a_later_table_of_one_keeps_that_type():
    table = cohort(40)
    table["status"] *= np.where(np.arange(len(table)) % 3, 1, 2)
    fitted = hawkesdl.fit(table, learner="linear", overrides=COLUMNS)
    assert fitted.config.model.method == "likelihood"
    later = cohort(20, first=100, seed=1).astype({"status": int})
    assert not hawkesdl.evaluate(fitted, later).metrics["unseen_classes"]


def test_rows_to_predict_take_their_covariates_from_the_table_of_windows(tmp_path):
    rows = cohort(30).rename(columns={"id": "window", "tstart": "start", "tstop": "end"})
    rows.drop(columns="status").to_csv(tmp_path / "windows.csv", index=False)
    events = rows[rows["status"]].rename(columns={"end": "time"})
    bare = events[["window", "time"]]
    fitted = hawkesdl.fit(bare, learner="linear", overrides={"table.windows": str(tmp_path / "windows.csv")})
    assert fitted.model.type_covariates == ("treated", "age")
    pd.testing.assert_frame_equal(fitted.predict(bare[::-1]), fitted.predict(events[::-1]))
    with pytest.raises(DataError, match="window 77 that the table of windows lacks"):
        fitted.predict(bare.assign(window=77))


@pytest.mark.parametrize("column", ["died", "waited", "infections"])
def test_a_covariate_that_tells_how_the_time_at_risk_ended_stops_a_fit(column):
    table = cohort(30)
    values = {
        "died": table["status"].map({True: "yes", False: "no"}),
        "waited": table["tstop"] - table["tstart"],
        "infections": table.groupby("id")["status"].transform("sum"),
    }
    with pytest.raises(DataError, match=f"{column!r} tells .*ignored_columns={column}"):
        hawkesdl.fit(table.assign(**{column: values[column]}), learner="linear", overrides=COLUMNS)


def test_counts_are_predicted_and_forecast_as_their_events_are():
    rng, counts = np.random.default_rng(0), [3]
    for _ in range(199):
        counts.append(rng.poisson(1 + 0.6 * counts[-1]))
    table = pd.DataFrame({"time": np.arange(205), "count": counts + [0] * 5})
    fitted = hawkesdl.fit(table, learner="hawkes", holdout=0, overrides=["table.columns.count=count"])
    events = table.loc[table.index.repeat(table["count"]), ["time"]]
    of_rows, of_events = fitted.predict(table)["rate_0"], fitted.predict(events)["rate_0"]
    # Events alone do not show that the first period was observed, which bears a little on any hidden level.
    assert of_rows[events.index].to_numpy()[100:] == pytest.approx(of_events.to_numpy()[100:], rel=0.05)
    assert of_rows.iloc[-5:].is_monotonic_decreasing
    assert hawkesdl.forecast(fitted, horizon=7, paths=5).table["origin"].tolist() == [204]


def test_a_subjects_level_follows_its_events_and_its_time_at_risk_across_a_gap():
    rng = np.random.default_rng(0)
    counts = rng.poisson(10 * rng.gamma(2, 0.5, 80))
    stops = [np.append(np.sort(rng.uniform(0, 100, count)), 100) for count in counts]
    table = pd.DataFrame({"id": np.arange(80).repeat(counts + 1), "tstop": np.concatenate(stops)})
    fitted = hawkesdl.fit(table.assign(status=table["tstop"] < 100), learner="hawkes", holdout=0, overrides=COLUMNS)

    def last_rate(status, gap):
        starts = np.append(np.arange(10), 10 + gap)
        rows = pd.DataFrame({"id": 500, "tstart": starts, "tstop": starts + 1, "status": [status] * 10 + [0]})
        return fitted.predict(rows)["rate_0"].iloc[-1]

    assert last_rate(1, gap=80) > 2 * last_rate(0, gap=80)
    assert last_rate(0, gap=80) == pytest.approx(last_rate(0, gap=0), rel=0.2)


def frail_cohort(subjects=200, seed=0):
    """Subjects differ greatly, and `episode` numbers each one's rows."""
    rng, rows = np.random.default_rng(seed), []
    for subject in range(subjects):
        size = rng.poisson(12 * rng.gamma(2, 0.5) * np.exp(EFFECT * (subject % 2)))
        stops = [*np.sort(rng.uniform(0, 400, size)), 400]
        for episode, (start, stop) in enumerate(zip([0, *stops], stops, strict=False), 1):
            rows.append((subject, start, stop, stop < 400, ("control", "drug")[subject % 2], episode))
    return pd.DataFrame(rows, columns=["id", "tstart", "tstop", "status", "arm", "episode"])


def test_a_running_count_of_events_is_read_only_if_named(capsys):
    table = frail_cohort().sample(frac=1, random_state=0)
    effects = hawkesdl.fit(table, learner="linear", overrides=COLUMNS).coefficients.set_index("term")
    assert list(effects.index) == ["arm=drug", "intercept"]
    assert effects.loc["arm=drug", "estimate"] == pytest.approx(EFFECT, abs=0.4)
    assert "episode is not read: it counts a subject's earlier events" in capsys.readouterr().err
    named = hawkesdl.fit(table, learner="linear", type_covariates=["arm", "episode"], overrides=COLUMNS)
    assert "episode" in set(named.coefficients["term"])
    assert "is not read" not in capsys.readouterr().err


def test_a_level_does_not_hide_the_error_of_a_subjects_effect():
    plain, with_history = (
        hawkesdl.fit(frail_cohort(), learner="linear", history=history, overrides=COLUMNS).coefficients.iloc[0]
        for history in (False, True)
    )
    assert with_history["term"] == plain["term"] == "arm=drug"
    assert with_history["estimate"] == pytest.approx(EFFECT, abs=0.4)
    assert with_history["standard_error"] == pytest.approx(plain["standard_error"], rel=0.25)


@pytest.mark.parametrize("learner", ["linear", "hawkes"])
def test_rows_without_a_count_are_not_one_event_each(learner):
    rng = np.random.default_rng(0)
    days = pd.DataFrame({"time": pd.date_range("2022-01-01", periods=300), "x": rng.normal(size=300)})
    days["n"] = rng.poisson(10 * np.exp(0.3 * days["x"]))
    fitted = hawkesdl.fit(days, learner=learner, overrides={"table.columns.count": "n"})
    coming = pd.DataFrame({"time": pd.date_range("2022-11-01", periods=10, freq="B"), "x": 0.0})
    for rows in coming, coming.assign(n=np.nan):
        assert 86_400 * fitted.predict(rows)["rate_0"].to_numpy() == pytest.approx(10, rel=0.2)


def test_a_scenario_of_counts_holds_for_its_own_periods():
    rng = np.random.default_rng(0)
    days = pd.DataFrame({"time": pd.date_range("2022-01-01", periods=100), "sale": np.arange(100) % 3 == 1})
    days["n"] = rng.poisson(np.where(days["sale"], 20, 2))
    fitted = hawkesdl.fit(days, learner="linear", overrides={"table.columns.count": "n"})
    plan = pd.DataFrame({"time": pd.date_range("2022-04-11", periods=3), "sale": [False, True, False]})
    options = {"horizon": ["1d", "2d", "3d"], "paths": 100, "overrides": {"evaluation.figures": False}}
    totals = hawkesdl.forecast(fitted, states=plan, **options).tables["totals"]["expected"]
    assert np.diff(totals, prepend=0) == pytest.approx([2, 20, 2], abs=3)


def test_a_hawkes_effect_that_trends_with_the_rate_has_the_error_of_a_regression_on_both():
    rng, trend = np.random.default_rng(0), np.linspace(-1, 1, 400)
    days = pd.DataFrame({"time": pd.date_range("2022-01-01", periods=400), "x": trend + 0.2 * rng.normal(size=400)})
    days["n"] = rng.poisson(10 * np.exp(trend))
    effect = hawkesdl.fit(days, learner="hawkes", holdout=0, overrides={"table.columns.count": "n"}).coefficients.iloc[
        0
    ]
    assert effect["standard_error"] == pytest.approx(1 / (0.2 * np.sqrt(days["n"].sum())), rel=0.25)


def test_subjects_that_differ_do_not_swell_the_effect_of_a_covariate_that_varies():
    rng, weeks = np.random.default_rng(0), pd.date_range("2022-01-03", periods=100, freq="7D")
    shops = pd.DataFrame({"window": np.arange(30).repeat(100), "time": np.tile(weeks, 30), "x": rng.normal(size=3000)})
    shops["n"] = rng.poisson(2.5 * rng.gamma(2, 1 / 2, 30).repeat(100) * np.exp(0.3 * shops["x"]))
    fitted = hawkesdl.fit(shops, learner="hawkes", overrides={"table.columns.count": "n"})
    effect = hawkesdl.explain(fitted).effects.iloc[-2]
    assert effect["estimate"] / (effect["value"] - effect["reference"]) == pytest.approx(0.3, abs=0.06)
