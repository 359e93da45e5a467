"""A setting changes the fit, or is refused. The settings come from their classes, so a new one needs a value here."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from torch import nn

import hawkesdl
from hawkesdl.config.tree import load_config, setting_origins
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.learners.registry import LEARNERS
from hawkesdl.learners.training import workers
from hawkesdl.workflows.specifying.unread_settings import setting_defaults, unread_settings
from hawkesdl.workflows.sweeping.ledger import held_run
from hawkesdl.workflows.sweeping.study import plan_study


def own_network(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 4), nn.Tanh(), nn.Linear(4, outputs))


EVERY_LEARNER = {name: name for name in ("auto", *LEARNERS)}
EVERY_LEARNER |= {"own network": own_network, "own encoder": hawkesdl.Recurrent(nn.GRU)}
DELAYS = {"x": [4]}
OTHER_VALUES = {
    "model.method": "likelihood",
    "model.learner": "linear",
    "model.level": "constant",
    "model.type_covariates": ["x"],
    "model.mark_covariates": ["x"],
    "model.ignored_columns": ["y"],
    "model.outcomes": ["outcome_load"],
    "model.amounts": ["outcome_load"],
    "model.place": ["outcome_load", "outcome_y"],
    "model.outcome_covariates": ["y"],
    "model.known_after": {"outcome_load": 30},
    "model.delays": DELAYS,
    "model.delay_step": 3,
    "model.baseline": "constant",
    "model.period": 40,
    "model.decay": 0.3,
    "model.pairs": [[0, 1]],
    "network.depth": 2,
    "network.width": 5,
    "network.activation": "gelu",
    "network.ensemble": 2,
    "network.marks.depth": 1,
    "network.marks.width": 3,
    "network.marks.activation": "gelu",
    "network.linear_last": False,
    "network.max_weight": 0.2,
    "network.max_nonzero": 20,
    "network.max_output": 0.5,
    "history.enabled": False,
    "history.scales": [3],
    "history.by": "type",
    "history.gap": False,
    "history.recent": 1,
    "history.weights": {"outcome_load": "value"},
    "training.holdout": 0.3,
    "training.device": "cuda",
    "training.merge": False,
    "training.threads": 3,
    "training.plan": "shaped",
    "training.learning_rate": 0.003,
    "training.batch_size": 32,
    "training.patience": 2,
}
PAIRS = [(learner, key) for learner in EVERY_LEARNER for key in setting_defaults()]


def record():
    """Bursts of one type, with a rate that follows a cycle, and types and marks that bend along two states."""
    rng = np.random.default_rng(0)
    states = pd.DataFrame({"time": np.arange(0.0, 400, 2), "x": rng.normal(size=200), "y": rng.normal(size=200)})
    opens = rng.uniform(0, 390, 600)
    opens = opens[rng.random(600) < 0.5 + 0.45 * np.sin(opens * 2 * np.pi / 25)]
    times = np.sort(np.append(opens, opens + rng.exponential(0.1, len(opens))))
    x, y = states[["x", "y"]].to_numpy()[(times // 2).astype(int)].T
    types, marks = (1 * (rng.logistic(size=len(times)) < 3 * np.abs(state) - 2) for state in (x, x + y))
    events = pd.DataFrame({"time": times, "type": types, "mark": marks, "outcome_load": rng.uniform(1, 2, len(times))})
    return events.assign(outcome_y=rng.normal(size=len(times))), states


EVENTS, STATES = record()
WITH_STATES = hawkesdl.read_events(EVENTS, states=STATES)


def setting_for(learner, key):
    """Other settings, under which this one has the best chance to be read."""
    settings = {"model.learner": EVERY_LEARNER[learner]}
    if key.startswith(("model.baseline", "model.period", "model.level")) and learner != "hawkes":
        settings["model.method"] = "likelihood"
    if key == "model.period":
        settings["model.baseline"] = "periodic"
    if key == "model.delay_step":
        settings["model.delays"] = DELAYS
    if key == "model.known_after":
        settings["model.amounts"] = ("outcome_load",)
    if key.startswith("history."):
        settings["history.enabled"] = True
    return settings


def changed(learner, key):
    others = {("hawkes", "model.method"): "mixed", ("linear", "model.learner"): "network"}
    return setting_for(learner, key) | {key: others.get((learner, key), OTHER_VALUES[key])}


def is_refused(learner, key):
    needs_recurrent = (learner, key) == ("auto", "model.outcomes")
    return not needs_recurrent and key in unread_settings(load_config(None, changed(learner, key)), {})


@cache
def usual_predictions(settings):
    return predictions(dict(settings))


def predictions(settings):
    return hawkesdl.fit(WITH_STATES, overrides=settings).predict(WITH_STATES)


@pytest.mark.parametrize("learner", EVERY_LEARNER)
def test_a_setting_that_is_not_read_is_refused_by_name(learner):
    refused = [key for key in setting_defaults() if is_refused(learner, key)]
    assert "model.decay" in refused or learner == "hawkes"
    for key in refused:
        with pytest.raises(ConfigError, match=f"{key} would change nothing"):
            hawkesdl.fit(WITH_STATES, overrides=changed(learner, key))


@pytest.mark.slow
@pytest.mark.parametrize(("learner", "key"), PAIRS)
def test_every_setting_changes_the_fit_or_is_refused(learner, key, monkeypatch):
    settings = changed(learner, key)
    if is_refused(learner, key):
        with pytest.raises(ConfigError, match=key):
            predictions(settings)
    elif key == "training.device":
        monkeypatch.setattr("torch.cuda.is_available", lambda: False)
        with pytest.raises(hawkesdl.HawkesError, match=r"(?i)cuda"):
            predictions(settings)
    elif key == "training.threads":  # a limit, which changes no result
        sizes, pool = set(), workers.ThreadPoolExecutor
        monkeypatch.setattr(workers, "ThreadPoolExecutor", lambda size, **rest: sizes.add(size) or pool(size, **rest))
        hawkesdl.fit(WITH_STATES, overrides=settings)
        assert sizes == (set() if learner == "hawkes" else {3})
    elif (learner, key) == ("hawkes", "model.ignored_columns"):  # it reads none, but must be told of a doubtful one
        trials = EVENTS.assign(trial=np.arange(len(EVENTS)) % 2)
        with pytest.raises(DataError, match="ignored_columns=trial"):
            hawkesdl.fit(trials, learner=learner)
        hawkesdl.fit(trials, learner=learner, overrides={key: ["trial"]})
    elif key == "model.delay_step":
        assert not predictions(settings).equals(predictions(setting_for(learner, key)))
    else:
        assert not predictions(settings).equals(usual_predictions(tuple(setting_for(learner, key).items())))


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"model.baseline": "periodic"}, "no baseline"),
        ({"model.method": "mixed", "model.baseline": "constant", "model.period": 5}, "is constant"),
        ({"model.method": "ratio", "model.mark_covariates": ["x"]}, "predicts no marks"),
        ({"model.method": "one-step", "network.marks.width": 4}, "no mark networks"),
        ({"training.plan": "blend", "training.merge": False}, "merges no events"),
        ({"history.enabled": False, "history.recent": 1}, "history.enabled is false"),
        ({"history.recent": 1, "model.type_covariates": ["x"], "model.mark_covariates": []}, "--history"),
        ({"model.outcomes": ["outcome_load"], "training.plan": "blend"}, "not by recurrent"),
        ({"model.learner": "recurrent", "model.outcomes": [], "history.weights.outcome_load": "log"}, "does not list"),
    ],
)
def test_a_setting_that_the_method_or_the_plan_does_not_read_is_refused(settings, reason):
    with pytest.raises(ConfigError, match=reason):
        hawkesdl.fit(WITH_STATES, overrides=settings)


def test_mark_networks_need_marks():
    with pytest.raises(ConfigError, match="no marks"):
        hawkesdl.fit(WITH_STATES.frame.drop(columns="mark"), overrides={"network.marks.width": 4})


def test_only_what_the_user_wrote_is_refused_and_a_saved_config_repeats_its_fit(tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text("extends: quick\nmodel: {learner: linear, method: ratio}")
    first = hawkesdl.fit(WITH_STATES, tmp_path / "mine.yaml", out=tmp_path / "fit")
    assert "left out: network.depth, network.width, network.ensemble." in capsys.readouterr().err
    (tmp_path / "copy.yaml").write_text((tmp_path / "fit/config.yaml").read_text())
    assert hawkesdl.fit(WITH_STATES, tmp_path / "copy.yaml").coefficients.equals(first.coefficients)
    (tmp_path / "mine.yaml").write_text("extends: quick\nmodel: {learner: linear}\nnetwork: {width: 32}")
    with pytest.raises(ConfigError, match=r"^network\.width would"):
        hawkesdl.fit(WITH_STATES, tmp_path / "mine.yaml")
    with pytest.raises(ConfigError, match=r"training\.patience would"):
        hawkesdl.fit(WITH_STATES, start=first, overrides={"training.patience": 5})


def test_cells_may_share_a_setting_that_some_read_but_none_varies_one_that_it_does_not():
    def widths(grid, origins=(), **network):
        study = plan_study(load_config({"network": network}), grid, WITH_STATES, None, dict(origins))
        return [cell.config.network.width for cell in study.cells]

    learners = {"model.learner": ["linear", "network", "recurrent"]}
    assert widths(learners, width=8) == [None, 8, 8]
    assert widths(learners, {"network.width": "packaged"}, width=8) == [None, 8, None]
    with pytest.raises(ConfigError, match=r"varies network\.width.*learner=linear"):
        widths(learners | {"network.width": [4, 8]})
    with pytest.raises(ConfigError, match=r"network\.width would change nothing"):
        widths({"model.learner": ["linear", "hawkes"]}, width=8)


def test_a_sweeps_saved_config_gives_each_cell_what_the_packaged_one_did(tmp_path):
    def widths(source):
        grid = {"model.learner": ["network", "recurrent"]}
        study = plan_study(load_config(source), grid, WITH_STATES, None, setting_origins(source))
        return study, [cell.config.network.width for cell in study.cells]

    study, first = widths("robustness")
    with held_run(study, study.identity(), "sweep", tmp_path / "sweep"):
        saved = tmp_path / "sweep" / "config.yaml"
    assert widths(saved)[1] == first == [64, None]
    saved.write_text(saved.read_text().replace("width: 64", "width: 16"))
    assert widths(saved)[1] == [16, 16]


def test_a_comparison_refuses_a_setting_that_none_of_its_models_reads():
    with pytest.raises(ConfigError, match=r"model\.decay would change nothing"):
        hawkesdl.compare(WITH_STATES, overrides={"model.decay": 2, "compare.intensities": False})
