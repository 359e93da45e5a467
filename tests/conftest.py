import importlib.util
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public samples, which the project may not redistribute."""
    folder = os.environ.get("HAWKESDL_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("HAWKESDL_TEST_DATA does not name a folder of real data")
    return Path(folder)


@pytest.fixture(scope="session")
def made_up():
    """The benchmarks' generator of order flow."""
    spec = importlib.util.spec_from_file_location("order_flow", Path(__file__).parents[1] / "benchmarks/order_flow.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
