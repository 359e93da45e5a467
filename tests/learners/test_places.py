"""The head of a place, in every command."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy import stats

import hawkesdl
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.learners.outcomes.place.head import PlaceHead
from hawkesdl.learners.outcomes.place.surface import Axis
from hawkesdl.models.forward.replay import replayed

PLACE = LONGITUDE, LATITUDE = ["outcome_longitude", "outcome_latitude"]
STEP = 0.05


def quakes(count=400, seed=0):
    """Around the date line, rounded. Half of them come soon after the one before, and close to it."""
    rng = np.random.default_rng(seed)
    follows, places = rng.random(count) < 0.5, rng.normal([180, 60], [1.2, 0.6], (count, 2))
    for row in np.flatnonzero(follows[1:]) + 1:
        places[row] = places[row - 1] + rng.normal(0, [0.06, 0.03])
    places = np.rint(places / STEP) * STEP
    waits = rng.exponential(np.where(follows, 0.01, 2))
    events = {
        "time": waits.cumsum(),
        "type": rng.choice(["a", "b"], count),
        "outcome_size": rng.exponential(size=count),
    }
    return pd.DataFrame(events | {LONGITUDE: (places[:, 0] + 180) % 360 - 180, LATITUDE: places[:, 1]})


def fit(events, place=PLACE, **options):
    return hawkesdl.fit(
        events,
        learner="hawkes",
        place=place,
        overrides={"model.level": "constant"} | options.pop("overrides", {}),
        **options,
    )


def log_densities(head, past, places):
    """Of each of these places, for an event just after the `past`. Tied events are hidden from one another."""
    asked = pd.DataFrame(places, columns=head.columns).assign(time=past["time"].max() + 0.01, type="a")
    frame, strict = (
        pd.concat([past, asked], ignore_index=True),
        PlaceHead(head.saved, head.background, head.weights, head.reads, strict=True),
    )
    rows, rng = np.arange(len(past), len(frame)), np.random.default_rng(0)
    return strict.score(lambda function: replayed(strict, frame, rows, function), places, rng)["log_likelihood"]


@pytest.fixture(scope="module")
def events():
    return quakes()


@pytest.fixture(scope="module")
def fitted(events, tmp_path_factory):
    out = tmp_path_factory.mktemp("place") / "fit"
    fit(events, out=out, overrides={"history.weights": {"outcome_size": "exp"}})
    return hawkesdl.load(out)


def test_evaluate_scores_a_place_by_its_cell(fitted):
    metrics = hawkesdl.evaluate(fitted).metrics
    without_past = -np.log(2 * np.pi * np.e * 1.2 * 0.6)
    assert without_past + 0.8 < metrics["place_log_likelihood_per_event"] < without_past + 3.3
    assert metrics["place_calibration_error"] < 0.25
    assert fitted.metrics["place_resolution"] == pytest.approx([STEP, STEP])


def test_the_chances_of_the_cells_add_up_to_one_and_are_those_of_the_draws(fitted, events):
    (head,), past = fitted.joint.heads, events.head(150)
    east, north = np.meshgrid(np.arange(-80, 81), np.arange(-40, 41))
    cells = np.column_stack([STEP * east.ravel() % 360 - 180, 60 + STEP * north.ravel()])
    chances = np.exp(log_densities(head, past, cells)).to_numpy() * STEP**2

    later = pd.DataFrame({"outcome_size": np.random.default_rng(0).random(4000)})
    frame = pd.concat([past, later.assign(time=past["time"].max() + 0.01, type="a")], ignore_index=True)
    # The uniform numbers come from the event's size, which is otherwise unread, as these events have no place.
    multiples = np.array([1, 1009, 1_000_003, 100_000_007])
    drawn = replayed(
        head,
        frame,
        np.arange(len(past), len(frame)),
        lambda seen, event: head.draw(seen, event, event.outcomes[2] * multiples % 1),
    )

    latest = past[PLACE].to_numpy()[-1]
    for reach in (0.5, 1.5, 10.5, 40.5):
        in_cells, in_draws = ((abs((part - latest + 180) % 360 - 180) < reach * STEP).all(1) for part in (cells, drawn))
        assert chances[in_cells].sum() == pytest.approx(in_draws.mean(), abs=0.035)
    assert 0.97 < chances.sum() < 1 + 1e-6


@pytest.mark.parametrize(("kind", "center", "reach"), [("longitude", 175, 180), ("latitude", 84, 90)])
def test_a_kernel_wraps_around_the_globe_as_its_draws_do(kind, center, reach):
    axis = Axis(kind=kind)
    drawn = axis.values(np.random.default_rng(0).normal(center, 15, 5000))
    assert axis.chance_up_to(np.array([-reach, reach]), center, 15) == pytest.approx([0, 1], abs=1e-6)
    assert stats.kstest(drawn, lambda edges: axis.chance_up_to(edges, center, 15)).pvalue > 1e-4


def test_a_table_a_stream_and_a_graph_agree(fitted, events, tmp_path):
    rows, stream = events.head(30), fitted.stream()
    table, streamed = fitted.predict(rows)[list(stream.outputs)], []
    for row in rows.to_dict("records"):
        streamed.append(stream.predict_outcomes(row["time"], type=row["type"]))
        stream.update(**row)
    np.testing.assert_allclose(pd.DataFrame(streamed), table, rtol=1e-6)

    session = onnxruntime.InferenceSession(fitted.export(tmp_path / "model.onnx"))
    state = np.zeros(next(given.shape for given in session.get_inputs() if given.name == "state"))
    given = {"times": rows["time"].to_numpy(), "classes": (rows["type"] == "b").to_numpy(np.int64), "state": state}
    (outputs,) = session.run(["outputs"], given | {"outcomes": rows[list(stream.outcomes)].to_numpy()})
    np.testing.assert_allclose(outputs, table, rtol=1e-3)


def test_simulated_places_cluster_as_the_real_ones_do(fitted):
    drawn = hawkesdl.simulate(fit=fitted, horizon=1000).frame
    steps, soon = drawn[LATITUDE].diff().abs(), drawn["time"].diff() < 0.02
    assert steps[soon].median() < 0.11 and steps[~soon].median() > 0.3
    assert drawn[LONGITUDE].between(-180, 180).all() and 0.2 < (drawn[LONGITUDE] > 0).mean() < 0.8
    np.testing.assert_allclose(drawn[PLACE] / STEP, np.rint(drawn[PLACE] / STEP), atol=1e-6)


def test_a_map_counts_the_events_of_the_paths(fitted):
    result = hawkesdl.forecast(fitted, horizon=5, paths=100, keep_paths=True)
    cells, paths = result.tables["places"], result.tables["paths"]
    assert cells["expected"].sum() == pytest.approx(len(paths) / 100)
    busiest = cells.dropna(subset=PLACE).nlargest(1, "expected").iloc[0]
    distances = abs((paths[PLACE] - busiest[PLACE].astype(float) + 180) % 360 - 180).max(axis=1)
    assert (distances < 0.2).sum() >= 100 * busiest["expected"] - 1e-6
    (picture,) = (picture for picture in result.describe().pictures if picture.name == "map")
    assert np.ptp(picture.draw().axes[0].get_xlim()) < 20
    with pytest.raises(ConfigError, match="GB of memory"):
        hawkesdl.forecast(fitted, horizon=5, paths=1_000_000)


def test_a_fit_of_noise_reads_nothing_and_is_scored_against_its_truth():
    types = {name: {"intensity": 0.5, "place": {"x": 1e6, "scale": 30}} for name in "ab"}
    events = hawkesdl.simulate({"simulation": {"horizon": 300, "types": types}})
    fitted = fit(events, ["outcome_x", "outcome_y"], holdout=0.6)
    metrics = hawkesdl.evaluate(fitted).metrics
    score, truth = (metrics[f"place_{name}log_likelihood_per_event"] for name in ("", "true_"))
    assert fitted.metrics["place_depends_on"] == "nothing" and score == pytest.approx(truth, abs=0.15)


@pytest.mark.slow
def test_places_that_repeat_are_drawn_again_and_score_no_more_than_their_cell():
    rng = np.random.default_rng(0)
    sites, place = rng.normal(size=(10, 2)), ["outcome_x", "outcome_y"]
    events = pd.DataFrame(sites[rng.integers(10, size=500)], columns=place).assign(time=rng.random(500).cumsum())
    fitted = fit(events, place)
    chance = (
        np.exp(hawkesdl.evaluate(fitted).metrics["place_log_likelihood_per_event"])
        * fitted.joint.heads[0].surface.cells.prod()
    )
    assert chance == pytest.approx(0.1, abs=0.015)
    drawn = hawkesdl.simulate(fit=fitted, horizon=200).frame[place].to_numpy()
    assert np.isclose(drawn[:, None], sites, rtol=1e-12).all(2).any(1).mean() > 0.9


def test_places_that_cannot_be_modelled_are_refused(events):
    with pytest.raises(ConfigError, match="two columns"):
        fit(events, [LONGITUDE])
    with pytest.raises(DataError, match="from -90 to 90"):
        fit(events.rename(columns={LONGITUDE: LATITUDE, LATITUDE: LONGITUDE}))
    with pytest.raises(DataError, match="give the place away"):
        fit(events.assign(north=111 * events[LATITUDE]))
    with pytest.raises(DataError, match="differ in both"):
        fit(events.assign(**{LATITUDE: 1.0}))
