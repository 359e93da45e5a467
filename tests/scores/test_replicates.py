import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hawkesdl.scores.replicates import cell_means, slopes, theoretical_slope

HORIZONS = 1000 * 2 ** np.arange(6)


def study(random, replicates):
    """Errors that fall as T^(-2/3) on average, each replicate at a slope of its own."""
    tilts = random.normal(0, 0.05, (replicates, 1)) * np.log(HORIZONS / np.exp(np.log(HORIZONS).mean()))
    errors = HORIZONS ** (-2 / 3) * (1 + tilts) * random.lognormal(0, 0.03, tilts.shape)
    index = pd.MultiIndex.from_product([range(replicates), HORIZONS], names=["replicate", "horizon"])
    return pd.DataFrame({"risk": errors.ravel()}, index).reset_index()


def test_one_replicate_gives_the_least_squares_interval():
    results = study(np.random.default_rng(0), 1)
    line = slopes(results, "horizon", [], ["risk"]).iloc[0]
    reference = stats.linregress(np.log(HORIZONS), np.log(results["risk"]))
    assert line["slope"] == pytest.approx(reference.slope)
    assert line["high"] - line["slope"] == pytest.approx(reference.stderr * stats.t.ppf(0.975, 4))


def test_the_interval_covers_the_true_slope_where_pooled_least_squares_does_not():
    random, covered, pooled = np.random.default_rng(1), [], []
    for _ in range(200):
        results = study(random, 8).iloc[:-2]  # the last replicate is unfinished
        line = slopes(results, "horizon", [], ["risk"]).iloc[0]
        covered.append(line["low"] < -2 / 3 < line["high"])
        naive = stats.linregress(np.log(results["horizon"]), np.log(results["risk"]))
        pooled.append(abs(naive.slope + 2 / 3) < 2 * naive.stderr)
    low, high = np.array(stats.binom.interval(0.999, 200, 0.95)) / 200
    assert np.mean(pooled) < low <= np.mean(covered) <= high


def test_cells_without_a_fit_are_counted():
    cells = pd.DataFrame({"width": [4, 8], "cell": ["a", "b"]})
    summary = cell_means(cells, pd.DataFrame({"cell": "b", "risk": [1.0, 3.0]}), ["risk"])
    assert summary["replicates"].tolist() == [0, 2]
    assert summary.loc[1, ["risk", "risk_standard_error"]].tolist() == [2, 1]


def test_the_roughest_layer_sets_the_theoretical_rate():
    assert theoretical_slope([2], [2]) == pytest.approx(-2 / 3)
    assert theoretical_slope([2, 0.5], [3, 1]) == pytest.approx(-2 / 5)  # the outer function halves the inner's beta
    assert theoretical_slope([0.5, 2], [1, 3]) == pytest.approx(-1 / 2)
