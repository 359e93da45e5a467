import csv
import gc
import importlib.util
import json
import os
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

# Tests run side by side, where threads that spin as they wait would starve the others.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_configure(config):
    """Each worker keeps to its share of the cores, or its threads and the others' would take turns on all of them.

    The slow tests have every core, as a user would.
    """
    worker = getattr(config, "workerinput", None)
    if worker and config.option.markexpr != "slow" and hasattr(os, "sched_setaffinity"):
        cores, count = sorted(os.sched_getaffinity(0)), worker["workercount"]
        os.sched_setaffinity(0, cores[int(worker["workerid"].removeprefix("gw")) % count :: count] or cores)
        threadpool_limits(len(os.sched_getaffinity(0)))  # NumPy has already counted the cores


def pytest_collection_finish():
    gc.freeze()  # the libraries' objects are never garbage, and to go through them again and again takes seconds
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public samples, which the project may not redistribute."""
    folder = os.environ.get("HAWKESDL_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("HAWKESDL_TEST_DATA does not name a folder of real data")
    return Path(folder)


def train_briefly():
    """Recurrent networks take a few steps only. It is for what must hold however well they have learned."""
    with patch("hawkesdl.learners.recurrent.recipe.DescentRecipe.updates_for", return_value=18):
        yield


brief_training = pytest.fixture(train_briefly, name="brief_training")
brief_training_in_module = pytest.fixture(train_briefly, name="brief_training_in_module", scope="module")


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


class Graph:
    """An exported fit, run as its user would run it: from the file alone."""

    def __init__(self, path):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options)
        self.metadata = self.session.get_modelmeta().custom_metadata_map
        self.inputs = {tensor.name: tensor for tensor in self.session.get_inputs()}

    def names(self, key):
        return next(csv.reader([self.metadata[key]]))

    def table(self, key, frame):
        levels, columns = json.loads(self.metadata["levels"]), frame[self.names(key)].copy()
        for name in levels.keys() & set(columns):
            codes = {level: code for code, level in enumerate(levels[name])}
            columns[name] = [codes.get(None if pd.isna(level) else str(level), len(codes)) for level in columns[name]]
        return columns.to_numpy(np.float32 if self.inputs[key].type == "tensor(float)" else float)

    def feed(self, frame):
        feed = {key: self.table(key, frame) for key in ("covariates", "outcomes") if key in self.inputs}
        if "classes" not in self.inputs:
            return feed
        names, labels = self.names("classes"), frame["type"].astype(str)
        labels = labels if labels.isin(names).all() else labels + "_" + frame["mark"].astype(str)
        feed["classes"] = np.array([names.index(label) for label in labels])
        if "state" not in self.inputs:
            return feed
        return feed | {"times": frame["time"].to_numpy(float), "state": np.zeros(self.inputs["state"].shape)}

    def run(self, feed):
        return self.session.run(None, feed)

    def gap(self, frame, predicted):
        """The largest difference from `predicted`, over the events of one window."""
        expected = predicted.filter(regex="^p_")
        assert self.names("probabilities") == list(expected)
        found = self.run(self.feed(frame))[0]
        assert found.shape == (len(frame) if self.inputs else 1, len(expected.columns))
        return np.abs(found - expected.to_numpy()).max()


@pytest.fixture
def exported(tmp_path_factory):
    return lambda fit, **options: Graph(fit.export(tmp_path_factory.mktemp("graph") / "fit.onnx", **options))
