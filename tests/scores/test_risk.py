import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hawkesdl.errors import DataError
from hawkesdl.events.classes import Classes
from hawkesdl.scores.probabilities import Probabilities
from hawkesdl.scores.risk import risk


def slow_risks(model, truth, events):
    pairs, sums = truth.classes.pairs, Counter()
    both = (np.exp(source.log_probabilities(events.frame)) for source in (truth, model))
    for true, fitted, event in zip(*both, events.frame.itertuples(), strict=True):
        for position, (label, mark) in enumerate(pairs):
            same = [pair[0] == label for pair in pairs]
            whole, of_type = math.log(true[position] / fitted[position]), math.log(sum(true[same]) / sum(fitted[same]))
            for head, excess in ("all", whole), ("type", of_type), (f"mark of type {label}", whole - of_type):
                sums[head, "risk"] += excess * ((label, mark) == (event.type, event.mark)) / events.duration
                sums[head, "expected_risk"] += excess * true[position] / events.duration
    return sums


def test_risks_match_a_slow_reference_in_all_and_by_head(truth, wrong):
    events = truth.sample(300)
    found, expected = risk(wrong, truth, events, "two-step"), slow_risks(wrong, truth, events)
    assert list(found["risk_by_head"]) == ["type", "mark of type buy", "mark of type sell"]
    for head, values in {"all": found, **found["risk_by_head"]}.items():
        for name in "risk", "expected_risk":
            assert values[name] == pytest.approx(expected[head, name])
    assert list(risk(wrong, truth, events, "one-step")["risk_by_head"]) == ["type and mark"]
    types = Probabilities.of(wrong, events.frame).types
    assert risk(types, truth, events, "ratio")["risk"] == pytest.approx(expected["type", "risk"])


def test_the_standard_error_respects_serial_dependence(truth, wrong):
    def estimates(shuffled):
        for seed in range(60):
            events = truth.sample(4000, seed, memory=0.95)
            if shuffled:
                frame = events.frame.sample(frac=1, random_state=seed, ignore_index=True)
                events = replace(events, frame=frame.assign(time=events.frame["time"]))
            yield risk(wrong, truth, events, "one-step")

    for shuffled in False, True:
        found = pd.DataFrame(estimates(shuffled))
        ratio = found["expected_risk_standard_error"].mean() / found["expected_risk"].std()
        # The spread of 60 samples is known to 9%. Shuffling makes the events look independent, which they are not.
        assert (0.7 < ratio < 1.3) != shuffled


def test_windows_are_laid_end_to_end(truth, wrong):
    one = truth.sample(2000)
    later = one.frame["time"] > 500
    frame = one.frame.assign(window=later.astype(int), time=one.frame["time"] - 500 * later)
    two = replace(one, frame=frame, windows=pd.DataFrame({"window": [0, 1], "start": 0.0, "end": 500.0}))
    errors = [risk(wrong, truth, events, "one-step")["risk_standard_error"] for events in (one, two)]
    assert errors[0] == pytest.approx(errors[1])


def test_an_impossible_class_adds_nothing(table_of):
    classes, events = Classes((0, 1), ((0, 1), (0, 1))), table_of(time=[0, 1], type=0, mark=[0, 1])
    true = Probabilities(classes, np.tile([np.log(0.5), np.log(0.5), -np.inf, -np.inf], (2, 1)))
    found = risk(Probabilities(classes, np.full((2, 4), np.log(0.25))), true, events, "two-step")
    assert [found["risk"], found["expected_risk"]] == pytest.approx([2 * np.log(2)] * 2)
    assert found["risk_by_head"]["mark of type 1"]["expected_risk"] == 0


def test_classes_are_matched_by_label(truth):
    source = truth.but(classes=Classes(("x", "y", "z")))
    events = source.sample(50)
    reordered = Probabilities(Classes(("z", "x", "y")), source.log_probabilities(events.frame)[:, [2, 0, 1]])
    assert risk(reordered, source, events, "ratio")["expected_risk"] == 0
    with pytest.raises(DataError, match="same classes"):
        risk(truth, source, events, "two-step")
