from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_expit

import hawkesdl
from hawkesdl.events.classes import Classes
from hawkesdl.events.split import HeldOut
from hawkesdl.scores.explanation.effects import effect_table
from hawkesdl.scores.explanation.importance import importance_table, related_groups
from hawkesdl.scores.explanation.sample import Sample


@dataclass
class Logistic:
    weights: dict[str, float]
    classes, history, mark_covariates = Classes((0, 1)), None, ()

    @property
    def type_covariates(self):
        return tuple(self.weights)

    def log_probabilities(self, states):
        logits = sum(weight * states[name].to_numpy() for name, weight in self.weights.items())
        return log_expit(np.column_stack([-logits, logits]))


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    x, noise, other = rng.normal(size=(3, 20_000))
    labels = (rng.random(len(x)) < expit(2 * x)).astype(int)
    columns = {"x": x, "twin": x, "noise": noise, "companion": x + other, "sign": np.where(noise > 0, "up", "down")}
    return pd.DataFrame({"time": np.arange(len(x)), "type": labels, **columns})


def sample_of(rows, **weights):
    events = HeldOut(hawkesdl.read_events(rows), np.arange(len(rows)))
    return Sample.of(Logistic(weights), [events], np.random.default_rng(1))


def test_related_covariates_are_grouped_whatever_their_kind(rows):
    frame = rows.assign(constant=1.0, twin=-np.exp(rows["x"]))
    groups = related_groups(frame, ["x", "noise", "constant", "twin", "sign"])
    assert groups == [("x", "twin"), ("noise", "sign"), ("constant",)]


def test_importance_is_the_mutual_information_and_twins_cover_for_each_other(rows):
    table = importance_table(sample_of(rows, noise=0, x=1, twin=1), np.random.default_rng(1)).set_index("covariate")
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    information = np.log(2) + 2 * np.average(expit(2 * nodes) * log_expit(2 * nodes), weights=weights)
    assert table.loc["x", "group_estimate"] == pytest.approx(information, abs=0.02)
    assert table.loc[["x", "twin"], "estimate"].max() < 0.005
    assert table.loc["noise", "estimate"] == pytest.approx(0, abs=1e-12)


def test_a_delayed_copy_counts_with_its_covariate(rows):
    table = importance_table(sample_of(rows, noise=0, x=2), np.random.default_rng(1), copies={"x": "noise"})
    assert table["covariate"].tolist() == ["noise"]
    assert table["estimate"].item() > 0.2


def test_the_correction_undoes_a_shrunk_and_a_misplaced_effect(rows):
    table = effect_table(sample_of(rows, x=0.5, companion=0.5))
    truths = table["covariate"].map({"x": 2, "companion": 0}) * (table["value"] - table["reference"])
    assert ((table["estimate"] - truths).abs() <= table["upper"] - table["lower"]).all()
    assert (table["upper"] - table["lower"]).max() < 0.6


def test_copies_have_no_effects_of_their_own(rows):
    table = effect_table(sample_of(rows, x=1, twin=1, noise=0)).query("value != reference")
    assert (table["estimate"].isna() == (table["covariate"] != "noise")).all()
