"""Errors by cluster, against what is known of them in closed form."""

import numpy as np
import pytest
from scipy import stats

from hawkesdl.models.clustered import clustered, t_intervals


def two_groups(values, treated):
    """The arguments for the regression of a value per cluster on a treatment, and the treatment's effect."""
    terms = np.column_stack([treated, np.ones(len(values))])
    weights = np.linalg.lstsq(terms, values, rcond=None)[0]
    scores = terms * (terms @ weights - values)[:, None]
    return (scores, terms.T @ terms, terms[:, :, None] * terms[:, None]), weights[0]


def test_two_equal_groups_get_students_test():
    values, treated = np.random.default_rng(0).normal(size=12), np.arange(12) < 6
    arguments, effect = two_groups(values, treated)
    found = clustered(*arguments, combinations=np.array([[1.0, 0]]))
    table = t_intervals(np.array([effect]), found.standard_errors, found.degrees_of_freedom)
    student = stats.ttest_ind(values[treated], values[~treated])
    assert found.degrees_of_freedom == pytest.approx([10])
    assert table["p_value"] == pytest.approx([student.pvalue])
    assert [*table["lower"], *table["upper"]] == pytest.approx(list(student.confidence_interval()))


def test_a_small_group_gets_welchs_error_and_few_degrees_of_freedom():
    values, treated = np.random.default_rng(0).normal(size=100), np.arange(100) < 3
    found = clustered(*two_groups(values, treated)[0])
    assert found.covariance[0, 0] == pytest.approx(stats.sem(values[treated]) ** 2 + stats.sem(values[~treated]) ** 2)
    assert found.degrees_of_freedom == pytest.approx([2.1, 96], abs=0.05)


def test_an_effect_that_one_cluster_decides_is_marked_and_keeps_the_models_variance():
    found = clustered(*two_groups(np.random.default_rng(0).normal(size=20), np.arange(20) < 1)[0])
    assert found.lone_share == pytest.approx([0.95, 0])
    assert found.standard_errors[0] > 1


def test_alike_clusters_need_no_parts():
    values = np.random.default_rng(0).normal(size=(8, 1))
    for parts in None, np.ones((8, 1, 1)):
        found = clustered(values - values.mean(), np.array([[8.0]]), parts)
        assert found.standard_errors == pytest.approx(stats.sem(values))
        assert found.degrees_of_freedom == pytest.approx([7])
