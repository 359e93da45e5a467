import pytest
from pydantic import ValidationError

from hawkesdl.errors import ConfigError
from hawkesdl.simulation.process import Process
from hawkesdl.simulation.settings import MarkovChain, SimulationSettings


@pytest.mark.parametrize("name", ["paper", "hawkes"])
def test_settings_survive_json(packaged, name):
    settings = SimulationSettings(**packaged(name))
    assert settings.rebuildable
    assert SimulationSettings.model_validate_json(settings.model_dump_json()) == settings


def test_a_saved_function_says_that_it_cannot_be_rebuilt(make):
    settings = make(intensity=lambda: 2).settings
    saved = SimulationSettings.model_validate_json(settings.model_dump_json())
    assert not settings.rebuildable
    assert not saved.rebuildable
    with pytest.raises(ConfigError, match="was a Python function"):
        Process(saved)


@pytest.mark.parametrize(
    ("states", "rates", "message"),
    [
        ([0, 1], [[0.9, 0.1], [0.2, 0.8]], "not probabilities"),
        ([0, 1], [[0, 1]], "2 rows of 2"),
        ([0, "a"], [[0, 1], [1, 0]], "all numbers or all text"),
        ([True, False], [[0, 1], [1, 0]], "in quotes"),
    ],
)
def test_bad_chains_are_refused(states, rates, message):
    with pytest.raises(ValidationError, match=message):
        MarkovChain(states=states, rates=rates)


@pytest.mark.parametrize(
    ("name", "rates", "message"),
    [("z", [[0, 1], [0, 0]], "never be reached"), ("time", [[0, 1], [1, 0]], "cannot name a covariate")],
)
def test_bad_covariates_are_refused(make, name, rates, message):
    with pytest.raises(ConfigError, match=message):
        make(intensity=1, covariates={name: {"kind": "markov-chain", "states": [0, 1], "rates": rates}})
