"""Exported graphs in ONNX Runtime. The learners' own tests also compare a graph with `predict`."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import torch

import hawkesdl
from hawkesdl.cli.app import run
from hawkesdl.learners.network.recipe import RECIPE
from hawkesdl.learners.network.stack import Architecture, Stack
from hawkesdl.learners.training.ramps import Ramp
from hawkesdl.learners.training.scaling import learn_scaling
from hawkesdl.models.baseline.factors import Baseline, Factor
from hawkesdl.models.joint import JointModel

SAVED = Path(__file__).parents[1] / "fixtures/format-2"
SIZE = 400


def table():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(SIZE) < 0.3, 7.3, rng.normal(7, 1, SIZE))
    frame = pd.DataFrame({"time": 1.7e9 + rng.exponential(size=SIZE).cumsum(), "x": x})
    soon = frame["time"].diff() < 0.7  # the past must matter, or a linear fit would give it no weight
    frame["type"] = np.where(rng.logistic(size=SIZE) < x - 8 + 2 * soon, "up", "down")
    frame["heavy"] = np.where(rng.random(SIZE) < 0.1, np.nan, rng.lognormal(0, 2, SIZE).round(1))
    frame['kind, "so-called"'] = rng.choice(["a", "b,c", None], SIZE)
    return frame.assign(outcome_size=rng.lognormal(size=SIZE))


FRAME = table()


def linear(frame=FRAME, **settings):
    return hawkesdl.fit(frame, learner="linear", method="ratio", holdout=0, **settings)


def streamed(fitted, frame):
    stream, rows = fitted.stream(), []
    for event in frame.to_dict("records"):
        rows.append(stream.predict(event["time"], event))
        stream.update(event["time"], event["type"], event.get("mark"))
    return rows


@pytest.fixture(scope="module")
def plain():
    return linear(history=False)


@pytest.fixture(scope="module")
def remembering():
    return linear(history=True, overrides={"history.weights": {"outcome_size": "log"}, "history.scales": [1, 10]})


def test_a_fit_without_a_past_has_one_input_and_one_output(plain, exported):
    graph = exported(plain)
    assert [
        (tensor.name, tensor.type, tensor.shape)
        for tensor in (*graph.session.get_inputs(), *graph.session.get_outputs())
    ] == [
        ("covariates", "tensor(float)", ["rows", 3]),
        ("probabilities", "tensor(float)", ["rows", 2]),
    ]
    assert graph.names("covariates") == ["x", "heavy", 'kind, "so-called"']
    assert graph.names("optional") == ["heavy"]
    assert set(json.loads(graph.metadata["levels"])['kind, "so-called"']) == {"a", "b,c", None}
    rows = pd.concat([FRAME, FRAME[:1].assign(**{'kind, "so-called"': "unseen"})])
    assert graph.gap(rows, plain.predict(rows)) < 1e-5
    assert graph.gap(rows[::-1], plain.predict(rows)) > 0.1


def test_the_file_is_standard_onnx_that_loads_without_a_warning(remembering, exported, tmp_path, capfd):
    exported(remembering)
    assert "onnxruntime" not in capfd.readouterr().err
    model = onnx.load(remembering.export(tmp_path / "fit.onnx"))
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, [(opset.domain, opset.version) for opset in model.opset_import]) == (7, [("", 13)])


@pytest.mark.parametrize("activation", ["tanh", "relu", "leaky_relu", "silu", "gelu"])
@pytest.mark.parametrize("single", [True, False])
def test_a_network_keeps_its_scalings_jumps_and_point_masses(plain, exported, activation, single):
    scalings = [learn_scaling(FRAME[scaling.name], RECIPE.scaling) for scaling in plain.model.scalings]
    scalings[:2] = [scaling.model_copy(update={"single": single}) for scaling in scalings[:2]]
    assert len(scalings[1].knots) > 2
    mass = float(scalings[0].encode(pd.Series([7.3]))[0, 0])
    ramps = Ramp(input=0, center=mass, width=RECIPE.ramps.mass_width, peak=True), Ramp(input=1, center=0.3, width=1e-4)
    inputs = sum(len(scaling.inputs) for scaling in scalings) + len(ramps)
    shape = Architecture(inputs=inputs, hidden=(6, 5, 4), outputs=1, activation=activation, linear_last=True)
    stack = Stack(shape, torch.randn(2, shape.parameters, generator=torch.Generator().manual_seed(0)) / 2)
    network = replace(plain.model.functions[0], ramps=ramps, stacks=[stack], shares=[torch.tensor([0.3, 0.7])])
    fitted = replace(plain, joint=JointModel(replace(plain.model, scalings=scalings, functions=[network])))
    rows = pd.concat([FRAME, FRAME[:2].assign(x=[-1e6, 1e6], heavy=[1e9, -5])])
    assert exported(fitted).gap(rows, fitted.predict(rows)) < 1e-5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_jumps_that_show_the_last_bit_agree_in_a_table_a_stream_and_a_graph(exported, dtype):
    frame = FRAME[["time", "type", "x"]].astype({"x": dtype})
    fitted = linear(frame, history=True)
    inputs, head = fitted.model.inputs(frame).numpy(), fitted.model.functions[0]
    owners = [scaling.name for scaling in fitted.model.scalings]
    inputs = inputs[::20, [owners.index(name) for name in head.head.covariates]]
    ramps = tuple(Ramp(input=column, center=value, width=1e-7) for (_, column), value in np.ndenumerate(inputs))
    shape = Architecture(inputs=len(owners) + len(ramps), hidden=(), outputs=1)
    weights = torch.randn(1, shape.parameters, generator=torch.Generator().manual_seed(0)) / 20
    head = replace(head, ramps=ramps, stacks=[Stack(shape, weights)])
    fitted = replace(fitted, joint=JointModel(replace(fitted.model, functions=[head])))
    expected = fitted.predict(frame)
    np.testing.assert_allclose(streamed(fitted, frame), expected, atol=1e-5)
    assert exported(fitted).gap(frame, expected) < 1e-5


@pytest.mark.parametrize("recorded", ["finer", "jittered", "business days"])
def test_a_graph_and_a_stream_put_times_on_the_clock_as_predict_does(exported, recorded):
    rng, frame = np.random.default_rng(0), FRAME[["type", "x"]]
    ticks = rng.poisson(np.where(frame["type"] == "up", 0.5, 2)).cumsum()
    if recorded == "business days":
        days = pd.bdate_range("2024-01-03", periods=ticks[-1] + 1)[ticks]
        fitted = linear(frame.assign(time=days), history=True)
        expected = fitted.predict(frame.assign(time=days))
        frame = frame.assign(time=(days - pd.Timestamp(exported(fitted).metadata["time_origin"])).total_seconds())
    else:
        errors = rng.uniform(0, 1, SIZE) if recorded == "finer" else 0.3 + rng.uniform(-0.1, 0.1, SIZE)
        frame = frame.assign(time=np.sort(ticks + errors))
        fitted = linear(frame, history=True, overrides={"table.tick": 1})
        expected = fitted.predict(frame)
    np.testing.assert_allclose(streamed(fitted, frame), expected, atol=1e-5)
    graph = exported(fitted)
    assert graph.gap(frame, expected) < 1e-5
    assert graph.gap(frame.assign(time=fitted.feed_clock.move(frame["time"].to_numpy())), expected) < 1e-5
    unmoved = replace(fitted, origin=fitted.origin | {"observed": {}})
    assert exported(unmoved).gap(frame, expected) > 1e-3


def test_a_fit_of_no_covariates_has_no_empty_input(exported):
    constant, excited = linear(FRAME[["time", "type"]], history=False), hawkesdl.load(SAVED / "fit-hawkes")
    assert list(exported(excited).inputs) == ["times", "classes", "state"]
    assert not exported(constant).inputs
    assert exported(constant).gap(FRAME[:1], constant.predict(FRAME[:1])) < 1e-5


def test_a_pooled_fit_takes_its_source_as_a_category(exported, tmp_path):
    for name, part in {"early": FRAME[:200], "late": FRAME[200:]}.items():
        part.to_parquet(tmp_path / f"{name}.parquet")
    fitted = linear(sorted(tmp_path.glob("*.parquet")), history=True)
    graph = exported(fitted)
    for source in json.loads(graph.metadata["levels"])["source"]:
        rows = FRAME.assign(source=source)
        assert graph.gap(rows, fitted.predict(rows)) < 1e-5


def test_a_hawkes_graph_follows_its_baseline(exported):
    shape = {"phases": (1, 2, 3, 4), "values": (0.5, 2, 1, 0.3), "terms": 3}
    factors = [Factor(period=5, cyclic=True, **shape), Factor(period=7, cyclic=False, stepped=True, **shape)]
    saved, rows = hawkesdl.load(SAVED / "fit-hawkes"), pd.read_csv(SAVED / "fit-hawkes.rows.csv")
    for changes in ({"background_baseline": Baseline(factors=factors)}, {"kernels": ()}):
        fitted = replace(saved, joint=JointModel(type(saved.model)(**saved.model.model_dump() | changes)))
        assert exported(fitted).gap(rows, fitted.predict(rows)) < 1e-5


def test_unix_times_and_date_times_count_from_the_origin_as_in_predict(exported):
    fitted = hawkesdl.fit(FRAME[["time", "type"]], learner="hawkes", holdout=0)
    baseline = Baseline(factors=[Factor(period=7, cyclic=True, phases=(1, 2, 3, 4), values=(0.5, 2, 1, 0.3), terms=3)])
    saved, rows = hawkesdl.load(SAVED / "fit-hawkes"), pd.read_csv(SAVED / "fit-hawkes.rows.csv")
    fitted = replace(
        fitted, joint=JointModel(type(saved.model)(**saved.model.model_dump() | {"background_baseline": baseline}))
    )
    midnight = pd.Timestamp("2023-11-14", tz="UTC")
    expected = fitted.predict(rows).filter(regex="^p_")
    stamps = (midnight + pd.to_timedelta(rows["time"], "s")).dt.tz_convert("Asia/Tokyo")
    unix = rows.assign(time=rows["time"] + midnight.timestamp())
    for frame in (rows, unix, unix.assign(time=1000 * unix["time"]), rows.assign(time=stamps)):
        np.testing.assert_allclose(streamed(fitted, frame), expected, atol=1e-5)
    assert exported(fitted).gap(unix, expected) < 1e-5
    assert exported(fitted).gap(rows.assign(time=rows["time"] + 86_400), expected) > 1e-3
    with pytest.raises(hawkesdl.HawkesError, match="not a finite number of seconds"):
        fitted.stream().predict(1e12 * midnight.timestamp())


def test_values_that_float32_cannot_hold_are_named_and_taken_as_float64(exported, capsys):
    frame = FRAME[["time", "type"]].assign(stamp=1.7e9 + 100 * FRAME["x"])
    fitted = linear(frame, history=False)
    assert exported(fitted).gap(frame, fitted.predict(frame)) < 1e-5
    assert "too coarse for 'stamp'" in capsys.readouterr().err
    assert exported(fitted, float64=True).gap(frame, fitted.predict(frame)) < 1e-5
    assert "too coarse" not in capsys.readouterr().err


def rows_of(feed, rows, **changes):
    return {name: values if name == "state" else values[rows] for name, values in feed.items()} | changes


def test_one_row_at_a_time_gives_what_one_call_gives(remembering, exported):
    graph = exported(remembering)
    feed = graph.feed(FRAME[:50])
    (expected, last), state = graph.run(feed), feed["state"]
    np.testing.assert_allclose(expected, remembering.predict(FRAME[:50]), atol=1e-5)
    for row in range(50):
        unknown = {"classes": np.array([-1]), "outcomes": np.full((1, 1), np.nan)}
        asked, unchanged = graph.run(rows_of(feed, [row], state=state, **unknown))
        assert not row or np.array_equal(unchanged, state)
        told, state = graph.run(rows_of(feed, [row], state=state))
        np.testing.assert_allclose([asked[0], told[0]], expected[[row, row]], atol=1e-6)
    np.testing.assert_array_equal(state, last)


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        *(("times", 5, value) for value in (0, np.nan, np.inf)),
        *(("classes", 5, value) for value in (2, -2)),
        *(("covariates", (5, 0), value) for value in (np.nan, np.inf)),
        *(("covariates", (5, 2), value) for value in (-1, 0.5, 4)),
        *(("outcomes", 5, value) for value in (-1, np.nan)),
    ],
)
def test_a_bad_row_gives_nan_and_leaves_no_trace(remembering, exported, name, place, value):
    graph = exported(remembering)
    feed, others = graph.feed(FRAME[:10]), np.arange(10) != 5
    feed[name] = feed[name].copy()
    feed[name][place] = value
    (found, state), (expected, clean) = graph.run(feed), graph.run(rows_of(feed, others))
    assert np.isnan(found[5]).all()
    np.testing.assert_allclose(found[others], expected, atol=1e-6, equal_nan=False)
    np.testing.assert_array_equal(state, clean)


def test_the_state_of_another_fit_gives_nan(remembering, exported):
    graph, other = exported(remembering), exported(replace(remembering, metrics=remembering.metrics | {"events": 1}))
    state = other.run(graph.feed(FRAME[:5]))[1]
    assert np.isnan(graph.run(graph.feed(FRAME[5:10]) | {"state": state})[0]).all()


def test_a_runtime_that_computes_float64_as_float32_gives_nan(remembering, exported, tmp_path):
    """As OpenVINO does, where times would be far off."""

    def narrow(graph):
        for declared in (*graph.input, *graph.output):
            if declared.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE:
                declared.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
        for constant in graph.initializer:
            if constant.data_type == onnx.TensorProto.DOUBLE:
                values = onnx.numpy_helper.to_array(constant).clip(-3e38, 3e38).astype(np.float32)
                constant.CopyFrom(onnx.numpy_helper.from_array(values, constant.name))
        for attribute in (attribute for node in graph.node for attribute in node.attribute):
            if attribute.name == "to" and attribute.i == onnx.TensorProto.DOUBLE:
                attribute.i = onnx.TensorProto.FLOAT
            narrow(attribute.g) if attribute.HasField("g") else None

    graph, model = exported(remembering), onnx.load(remembering.export(tmp_path / "fit.onnx"))
    narrow(model.graph)
    feed = graph.feed(FRAME[:5])
    narrowed = {name: values.astype(np.float32) if values.dtype == float else values for name, values in feed.items()}
    assert np.isfinite(graph.run(feed)[0]).all()
    assert np.isnan(type(graph)(model.SerializeToString()).run(narrowed)[0]).all()


def test_the_command_replaces_an_earlier_export_and_nothing_else(tmp_path, capsys):
    out, notes, foreign = tmp_path / "models/fit.onnx", tmp_path / "notes.onnx", tmp_path / "foreign.onnx"
    for fit, outputs in [("fit-network", ["probabilities"]), ("fit-hawkes", ["probabilities", "next_state"])]:
        assert run(["export", str(SAVED / fit), "--out", str(out), "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["outputs"] == outputs
    notes.write_text("These are my notes.")
    onnx.save(onnx.ModelProto(producer_name="pytorch"), foreign)
    written = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for fit, name, message in [
        ("fit-network", notes, "other than an earlier export"),
        ("fit-network", foreign, "other than an earlier export"),
        ("fit-network", tmp_path / "fit.csv", "ends in .onnx"),
        ("ingest", out, "ingest"),
    ]:
        assert run(["export", str(SAVED / fit), "--out", str(name)]) == 1
        assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == written


def test_a_real_day_of_orders(real_data, exported):
    orders = hawkesdl.ingest(sorted(real_data.glob("lobster/AMZN_*")))
    fitted = hawkesdl.fit(orders, learner="linear")
    assert exported(fitted).gap(orders.frame, fitted.predict(orders)) < 1e-5
