import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import hawkesdl
from hawkesdl.cli.app import run
from hawkesdl.errors import DataError, RunError
from hawkesdl.events.chunks import source
from hawkesdl.learners.registry import LEARNERS, Learner
from hawkesdl.models.references import ConstantRates, Frequencies
from hawkesdl.workflows.comparing import schedule
from hawkesdl.workflows.data.dataset import open_source
from hawkesdl.workflows.data.inputs import read_events
from hawkesdl.workflows.pools.interface import Reply

pytestmark = pytest.mark.usefixtures("brief_training_in_module")

SMALL = ["compare.folds=2", "compare.resamples=100", "network.ensemble=1", "network.depth=1", "network.width=8"]
RATIOS = ["compare.intensities=false", "compare.lightgbm=false"]


def orders(size=600):
    """The side follows the imbalance. A third of the orders come within a millisecond."""
    random = np.random.default_rng(0)
    imbalance = random.uniform(-1, 1, size)
    side = (imbalance + random.normal(0, 0.4, size) > 0).astype(int)
    columns = {
        "time": np.cumsum(random.random(size) * random.choice([0.001, 1, 1], size)),
        "type": side,
        "mark": random.integers(0, 2, size),
        "imbalance": imbalance,
        "last_sign": 2 * np.roll(side, 1) - 1,
        "spread": random.integers(1, 9, size),
    }
    return pd.DataFrame(columns)


def test_orders_are_ranked_with_the_papers_covariates_and_with_all(tmp_path, capsys):
    orders().to_csv(tmp_path / "orders.csv", index=False)
    words = ["compare", "--data", str(tmp_path / "orders.csv"), "--history", "--out", str(tmp_path / "run")]
    assert run([*words, *(f"--set={key}" for key in [*SMALL, "compare.folds=1", "domain=markets"])]) == 0
    board = pd.read_parquet(tmp_path / "run" / "leaderboard.parquet").set_index("model")
    fitted = {f"{name} ({kind})" for name in ("linear", "one-step", "two-step") for kind in ("paper", "all")}
    fitted |= {"recurrent", "mixture", "hawkes", "mixed network", "mixed recurrent"}
    assert set(board.index) - {"lightgbm (all)"} == {"frequencies", "markov", "poisson"} | fitted
    assert board["log_likelihood"].dropna().idxmin() == "poisson"
    assert board["log_loss"].is_monotonic_increasing
    assert board.loc["linear (paper)", "type_accuracy"] > 0.75
    assert not board.loc[["frequencies", "markov"], "in_confidence_set"].any()
    printed = capsys.readouterr().out
    assert f"{board.index[0]} *" in printed
    assert f"{board['separated_events'].iloc[0]} events that come over 1 ms" in printed
    assert max(len(line) for line in printed.splitlines() if str(tmp_path) not in line) <= 80
    assert (tmp_path / "run" / "leaderboard.png").exists()


def test_later_events_change_no_earlier_fold(brief_training):
    events = orders().drop(columns=["mark", "last_sign", "spread"])
    later = events.index >= 450
    altered = events.assign(
        type=events["type"].mask(later, 1 - events["type"]),
        imbalance=events["imbalance"].mask(later, 50 * events["imbalance"]),
        time=events["time"].mask(later, 1000 * events["time"]),
    )
    before, after = (
        hawkesdl.compare(data, history=True, overrides=SMALL).tables["folds"] for data in (events, altered)
    )
    assert {"linear (base)", "network (all)"} < set(before["model"])
    assert ((before["log_loss"] == after["log_loss"]) == (before["fold"] == 1)).all()


def test_a_run_that_is_read_in_chunks_gives_the_rows_of_its_events_in_memory(made_up, tmp_path, monkeypatch):
    files = made_up.write_days(tmp_path, "lobster", 6, 200)
    events = hawkesdl.ingest(files, overrides={"ingest.covariates": "basic"}, out=tmp_path / "run")
    names = {"type_covariates": ["imbalance"], "mark_covariates": ["spread"]}
    settings = [*SMALL, "compare.folds=1", *RATIOS]
    whole = hawkesdl.compare(events, overrides=settings, **names)
    monkeypatch.setattr(source, "CHUNK_VALUES", 64 * 200)
    assert len(open_source(events.run).parts()) > 4
    chunked = hawkesdl.compare(events.run, overrides=settings, **names)
    pd.testing.assert_frame_equal(chunked.leaderboard, whole.leaderboard)


def test_a_mistake_in_a_worker_is_raised_here(monkeypatch):
    class Wrong(LogisticRegression):
        def fit(self, inputs, labels):
            raise ZeroDivisionError

    class Failing:
        slots = capacity = 1

        def submit(self, task):
            self.task = task

        def collect(self):
            return [(self.task, reply)]

    monkeypatch.setattr(schedule, "open_pool", lambda *_: nullcontext(Failing()))
    compare = partial(hawkesdl.compare, orders(), models={"wrong": Wrong()}, overrides=[*SMALL, *RATIOS], jobs=2)
    reply = Reply(error="ZeroDivisionError: ")
    with pytest.raises(ZeroDivisionError):
        compare()
    reply = Reply(error="Its worker died.", died=True)
    with pytest.raises(RunError, match=r"cannot be fitted\. Its worker died"):
        compare()


class Frequent:
    """A learner's module, whose models are the class frequencies or constant rates."""

    @staticmethod
    def fit(events, specification):
        model = ConstantRates if specification.model.of_intensities else Frequencies
        return model.fit(events, specification.classes)


@pytest.mark.parametrize(
    ("traits", "rows"),
    [
        ({"reads": LEARNERS["linear"].reads}, {"new": "frequencies", "mixed new": "poisson"}),
        ({"reads": LEARNERS["linear"].reads, "methods": ("one-step",)}, {"new": "frequencies"}),
        ({"reads": (), "methods": ("likelihood",)}, {"new": "poisson"}),
        ({"reads": (), "methods": ("two-step",)}, {"new": "frequencies"}),
    ],
)
def test_a_registered_learner_is_ranked(monkeypatch, traits, rows):
    monkeypatch.setitem(sys.modules, "frequent", Frequent)
    for name in ("network", "recurrent", "linear", "hawkes"):  # for speed
        monkeypatch.setitem(LEARNERS, name, replace(LEARNERS[name], module="frequent"))
    events, settings = orders(300)[["time", "type", "mark", "imbalance"]], [*SMALL[:2], "compare.lightgbm=false"]
    before = hawkesdl.compare(events, overrides=settings, jobs=1).leaderboard.set_index("model")
    monkeypatch.setitem(LEARNERS, "new", Learner("frequent", **traits))
    after = hawkesdl.compare(events, overrides=settings, jobs=1).leaderboard.set_index("model")
    assert set(after.index) == {*before.index, *rows}
    for row, same_model in rows.items():
        assert after.loc[row, "log_loss"] == pytest.approx(before.loc[same_model, "log_loss"])


def test_inferred_sides_reach_the_results():
    events = replace(read_events(orders()[["time", "type"]]), facts={"sides_inferred": True})
    result = hawkesdl.compare(events, overrides=[*SMALL, "compare.intensities=false"])
    assert sorted(result.leaderboard["model"]) == ["frequencies", "markov"]
    assert result.metrics["sides_inferred"]
    assert result.leaderboard["sides_inferred"].all()
    assert any("inferred" in text.get_text() for text in result.figures()["leaderboard"].texts)


def test_one_class_has_no_ratios_to_compare():
    with pytest.raises(DataError, match="one class"):
        hawkesdl.compare(orders().drop(columns="mark").assign(type=0), overrides=["compare.intensities=false"])
