import subprocess
import sys

import pandas as pd
import pytest

import hawkesdl
from hawkesdl.cores import limited_cores

PROGRAM = """
import numpy
from threadpoolctl import threadpool_info, threadpool_limits
from hawkesdl.cores import one_blas_thread

def threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

with one_blas_thread():
    pass
import scipy.linalg
with threadpool_limits(2, "blas"):
    with one_blas_thread():
        print(threads())
    print(threads())
"""


def test_a_library_that_is_imported_later_is_limited_too_and_then_let_go():
    printed = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["{1}", "{2}"]


@pytest.mark.parametrize("learner", ["hawkes", "recurrent"])
def test_fits_forecasts_and_simulations_are_the_same_on_any_number_of_cores(learner, brief_training, monkeypatch):
    monkeypatch.setattr("hawkesdl.workflows.forecasting.simulate_fit._GROUP_EVENTS", 100)
    events = hawkesdl.simulate("hawkes", horizon=100)

    def results(cores):
        with limited_cores(cores):
            fit = hawkesdl.fit(events, learner=learner, method="likelihood")
            forecast = hawkesdl.forecast(fit, horizon=0.5, paths=3000, overrides={"evaluation.figures": False})
            return fit.predict(events.frame), forecast.table, hawkesdl.simulate(fit=fit, horizon=5, windows=40).frame

    for alone, together in zip(results(1), results(3), strict=True):
        pd.testing.assert_frame_equal(alone, together, check_exact=True)
