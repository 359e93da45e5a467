"""The manual's generated parts are current, what it names exists, and its examples run."""

import inspect
import pkgutil
import re
import runpy
import shlex
import shutil
from functools import partial
from glob import glob
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import kstest, poisson

import hawkesdl
from hawkesdl.cli.app import run
from hawkesdl.config.tree import load_config
from hawkesdl.config.yaml_text import parse_yaml
from hawkesdl.learners import linear
from hawkesdl.learners.network import learner

ROOT = Path(__file__).parents[1]
# The example of clusters.md needs Slurm.
PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")) if path.stem != "clusters")]
QUICK_COMPARISON = {"compare.folds": 1, "compare.resamples": 100, "compare.intensities": False}
SMALLER = {
    "--horizon 32000": "--horizon 100",
    "horizon: 8000": "horizon: 100",
    "horizon=2000": "horizon=100",
    "20_000": "1000",
    "500,2000,8000 --replicates 3": "50,100,200 --replicates 2 --jobs 1 --set model.learner=linear",
    "replicates=2,": "replicates=1, jobs=1, overrides={'simulation.horizon': 50, 'network.depth': 1},",
    "hawkesdl compare": "hawkesdl compare" + "".join(f" --set {key}={to}" for key, to in QUICK_COMPARISON.items()),
    "compare(events, models=": f"compare(hawkesdl.simulate(horizon=100), overrides={QUICK_COMPARISON}, models=",
    "compare(hawkesdl.simulate(horizon=500)": f"compare(hawkesdl.simulate(horizon=100), overrides={QUICK_COMPARISON}",
}


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.S)


def test_the_generated_parts_are_current():
    texts = runpy.run_path(ROOT / "scripts/update_docs.py")["current_texts"]()
    stale = [name for name, text in texts.items() if page(name) != text]
    assert stale == [], "Run `python scripts/update_docs.py`."


def test_every_public_name_is_listed():
    assert [name for name in hawkesdl.__all__ if not re.search(rf"`{name}[`(]", page("docs/python.md"))] == []


def test_the_python_reference_gives_each_functions_parameters():
    functions = page("docs/python.md").partition("## `Dataset`")[0]
    for name, listed in re.findall(r"`(\w+)\((.+?)\)`", "".join(re.findall(r"^\| `.*?\|", functions, re.M))):
        assert re.findall(r"\w+", listed) == list(inspect.signature(getattr(hawkesdl, name)).parameters), name


def test_every_page_is_in_the_index():
    assert [path.name for path in ROOT.glob("docs/*.md") if f"(docs/{path.name})" not in page("README.md")] == []


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_work_in_a_clone_and_stay_within_the_site():
    """The site's own check reads neither the README nor the changelog, and passes a link to a source file."""
    broken = []
    for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text(encoding="utf-8")):
            target = path.parent / file if file else path
            if file.startswith("..") or not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{path.name}: {file}#{anchor}")
    assert broken == []


def test_the_config_example_is_valid(tmp_path):
    (example,) = blocks("docs/config.md", "yaml")
    (tmp_path / "example.yaml").write_text(example)
    assert load_config(tmp_path / "example.yaml").seed == parse_yaml(example, "example")["seed"]


@pytest.mark.parametrize("name", ["docs/methods.md", "docs/extending.md"])
def test_the_code_that_a_page_names_exists(name):
    names = re.findall(
        r"`((?:config|events|models|learners|scores|runs|workflows|markets|simulation)\.\w+\.[\w.]+)`", page(name)
    )
    assert len(names) > 10
    for dotted in names:
        pkgutil.resolve_name(f"hawkesdl.{dotted}")
    assert missing(re.findall(r"`((?:hawkesdl|tests|benchmarks)/\S+)`", page(name)), ROOT) == []


def test_every_equation_of_section_4_has_its_function():
    cited = "".join(re.findall(r"^\| \(.*?\|", page("docs/methods.md"), re.M))
    spans = re.findall(r"\(4\.(\d+)\)(?: to \(4\.(\d+)\))?", cited)
    assert {number for first, last in spans for number in range(int(first), int(last or first) + 1)} == {*range(1, 23)}


def missing(names, folder=Path()):
    return [name for name in names if not (folder / name).exists()]


