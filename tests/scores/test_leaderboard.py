import numpy as np
import pytest

from hawkesdl.errors import DataError
from hawkesdl.scores.classification import SCORES, score
from hawkesdl.scores.leaderboard import leaderboard, separated
from hawkesdl.scores.probabilities import Probabilities
from hawkesdl.scores.settings import CompareSettings
from hawkesdl.scores.walk_forward import walk_forward

SETTINGS = CompareSettings(resamples=200, separation=0.3)


def ranked(events, predictors, settings=SETTINGS, first=100):
    rows = events.frame.iloc[first:]
    forecasts = [(name, Probabilities.of(model, rows)) for name, model in predictors.items()]
    return leaderboard(forecasts, events, [(first, 200), (200, len(events))], settings, 0)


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
        assert row[f"{prefix}gap"] == pytest.approx(expected["log_loss"] - score(truth, frame[subset])["log_loss"])
        assert 0 < row[f"{prefix}gap_low"] < row[f"{prefix}gap"] < row[f"{prefix}gap_high"]
    assert by_fold["log_loss"][0] == pytest.approx(score(wrong, frame[100:200])["log_loss"])


def test_the_confidence_set_keeps_equals_and_twins_and_drops_the_rest(truth, wrong):
    events = truth.sample(3000)
    exact = truth.log_probabilities(events.frame[100:])
    noisy = [exact + np.random.default_rng(seed).normal(0, 0.05, exact.shape) for seed in (1, 2)]
    first, second = (Probabilities(truth.classes, logs - np.logaddexp.reduce(logs, 1, keepdims=True)) for logs in noisy)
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
    assert walk_forward(events, CompareSettings()) == expected


def test_folds_keep_tied_events_together_and_need_enough_of_them(table_of):
    assert all(first % 7 == 0 for first, _ in walk_forward(table_of(time=np.arange(999) // 7), CompareSettings()))
    with pytest.raises(DataError, match="Each part needs 50"):
        walk_forward(table_of(time=range(60)), CompareSettings())
