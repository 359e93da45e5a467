import importlib.util
import os
from pathlib import Path

import pytest
from hypothesis import settings

# Tests run side by side, where threads that spin as they wait would starve the others.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public samples, which the project may not redistribute."""
    folder = os.environ.get("HAWKESDL_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("HAWKESDL_TEST_DATA does not name a folder of real data")
    return Path(folder)


def benchmark_module(name):
    spec = importlib.util.spec_from_file_location(name, Path(__file__).parents[1] / f"benchmarks/{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def made_up():
    """The benchmarks' generator of order flow."""
    return benchmark_module("order_flow")


@pytest.fixture(scope="session")
def made_up_book():
    """The benchmarks' queue-reactive market."""
    return benchmark_module("queue_reactive")
