"""Dropout of the inputs that others can stand in for.

With few events, a network leans on small differences between near copies of one signal, which do not last. Hiding each
copy now and then spreads the weight over them all. An input that tells something of its own is hardly ever hidden.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from hawkesdl.models.contrast import Batch

_RIDGE = 1e-3  # keeps the correlations of exact copies invertible
_MASKS = 8  # batches' worth, used in turn: fresh ones for every step would cost a third more time


def redundancies(inputs: Tensor) -> Tensor:
    """Of each column of `inputs`, the share of its variance that a linear fit of the others explains."""
    correlations = inputs.T.double().corrcoef().nan_to_num().fill_diagonal_(1 + _RIDGE)
    return (1 - 1 / correlations.inverse().diagonal()).clamp(min=0).float().cpu()


def with_dropout(batches: Iterator[Batch], chances: Tensor, generator: torch.Generator) -> Iterator[Batch]:
    """Each input is 0 with its chance, and otherwise larger, so that its mean stays."""
    masks, kept = list[Tensor](), 1 - chances[:, None]
    for number, batch in enumerate(batches):
        if number < _MASKS:
            masks.append(((torch.rand(batch.inputs.shape, generator=generator) < kept) / kept).to(batch.inputs))
        yield replace(batch, inputs=batch.inputs * masks[number % _MASKS])
