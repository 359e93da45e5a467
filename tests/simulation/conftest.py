from pathlib import Path

import pytest

from hawkesdl.config.yaml_text import parse_yaml
from hawkesdl.simulation.process import Process
from hawkesdl.simulation.settings import SimulationSettings


@pytest.fixture(scope="session")
def make():
    """A process from the keys of a `simulation` section. A lone `intensity` stands for one type."""

    def make(horizon=1000, intensity=None, **keys):
        if intensity is not None:
            keys["types"] = {0: {"intensity": intensity}}
        return Process(SimulationSettings(horizon=horizon, **keys))

    return make


@pytest.fixture(scope="session")
def packaged():
    folder = Path(__file__).parents[2] / "configs"
    return lambda name: parse_yaml((folder / f"{name}.yaml").read_bytes(), name)["simulation"]
