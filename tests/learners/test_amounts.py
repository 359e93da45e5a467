"""The distribution of an amount, and its effect on the rates."""

from functools import partial

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy import stats

import hawkesdl
from hawkesdl.config.tree import Config
from hawkesdl.learners.outcomes.amount.rounding import atoms_of, resolution_of, round_lots
from hawkesdl.learners.outcomes.amount.scale import Scale
from hawkesdl.models.forward.replay import replayed
from hawkesdl.models.step import Event
from hawkesdl.workflows.specifying.problem import specify

SIZE, COUNT = "outcome_size", 400


def with_repeats(rng):
    sizes = np.where(rng.random(COUNT) < 0.4, 100 * rng.geometric(0.6, COUNT), rng.integers(1, 90, COUNT))
    return sizes[np.maximum.accumulate(np.arange(COUNT) * (rng.random(COUNT) < 0.7))]


LAWS = {
    "heavy tail": lambda rng: 5 * rng.pareto(2.5, COUNT) + 5,
    "negative": lambda rng: rng.standard_t(4, COUNT) - 1,
    "counts": lambda rng: rng.poisson(0.7, COUNT),
    "magnitudes": lambda rng: (2 + rng.exponential(0.4, COUNT)).round(1),
    "zeros": lambda rng: rng.lognormal(size=COUNT) * (rng.random(COUNT) < 0.6),
    "lots and repeats": with_repeats,
}
_QUICK = ("zeros", "lots and repeats")


def fit_of(values, rng, **columns):
    events = pd.DataFrame({"time": rng.exponential(size=len(values)).cumsum(), "type": "a", SIZE: values, **columns})
    return hawkesdl.fit(events, learner="hawkes", amounts=[SIZE], holdout=0), events


@pytest.fixture(
    scope="module",
    params=[*_QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in LAWS if name not in _QUICK)],
)
def next_event(request):
    """A head, its training values, and what gives any function of the past for one more event, at these amounts."""
    rng = np.random.default_rng(0)
    fitted, events = fit_of(LAWS[request.param](rng), rng)
    (head,) = fitted.joint.heads

    def replay_at(values):
        later = pd.DataFrame({"time": events["time"].max() + 1, "type": "a", SIZE: values})  # tied, so unseen
        frame = pd.concat([events, later], ignore_index=True)
        return partial(replayed, head, frame, np.arange(len(events), len(frame)))

    head.strict = True
    return head, events[SIZE], replay_at


def test_a_density_integrates_to_one(next_event):
    head, values, replay_at = next_event
    mixture = head.saved.mixture
    if mixture.resolution:
        edges = mixture.resolution * (np.arange(-200, 5000) + 0.5)
    else:
        spikes = np.add.outer(mixture.atoms, [-mixture.cell / 2, mixture.cell / 2]).ravel()
        edges = np.unique([*values.min() + np.sinh(np.linspace(-12, 12, 8000)) / 100, *spikes])
    middles = (edges[1:] + edges[:-1]) / 2
    scores = head.score(replay_at(middles), middles[:, None], np.random.default_rng(0))
    assert np.exp(scores["log_likelihood"]) @ np.diff(edges) == pytest.approx(1, abs=0.004)


def test_draws_have_the_mean_and_the_quantiles_that_are_predicted(next_event):
    head, values, _ = next_event
    uniforms = stats.qmc.Sobol(2, rng=0).random(2048)
    state = head.first_state
    for time, value in enumerate(values[-5:]):
        state = head.advanced(
            state, event := Event(np.array([time + 0.0]), np.intp(0), np.empty(0), np.array([value + 0.0]))
        )
    event = event._replace(time=np.array([5.0]))
    drawn = np.concatenate([head.draw(state.whole, event, pair) for pair in uniforms])
    mean, *quantiles = head.summarise(state.whole, event)
    assert drawn.mean() == pytest.approx(mean, abs=0.03 * drawn.std())
    for level, quantile in zip((0.05, 0.5, 0.95), quantiles, strict=True):
        assert (drawn < quantile).mean() - 0.01 <= level <= (drawn <= quantile).mean() + 0.01
    assert resolution_of(drawn) == resolution_of(values.to_numpy(float)) and (drawn.min() >= 0) == (values.min() >= 0)


def test_values_unlike_any_in_training_have_a_finite_score(next_event):
    head, values, replay_at = next_event
    strange = np.array([-1e9, values.min() - 1, 0.123456, 10 * values.max(), 1e12])
    scores = head.score(replay_at(strange), strange[:, None], np.random.default_rng(0))
    assert (scores["log_likelihood"] > -60).all()
    assert head.chances_up_to(replay_at([0]), np.array([values.max()])) < 1


@pytest.mark.parametrize(
    ("values", "resolution"),
    [
        ([100, 300, 1000], 100),
        ([158.455 - 158.45, -0.01, 0], 0.005),
        (np.float32([2.3, 1.1, 7.9]), 0.1),
        ([3e-7, 2e-7], 1e-7),
        (np.random.default_rng(0).lognormal(size=50), 0),
    ],
)
def test_the_resolution_is_the_largest_step_of_the_values(values, resolution):
    assert resolution_of(np.array(values, float)) == pytest.approx(resolution)


