from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hawkesdl.learners.network.recipe import RECIPE
from hawkesdl.learners.training import ramps, scaling
from hawkesdl.learners.training.bins import dispersion, merge
from hawkesdl.models.contrast import RATIO
from hawkesdl.models.rows import FOLDS, Rows, folds_at

find_ramps = partial(ramps.find_ramps, recipe=RECIPE.ramps)
learn_scaling = partial(scaling.learn_scaling, recipe=RECIPE.scaling)


def events(count, log_odds, inputs=2, echo=1, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((inputs, count // echo)).astype(np.float32)
    return x.repeat(echo, 1), (rng.logistic(size=count // echo) < log_odds(x)).astype(int).repeat(echo)


def rows_of(x, labels):
    counts = np.array([1 - labels, labels], np.float32)
    return Rows(RATIO, x, counts, None, folds_at(np.arange(len(labels)) / len(labels)))


@given(st.integers(1, 500), st.integers(1, 4), st.floats(0.01, 3))
def test_merging_keeps_each_folds_counts_and_the_mean_input(count, inputs, width):
    rows = rows_of(*events(count, lambda x: x[0], inputs))
    merged = merge(rows, width)
    for fold in range(FOLDS):
        assert (merged.counts[:, merged.fold == fold].sum(1) == rows.counts[:, rows.fold == fold].sum(1)).all()
    np.testing.assert_allclose(merged.inputs @ merged.counts.sum(0), rows.inputs.sum(1), atol=1e-3)


def test_dispersion_counts_echoes_and_not_signal():
    def measured(echo):
        rows = merge(rows_of(*events(60_000, lambda x: 2 * np.sin(2 * x[0]), echo=echo)), 0.2)
        return dispersion(rows, 0.2, np.random.default_rng(0), RECIPE.bins, RECIPE.binned.dispersion)

    assert measured(1) == 1
    assert 6 < measured(10) < 16


def test_a_jump_is_found_to_within_a_few_events_even_without_a_marginal_effect():
    x, labels = events(30_000, lambda x: np.sign(x[0] - 0.37) * np.sign(x[1]))
    ramp = next(ramp for ramp in find_ramps(x, labels) if ramp.input == 0)
    assert ramp.center == pytest.approx(0.37, abs=0.004)
    assert ramp.width < 0.001


def test_a_point_mass_with_its_own_law_gets_an_input():
    x, labels = events(5000, lambda x: x[0])
    x[0, ::10], labels[::10] = 0.25, 0
    assert any(ramp.peak and ramp.center == 0.25 for ramp in find_ramps(x, labels))


@pytest.mark.parametrize("echo", [1, 10])
def test_smooth_laws_and_echoes_give_no_ramps(echo):
    assert find_ramps(*events(30_000, lambda x: np.sin(x[0]) + x[1] * x[2], 4, echo)) == ()


@given(st.lists(st.floats(-1e100, 1e100, allow_subnormal=False), min_size=1, max_size=60))
def test_scaling_is_bounded_and_keeps_the_order(values):
    column = pd.Series(sorted(values), name="x")
    probes = pd.concat([pd.Series([-1e101]), column, pd.Series([1e101])], ignore_index=True)
    encoded = learn_scaling(column).encode(probes)
    assert (np.abs(encoded) < 20).all()
    assert (np.diff(encoded) >= -1e-6).all()


def test_one_wild_value_does_not_squash_the_rest():
    column = pd.Series([*np.random.default_rng(0).standard_normal(5000), 1e12], name="x")
    assert 0.9 < learn_scaling(column).encode(column)[0, :-1].std() < 1.1


def test_a_missing_value_is_an_input_if_training_had_one_and_else_typical(caplog):
    holed = pd.Series([1.0, np.nan, 3.0], name="depth")
    assert learn_scaling(holed).encode(holed)[1].tolist() == [0, 1, 0]
    assert learn_scaling(holed.dropna()).encode(holed)[0, 1] == 0
    assert "'depth' is missing in 1 " in caplog.text


def test_an_unknown_category_is_the_average_one_and_is_named(caplog):
    column = pd.Series(["a", "a", "b", None], name="venue")
    scaling = learn_scaling(column)
    np.testing.assert_allclose(scaling.encode(pd.Series(["z"]))[:, 0], scaling.encode(column).mean(1), atol=1e-7)
    assert "'venue' holds 'z'" in caplog.text
