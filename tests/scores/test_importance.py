import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_expit

from hawkesdl.events.classes import Classes
from hawkesdl.scores.importance import importance_table, related_groups
from hawkesdl.scores.responses import response_table


class Logistic:
    classes, history = Classes((0, 1)), None
    type_covariates, mark_covariates = ("noise", "x", "twin", "sign"), ()

    def log_probabilities(self, states):
        logits = (states["x"] + states["twin"]).to_numpy()
        return log_expit(np.column_stack([-logits, logits]))


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 20_000))
    labels = (rng.random(len(x)) < expit(2 * x)).astype(int)
    return pd.DataFrame({"type": labels, "x": x, "twin": x, "noise": noise, "sign": np.where(noise > 0, "up", "down")})


def test_related_covariates_are_grouped_whatever_their_kind(rows):
    frame = rows.assign(constant=1.0, twin=-np.exp(rows["x"]))
    groups = related_groups(frame, ["x", "noise", "constant", "twin", "sign"])
    assert groups == [("x", "twin"), ("noise", "sign"), ("constant",)]


def test_importance_matches_its_integral(rows):
    table = importance_table(Logistic(), rows, np.random.default_rng(1))
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    # Shuffled, the label is a fair coin whatever the logit l, and the loss rises by E[l (expit(l) - 1/2)].
    expected = np.average(2 * nodes * (expit(2 * nodes) - 0.5), weights=weights)
    assert table["lead"].tolist() == ["x", "noise"]
    assert abs(table["rise"][0] - expected) < 4 * table["rise_standard_error"][0] < 0.05
    assert table["rise"][1] == 0


def test_related_covariates_follow_along_a_curve(rows):
    table = response_table(Logistic(), rows, [("x", "twin"), ("sign",)]).query("curve == 'type 1'")
    along_x = table[table["covariate"] == "x"]
    np.testing.assert_allclose(along_x["fitted"], expit(2 * along_x["value"]), atol=0.01)
    assert table.loc[table["covariate"] == "sign", "level"].tolist() == ["down", "up"]
