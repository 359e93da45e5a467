import subprocess
import sys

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
