"""The prior of a linear head's weights.

The user's own covariates get next to none, so that their coefficients are the maximum-likelihood ones. History
covariates are many, alike and mostly idle. Theirs is Student's t, whose scale is chosen by the marginal likelihood:
it holds noise at 0, and lets go of a weight that the data insist on.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

RIDGE = 1e-4  # keeps a separated or collinear design finite; far below what one event contributes
_TAILS = 2  # the degrees of freedom of the t
_FIRST_SCALE, _LEAST_SCALE = 0.3, 1e-4  # of the change in an output over the range of an input
_SETTLED = 0.01  # the change in the share of any weight that the data determine


@dataclass(frozen=True)
class LinearPrior:
    """precisions: (outputs, terms), of the Gaussians that stand in for it near the present weights.

    history_terms: (terms,), true for those of history.
    """

    precisions: Tensor
    history_terms: Tensor
    scale: float = _FIRST_SCALE

    @classmethod
    def first(cls, outputs: int, of_history: list[bool]) -> "LinearPrior":
        """of_history: for each input."""
        terms = torch.tensor([*of_history, False])
        return cls((RIDGE + terms.double() / _FIRST_SCALE**2).repeat(outputs, 1), terms)

    @property
    def of_history(self) -> Tensor:
        """For each of the flattened weights."""
        return self.history_terms.repeat(len(self.precisions))

    def penalty(self, weights: Tensor) -> Tensor:
        return (self.precisions * weights.square()).sum() / 2

    def factor(self, information: Tensor) -> Tensor:
        """The Cholesky factor of the data's `information` plus its own."""
        return torch.linalg.cholesky_ex(information + self.precisions.flatten().diag()).L

    def refitted(self, weights: Tensor, gradient: Tensor, information: Tensor, rows: int) -> "LinearPrior":
        """By MacKay's updates, on the quadratic that has the contrast's `gradient` and `information` at `weights`."""
        chosen, prior, before = self.of_history, self, None
        if not chosen.any():
            return self
        pull = information @ weights.flatten() - gradient.flatten()
        # Together, the rounds cost about what the information did.
        for _ in range(int(np.clip(rows * weights.shape[1] / weights.numel() ** 2, 4, 30))):
            covariance, precisions = torch.cholesky_inverse(prior.factor(information)), prior.precisions.flatten()
            squares = (covariance @ pull)[chosen] ** 2
            determined = (1 - precisions * covariance.diagonal())[chosen].clamp(1e-12, 1)
            if before is not None and (determined - before).abs().max() < _SETTLED:
                break
            growth = float(precisions[chosen] @ squares / determined.sum())
            scale, before = max(prior.scale * growth**0.5, _LEAST_SCALE), determined
            renewed = (_TAILS + determined) / (_TAILS * scale**2 + squares)
            precisions = precisions.masked_scatter(chosen, RIDGE + renewed)
            prior = replace(prior, precisions=precisions.view_as(weights), scale=scale)
        return prior
