"""Batches of bins, drawn by importance."""

from itertools import islice

import numpy as np
import pytest
import torch

from hawkesdl.learners.training.folds import Folds, RowTable
from hawkesdl.models.contrast import RATIO
from hawkesdl.models.rows import FOLDS, Rows


@pytest.fixture
def bins():
    """Full near the middle of the input and nearly empty in its tails, as the bins of a normal covariate are."""
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-4, 4, (1, 2000))
    counts = rng.poisson(300 * np.exp(-(inputs**2) / 2), (2, 2000)) + 1
    return Rows(
        RATIO, inputs.astype(np.float32), counts.astype(np.float32), None, rng.integers(FOLDS, size=2000, dtype="i1")
    )


def mean_squares(bins, by_importance):
    """Each batch's estimate of the mean square input of a training event, for two members."""
    folds = Folds(RowTable([bins], len(bins), torch.device("cpu"), FOLDS), range(2))
    batches = islice(folds.batches(100, torch.Generator().manual_seed(0), by_importance), 300)
    return np.array([(batch.counts * batch.inputs**2).sum((1, 2)).numpy() for batch in batches])


def test_batches_drawn_by_importance_are_unbiased_for_each_members_own_rows(bins):
    estimates = mean_squares(bins, by_importance=True)
    for member in range(2):
        trained = bins.fold != member
        exact = np.average(bins.inputs[0, trained] ** 2, weights=bins.counts.sum(0)[trained])
        assert abs(estimates[:, member].mean() - exact) < 4 * estimates[:, member].std() / len(estimates) ** 0.5


def test_they_have_far_less_noise_than_batches_drawn_evenly(bins):
    assert (
        mean_squares(bins, by_importance=True).std(0).max() < mean_squares(bins, by_importance=False).std(0).min() / 3
    )
