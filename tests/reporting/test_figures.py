import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

from hawkesdl.markets.domain import OrdersDomain
from hawkesdl.reporting.curves import curves_figure
from hawkesdl.reporting.description import waits_figure
from hawkesdl.reporting.frequencies import breakdown_figure, calibration_figure
from hawkesdl.reporting.intensities import rates_figure
from hawkesdl.reporting.style import save
from hawkesdl.scores.description import histogram_table

AWKWARD = ["<b>", "$x_1", r"$\nonsense{$", "_hidden"]


def curves(values):
    index = pd.MultiIndex.from_product([AWKWARD[1:3], AWKWARD, values], names=["panel", "curve", "value"])
    table = index.to_frame(index=False)
    heights = np.linspace(0, 1, len(table))
    columns = pd.factorize(table["panel"])[0]
    return table.assign(panel_column=columns, covariate="$a$", quantity="$b$", note="", fitted=heights, true=-heights)


def frequencies(classes):
    table = pd.DataFrame({"class": np.repeat(classes, 2), "events": 10, "standard_error": 0.1})
    return table.assign(fitted=np.linspace(0.1, 0.4, len(table)), empirical=np.linspace(0.2, 0.9, len(table)))


@pytest.mark.parametrize("values", [[0.0, 0.5, 1.0], AWKWARD[1:3]])
def test_labels_appear_as_typed_and_inside_the_figure(tmp_path, values):
    figure = curves_figure(curves(values), "$title$")
    save(figure, tmp_path, "curves")
    shown = [text for text in figure.findobj(Text) if text.get_text() in (*AWKWARD, "$a$", "$b$", "$title$")]
    assert {text.get_text() for text in shown} == {*AWKWARD, "$a$", "$b$", "$title$"}
    for text in shown:
        assert not text.get_parse_math()
        assert not text.get_visible() or figure.bbox.count_contains(text.get_window_extent().corners()) == 4
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "curves.pdf").read_bytes().startswith(b"%PDF")


def test_fitted_lines_are_solid_and_true_ones_dotted_in_the_same_colour():
    table = curves([0.0, 0.5, 1.0])
    fitted, true = curves_figure(table, "").axes[1].lines[:2]
    expected = table[(table["panel_column"] == 1) & (table["curve"] == "<b>")]
    np.testing.assert_array_equal([fitted.get_ydata(), true.get_ydata()], expected[["fitted", "true"]].T)
    assert (fitted.is_dashed(), true.is_dashed(), fitted.get_color()) == (False, True, true.get_color())


def test_calibration_shows_the_commonest_classes():
    figure = calibration_figure(frequencies([f"class {number}" for number in range(12)]), "")
    assert [text.get_text() for text in figure.subfigs[0].legends[0].texts] == [
        f"class {number}" for number in range(4, 12)
    ]


def test_order_flow_has_a_panel_for_each_class_and_last_sign():
    table = frequencies(["Sell", "Buy"]).assign(last_sign=[-1, 1, -1, 1], spread="1 tick", imbalance=0.0)
    panel = breakdown_figure(table, "", OrdersDomain({}).breakdowns()[0]).axes[1]
    assert panel.get_title() == "Buy\nafter a sell"
    assert [line.get_ydata()[0] for line in panel.lines] == table.loc[2, ["fitted", "empirical"]].tolist()


@pytest.mark.parametrize("decades", [1.5, 8])
def test_logarithmic_axes_are_labelled_with_plain_numbers(decades):
    values = np.logspace(-1, decades - 1, 12)
    rates = pd.DataFrame({"value": np.arange(12), "fitted": values, "observed": values, "events": 9, "seconds": 9})
    rates = rates.assign(curve="a", covariate="log10 s since an event", level="")
    waits = pd.DataFrame({"wait": values, "observed": 0.5, "poisson": 0.5})
    for axis in (rates_figure(rates, "").axes[0].yaxis, waits_figure(waits).axes[0].xaxis):
        assert axis.get_scale() == "log"
        assert [float(label.get_text()) for label in axis.get_ticklabels()] == pytest.approx(axis.get_ticklocs())
        assert np.sum((values[0] <= axis.get_ticklocs()) & (axis.get_ticklocs() <= values[-1])) >= 3
        assert not axis.get_minorticklabels()


@pytest.mark.parametrize("levels", [34, 47, 300])
def test_a_histogram_of_whole_numbers_has_no_false_peaks(levels):
    shares = histogram_table(pd.DataFrame({"x": np.arange(100 * levels) % levels}), ["x"])["share"].to_numpy()
    assert np.allclose(shares[:-1], shares[0]) and shares.sum() >= 0.99


def test_drawing_leaves_no_global_state():
    with matplotlib.rc_context({"font.size": 31}):
        assert curves_figure(curves([0.0, 1.0]), "").canvas.manager is None
        assert matplotlib.rcParams["font.size"] == 31
