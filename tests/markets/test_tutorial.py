"""The tutorial's commands on made-up LOBSTER files, and what it says of their results."""

import re
from pathlib import Path

import pandas as pd

import hawkesdl
from hawkesdl.cli.app import run

PAGE = (Path(__file__).parents[2] / "docs/tutorial-order-books.md").read_text(encoding="utf-8")
SMALL = ["--set=network.depth=1", "--set=network.width=8", "--set=network.ensemble=1"]
QUICKER = {"compare": [*SMALL, "--set=compare.folds=1", "--set=compare.resamples=100"], "fit": SMALL}


def test_the_tutorial_runs(made_up, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    made_up.write_days(Path("data"), "lobster", 1, 600)
    for line in "".join(re.findall(r"```bash\n(.*?)```", PAGE, re.S)).splitlines():
        words = [name for word in line.split()[1:] for name in (map(str, Path().glob(word)) if "*" in word else [word])]
        assert run([*words, *QUICKER.get(words[0], [])]) == 0
    assert [name for name in re.findall(r"`(scores/\S+)`", PAGE) if not Path(name).exists()] == []
    covariates = hawkesdl.load("ranking").metrics["covariates"]["paper"]["type_covariates"]
    assert covariates == ["imbalance", "last_sign", "capped_spread"]

    model, plain = hawkesdl.load("model"), pd.DataFrame({"imbalance": 0.5, "last_sign": 1, "spread": [1, 3, 9]})
    narrow, capped, wide = model.predict(plain)["p_1_1"]
    assert narrow != capped == wide
    orders = pd.read_parquet("orders/events.parquet")[["time", "type", "mark", *plain]]
    assert hawkesdl.evaluate(model, orders).metrics["log_loss"] == hawkesdl.load("scores").metrics["log_loss"]
