"""The linear learner's prior, its ceiling, and what its table says of each coefficient."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hawkesdl
from hawkesdl.events.history import with_history
from hawkesdl.learners.training import linear_errors

NO_FIGURES = {"evaluation.figures": False}
STEADY = {"model.level": "constant"}
TIMED = {"method": "likelihood", "learner": "linear", "holdout": 0}


@pytest.fixture
def cohort(tmp_path):
    """Fits subjects who have these counts of events in 100 s, and these covariates."""

    def fit(counts, **covariates):
        subjects = pd.DataFrame({"window": range(len(counts))})
        subjects.assign(start=0, end=100).to_csv(tmp_path / "windows.csv", index=False)
        owners = np.repeat(subjects["window"].to_numpy(), counts)
        events = pd.DataFrame({"window": owners, "time": np.random.default_rng(0).uniform(0, 100, len(owners))})
        settings = {"table.windows": str(tmp_path / "windows.csv"), "model.baseline": "constant"} | STEADY
        states = subjects.assign(time=0, **covariates)
        return hawkesdl.fit(events.sort_values(["window", "time"]), states=states, overrides=settings, **TIMED)

    return fit


def terms_of(fitted):
    return fitted.coefficients.set_index("term")


def frail(subjects, mean):
    rng = np.random.default_rng(0)
    return rng.poisson(mean * rng.gamma(4, 0.25, subjects))


def gain(fitted, events):
    metrics = hawkesdl.evaluate(fitted, events, overrides=NO_FIGURES).metrics
    return metrics["log_likelihood_per_event"] - metrics["poisson_log_likelihood_per_event"]


@pytest.mark.parametrize(("subjects", "treated"), [(30, 15), (30, 5), (6, 3)])
def test_a_treatment_gets_the_error_of_comparing_subjects(cohort, subjects, treated):
    counts, is_treated = frail(subjects, 200), np.arange(subjects) < treated
    row = terms_of(cohort(counts, treated=1 * is_treated)).loc["treated"]
    groups = counts[is_treated], counts[~is_treated]
    error = np.hypot(*(stats.sem(group) / group.mean() for group in groups))
    assert row["estimate"] == pytest.approx(np.log(groups[0].mean() / groups[1].mean()), abs=1e-4)
    assert row["standard_error"] == pytest.approx(error, rel=1e-3)
    multiple = (row["upper"] - row["estimate"]) / error
    assert stats.t.ppf(0.975, subjects - 2) * 0.999 < multiple < stats.t.ppf(0.975, treated - 1)
    assert (row["p_value"] < 0.05) == (row["lower"] * row["upper"] > 0)


def test_a_ratio_gets_the_error_of_comparing_subjects():
    rng, subjects = np.random.default_rng(0), np.arange(20).repeat(100)
    types = 1 * (rng.logistic(size=2000) < rng.normal(size=20)[subjects])
    events = pd.DataFrame({"window": subjects, "time": rng.exponential(size=(20, 100)).cumsum(1).ravel()})
    fitted = hawkesdl.fit(events.assign(type=types, treated=subjects % 2), learner="linear", holdout=0)
    shares = types.reshape(10, 2, 100).mean(2)
    error = np.hypot(*(stats.sem(shares) / (shares.mean(0) * (1 - shares.mean(0)))))
    assert terms_of(fitted).loc["treated", "standard_error"] == pytest.approx(error, rel=1e-3)


@pytest.mark.parametrize("treated", [30, 3, 1])
def test_subjects_too_many_for_leverages_still_set_the_interval(cohort, monkeypatch, treated):
    counts, treated, columns = frail(60, 30), 1 * (np.arange(60) < treated), ["standard_error", "lower", "upper"]
    exact = cohort(counts, treated=treated).coefficients[columns]
    monkeypatch.setattr(linear_errors, "_SUBJECT_BUDGET", 0)
    np.testing.assert_allclose(cohort(counts, treated=treated).coefficients[columns], exact, rtol=0.1)


@pytest.mark.parametrize(("counts", "term"), [((20, 22), "arm=b"), ((22, 20), "arm=b"), ((1, 40), "arm=a")])
def test_the_reference_is_the_first_category_by_name_unless_it_is_rare(counts, term):
    arms = np.repeat(["a", "b"], counts)[::-1].repeat(4)
    events = pd.DataFrame({"time": np.arange(len(arms)), "type": np.arange(len(arms)) % 2, "arm": arms})
    assert list(terms_of(hawkesdl.fit(events, learner="linear", holdout=0)).index) == [term, "intercept"]


@pytest.mark.parametrize("subjects", [2, 20])
def test_one_treated_subject_gives_an_estimate_but_no_error(cohort, subjects):
    row = terms_of(cohort(frail(subjects, 200), treated=1 * (np.arange(subjects) == 0))).loc["treated"]
    assert np.isfinite(row["estimate"])
    assert row[["standard_error", "z", "lower", "upper", "p_value"]].isna().all()
    assert "too few windows" in row["note"]


def test_few_windows_leave_a_covariate_that_moves_within_them_its_precision():
    rng = np.random.default_rng(0)
    events = pd.DataFrame({"window": np.arange(3000) // 1500, "time": rng.exponential(size=3000).cumsum()})
    events["x"] = rng.normal(size=3000)
    events["type"] = 1 * (rng.logistic(size=3000) < events["x"])
    row = terms_of(hawkesdl.fit(events, learner="linear", holdout=0)).loc["x"]
    assert 0.12 < row["upper"] - row["lower"] < 0.26


def test_a_category_with_no_events_has_a_note_and_a_small_rate(cohort):
    counts, clinics = np.append([0, 0], frail(60, 2)), ["small"] * 2 + ["north", "south"] * 30
    fitted = cohort(counts, clinic=clinics)
    table = terms_of(fitted)
    assert "no events" in table.loc["clinic=small", "note"]
    assert table.loc["clinic=small", "estimate":"p_value"].isna().all()
    others = table.drop("clinic=small")
    assert (others["note"] == "").all()
    assert abs(others["estimate"].iloc[0]) == pytest.approx(abs(np.log(counts[2::2].sum() / counts[3::2].sum())), 1e-3)
    rates = np.exp(fitted.model.log_intensities(pd.DataFrame({"clinic": ["small", "north"]})))[:, 0]
    assert 0.003 < rates[0] / rates[1] < 0.3


def test_a_reference_category_with_no_events_gives_no_ratio_to_it(cohort):
    table = cohort([0] * 60 + [1] * 20, arm=["control"] * 60 + ["low", "high"] * 10).coefficients
    assert table["term"].tolist() == ["arm=low", "arm=high", "intercept"]
    assert table["note"].str.contains("no events").all()
    assert table["z"].isna().all()


def test_collinear_and_empty_columns_are_named_and_leave_the_others_alone(cohort):
    counts, (age, dose) = frail(50, 5), np.random.default_rng(1).normal(size=(2, 50))
    plain = terms_of(cohort(counts, age=age, dose=dose))
    table = terms_of(cohort(counts, age=age, months=12 * age, blank=np.nan, same=3, dose=dose))
    reasons = {"age": "collinear", "months": "collinear", "blank": "never varies", "same": "never varies"}
    assert table["note"].str.removeprefix("not estimable: ").to_dict() == reasons | {"dose": "", "intercept": ""}
    assert table.loc[list(reasons), "z"].isna().all()
    pd.testing.assert_frame_equal(table.loc[["dose", "intercept"]], plain.loc[["dose", "intercept"]], rtol=1e-3)


def test_a_covariate_that_separates_one_type_is_named_for_that_type_only():
    rng = np.random.default_rng(0)
    events = pd.DataFrame({"time": rng.exponential(size=600).cumsum(), "wet": rng.integers(2, size=600)})
    events["type"] = rng.integers(3 - events["wet"])
    table = hawkesdl.fit(events, learner="linear", holdout=0).coefficients.set_index(["class", "term"])
    assert table.index[table["z"].isna()].tolist() == [("2", "wet")]
    assert "separation" in table.loc[("2", "wet"), "note"]


def test_the_history_of_rare_types_costs_next_to_nothing_on_noise():
    rng, shares = np.random.default_rng(0), [0.6, 0.3, 0.06, 0.02, 0.01, 0.01]
    events = pd.DataFrame({"time": rng.exponential(size=2000).cumsum(), "type": rng.choice(6, 2000, p=shares)})
    fitted = hawkesdl.fit(events, overrides=STEADY, **TIMED | {"holdout": 0.6})
    assert abs(gain(fitted, None)) < 0.02
    assert fitted.metrics["aic"] / 2 + fitted.metrics["log_likelihood"] < fitted.metrics["parameters"] / 5


def test_a_clear_effect_of_history_keeps_its_size_among_idle_ones():
    rng = np.random.default_rng(0)
    events = pd.DataFrame({"time": rng.exponential(size=4000).cumsum(), "type": (rng.random(4000) < 0.9).cumsum() % 2})
    fitted = hawkesdl.fit(events, learner="linear", history=True, holdout=0, overrides={"history.recent": 1})
    as_given = with_history(events, fitted.model.history).rename(columns=lambda name: name.removeprefix("history_"))
    likeliest = terms_of(hawkesdl.fit(as_given, learner="linear", holdout=0)).loc["type_1"]
    effect = terms_of(fitted).loc["history_type_1", "estimate"]
    assert effect == pytest.approx(likeliest["estimate"], abs=likeliest["standard_error"])


def test_a_rate_that_feeds_on_its_own_events_comes_down_again():
    """Each burst quickens until it ends, so that the fitted rate is a high power of the counts."""
    rng = np.random.default_rng(0)
    waits = [rng.exponential(np.append(10, 0.6 ** np.arange(size))) for size in rng.geometric(0.25, 200).clip(max=12)]
    events = pd.DataFrame({"time": np.concatenate(waits).cumsum()})
    fitted = hawkesdl.fit(events, overrides={"history.scales": [0.3], "history.gap": False} | STEADY, **TIMED)
    assert terms_of(fitted)["estimate"].iloc[0] > 2
    crowded = pd.DataFrame({"history_count_0_0.3s": np.log1p([5, 20, 1e4])})
    rates = np.exp(fitted.model.log_intensities(crowded))[:, 0]
    assert rates[0] < rates[1] > rates[2]
    assert rates[2] < 12 / 0.3  # which would hold the count at that of the largest burst


def test_a_stray_value_cannot_give_an_absurd_rate(cohort):
    dose = np.linspace(0, 1, 40)
    fitted = cohort(np.random.default_rng(0).poisson(5 * np.exp(dose)), dose=dose)
    highest, beyond, stray = fitted.model.log_intensities(pd.DataFrame({"dose": [1, 2, 999]}))[:, 0]
    assert beyond - highest == pytest.approx(terms_of(fitted).loc["dose", "estimate"], rel=1e-4)
    assert stray - highest == pytest.approx(np.log(10), rel=1e-4)
