import subprocess
import sys
from pathlib import Path

import hawkesdl

SCRIPT = """
import hawkesdl
from torch import nn

print("the script runs")

class Line(nn.Linear):
    pass

settings = {"simulation.horizon": 20, "evaluation.grid": 3, "evaluation.figures": False, "model.method": "one-step"}
hawkesdl.sweep("paper", grid={"model.learner": ["linear", Line]}, overrides=settings, jobs=1, out="sweep")
"""


def test_a_class_of_a_script_without_a_main_guard_reaches_the_workers():
    Path("script.py").write_text(SCRIPT)
    ended = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (0, "the script runs\n")
    assert "Warning" not in ended.stderr
    saved = hawkesdl.load("sweep")
    assert saved.failures["error"].tolist() == []
    assert saved.results["model.learner"].tolist() == ["linear", "python:Line"]