def test_round_lots_and_favourite_values_are_found_only_where_they_stand_out():
    rng = np.random.default_rng(0)
    plain = np.ceil(rng.lognormal(5, 1, 5000))
    heaped = np.concatenate([plain, 100 * rng.integers(1, 9, 2000), np.full(300, 37)])[rng.permutation(7300)]
    assert round_lots(plain, 1) == [] == atoms_of(plain, 1, [])
    assert round_lots(heaped, 1) == [100] and atoms_of(heaped, 1, [100]) == [37]


@pytest.mark.parametrize("law", [stats.weibull_min(0.35), stats.lognorm(2.5)])
def test_the_mean_under_a_very_heavy_tail_is_near_that_of_the_values(law):
    rng = np.random.default_rng(2)
    fitted, events = fit_of(values := law.rvs(490, random_state=rng), rng)
    (head,) = fitted.joint.heads
    assert fitted.predict(events[:1])[f"{SIZE}_mean"][0] == pytest.approx(values.mean(), abs=1.5 * stats.sem(values))
    assert head.chances_up_to(partial(replayed, head, events, np.arange(1)), values.max(keepdims=True)) < 1 - 1e-5


@pytest.mark.parametrize("kind", ["log", "softplus"])
def test_a_tapered_scale_has_the_inverse_and_the_slope_of_its_scores(kind):
    scale = Scale(kind=kind, origin=0, bend=20, lowest=-9, highest=9).with_taper(10, 0.7)
    values = np.geomspace(0.1, 100, 30)
    np.testing.assert_allclose(scale.values(scale.scores(values)), values)
    slopes = (scale.scores(values + 1e-7) - scale.scores(values)) / 1e-7
    np.testing.assert_allclose(np.exp(scale.log_slopes(values)), slopes, rtol=1e-4)


def test_drawn_amounts_are_kept_where_covariates_follow_events():
    rng = np.random.default_rng(0)
    times, sizes = rng.exponential(size=COUNT).cumsum(), rng.lognormal(size=COUNT)
    events = pd.DataFrame({"time": times, "type": "a", SIZE: sizes})
    states = pd.DataFrame({"time": [0, *times], "last_log": [0, *np.log(sizes)]})
    asked = {"model.type_covariates": ["last_log"], "model.delays": False}
    fitted = hawkesdl.fit(events, states=states, learner="hawkes", amounts=[SIZE], holdout=0, overrides=asked)
    drawn = hawkesdl.simulate(fit=fitted, horizon=500).frame
    assert not drawn[SIZE].isin(sizes).any()
    assert np.log(drawn[SIZE]).corr(drawn["last_log"].shift(-1)) > 0.6


def test_noise_gains_nothing_and_missing_values_are_passed_over():
    rng = np.random.default_rng(0)
    values = np.where(rng.random(COUNT) < 0.2, np.nan, rng.lognormal(size=COUNT))
    fitted, events = fit_of(values, rng, x=rng.normal(size=COUNT))
    assert fitted.metrics["amount_depends_on"] == {SIZE: "nothing"} and not fitted.stream().covariates
    assert fitted.predict(events)[f"{SIZE}_q50"].between(0.8, 1.25).all()


@pytest.mark.slow
def test_an_amount_reads_covariates_that_its_learner_does_not(tmp_path):
    rng = np.random.default_rng(0)
    regions = rng.choice(["east", "west"], COUNT)
    fitted, events = fit_of(rng.normal(size=COUNT) + 5 * (regions == "west"), rng, region=regions)
    fitted = hawkesdl.load(fitted.save(tmp_path / "fit").run)
    np.testing.assert_allclose(fitted.predict(events)[f"{SIZE}_mean"], 5 * (regions == "west"), atol=0.3)
    assert fitted.stream().predict_outcomes(0, {"region": "west"})[f"{SIZE}_mean"] == pytest.approx(5, abs=0.3)
    drawn = hawkesdl.simulate(fit=fitted, horizon=1000).frame
    assert drawn.groupby("region")[SIZE].mean().diff()["west"] == pytest.approx(5, abs=0.5)


@pytest.mark.slow
def test_networks_follow_a_bend_and_a_graph_gives_their_outputs(tmp_path):
    rng = np.random.default_rng(0)
    x, queue = rng.normal(size=1500), rng.integers(20, 90, 1500)
    sizes = np.where(rng.random(1500) < 0.3, queue, np.rint(10 + 4 * np.cos(2 * x) + rng.normal(size=1500)))
    fitted, events = fit_of(sizes, rng, x=x, queue=queue)
    table = fitted.predict(events).filter(like=SIZE)
    assert np.abs(table[f"{SIZE}_mean"] - 0.3 * queue - 0.7 * (10 + 4 * np.cos(2 * x))).mean() < 1.2
    assert (table[f"{SIZE}_q95"] == queue).mean() > 0.95

    session = onnxruntime.InferenceSession(fitted.export(tmp_path / "model.onnx", float64=True))
    shapes = {given.name: given.shape for given in session.get_inputs()}
    given = {"covariates": events[["x", "queue"]].to_numpy(float), "classes": np.zeros(1500, np.int64)}
    given |= {"times": events["time"].to_numpy(), "outcomes": sizes[:, None], "state": np.zeros(shapes.get("state", 1))}
    (outputs,) = session.run(["outputs"], {name: given[name] for name in shapes})
    assert np.isclose(outputs, table, rtol=1e-4).mean() > 0.999


