"""The manual lists every key and option, and its examples run. Run this file to rewrite the tables of keys."""

import re
import runpy
from itertools import groupby
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest
from pydantic import BaseModel
from typer.main import get_command

import hawkesdl
from hawkesdl.cli.app import app
from hawkesdl.experiments.config import Config, load_config
from hawkesdl.experiments.keys import keys_of
from hawkesdl.experiments.yaml_text import parse_yaml

ROOT = Path(__file__).parents[1]
COMMANDS = get_command(app).commands
FIRST_TABLE = "### Top level\n"


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.S)


def choices(annotation):
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for argument in get_args(annotation) for choice in choices(argument)]


def key_row(key, field):
    default = None if field.is_required() else field.get_default(call_default_factory=True)
    if isinstance(default, tuple):
        default = f"[{', '.join(map(str, default))}]"
    shown = "" if isinstance(default, BaseModel | None) else f"`{str(default).lower()}`"
    options = ", ".join(f"`{choice}`" for choice in choices(field.annotation))
    meaning = field.description + f" One of {options}." * bool(options)
    return f"| `{key}` | {'needed' if field.is_required() else shown} | {meaning} |\n"


def key_tables():
    keys = keys_of(Config)
    # A covariate's `kind` chooses among several sections, so no single one of them describes it.
    rows = {key: key_row(key, field) for key, field in keys.items()} | {
        "simulation.covariates.<name>.kind": "| `simulation.covariates.<name>.kind` | needed | `ornstein-uhlenbeck` "
        "(with `reversion`, `mean`, `volatility`) or `markov-chain` (with `states`, `rates`). |\n"
    }
    groups = groupby(sorted(rows, key=lambda key: "." in key), lambda key: key.partition(".")[0] * ("." in key))
    return "\n".join(
        (f"### `{section}`\n" if section else FIRST_TABLE)
        + "\n| Key | Default | Meaning |\n|---|---|---|\n"
        + "".join(rows[key] for key in members)
        for section, members in groups
    )


def test_every_config_key_is_listed():
    assert page("docs/config.md").endswith(key_tables()), "Run `python tests/test_manual.py` to update the page."


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_listed(name):
    section = page("docs/cli.md").partition(f"## `{name}`\n")[2].partition("\n## ")[0]
    options = {option for parameter in COMMANDS[name].params for option in parameter.opts if option.startswith("--")}
    assert options <= set(re.findall(r"--[a-z-]+", section))


def test_every_public_name_is_listed():
    assert [name for name in hawkesdl.__all__ if not re.search(rf"`{name}[`(]", page("docs/python.md"))] == []


def test_every_page_is_linked_from_the_readme():
    assert [path.name for path in ROOT.glob("docs/*.md") if f"(docs/{path.name})" not in page("README.md")] == []


def test_the_config_example_is_valid(tmp_path):
    (example,) = blocks("docs/config.md", "yaml")
    (tmp_path / "example.yaml").write_text(example)
    assert load_config(tmp_path / "example.yaml").seed == parse_yaml(example, "example")["seed"]


@pytest.mark.parametrize("name", ["README.md", "docs/python.md"])
def test_the_python_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "example.py").write_text("\n".join(blocks(name, "python")))
    names = runpy.run_path("example.py")
    assert isinstance(names["model"], hawkesdl.Fit)


if __name__ == "__main__":
    introduction = page("docs/config.md").partition(FIRST_TABLE)[0]
    (ROOT / "docs/config.md").write_text(introduction + key_tables(), encoding="utf-8")
