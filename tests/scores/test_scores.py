import math

import numpy as np
import pandas as pd
import pytest

from hawkesdl.errors import DataError
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.classes import Classes
from hawkesdl.models.references import ClassTransitions, Frequencies
from hawkesdl.scores.classification import SCORES, score
from hawkesdl.scores.probabilities import Probabilities


def slow_scores(model, rows):
    found = []
    for logs, event in zip(model.log_probabilities(rows), rows.itertuples(), strict=True):
        joint = dict(zip(model.classes.pairs, map(math.exp, logs), strict=True))
        types = {label: sum(p for pair, p in joint.items() if pair[0] == label) for label in model.classes.types}
        marks = {mark: p / types[label] for (label, mark), p in joint.items() if label == event.type}
        answers = [(joint, (event.type, event.mark)), (types, event.type), (marks, event.mark)]
        losses = [-math.log(odds[label]) for odds, label in answers]
        found.append(losses + [max(odds, key=odds.get) == label for odds, label in answers])
    return dict(zip(SCORES, np.mean(found, axis=0), strict=True))


def test_scores_match_a_slow_reference(truth, wrong):
    rows = truth.sample(400).frame
    scores = score(wrong, rows)
    assert {name: scores[name] for name in SCORES} == pytest.approx(slow_scores(wrong, rows))
    assert (scores["events"], scores["unseen_classes"]) == (400, {})


def test_the_joint_loss_is_null_unless_model_and_data_agree_about_marks(truth):
    rows = truth.sample(200).frame
    full, types = score(truth, rows), Probabilities.of(truth, rows).types
    for partial in score(types, rows), score(truth, rows.drop(columns="mark")):
        assert partial["log_loss"] is partial["mark_accuracy"] is None
        assert partial["type_log_loss"] == pytest.approx(full["type_log_loss"])
    assert score(types, rows.drop(columns="mark"))["log_loss"] == pytest.approx(full["type_log_loss"])


def test_unseen_classes_are_named_and_count_as_misses(truth):
    rows = truth.sample(100).frame
    strangers = pd.concat([rows.head(3).assign(type="halt", mark=0), rows.head(2).assign(type="buy", mark=7)])
    known, mixed = score(truth, rows), score(truth, pd.concat([rows, strangers], ignore_index=True))
    assert mixed["unseen_classes"] == {"type halt, mark 0": 3, "type buy, mark 7": 2}
    assert mixed["log_loss"] == pytest.approx(known["log_loss"])
    assert mixed["accuracy"] == pytest.approx(known["accuracy"] * 100 / 105)
    with pytest.raises(DataError, match="type halt"):
        score(truth, strangers)


def test_rows_without_labels_are_sent_to_predict(truth):
    with pytest.raises(DataError, match="predict"):
        score(truth, truth.sample(5).frame.drop(columns="type"))


def test_frequencies_leave_room_for_a_class_not_yet_seen():
    probabilities = Probabilities.of(Frequencies(Classes((0, 1, 2)), np.array([6, 2, 0])), pd.DataFrame(index=[0, 1]))
    np.testing.assert_allclose(probabilities.values, np.tile([6.5, 2.5, 0.5], (2, 1)) / 9.5)


def test_the_markov_chain_counts_earlier_events_within_windows(table_of):
    events = table_of(time=range(9), window=[0, 0, 0, 1, 1, 1, 1, 2, 2], type=list("abaabbbab"))
    probabilities = Probabilities.of(
        ClassTransitions.fit(Source.of(events).before(6), Classes(("a", "b"))), events.frame
    )
    # Among the first six: a and b thrice each; b is followed by a once and by b once; both windows open with a.
    np.testing.assert_allclose(probabilities.values[6:], [[2 / 4, 2 / 4], [3 / 4, 1 / 4], [1 / 4, 3 / 4]])
