"""A desk's routine: several instruments, holding out by date, and tomorrow's file."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.cli.app import run
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.split import calendar_seconds
from hawkesdl.learners.boosting import TunedBooster
from hawkesdl.markets import likeness
from hawkesdl.workflows.fits.pooling import _cuts

FEW = {"learner": "linear", "type_covariates": ["imbalance", "time_of_day"], "mark_covariates": ["spread"]}


@pytest.fixture(scope="module")
def files(made_up, tmp_path_factory):
    return made_up.write_days(tmp_path_factory.mktemp("days"), "lobster", 3, 200)


def table(share, start, seed, size=2000):
    rng = np.random.default_rng(seed)
    times = pd.Timestamp(start) + pd.to_timedelta(rng.exponential(100, size).cumsum().round(6), "s")
    return pd.DataFrame({"time": times, "type": (rng.random(size) < share).astype(int), "x": rng.normal(size=size)})


def test_a_date_holds_out_whole_days(files):
    orders = hawkesdl.ingest(files)
    fitted = hawkesdl.fit(orders, holdout="2017-01-04", **FEW)
    assert fitted.holdout.events.frame["window"].tolist() == ["2017-01-04"] * 200
    events = table(0.5, "2024-05-06", 0)
    later = (events["time"] >= "2024-05-08").sum()
    assert len(hawkesdl.fit(events, learner="linear", holdout="2024-05-08").holdout) == later
    with pytest.raises(DataError, match="600 of 600 events to fit"):
        hawkesdl.fit(orders, holdout="2017-02-01", **FEW)
    with pytest.raises(ConfigError, match="a date written as"):
        hawkesdl.fit(orders, holdout="04/01/2017")
    with pytest.raises(DataError, match="needs date-times"):
        hawkesdl.fit(events.assign(time=np.arange(2000.0)), holdout="2024-05-08")


def test_the_time_of_day_is_read_only_if_several_days_are_trained_on(files):
    orders = hawkesdl.ingest(files)
    one, two = (hawkesdl.fit(orders, learner="linear", holdout=day).model for day in ("2017-01-03", "2017-01-04"))
    assert set(two.type_covariates) - set(one.type_covariates) == {"time_of_day"}
    assert "time_of_day" not in one.mark_covariates


@pytest.mark.parametrize("learner", ["hawkes", "linear"])
def test_pooled_tables_of_times_keep_their_own_rates(learner, tmp_path, capsys):
    rng, rates = np.random.default_rng(0), {"slow": 0.2, "quick": 1}
    for name, rate in rates.items():
        times = np.sort(rng.uniform(0, 2000, int(2000 * rate)))
        pd.DataFrame({"time": times}).to_csv(tmp_path / f"{name}.csv", index=False)
    paths = [tmp_path / f"{name}.csv" for name in rates]
    fitted = hawkesdl.fit(paths, learner=learner, method="likelihood")
    assert "source" in fitted.model.type_covariates
    options = {"horizon": 100, "paths": 100, "overrides": {"evaluation.figures": False}}
    expected = hawkesdl.forecast(fitted, **options).table.set_index("window")["expected"] / 100
    assert expected.to_dict() == pytest.approx(rates, rel=0.25)
    for path, rate in zip(paths, rates.values(), strict=True):
        assert hawkesdl.forecast(fitted, path, **options).table["expected"][0] == pytest.approx(100 * rate, rel=0.25)
        assert fitted.predict(path)["rate_0"].mean() == pytest.approx(rate, rel=0.25)
    assert (hawkesdl.simulate(fit=fitted, windows=12).frame.groupby("window")["source"].nunique() == 1).all()
    named = pd.read_csv(paths[0]).assign(source="slow")
    assert hawkesdl.rates(fitted, named, at=[1000]).equals(hawkesdl.rates(fitted, paths[0], at=[1000]))
    assert hawkesdl.fit(paths[0], start=fitted).metrics["events"] == pytest.approx(320, abs=2)
    assert "usual level" not in capsys.readouterr().err


def test_tomorrows_file_is_scored_beside_the_last_sign_and_other_settings_are_named(files, capsys):
    fitted, tomorrow = hawkesdl.fit(hawkesdl.ingest(files[:4]), holdout=0, **FEW), hawkesdl.ingest(files[4:])
    metrics, frame = hawkesdl.evaluate(fitted, tomorrow).metrics, tomorrow.frame
    assert metrics["repeat_accuracy"] == (frame["last_sign"] == 2 * frame["type"] - 1).mean()
    assert metrics["separated"]["events"] == 200 - (frame["time"].diff() < 0.0011).sum()
    assert fitted.predict(frame.drop(columns="time_of_day")).equals(fitted.predict(tomorrow))
    assert "differently" not in capsys.readouterr().err
    merged = hawkesdl.evaluate(fitted, hawkesdl.ingest(files[4:], overrides=["ingest.merge_tolerance=0.01"]))
    assert merged.metrics["other_settings"] == ["ingest.merge_tolerance is 0.01, not 0"]
    assert "ingest.merge_tolerance is 0.01" in capsys.readouterr().err
    likeness.check_alike(tomorrow.facts, tomorrow.facts | {"settings": {"formulas": {"push": "2 * spread"}}})
    assert "ingest.formulas.push is unset" in capsys.readouterr().err
    with pytest.raises(DataError, match=r"ingest\.mark is price_change"):
        fitted.predict(hawkesdl.ingest(files[4:], overrides=["ingest.mark=price_change"]))


def test_pooled_sources_keep_their_own_shares_and_are_each_scored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sources = {"calm": table(0.2, "2024-05-06", 1), "keen": table(0.9, "2024-05-06 03:00", 2)}
    for name, events in sources.items():
        events.to_parquet(f"{name}.parquet")
    assert run(["fit", "--data", "calm.parquet", "--data", "keen.parquet", "--learner", "linear", "--out", "fit"]) == 0
    fitted = hawkesdl.load("fit")
    scores = hawkesdl.evaluate(fitted).metrics["by_source"]
    assert sum(score["events"] for score in scores.values()) == 800 == 4000 - fitted.metrics["events"]
    for name, share in (("calm", 0.2), ("keen", 0.9)):
        later = sources[name]["type"][-scores[name]["events"] :]
        assert scores[name]["log_loss"] == pytest.approx(-np.log(np.where(later, share, 1 - share)).mean(), abs=0.01)
        assert fitted.predict(f"{name}.parquet")["p_1"].mean() == pytest.approx(share, abs=0.03)
    cuts = [sources[name]["time"].iloc[[-score["events"] - 1, -score["events"]]] for name, score in scores.items()]
    assert max(cut.iloc[0] for cut in cuts) < min(cut.iloc[1] for cut in cuts)
    assert hawkesdl.evaluate(fitted, "keen.parquet").metrics["events"] == scores["keen"]["events"]
    assert hawkesdl.fit(config="fit/config.yaml").metrics["events"] == 3200


def test_ingests_of_one_symbol_are_one_source_and_no_day_counts_twice(files):
    earlier, later = hawkesdl.ingest(files[:4]), hawkesdl.ingest(files[4:])
    fitted = hawkesdl.fit([later, earlier], **FEW)
    assert set(fitted.holdout.events.frame["window"]) == {"MADEUP/2017-01-04, held out"}
    assert len(fitted.holdout) == 120
    with pytest.raises(DataError, match="count twice"):
        hawkesdl.fit([earlier, earlier], **FEW)


def test_the_tuned_booster_learns_an_interaction_and_nothing_from_noise():
    pytest.importorskip("lightgbm")
    rng = np.random.default_rng(0)
    inputs, luck = rng.normal(size=(3000, 2)), rng.random(3000)
    for chance, least in ((np.where(inputs.prod(axis=1) > 0, 0.9, 0.1), 0.325), (0.5, np.log(2))):
        labels = (luck < chance).astype(int)
        fitted = TunedBooster().fit(inputs[:2000], labels[:2000]).predict_proba(inputs[2000:])
        assert -np.log(fitted[np.arange(1000), labels[2000:]]).mean() == pytest.approx(least, abs=0.05)


def test_a_pooled_fit_goes_on_with_longer_tables_or_with_one_of_them():
    sources = {"calm": table(0.2, "2024-05-06", 1), "keen": table(0.9, "2024-05-06", 2)}
    yesterday = hawkesdl.fit({name: events[:1700] for name, events in sources.items()}, holdout=0)
    today = hawkesdl.fit(sources, start=yesterday, holdout=0.2)
    assert today.metrics["events"] == 3400
    assert hawkesdl.evaluate(today).metrics["by_source"].keys() == sources.keys()
    assert len(today.holdout) == 600
    assert not yesterday.trained_on(today.holdout.events.frame).any()
    assert hawkesdl.fit(sources["keen"], start=yesterday).metrics["events"] == 2000


def test_sources_in_different_zones_are_cut_at_one_instant(made_up, tmp_path):
    (tmp_path / "utc").mkdir()
    flow = made_up.day_of_flow(400, seed=1)
    in_new_york = hawkesdl.ingest(made_up.write_day(flow, tmp_path, "2017-01-02", "lobster"))
    later = flow.assign(time=flow["time"] + 5 * 3600_000)
    in_utc = hawkesdl.ingest(made_up.write_day(later, tmp_path / "utc", "2017-01-02", "tardis"))
    assert calendar_seconds(in_new_york) == pytest.approx(calendar_seconds(in_utc), abs=1e-3, rel=0)
    assert likeness.differences(in_utc.facts, in_new_york.facts)[-1] == "ingest.time_zone is UTC, not America/New_York"


def test_pooling_keeps_all_that_was_observed():
    def customers(seed):
        rng = np.random.default_rng(seed)
        seconds = rng.integers(0, 10**6, 600)
        return pd.DataFrame({"time": pd.to_datetime(1.7e9 + seconds, unit="s"), "window": np.arange(600) % 30})

    settings = {"table.shared_calendar": True, "table.window_end": "last_event"}
    sources = {name: hawkesdl.read_events(customers(seed), overrides=settings) for seed, name in enumerate("ab")}
    observed = sources["a"].observed
    assert observed.shared_calendar and observed.stopped_by_events
    fitted = hawkesdl.fit(sources, learner="hawkes")
    assert fitted.origin["observed"] == observed.model_dump()
    assert fitted.metrics["events"] + hawkesdl.evaluate(fitted).metrics["events"] == 1200
    assert fitted.metrics["held_out_events"] == pytest.approx(240, abs=2)
    trials = hawkesdl.read_events(customers(2), overrides=settings | {"table.shared_calendar": False})
    with pytest.raises(DataError, match="shared_calendar=true or false"):
        hawkesdl.fit([sources["a"], trials], learner="hawkes")


def test_no_source_is_trained_on_the_future_of_another(capsys):
    def cuts(*times, holdout=0.2, shared=None):
        datasets = [hawkesdl.read_events(pd.DataFrame({"time": each})) for each in times]
        return _cuts(list("abc")[: len(times)], datasets, holdout, shared)

    hours, numbers = pd.date_range("2024-05-06", periods=150, freq="h"), np.arange(150.0)
    assert cuts(hours[:100], hours[50:]) == cuts(numbers[:100], numbers[50:], shared=True) == [100, 60]
    assert cuts(numbers[:100], numbers[10:110]) == [85, 75]
    assert cuts(hours.tz_localize("UTC"), hours.tz_localize("Asia/Tokyo"), holdout=date(2024, 5, 8)) == [39, 48]
    assert "own last" not in capsys.readouterr().err
    assert cuts(numbers[:100], numbers[50:]) == [80, 80]
    assert "own last" in capsys.readouterr().err
    assert cuts(hours[:100], hours[50:], numbers) == [100, 60, 120]
    assert "own last" in capsys.readouterr().err


def test_a_source_that_ends_before_the_cut_is_only_trained_on(capsys):
    sources = {"old": table(0.2, "2024-05-06", 1, 100), "new": table(0.9, "2025-01-01", 2, 100)}
    fitted = hawkesdl.fit(sources, learner="linear")
    assert fitted.holdout.events.frame["source"].tolist() == ["new"] * 40
    assert "0% of old, 40% of new" in capsys.readouterr().err
