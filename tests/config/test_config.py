from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hawkesdl.config.packaged import packaged_configs, summary_of
from hawkesdl.config.tree import Config, load_config, write_config
from hawkesdl.config.yaml_text import MAX_BYTES, format_yaml, parse_value, parse_yaml
from hawkesdl.errors import ConfigError


@pytest.fixture
def written(tmp_path):
    def write(text, name="config.yaml"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.mark.parametrize("name", packaged_configs())
def test_packaged_configs_are_valid_and_say_what_they_are(name):
    assert load_config(name) != Config()
    assert summary_of(packaged_configs()[name])


def test_numbers_are_read_as_people_type_them(written):
    config = load_config(written("simulation: {horizon: 32_000}\ningest: {merge_tolerance: 1e-3}\nseed: 1e3"))
    assert (config.simulation.horizon, config.ingest.merge_tolerance, config.seed) == (32000, 0.001, 1000)


@pytest.mark.parametrize(
    "text", ["007", "-01.5", "0x1F", "0o7", "09:05", "no", "true", "2024-01-02", "=", "-_", "1-2", "a??.csv"]
)
def test_a_label_that_looks_like_something_else_stays_as_typed(text):
    assert parse_value(text, "--set") == text
    assert parse_yaml(f"{text}: [{text}]", "text") == {text: [text]}


def test_text_stays_text_and_switches_still_switch(written):
    text = (
        "ingest: {hidden: yes, states: off, symbol: NO, venue: 007}\nmodel: {type_covariates: [no, 09:05, 2024-01-02]}"
    )
    config = load_config(written(text))
    assert config.model.type_covariates == ("no", "09:05", "2024-01-02")
    assert (config.ingest.hidden, config.ingest.states) == (True, False)
    assert (config.ingest.symbol, config.ingest.venue) == ("NO", "007")


def test_flags_win_over_set_which_wins_over_the_file(written):
    path = written("seed: 1\nnetwork: {depth: 1, ensemble: 1}\nsweep: {jobs: 1}")
    config = load_config(path, ["network.depth=2", "sweep.jobs=2"], jobs=3, seed=None)
    assert (config.seed, config.network.ensemble, config.network.depth, config.sweep.jobs) == (1, 1, 2, 3)


@pytest.mark.parametrize(
    ("assignment", "read", "expected"),
    [
        ("ingest.hours=09:05-17:25", lambda config: config.ingest.hours, "09:05-17:25"),
        ("ingest.hidden=true", lambda config: config.ingest.hidden, True),
        ("ingest.columns.trades.files=*trades*", lambda config: config.ingest.columns.trades.files, "*trades*"),
        ("model.type_covariates=a, b", lambda config: config.model.type_covariates, ("a", "b")),
        ("model.mark_covariates={0: [a], up: []}", lambda config: config.model.mark_covariates, {0: ("a",), "up": ()}),
        ("network.marks.depth=3", lambda config: config.network.marks.depth, 3),
        ("simulation.types.0.intensity=1 + x0**2", lambda config: config.simulation.types[0].intensity, "1 + x0**2"),
        ("simulation.covariates.y.mean=-1", lambda config: config.simulation.covariates["y"].mean, -1),
    ],
)
def test_set(assignment, read, expected):
    assert read(load_config(None, [assignment])) == expected
    assert read(load_config(load_config("paper"), [assignment])) == expected


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("network.dept=3", "no key 'network.dept'. Did you mean 'network.depth'?"),
        ("netwrk.depth=3", "Did you mean 'network.depth'?"),
        ("depth=3", "Did you mean 'network.depth'?"),
        ("simulation.covariates.y.maen=1", "Did you mean 'simulation.covariates.y.mean'?"),
        ("network.depth=deep", "network.depth is 'deep': it should be a valid integer"),
        ("training.holdout=1.5", "training.holdout is 1.5: it should be less than 1"),
        ("simulation.horizon=inf", "finite"),
        ("model.method=twostep", "Did you mean 'two-step'?"),
        ("network=3", "a section"),
        ("network.depth", "KEY=VALUE"),
    ],
)
def test_a_mistake_is_named(assignment, message):
    with pytest.raises(ConfigError) as raised:
        load_config(None, [assignment])
    assert message in str(raised.value)


BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("network:\n  depth: 1\n  depth: 2", "line 3: the key 'depth' is already on line 2"),
        ("a: {<<: {b: 1}, 0: x, '0': y}", "the key '0' is already"),
        ("a: {1: x, 1.0: y}", "the key '1.0' is already"),
        ("%YAML 1.7\n---\nseed: 1", "YAML"),
        ("{[a, [b]]: 1}", "YAML"),
        pytest.param(BOMB, "aliases", id="alias bomb"),
        ("a: &a [*a]", "aliases"),
        pytest.param("#" * (MAX_BYTES + 1), "limit", id="oversized"),
        pytest.param("[" * 600, "YAML", id="deep"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("network:\n\tdepth: 1", "line 2"),
        ("time,type\n1,2", "--data"),
        (b"\x80\x00PAR1", "UTF-8"),
        ("extends: config.yaml", "extends itself"),
    ],
)
def test_a_bad_file_is_refused(written, text, message):
    with pytest.raises(ConfigError, match=message):
        load_config(written(text))


def test_an_unknown_name_suggests_a_packaged_one():
    with pytest.raises(ConfigError, match="Did you mean 'paper'"):
        load_config("papr")


def test_paths_are_relative_to_the_file_that_names_them(written, tmp_path):
    written("data: events.csv\nnetwork: {depth: 2, width: 8}", "study/base.yaml")
    config = load_config(written("extends: study/base.yaml\nnetwork: {width: 16}\ntraining:\n"))
    assert (config.data, config.network.depth, config.network.width) == (tmp_path / "study/events.csv", 2, 16)
    assert load_config(None, ["data=events.csv"]).data == Path("events.csv")


def test_a_simulation_without_types_varies_the_example():
    assert load_config({"simulation": {"horizon": 5}}) == load_config("paper", {"simulation.horizon": 5})
    custom = load_config({"simulation": {"horizon": 5, "types": {"a": {"intensity": 1}}}})
    assert (list(custom.simulation.types), custom.simulation.covariates) == (["a"], {})


def test_a_written_config_reads_back_the_same(tmp_path):
    config = load_config(
        "paper",
        {
            "data": tmp_path / "a b",
            "history.scales": [1e-3],
            "table.origin": "2024-01-02",
            "model.type_covariates": ["no", "1e3"],
        },
    )
    write_config(config, tmp_path, *Config.model_fields)
    assert load_config(tmp_path / "config.yaml") == config


@given(
    st.text()
    | st.sampled_from(["no", "1e3", "1_0", "09:05", "null", "", "0x1F", "1.", "a\x85b"])
    | st.floats(-1e30, 1e30)
)
def test_values_survive_yaml(value):
    text = format_yaml({"key": value})
    assert parse_yaml(text, "text") == {"key": value}
