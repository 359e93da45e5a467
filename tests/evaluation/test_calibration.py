import numpy as np
import pandas as pd
import pytest

from hawkesdl.evaluation.calibration import calibration_error, calibration_table
from hawkesdl.evaluation.forecast import Forecast
from hawkesdl.evaluation.order_flow import is_order_flow, order_flow_table
from hawkesdl.events.classes import Classes


def test_calibration_error_matches_a_slow_reference(truth, wrong):
    rows = truth.sample(1000).frame
    forecast, gaps = Forecast.of(wrong, rows), []
    for (label, mark), probabilities in zip(wrong.classes.pairs, forecast.probabilities.T, strict=True):
        occurred = ((rows["type"] == label) & (rows["mark"] == mark)).to_numpy()
        for tenth in np.split(np.argsort(probabilities), 10):
            gaps.append(abs(occurred[tenth].mean() - probabilities[tenth].mean()))
    assert calibration_error(calibration_table(forecast, rows)) == pytest.approx(np.mean(gaps))


def test_the_truth_is_calibrated_and_a_wrong_model_is_not(truth, wrong):
    rows = truth.sample(20_000).frame
    for source in truth, wrong:
        table = calibration_table(Forecast.of(source, rows), rows)
        largest = ((table["empirical"] - table["fitted"]) / table["standard_error"]).abs().max()
        assert (largest < 4) == (source is truth)  # 60 bins: a false alarm once in 250


def orders(truth, spreads):
    source = truth.but(classes=Classes((0, 1), ((0, 1), (0, 1))))
    rows = source.sample(6000).frame
    random = np.random.default_rng(0)
    signs = np.sign(rows["b"]).where(rows.index > 0, 0)
    rows = rows.assign(imbalance=np.tanh(rows["a"]), last_sign=signs, spread=random.choice(spreads, len(rows)))
    return Forecast.of(source, rows), rows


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
    table = order_flow_table(*orders(truth, spreads))
    assert table["spread"].unique().tolist() == labels


def test_order_flow_sets_the_mean_forecast_against_the_same_orders(truth):
    forecast, rows = orders(truth, [1, 2, 3])
    assert is_order_flow(forecast.classes, rows)
    assert not is_order_flow(truth.classes, rows)
    table = order_flow_table(forecast, rows)
    assert table["events"].sum() == 4 * (len(rows) - 1)
    found = table[
        (table["class"] == "Buy, price unchanged") & (table["last_sign"] == -1) & (table["spread"] == "2 ticks")
    ]
    cell = rows.assign(fitted=forecast.probabilities[:, 2], empirical=(rows["type"] == 1) & (rows["mark"] == 0))
    cell = cell.query("last_sign == -1 and spread == 2")
    columns = ["imbalance", "fitted", "empirical"]
    expected = cell.groupby(pd.qcut(cell["imbalance"], len(found)))[columns].mean()
    np.testing.assert_allclose(found[columns], expected)
