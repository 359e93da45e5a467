from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import log_softmax

from hawkesdl.errors import DataError
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.split import HeldOut
from hawkesdl.scores.calibration import calibration_error, calibration_table
from hawkesdl.scores.classification import SCORES, score
from hawkesdl.scores.fold_scores import FoldScorer, FoldScores, separated
from hawkesdl.scores.leaderboard import fold_losses, leaderboard
from hawkesdl.scores.probabilities import Probabilities
from hawkesdl.scores.settings import CompareSettings
from hawkesdl.scores.trial import ScoringSet, Trial
from hawkesdl.scores.walk_forward import walk_forward

SETTINGS = CompareSettings(resamples=200, separation=0.3)


def ranked(events, predictors, settings=SETTINGS, first=100):
    """Each model is scored in two parts, which do not end where the folds do."""
    folds = [(first, 200), (200, len(events))]
    scorer, parts = FoldScorer(folds, settings.separation), [(first, 333), (333, len(events))]
    tests = {part[0]: ScoringSet(HeldOut.between(events, *part)) for part in parts}
    models = {
        name: FoldScores.joined([scorer.score(Trial(model, test, 0), cut) for cut, test in tests.items()])
        for name, model in predictors.items()
    }
    return leaderboard(models, settings, 0), fold_losses(models, folds)


def noisy(model, seed):
    def log_probabilities(rows):
        exact = model.log_probabilities(rows)
        return log_softmax(exact + np.random.default_rng(seed).normal(0, 0.05, exact.shape), axis=1)

    return SimpleNamespace(classes=model.classes, history=None, log_probabilities=log_probabilities)


def test_columns_match_scores_on_the_right_events(truth, wrong):
    events = truth.sample(2345)
    board, by_fold = ranked(events, {"wrong": wrong, "truth": truth})
    assert board["model"].tolist() == ["truth", "wrong"]
    frame, row = events.frame, board.iloc[1]
    scored, changed = frame.index >= 100, frame["type"] != frame["type"].shift()
    for prefix, subset in ("", scored), ("separated_", scored & (frame["time"].diff() > 0.3)):
        expected = score(wrong, frame[subset])
        for name in (*SCORES, "events"):
            assert row[prefix + name] == pytest.approx(expected[name])
        assert row[f"{prefix}type_change_accuracy"] == pytest.approx(
            score(wrong, frame[subset & changed])["type_accuracy"]
        )
        table = calibration_table(Probabilities.of(wrong, frame[subset]), frame[subset])
        assert row[f"{prefix}calibration_error"] == pytest.approx(calibration_error(table))
        assert row[f"{prefix}gap"] == pytest.approx(expected["log_loss"] - score(truth, frame[subset])["log_loss"])
        assert 0 < row[f"{prefix}gap_low"] < row[f"{prefix}gap"] < row[f"{prefix}gap_high"]
    assert by_fold["log_loss"][0] == pytest.approx(score(wrong, frame[100:200])["log_loss"])


def test_the_confidence_set_keeps_equals_and_twins_and_drops_the_rest(truth, wrong):
    events = truth.sample(3000)
    first, second = noisy(truth, 1), noisy(truth, 2)
    board, _ = ranked(events, {"first": first, "twin": first, "second": second, "wrong": wrong})
    assert set(board.loc[board["in_confidence_set"], "model"]) == {"first", "twin", "second"}
    assert ranked(events, {"first": first, "twin": first})[0]["in_confidence_set"].all()


def test_intervals_are_as_wide_as_the_spread_of_dependent_samples(truth, wrong):
    samples = [truth.sample(5000, seed, memory=0.97) for seed in range(60)]
    spread = np.std([score(wrong, events.frame[100:])["log_loss"] for events in samples])
    settings = CompareSettings(resamples=200, separation=0)
    boards = [ranked(events, {"wrong": wrong}, settings)[0].iloc[0] for events in samples[:6]]
    error = np.mean([(board["log_loss_high"] - board["log_loss_low"]) / 3.92 for board in boards])
    assert 0.7 < error / spread < 1.3
    rows = samples[0].frame
    independent = wrong.log_probabilities(rows)[np.arange(len(rows)), wrong.classes.codes(rows)].std() / 70
    assert independent / spread < 0.7


def test_a_gap_of_exactly_the_separation_is_not_over_it(table_of):
    times = (1_700_000_000_000 + np.cumsum([0] + [1] * 50 + [2, 0])) / 1000
    assert np.flatnonzero(separated(table_of(time=times, type=0), 0.001)).tolist() == [0, 51]


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([300, 700], [(300, 1000)]),
        ([200] * 5, [(400, 600), (600, 800), (800, 1000)]),
        ([1000], [(500, 600), (600, 700), (700, 800), (800, 900), (900, 1000)]),
        ([3, 997], [(500, 600), (600, 700), (700, 800), (800, 900), (900, 1000)]),
    ],
)
def test_folds_are_whole_windows_or_else_blocks(table_of, sizes, expected):
    events = table_of(time=range(1000), type=0, window=np.repeat(range(len(sizes)), sizes))
    assert walk_forward(Source.of(events), CompareSettings()) == expected


def test_folds_keep_tied_events_together_and_need_enough_of_them(table_of):
    assert all(
        first % 7 == 0 for first, _ in walk_forward(Source.of(table_of(time=np.arange(999) // 7)), CompareSettings())
    )
    with pytest.raises(DataError, match="Each part needs 50"):
        walk_forward(Source.of(table_of(time=range(60))), CompareSettings())
