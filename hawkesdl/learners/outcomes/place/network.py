"""From what is known of an event to the log weight of each of its kernels.

The background's layers come first, then `WIDE` laws over the whole region, and then each earlier event at each width.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hawkesdl.learners.outcomes.place.background import SMOOTHINGS, Background

WIDE = 3  # a normal law whose center follows the inputs, a much wider one, and an even one
HIDDEN = 16

_LINEAR_GAIN = 4  # a class that keeps to its own region needs large logits, which must come in few steps

Weights = Mapping[str, Any]  # arrays or tensors. Matrices are (outputs, inputs)


def first_weights(
    background: Background, present: int, earlier: int, pace: int, lengths: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """All but the `smoothings`, giving each kernel its prior weight. present, earlier, pace: how many inputs."""

    def hidden(inputs: int) -> np.ndarray:
        return rng.normal(size=(HIDDEN, inputs)) / np.sqrt(inputs + 2)

    groups = int(background.groups.max()) + 1 + WIDE
    weights = dict[str, np.ndarray]()
    if present:
        weights |= {"group_in": hidden(present), "group_bias": rng.normal(size=HIDDEN) / 2}
        weights |= {"group_out": np.zeros((groups, HIDDEN)), "group_linear": np.zeros((groups, present))}
    if earlier:
        weights |= {"slot_in": hidden(earlier), "slot_present": hidden(present + pace) / 2}
        weights |= {"slot_bias": rng.normal(size=HIDDEN) / 2, "slot_out": np.zeros((len(lengths), HIDDEN))}
        weights |= {"slot_linear": np.zeros((len(lengths), earlier)), "slot_shared": np.zeros((1, earlier))}
        weights |= {"width_bias": np.full(len(lengths), -np.log(len(lengths))), "log_lengths": np.log(lengths)}
    return weights


def smoothings_of(background: Background) -> np.ndarray:
    """For each layer and wide law, its position among the weights' `smoothings`."""
    return np.append(background.smoothings, SMOOTHINGS + np.arange(WIDE))


def layer_logits(weights: Weights, background: Background, present: Any, tanh: Callable[[Any], Any]) -> Any:
    """What is added to the log of each layer's share, and to the wide laws' 0. present: (..., inputs)"""
    logits = weights["smoothings"][smoothings_of(background)]
    if "group_in" not in weights:
        return logits
    hidden = tanh(present @ weights["group_in"].T + weights["group_bias"])
    by_group = hidden @ weights["group_out"].T + _LINEAR_GAIN * present @ weights["group_linear"].T
    return logits + by_group[..., np.append(background.groups, background.groups.max() + 1 + np.arange(WIDE))]


def slot_logits(weights: Weights, present: Any, earlier: Any, tanh: Callable[[Any], Any]) -> Any:
    """present: (..., inputs), with the pace. earlier: (..., slots, inputs). Gives (..., slots, widths)."""
    context = present @ weights["slot_present"].T + weights["slot_bias"]
    hidden = tanh(earlier @ weights["slot_in"].T + context[..., None, :])
    linear = weights["slot_linear"] + weights["slot_shared"]
    return hidden @ weights["slot_out"].T + earlier @ linear.T + weights["width_bias"]
