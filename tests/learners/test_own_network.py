import json
import re
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, rel_entr
from torch import nn

import hawkesdl
from hawkesdl.cli.app import run
from hawkesdl.errors import ConfigError, RunError

ONE = {"network.ensemble": 1}


def hidden_layer(inputs, outputs, activation=nn.Tanh, width=16):
    return nn.Sequential(nn.Linear(inputs, width), activation(), nn.Linear(width, outputs))


def events(log_odds, count=2000):
    rng = np.random.default_rng(0)
    x = rng.normal(size=count)
    return pd.DataFrame({"time": np.arange(count) * 1.0, "type": 1 * (rng.logistic(size=count) < log_odds(x)), "x": x})


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_manuals_example_is_short():
    text = (Path(__file__).parents[2] / "docs/own-network.md").read_text(encoding="utf-8")
    assert len(re.search(r"```python\n(.*?)```", text, re.S)[1].splitlines()) < 30


@pytest.mark.parametrize(("log_odds", "limit"), [(lambda x: 2 * np.sin(2 * x), 10), (np.zeros_like, 3)])
def test_it_learns_a_curve_and_invents_none(log_odds, limit):
    frame = events(log_odds, 6000)
    truth, fitted = expit(log_odds(frame["x"])), hawkesdl.fit(frame, learner=hidden_layer, holdout=0)
    assert 1000 * rel_entr(np.c_[1 - truth, truth], fitted.predict(frame).to_numpy()).sum(1).mean() < limit


def test_a_seed_fixes_dropout_and_batch_norm_and_leaves_torchs_generator_alone():
    def noisy(inputs, outputs):
        return nn.Sequential(nn.Linear(inputs, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.LazyLinear(outputs))

    frame, state = events(np.sin, 300), torch.get_rng_state()
    first, second, other = (hawkesdl.fit(frame, learner=noisy, seed=seed, overrides=ONE) for seed in (0, 0, 1))
    assert torch.equal(torch.get_rng_state(), state)
    assert first.predict(frame).equals(second.predict(frame))
    assert not first.predict(frame).equals(other.predict(frame))
    assert hawkesdl.load(first.save("fit").run, learner=noisy).predict(frame).equals(first.predict(frame))


class Centred(nn.Linear):
    def forward(self, x):
        return super().forward(x - x.mean(0))


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (Centred, "could read later events"),
        (lambda inputs, outputs: nn.Linear(inputs, outputs + 1), r"returns the shape \(32, 2\)"),
        (lambda inputs, outputs: nn.Identity(), "no parameters"),
        (lambda: nn.Identity(), "numbers of inputs and outputs"),
    ],
)
def test_an_unusable_network_is_refused(network, message):
    with pytest.raises(ConfigError, match=message):
        hawkesdl.fit(events(np.sin, 100), learner=network)


def test_a_run_opens_only_with_the_network_that_it_was_trained_with():
    hawkesdl.fit(events(np.sin, 300), learner=hidden_layer, overrides=ONE, out="fit")
    with pytest.raises(ConfigError, match="Pass it again"):
        hawkesdl.load("fit")
    for changed, message in [({"width": 8}, "other names or shapes"), ({"activation": nn.ReLU}, "other outputs")]:
        with pytest.raises(RunError, match=message):
            hawkesdl.load("fit", learner=partial(hidden_layer, **changed))


def test_an_installed_network_works_in_every_command(tmp_path, monkeypatch):
    Path("line-1.dist-info").mkdir()
    Path("line-1.dist-info/METADATA").write_text("Name: line\nVersion: 1\n")
    Path("line-1.dist-info/entry_points.txt").write_text("[hawkesdl.networks]\nline = torch.nn:Linear\n")
    monkeypatch.syspath_prepend(tmp_path)
    table = events(lambda x: 2 * x, 400)
    table.to_csv("events.csv", index=False)
    for command in [
        "fit --data events.csv --learner line --set network.ensemble=1 --out fit",
        "predict fit --data events.csv --out predicted.csv",
        "evaluate fit --set evaluation.figures=false --out scores",
        "report fit --out page",
        "compare --data events.csv --set compare.learners=[line] --set compare.folds=1 --set network.ensemble=1"
        " --set compare.intensities=false --set evaluation.figures=false --out ranking",
    ]:
        assert run(command.split()) == 0, command
    held_out = table[320:]
    true_loss = -np.log(expit(2 * held_out["x"] * (2 * held_out["type"] - 1))).mean()
    assert json.loads(Path("scores/metrics.json").read_text())["log_loss"] < (true_loss + np.log(2)) / 2
    assert "line" in Path("ranking/metrics.json").read_text()


def test_a_run_cannot_name_a_module_to_import():
    with pytest.raises(ConfigError, match="no learner"):
        hawkesdl.fit(events(np.sin, 100), learner="this:s")
    assert "this" not in sys.modules


@pytest.mark.parametrize(("fitted", "given"), [("linear", hidden_layer), ("linear", "hawkes"), (nn.Linear, "network")])
def test_a_fit_is_not_opened_by_another_kind_of_learner(fitted, given):
    hawkesdl.fit(events(np.sin, 100), learner=fitted, out="fit")
    with pytest.raises(ConfigError, match="was fitted by the learner"):
        hawkesdl.load("fit", learner=given)


@pytest.mark.parametrize(
    ("models", "message"),
    [([nn.Linear], "is a dictionary"), ({"mine": object()}, "predict_proba"), ({"m": nn.Linear}, "nothing to learn")],
)
def test_compare_refuses_a_model_that_it_cannot_rank(models, message):
    with pytest.raises(ConfigError, match=message):
        hawkesdl.compare(events(np.sin, 200).drop(columns="x"), models=models, overrides=["compare.intensities=false"])
