"""What each mechanism of the default fit is worth: the fit without it, beside the fit with it.

python benchmarks/ablation.py 'data/AMZN_*' 'data/BTCUSDT-*'     one pattern of vendor files per instrument
python benchmarks/ablation.py --without ramps,pruning --seeds 5 --details details.csv
"""

import argparse
import logging
import math
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from cases import HARD, HEADLINE
from scipy.special import rel_entr

import hawkesdl
from hawkesdl.config.overrides import flag_changes
from hawkesdl.config.tree import load_config
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.history import with_history
from hawkesdl.learners.network import learner
from hawkesdl.learners.network.recipe import RECIPE
from hawkesdl.workflows.data.inputs import source_of
from hawkesdl.workflows.specifying.problem import holdout_share, specify_source

# Each mechanism: the plan that it is part of (None for any), and the values of the recipe that switch it off.
MECHANISMS: dict[str, tuple[str | None, dict[str, Any]]] = {
    "normal-scores": (None, {"scaling.heavy_tails": math.inf}),
    "own-shapes": (None, {"tails.most_parameters": 0}),
    "ramps": (None, {"ramps.least_bins": math.inf}),
    "point-masses": ("binned", {"ramps.mass_inputs": 0}),
    "ensembles": (None, {"binned.members": 1, "binned.light_members": 1, "blend.most_parameters": 0}),
    "gauss-newton": ("binned", {"binned.newton.most_parameters": 0}),
    "heavy-tailed-prior": ("binned", {"binned.newton.prior.freedom": 1e9}),
    "overdispersion": ("binned", {"binned.dispersion.least": math.inf}),
    "growing": ("binned", {"binned.newton.saturated": math.inf}),
    "narrow-members": ("binned", {"binned.narrow_share": 0}),
    "weighing-by-scores": ("binned", {"binned.temperature": math.inf}),
    "linear-in-binned": ("binned", {"binned.linear": False}),
    "soap": ("blend", {"blend.descent.soap.widest_rotated": 0}),
    "pruning": ("blend", {"blend.descent.pruning": 1e-9}),
    "giving-up": ("blend", {"blend.descent.futile_events": math.inf}),
    "redundant-inputs": ("blend", {"redundant.least_inputs": math.inf}),
    "linear-in-blend": ("blend", {"blend.most_linear_values": 0}),
}
PAPERS_COVARIATES = ("imbalance", "last_sign", "spread")


@dataclass(frozen=True, eq=False)
class Sample:
    """truth: the probability of each class at each row of `later`. For real orders, 1 at the class that came."""

    case: str
    seed: int
    events: Any
    options: dict[str, Any]
    later: pd.DataFrame
    truth: np.ndarray
    real: bool = False


def simulated(seed: int) -> list[Sample]:
    cases = {name: HEADLINE[name] for name in ("paper", "wide", "flat")}
    samples = []
    for name, (case, method) in (cases | {name: (case, "ratio") for name, case in HARD.items()}).items():
        covariates = {"type_covariates": case.type_covariates, "mark_covariates": case.mark_covariates}
        options = {"method": method, "holdout": 0, **covariates}
        samples.append(Sample(name, seed, case.draw(seed, case.events)[0], options, *case.draw(1000 + seed, 40_000)))
    timed, later = hawkesdl.simulate(horizon=8000, seed=seed), HEADLINE["paper"][0].draw(1000 + seed, 40_000)
    return [*samples, Sample("paper-likelihood", seed, timed, {"method": "likelihood"}, *later)]


def real(pattern: Path, seeds: int) -> list[Sample]:
    """The first 70% of the orders train, with all of their covariates, and with the paper's three."""
    orders = hawkesdl.ingest(sorted(pattern.parent.glob(pattern.name)))
    later, symbol = orders.frame[Source.of(orders).training_cut(0.3) :], orders.facts["symbol"]
    came = np.eye(4)[2 * later["type"] + later["mark"]]
    three = {"type_covariates": PAPERS_COVARIATES, "mark_covariates": PAPERS_COVARIATES}
    return [
        Sample(name, seed, orders, {"holdout": 0.3, **covariates}, later, came, real=True)
        for name, covariates in [(symbol, {}), (f"{symbol}, 3 covariates", three)]
        for seed in range(seeds)
    ]


def changed(recipe: Any, values: dict[str, Any]) -> Any:
    for path, value in values.items():
        name, _, rest = path.partition(".")
        recipe = replace(recipe, **{name: changed(getattr(recipe, name), {rest: value}) if rest else value})
    return recipe


def measure(sample: Sample, values: dict[str, Any]) -> tuple[float, float, set[str]]:
    """Millinats per event, CPU seconds, and the plans of the heads."""
    config = load_config(None, flag_changes(sample.options | {"seed": sample.seed}))
    source = source_of(sample.events, config)
    cut = source.training_cut(holdout_share(source.table, config))
    problem = specify_source(source, config, cut)
    start = time.process_time()
    model = learner.fit(problem.source.before(cut), problem.specification, changed(RECIPE, values))
    seconds = time.process_time() - start
    fitted = np.exp(model.log_probabilities(with_history(sample.later, model.history)))
    millinats = 1000 * rel_entr(sample.truth, fitted).sum(1).mean()
    return millinats, seconds, {head["plan"] for head in model.summary()["heads"]}


def summary(rows: pd.DataFrame) -> str:
    means = rows.groupby(["real", "case"]).mean(numeric_only=True)
    slower = means["seconds"] / means["usual_seconds"]
    ratios = (means["millinats"] / means["usual_millinats"])[False]
    cells = [f"{np.exp(np.log(ratios).mean()):.2f}", f"{ratios.max():.2f} ({ratios.idxmax()})", f"{ratios.min():.2f}"]
    losses = (rows["millinats"] - rows["usual_millinats"])[rows["real"]]
    cells += [f"{losses.mean():+.1f}" if len(losses) else "", f"{slower.min():.1f} to {slower.max():.1f}"]
    return " | ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", type=Path)
    parser.add_argument("--without", default=",".join(MECHANISMS))
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--details", type=Path, help="also write a row for each fit to this CSV file")
    given = parser.parse_args()
    logging.getLogger("hawkesdl").disabled = True
    samples = [sample for seed in range(given.seeds) for sample in simulated(seed)]
    samples += [sample for pattern in given.patterns for sample in real(pattern, given.seeds)]
    usual = {sample: measure(sample, {}) for sample in samples}
    print("| Without | Mean error | Worst case | Best case | Real orders | Time |\n|---|--:|--:|--:|--:|--:|")
    tables = []
    for name in given.without.split(","):
        plan, values = MECHANISMS[name]
        rows = [
            (name, sample.case, sample.seed, sample.real, *measure(sample, values)[:2], millinats, seconds)
            for sample, (millinats, seconds, plans) in usual.items()
            if plan is None or plan in plans
        ]
        columns = ["without", "case", "seed", "real", "millinats", "seconds", "usual_millinats", "usual_seconds"]
        tables.append(pd.DataFrame(rows, columns=columns))
        print(f"| {name} | {summary(tables[-1])} |", flush=True)
        if given.details:
            pd.concat(tables).to_csv(given.details, index=False)


if __name__ == "__main__":
    main()
