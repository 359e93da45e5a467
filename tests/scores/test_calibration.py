import numpy as np
import pandas as pd
import pytest

from hawkesdl.events.classes import Classes
from hawkesdl.markets.domain import OrdersDomain
from hawkesdl.scores.calibration import breakdown_table, calibration_error, calibration_table
from hawkesdl.scores.probabilities import Probabilities


def test_calibration_error_matches_a_slow_reference(truth, wrong):
    rows = truth.sample(1000).frame
    probabilities, gaps = Probabilities.of(wrong, rows), []
    for (label, mark), column in zip(wrong.classes.pairs, probabilities.values.T, strict=True):
        occurred = ((rows["type"] == label) & (rows["mark"] == mark)).to_numpy()
        for tenth in np.split(np.argsort(column), 10):
            gaps.append(abs(occurred[tenth].mean() - column[tenth].mean()))
    assert calibration_error(calibration_table(probabilities, rows)) == pytest.approx(np.mean(gaps))


def test_the_truth_is_calibrated_and_a_wrong_model_is_not(truth, wrong):
    rows = truth.sample(20_000).frame
    for source in truth, wrong:
        table = calibration_table(Probabilities.of(source, rows), rows)
        largest = ((table["empirical"] - table["fitted"]) / table["standard_error"]).abs().max()
        assert (largest < 4) == (source is truth)  # 60 bins: a false alarm once in 250


def orders(truth, spreads):
    source = truth.but(classes=Classes((0, 1), ((0, 1), (0, 1))))
    rows = source.sample(6000).frame
    random = np.random.default_rng(0)
    signs = np.sign(rows["b"]).where(rows.index > 0, 0)
    rows = rows.assign(imbalance=np.tanh(rows["a"]), last_sign=signs, spread=random.choice(spreads, len(rows)))
    return Probabilities.of(source, rows), rows


@pytest.mark.parametrize(
    ("spreads", "labels"),
    [
        ([1] * 50 + [2, 2, 3], ["1 tick", "2 ticks", "3 ticks"]),
        ([1, 2] + [3] * 50, ["1 tick", "2 ticks", "3 ticks"]),
        ([1, 1, 2], ["1 tick", "2 ticks"]),
        ([1], ["1 tick"]),
        ([1, 2, 2, 2, 5, 7, 7, 7, 20, 30], ["1 to 2 ticks", "5 to 7 ticks", "20 to 30 ticks"]),
    ],
)
def test_spreads_fall_into_at_most_three_groups(truth, spreads, labels):
    table = breakdown_table(*orders(truth, spreads), OrdersDomain({}).breakdowns()[0])
    assert table["spread"].unique().tolist() == labels


def test_order_flow_sets_the_mean_probability_against_the_same_orders(truth):
    probabilities, rows = orders(truth, [1, 2, 3])
    table = breakdown_table(probabilities, rows, OrdersDomain({}).breakdowns()[0])
    assert table["events"].sum() == 4 * (len(rows) - 1)
    found = table[
        (table["class"] == "Buy, queue remains") & (table["last_sign"] == -1) & (table["spread"] == "2 ticks")
    ]
    cell = rows.assign(fitted=probabilities.values[:, 2], empirical=(rows["type"] == 1) & (rows["mark"] == 0))
    cell = cell.query("last_sign == -1 and spread == 2")
    columns = ["imbalance", "fitted", "empirical"]
    expected = cell.groupby(pd.qcut(cell["imbalance"], len(found)))[columns].mean()
    np.testing.assert_allclose(found[columns], expected)
