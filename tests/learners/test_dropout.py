import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, rel_entr
from sklearn.linear_model import LinearRegression, LogisticRegression

import hawkesdl
from hawkesdl.learners.training.dropout import redundancies, with_dropout
from hawkesdl.models.contrast import RATIO, Batch


def test_redundancy_is_what_a_regression_on_the_other_inputs_explains():
    x = np.random.default_rng(0).normal(size=(2000, 5))
    x[:, 1] += 2 * x[:, 0]
    x[:, 4] = 7
    others = [np.delete(x, column, 1) for column in range(4)]
    expected = [
        LinearRegression().fit(rest, column).score(rest, column) for rest, column in zip(others, x.T, strict=False)
    ]
    assert redundancies(torch.tensor(x)).tolist() == pytest.approx([*expected, 0], abs=0.005)


def test_each_input_is_hidden_with_its_own_chance_and_keeps_its_mean():
    batch = Batch(RATIO, torch.ones(2, 2, 20_000), torch.ones(2, 2, 20_000))
    inputs = next(with_dropout(iter([batch]), torch.tensor([0, 0.2]), torch.Generator().manual_seed(0))).inputs
    assert (inputs == 0).float().mean((0, 2)).tolist() == pytest.approx([0, 0.2], abs=0.01)
    assert inputs.mean((0, 2)).tolist() == pytest.approx([1, 1], abs=0.01)


@pytest.mark.slow
def test_a_signal_is_learned_from_few_events_among_its_near_copies():
    def draw(count, seed):
        rng = np.random.default_rng(seed)
        x = 0.85 * rng.normal(size=(count, 3)).repeat(10, 1) + 0.53 * rng.normal(size=(count, 30))
        chance = expit(1.5 * x[:, 0] - x[:, 13])
        labels = {"time": rng.exponential(size=count).cumsum(), "type": 1 * (rng.random(count) < chance)}
        return pd.DataFrame(x).add_prefix("x").assign(**labels), chance

    def costs(frame):
        default = hawkesdl.fit(frame, holdout=0).predict(later).to_numpy()
        regression = LogisticRegression(C=1e6).fit(frame.filter(like="x"), frame["type"])
        plain = regression.predict_proba(later.filter(like="x"))
        return [rel_entr(np.c_[1 - chance, chance], given).sum() for given in (default, plain)]

    later, chance = draw(20_000, 99)
    default, plain = np.sum([costs(draw(2000, seed)[0]) for seed in range(4)], axis=0)
    assert default < 0.65 * plain
