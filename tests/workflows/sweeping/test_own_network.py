import subprocess
import sys
from pathlib import Path

import pytest

import hawkesdl
from hawkesdl.learners.own_network import network_hash

SCRIPT = """
import hawkesdl
from torch import nn

print("the script runs")

class Line(nn.Linear):
    pass

settings = {"simulation.horizon": 20, "evaluation.grid": 3, "evaluation.figures": False, "model.method": "one-step"}
hawkesdl.sweep("paper", grid={"model.learner": ["linear", Line]}, overrides=settings, jobs=1, out="sweep")
"""


@pytest.mark.slow
def test_a_class_of_a_script_without_a_main_guard_reaches_the_workers():
    Path("script.py").write_text(SCRIPT)
    ended = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (0, "the script runs\n")
    assert "Warning" not in ended.stderr
    saved = hawkesdl.load("sweep")
    assert saved.failures["error"].tolist() == []
    assert saved.results["model.learner"].tolist() == ["linear", "python:Line"]


NETWORK = """
from torch import nn

RATE = 0.1

def capped(x):
    return x.clamp(max=50)

class Net(nn.Linear):
    def __init__(self, inputs, outputs, noise=0.2):
        super().__init__(inputs, outputs, bias=inputs < 9)
        self.noise = noise

    def forward(self, x):
        return capped(super().forward(nn.functional.dropout(x, RATE + self.noise, self.training)))
"""


@pytest.mark.parametrize("edit", [("0.1", "0.3"), ("0.2", "0.3"), ("50", "60"), ("< 9", "< 8"), ("RATE +", "RATE *")])
def test_an_edit_that_the_first_outputs_do_not_show_changes_the_hash(edit):
    def hashed(code):
        exec(code, names := {"__name__": "mine"})
        return network_hash(names["Net"])

    assert hashed(NETWORK) == hashed("noise = 7  # unused" + NETWORK) != hashed(NETWORK.replace(*edit))
