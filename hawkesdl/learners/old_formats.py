"""What fits of format 1 saved, converted on load to today's form, so that no model has a branch for them."""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:  # a Hawkes fit opens without torch
    from torch import Tensor

Saved = dict[str, Any]


def upgraded_hawkes(saved: Saved) -> Saved:
    """Format 1 holds whole matrices, with one exponential for each pair."""
    if "branchings" not in saved:
        return saved
    rest = dict(saved)
    branchings, decays, errors = (rest.pop(key) for key in ("branchings", "decays", "standard_errors"))
    variances = np.nan_to_num(np.array(errors, float)[:, 1:] ** 2).reshape(len(errors), 2, -1)
    kernels = [
        {
            "target": target,
            "source": source,
            "branchings": [branchings[target][source]],
            "decays": [decays[target][source]],
            "covariance": np.diag(variances[target, :, source]).tolist(),
        }
        for target, source in np.argwhere(branchings).tolist()
    ]
    return rest | {"kernels": kernels, "background_errors": [row[0] for row in errors]}


def upgrade_network(saved: Saved, tensors: dict[str, "Tensor"]) -> None:
    """In place. Format 1 holds a baseline as its single factor, and its networks may have a shortcut."""
    if saved["baseline"] and "factors" not in saved["baseline"]:
        saved["baseline"] = {"factors": [saved["baseline"]]}
    for number, head in enumerate(saved["heads"]):
        networks = head.get("networks", [])
        for position, shape in enumerate(list(networks)):
            if shape.pop("shortcut", False):
                stack, added = f"{number}.{position}", f"{number}.{len(networks)}"
                plain, linear = _split_shortcut(shape, tensors[f"{stack}.weights"])
                tensors[f"{stack}.weights"], tensors[f"{added}.weights"] = plain, linear
                tensors[f"{added}.shares"] = tensors[f"{stack}.shares"]
                networks.append(shape | {"hidden": []})


def _split_shortcut(shape: Saved, weights: "Tensor") -> tuple["Tensor", "Tensor"]:
    """A network whose output layer also reads the inputs is the sum of a plain network and a linear one.

    weights: (members, parameters). The output layer comes last, and its columns are hidden units, inputs and a bias.
    """
    hidden, outputs = [shape["inputs"], *shape["hidden"]][-1], shape["outputs"]
    places = np.arange(weights.shape[1])
    output_layer = places[-outputs * (hidden + shape["inputs"] + 1) :].reshape(outputs, -1)
    linear = weights[:, output_layer[:, hidden:]]
    linear[:, :, -1] = 0  # the plain network keeps the bias
    return weights[:, np.setdiff1d(places, output_layer[:, hidden:-1])], linear.flatten(1)