def earthquakes(rng, productivity):
    times, rows = rng.uniform(0, 3000, 250), []
    while len(times):
        magnitudes = (2 + rng.exponential(0.43, len(times))).round(2)
        rows.append(pd.DataFrame({"time": times, "type": "quake", "outcome_magnitude": magnitudes}))
        means = 0.45 * (1 - 0.43 * productivity) * np.exp(productivity * (magnitudes - 2))
        parents = times.repeat(rng.poisson(means))
        times = parents + rng.exponential(0.3, len(parents))
    return pd.concat(rows).sort_values("time", ignore_index=True)


@pytest.mark.parametrize(
    "learner",
    ["hawkes", pytest.param("linear", marks=pytest.mark.slow), pytest.param("recurrent", marks=pytest.mark.slow)],
)
def test_a_large_event_breeds_aftershocks(learner):
    events = earthquakes(np.random.default_rng(0), 1.5)
    fitted = hawkesdl.fit(events, learner=learner, amounts=["outcome_magnitude"], holdout=0)
    drawn = hawkesdl.simulate(fit=fitted, horizon=30_000).frame
    followed = (-drawn["time"].diff(-1) < 0.3).groupby(drawn["outcome_magnitude"] > 3).mean()
    assert followed[True] > followed[False] + 0.15


@pytest.mark.slow
def test_a_sweep_fits_and_scores_an_amount_as_fit_and_evaluate_do():
    events, name = earthquakes(np.random.default_rng(0), 1.5), "amount_log_likelihood_per_event"
    config = {"model": {"learner": "hawkes", "amounts": ["outcome_magnitude"]}}
    metrics = hawkesdl.evaluate(hawkesdl.fit(events, config)).metrics
    results = hawkesdl.sweep(config, data=events, grid={"model.decay": ["auto"]}, jobs=1).results
    assert results[f"{name}.outcome_magnitude"].item() == pytest.approx(metrics[name]["outcome_magnitude"], abs=0.02)
    assert results["log_likelihood_per_event"].item() == pytest.approx(metrics["log_likelihood_per_event"], abs=0.005)


def test_events_of_one_class_with_an_amount_need_no_method():
    events = earthquakes(np.random.default_rng(0), 0).drop(columns="type")[:100]
    assert hawkesdl.fit(events, learner="linear", amounts=["outcome_magnitude"]).metrics["method"] == "likelihood"


def test_a_run_of_one_class_with_an_amount_brings_its_states(tmp_path):
    claim = {"intensity": "0.5 + storm", "amounts": {"outcome_loss": {"law": "lognormal", "location": 6, "scale": 1}}}
    storm = {"kind": "markov-chain", "states": [0, 1], "rates": [[0, 0.3], [0.3, 0]]}
    config = {"simulation": {"horizon": 100, "covariates": {"storm": storm}, "types": {"claim": claim}}}
    hawkesdl.simulate(config, out=tmp_path / "run")
    fitted = hawkesdl.fit(tmp_path / "run", learner="linear", amounts=["outcome_loss"])
    assert fitted.metrics["method"] == "likelihood" and "storm" in fitted.model.type_covariates


def test_an_amount_that_does_not_move_the_rates_stays_out_of_them():
    events = earthquakes(np.random.default_rng(0), 0)
    assert not hawkesdl.fit(events, learner="hawkes", amounts=["outcome_magnitude"]).config.history.weights


@pytest.mark.parametrize("learner", ["recurrent", "mixture"])
def test_an_amount_with_missing_values_still_moves_the_rates(learner):
    events = earthquakes(np.random.default_rng(0), 1.5)
    events.loc[::9, "outcome_magnitude"] = np.nan
    dataset = hawkesdl.read_events(events)
    model = {"learner": learner, "method": "likelihood", "amounts": ["outcome_magnitude"]}
    problem = specify(dataset, Config(model=model, history={"enabled": True}), len(dataset))
    assert problem.specification.model.outcomes == ("outcome_magnitude",)


def test_an_amount_follows_the_day_of_the_week_and_a_trend():
    rng = np.random.default_rng(0)
    days = np.sort(rng.uniform(0, 140, 450))
    losses = np.exp(3 + 1.5 * (days % 7 >= 5) + days / 140 + rng.normal(0, 0.3, len(days)))
    events = pd.DataFrame({"time": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D").round("s")})
    fitted = hawkesdl.fit(events.assign(outcome_loss=losses), learner="linear", amounts=["outcome_loss"], holdout=0)
    medians = fitted.predict(events.assign(outcome_loss=losses))["outcome_loss_q50"]
    assert np.abs(np.log(medians) - (3 + 1.5 * (days % 7 >= 5) + days / 140)).mean() < 0.12
