"""`hawkesdl compare`."""

from textwrap import fill
from typing import TYPE_CHECKING

import hawkesdl
from hawkesdl.cli import options
from hawkesdl.cli.printing import print_facts, print_json, print_table
from hawkesdl.experiments.storage.runs import NEXT
from hawkesdl.experiments.wording import counted

if TYPE_CHECKING:
    from hawkesdl.experiments.scoring.comparing import Comparison


def compare(
    config: options.ConfigName = None,
    data: options.Data = None,
    type_covariates: options.TypeCovariates = None,
    mark_covariates: options.MarkCovariates = None,
    states: options.States = None,
    history: options.History = None,
    device: options.Device = None,
    overrides: options.Overrides = None,
    seed: options.Seed = None,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Rank baselines, linear models and networks: fit on earlier events, score the next."""
    result = hawkesdl.compare(
        data,
        config,
        type_covariates=type_covariates,
        mark_covariates=mark_covariates,
        states=states,
        history=history,
        device=device,
        seed=seed,
        overrides=overrides,
        out=out or NEXT,
    )
    place = {"run": str(result.run and result.run.path)}
    if as_json:
        print_json(result.metrics | {"leaderboard": result.leaderboard.to_dict("records")} | place)
        return
    metrics, board = result.metrics, result.leaderboard
    folds = counted(metrics["folds"], "fold")
    print(f"{metrics['events']:,} events in {folds}, after a warm-up of {metrics['warmup_events']:,}")
    if metrics["classes"] > 1:
        _print_board(result, "")
        if "separated_events" in board:
            gap = f"{metrics['separation'] * 1000:g} ms"
            print(f"The {board['separated_events'][0]:,} that come over {gap} after the last")
            _print_board(result, "separated_")
    if "likelihoods" in result.tables:
        _print_likelihoods(result)
    _print_key(result)
    print_facts(place)


def _print_board(result: "Comparison", prefix: str) -> None:
    """At most 80 columns wide."""
    kind = "side" if result.metrics["market_orders"] else "type"
    accuracies = {kind: "type_accuracy", "mark": "mark_accuracy", "both": "accuracy", "change": "type_change_accuracy"}
    if "mark_accuracy" not in result.leaderboard:
        del accuracies["mark"], accuracies["both"]
    rows = [
        [
            f"{'*' if row[f'{prefix}in_confidence_set'] else ' '} {row['model']}",
            f"{row[f'{prefix}log_loss']:8.4f}",
            f"{row[f'{prefix}log_loss_low']:.3f}-{row[f'{prefix}log_loss_high']:.3f}",
            *(f"{100 * row[prefix + column]:{len(name)}.1f}" for name, column in accuracies.items()),
            f"{100 * row[f'{prefix}calibration_error']:6.2f}",
        ]
        for row in result.leaderboard.sort_values(f"{prefix}log_loss", kind="stable").to_dict("records")
    ]
    print_table(
        rows, ["  model", "log loss", f"{result.metrics['confidence'] * 100:g}% interval", *accuracies, "calib."]
    )
    print()


def _print_likelihoods(result: "Comparison") -> None:
    rows = [
        [
            f"{'*' if row['in_confidence_set'] else ' '} {row['model']}",
            f"{row['log_likelihood']:14.4f}",
            f"{row['gap']:10.4f}",
            f"{row['gap_low']:.3f} to {row['gap_high']:.3f}",
        ]
        for row in result.tables["likelihoods"].to_dict("records")
    ]
    print("Times and classes together, in nats an event")
    print_table(rows, ["  model", "log-likelihood", "below best", f"{result.metrics['confidence'] * 100:g}% interval"])
    print()


def _print_key(result: "Comparison") -> None:
    from hawkesdl.evaluation.order_flow import INFERRED_SIDES

    metrics = result.metrics
    kind = "side" if metrics["market_orders"] else "type"
    marks = f"of the mark given the {kind}, of both, " * ("mark_accuracy" in result.leaderboard)
    columns = (
        f"Accuracies are in %: of the {kind}, {marks}and of the {kind} where it changes. "
        "calib. is the mean gap between probability and frequency, in points."
    )
    lines = [
        f"* cannot be told from the best ({metrics['confidence'] * 100:g}% model confidence set).",
        *[columns] * (metrics["classes"] > 1),
        *[INFERRED_SIDES] * metrics["sides_inferred"],
    ]
    print(*(fill(line, 80) for line in lines), sep="\n", end="\n\n")
