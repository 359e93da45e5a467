import numpy as np
import pandas as pd
import pytest

from hawkesdl.reporting.convergence import convergence_figure
from hawkesdl.reporting.heatmaps import heatmap_figure
from hawkesdl.reporting.style import save


def test_heatmaps_share_a_scale_and_count_uneven_replicates(tmp_path):
    index = pd.MultiIndex.from_product([["$a_", "<b>"], [1, 2], [4, 8]], names=["model.method", "depth", "width"])
    columns = {"l2_error": [1, 2, 3, np.nan, 5, 6, 7, 8], "replicates": [2, 2, 1, 0, 2, 2, 2, 2]}
    summary = pd.DataFrame(columns, index).reset_index()
    figure = heatmap_figure(summary, "l2_error", ["depth", "width"], ["model.method"])
    save(figure, tmp_path, "heatmap")
    panels = figure.axes[:2]
    assert [panel.collections[0].get_clim() for panel in panels] == [(1, 8), (1, 8)]
    assert [text.get_text() for text in panels[0].texts] == ["1.0\nn=2", "2.0\nn=2", "3.0\nn=1"]


def test_the_theorem_is_drawn_beside_the_measured_slope():
    horizons = np.array([100.0, 400, 1600])
    summary = pd.DataFrame({"T": horizons, "expected_risk": horizons**-0.5, "replicates": 2})
    summary["expected_risk_standard_error"] = 0.001
    slopes = pd.DataFrame([{"metric": "expected_risk", "slope": -0.5, "low": -0.6, "high": -0.4, "intercept": 0}])
    *_, measured, theory = convergence_figure(summary, slopes, "T", [], ["expected_risk"], -0.8).axes[0].lines
    assert measured.get_label() == "slope -0.50 (-0.60 to -0.40)"
    assert np.polyfit(*np.log(theory.get_data()), 1)[0] == pytest.approx(-0.8)