def run_page(name, replacements):
    """Does what a page says, in order, and returns its Python names. A YAML block that starts `# name` is that file."""
    text, names = page(name), {}
    for written, smaller in replacements.items():
        text = text.replace(written, smaller)
    for language, code in re.findall(r"```(python|bash|yaml)\n(.*?)```", text, re.S):
        if language == "python":
            Path("example.py").write_text(code, encoding="utf-8")
            names = runpy.run_path("example.py", names)
        elif language == "bash":
            for line in code.splitlines():
                words = [found for word in shlex.split(line)[1:] for found in sorted(glob(word)) or [word]]  # noqa: PTH207
                assert run(words) == 0, line
        elif file := re.match(r"# (\S+\.yaml)\n", code):
            Path(file[1]).write_text(code, encoding="utf-8")
    if "tutorial" in name:
        assert missing(re.findall(r"`(\S+/\S+\.(?:png|parquet|html))`", text)) == []
    return names


@pytest.fixture
def as_printed(made_up, tmp_path, monkeypatch):
    """Follows a page with nothing changed, in a folder that holds only a day of made-up LOBSTER files."""
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    made_up.write_days(Path("data"), "lobster", 1, 600)
    return partial(run_page, replacements={})


@pytest.fixture
def follow(as_printed, monkeypatch):
    """Follows a page quickly: samples are small, every head is linear, and every figure's file is empty."""
    monkeypatch.setattr(learner, "fit", linear.fit)
    monkeypatch.setattr(Figure, "savefig", lambda _, file, **options: isinstance(file, Path) and file.touch())
    return partial(run_page, replacements=SMALLER)


@pytest.mark.parametrize(
    "name", [name for name in PAGES if blocks(name, "python") and not re.search("tutorial|recurrent|book-sim", name)]
)
def test_the_python_examples_run(name, follow, brief_training):
    assert follow(name)


def test_the_market_is_a_gymnasium_environment(made_up_book, tmp_path, monkeypatch):
    from gymnasium.utils.env_checker import check_env

    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    made_up_book.write_day(Path("data"), 200)
    small = "learner='linear', type_covariates=['spread'], mark_covariates=[], overrides={'model.level': 'constant'}"
    environment = run_page("docs/book-simulator.md", {'method="mixed"': f"method='mixed', {small}"})["environment"]
    check_env(environment, skip_render_check=True)
    environment.reset(seed=1)
    _, rewards, _, truncated, _ = zip(*(environment.step([1, 1]) for _ in range(60)), strict=True)
    fills, market = environment.market.fills(), environment.market
    gains = fills["size"] * (market.book["mid"][0] - fills["price"]) - fills["fee"]
    assert sum(rewards) == pytest.approx(gains.sum() / market.tick, abs=1e-3)
    assert truncated.index(True) == 59 and len(fills)


def test_an_encoder_that_attends_is_traced_forecasts_and_exports(follow, brief_training, exported, capsys):
    names = follow("docs/recurrent.md")
    model, frame = names["again"], names["events"].frame
    assert {type(member.encoder).__name__ for member in names["network"].members} == {"Attention"}
    assert "cannot be traced" not in capsys.readouterr().err
    assert 0.5 < names["outlook"].table["expected"].sum() / (10 * len(frame) / 500) < 2
    assert exported(model).gap(frame, model.predict(frame)) < 1e-5


def test_the_simulation_tutorial_scores_both_fits_on_one_sample(follow):
    follow("docs/tutorial-simulation.md")
    one, two = (hawkesdl.load(name).metrics for name in ("one-scores", "two-scores"))
    assert one["events"] == two["events"]
    assert min(one["expected_risk"], two["expected_risk"]) > 0


def test_the_events_tutorial_gives_one_answer_from_the_shell_and_from_python(follow):
    model = follow("docs/tutorial-events.md")["model"]
    pd.testing.assert_frame_equal(model.predict("cases.csv"), pd.read_csv("probabilities.csv"), atol=1e-5)


def test_the_forecast_tutorial_expects_the_rate_of_its_process(follow):
    assert follow("docs/tutorial-forecast.md")["forecast"].table["expected"][0] == pytest.approx(41, rel=0.15)


def test_the_sequences_tutorial_learns_a_shoppers_taste_and_pace(follow):
    assert follow("docs/tutorial-sequences.md")["model"].metrics["learner"] == "recurrent"
    first, *_, last = pd.read_csv("next.csv").itertuples()
    assert last.p_toys > 2 * first.p_toys
    assert last.wait_q50 < first.wait_q50


def test_the_cohort_tutorial_finds_the_drugs_effect(follow):
    assert 0.35 < follow("docs/tutorial-cohort.md")["ratios"].loc[("arm", "drug"), "estimate"] < 0.7


