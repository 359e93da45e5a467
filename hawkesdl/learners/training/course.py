"""What an optimiser returns, or raises."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from torch import Tensor

from hawkesdl.errors import TrainingError
from hawkesdl.models.heads import Head


@dataclass(frozen=True)
class TrainingCourse:
    """How a training went. curve: (step, training loss, validation loss or NaN), in nats per event."""

    steps: int
    stopped: str
    curve: list[tuple[int, float, float]]


def check_finite(losses: Tensor, step: int, weights: Tensor) -> None:
    if not losses.isfinite().all():
        if weights.isfinite().all():
            cause = f"the outputs overflowed, with weights up to {weights.abs().max():.3g}"
        else:
            cause = "a gradient overflowed and spoilt the weights"
        raise TrainingError(
            f"The loss turned {losses[~losses.isfinite()][0].item()} at step {step}: {cause}. "
            "Look for extreme covariates, or try a shallower network or a lower training.learning_rate."
        )


@contextmanager
def naming(head: Head) -> Iterator[None]:
    """Say in which head a training failed."""
    try:
        yield
    except TrainingError as error:
        raise TrainingError(f"Head {head.name!r}: {error}") from None
