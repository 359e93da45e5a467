"""Log loss and accuracy, which need only the events."""

from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.classes import Classes
from hawkesdl.models.interface import Model
from hawkesdl.scores.probabilities import Probabilities, at_codes, class_label

SCORES = ("log_loss", "type_log_loss", "mark_log_loss", "accuracy", "type_accuracy", "mark_accuracy")


def event_scores(probabilities: Probabilities, rows: pd.DataFrame) -> pd.DataFrame:
    """Each event's scores, of those in SCORES that the model and the labels allow.

        log_loss = -log p(i, k) = type_log_loss + mark_log_loss = -log p(i) - log p(k | i)

    i, k: the event's type and mark. An accuracy is 1 where the most probable label is the event's; that of the mark
    takes the type as given. A class that the model lacks has a log loss of NaN and an accuracy of 0.
    """
    complete = (probabilities.classes.marks is not None) == ("mark" in rows)
    probabilities = probabilities.for_labels_of(rows)
    types = probabilities.types.classes.codes(rows)
    by_type = probabilities.types.logs
    scores = {"type_log_loss": -at_codes(by_type, types), "type_accuracy": by_type.argmax(1) == types}
    if probabilities.classes.marks is None:
        scores["accuracy"] = scores["type_accuracy"]
        if complete:
            scores["log_loss"] = scores["type_log_loss"]
    else:
        codes, joint = probabilities.classes.codes(rows), probabilities.logs
        within_type = np.where(probabilities.classes.type_index == types[:, None], joint, -np.inf)
        scores["log_loss"] = -at_codes(joint, codes)
        scores["mark_log_loss"] = scores["log_loss"] - scores["type_log_loss"]
        scores["accuracy"] = joint.argmax(1) == codes
        scores["mark_accuracy"] = within_type.argmax(1) == codes
    return pd.DataFrame(scores, dtype=float)


def score(model: Model | Probabilities, rows: pd.DataFrame) -> dict[str, Any]:
    """The mean of each of SCORES (None where it does not apply), `events`, and the count of each `unseen_classes`."""
    if "type" not in rows or rows.empty:
        raise DataError("There are no events with a 'type' to score. For probabilities alone, use `hawkesdl predict`.")
    probabilities = Probabilities.of(model, rows)
    classes = probabilities.for_labels_of(rows).classes
    unseen = unseen_classes(classes, rows)
    if sum(unseen.values()) == len(rows):
        raise DataError(
            f"No event is of a class that the model knows. The data has {'; '.join(list(unseen)[:5])}; the model has "
            f"{'; '.join(class_label(*pair) for pair in classes.pairs[:5])}. Label the events as in the training data."
        )
    means = event_scores(probabilities, rows).mean()
    scores = {name: float(means[name]) if name in means else None for name in SCORES}
    return scores | {"events": len(rows), "unseen_classes": unseen}


def unseen_classes(classes: Classes, rows: pd.DataFrame) -> dict[str, int]:
    labels = rows.loc[classes.codes(rows) < 0, ["type"] if classes.marks is None else ["type", "mark"]]
    return {class_label(*pair): int(count) for pair, count in labels.astype(str).value_counts().items()}