def test_the_order_book_tutorial_needs_only_the_papers_covariates(follow, brief_training):
    follow("docs/tutorial-order-books.md")
    covariates = hawkesdl.load("ranking").metrics["covariates"]["paper"]["type_covariates"]
    assert covariates == ["imbalance", "last_sign", "capped_spread"]

    model, plain = hawkesdl.load("model"), pd.DataFrame({"imbalance": 0.5, "last_sign": 1, "spread": [1, 3, 9]})
    narrow, capped, wide = model.predict(plain)["p_1_1"]
    assert narrow != capped == wide
    orders = pd.read_parquet("orders/events.parquet")[["time", "type", "mark", *plain]]
    assert hawkesdl.evaluate(model, orders).metrics["log_loss"] == hawkesdl.load("scores").metrics["log_loss"]


@pytest.mark.slow
class TestAsPrinted:
    """`pytest -m slow`: every example at its full size, and what the tutorials say of their results."""

    @pytest.mark.parametrize(
        "name", [name for name in PAGES if blocks(name, "(?:python|bash)") and "tutorial" not in name]
    )
    def test_the_examples_run(self, name, as_printed):
        assert as_printed(name) or hawkesdl.load().metrics

    def test_two_step_wins_on_the_papers_example_and_errors_fall_with_more_data(self, as_printed):
        as_printed("docs/tutorial-simulation.md")
        assert len(hawkesdl.load("sample")) == pytest.approx(256_000, rel=0.02)
        one, two = (hawkesdl.load(name).metrics for name in ("one-scores", "two-scores"))
        assert two["expected_risk"] < one["expected_risk"]
        assert two["l2_error"] < one["l2_error"]
        assert (pd.read_parquet("study/slopes.parquet")["slope"] < 0).all()

    def test_networks_find_the_help_desks_probabilities_and_beat_a_linear_model(self, as_printed):
        as_printed("docs/tutorial-events.md")
        predicted = pd.read_csv("probabilities.csv")["p_fault_urgent"]
        assert predicted.tolist() == pytest.approx([0.27, 0.08, 0.27], abs=0.02)
        scores = hawkesdl.load("scores").metrics
        assert scores["log_loss"] < scores["baseline"]["log_loss"]
        ranking = pd.read_parquet("ranking/leaderboard.parquet").set_index("model").drop("lightgbm", errors="ignore")
        assert set(ranking.index[:2]) == {"one-step", "two-step"}
        assert not ranking.loc["linear", "in_confidence_set"]

    def test_the_forecast_has_the_rate_and_the_clusters_of_its_process(self, as_printed):
        as_printed("docs/tutorial-forecast.md")
        ten_days = pd.read_parquet("next/forecast.parquet").iloc[-1]
        assert ten_days["expected"] == pytest.approx(41, rel=0.15)
        independent = np.ptp(poisson.interval(0.9, ten_days["expected"]))
        assert ten_days["q95"] - ten_days["q05"] == pytest.approx(2 * independent, rel=0.2)
        backtest = pd.read_parquet("backtest/backtest.parquet").set_index(["model", "score"])["value"]
        assert backtest["model", "coverage"] == pytest.approx(0.9, abs=0.06)
        assert kstest(pd.read_parquet("backtest/forecast.parquet")["pit"].dropna(), "uniform").pvalue > 0.01

    def test_the_shoppers_model_beats_constant_rates_and_follows_a_visit(self, as_printed):
        as_printed("docs/tutorial-sequences.md")
        scores = hawkesdl.load("scores").metrics
        assert scores["log_likelihood_per_event"] > scores["poisson_log_likelihood_per_event"] + 0.1
        assert scores["expected_events"] == pytest.approx(100 * 39, rel=0.045)
        visit = pd.read_csv("next.csv")
        assert visit["p_toys"].is_monotonic_increasing
        assert visit["wait_q50"].is_monotonic_decreasing

    def test_amzn_has_the_orders_and_the_effects_that_the_tutorial_describes(self, real_data, as_printed):
        shutil.rmtree("data")
        shutil.copytree(real_data / "lobster", "data", ignore=lambda _, names: [n for n in names if "AMZN" not in n])
        as_printed("docs/tutorial-order-books.md")
        orders = hawkesdl.load("orders")
        assert (len(orders), orders.report["fills"]["dropped"]["hidden"]) == (6591, 2445)
        assert (orders.frame["spread"] >= 3).mean() == pytest.approx(0.89, abs=0.005)
        losses = pd.read_parquet("ranking/leaderboard.parquet").set_index("model")["log_loss"]
        assert losses["two-step (all)"] < losses[["frequencies", "markov"]].min()

        cases = pd.DataFrame({"imbalance": [0, 0, 0.8, -0.8], "last_sign": [1, -1, 1, 1], "spread": 3})
        predicted = hawkesdl.load("model").predict(cases)
        after_buy, after_sell, *_ = buys = predicted["p_1_0"] + predicted["p_1_1"]
        *_, short_ask, long_ask = predicted["p_1_1"] / buys
        assert after_buy > after_sell
        assert short_ask > long_ask
