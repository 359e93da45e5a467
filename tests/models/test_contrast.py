import math

import numpy as np
import pytest
import torch

from hawkesdl.models import contrast
from hawkesdl.models.contrast import Batch

both_kinds = pytest.mark.parametrize("intensity", [False, True])


def example(intensity, rows=7, columns=4):
    generator = torch.Generator().manual_seed(0)
    counts = torch.randint(4, (1, columns, rows), generator=generator).double()
    exposure = torch.rand(1, 1, rows, generator=generator).double() if intensity else None
    outputs = torch.randn(1, columns - (not intensity), rows, generator=generator).double()
    return outputs, Batch(torch.empty(1, 0, rows), counts, exposure)


@both_kinds
def test_loss_is_the_sum_over_events_of_the_papers_formula(intensity):
    outputs, batch = example(intensity)
    expected = 0.0
    for row in range(len(batch)):
        logs = [0.0] * (not intensity) + outputs[0, :, row].tolist()
        total = sum(map(math.exp, logs))
        for column, log in enumerate(logs):
            for _ in range(int(batch.counts[0, column, row])):
                expected -= log if intensity else math.log(math.exp(log) / total)
        expected += batch.exposure[0, 0, row].item() * total if intensity else 0
    assert contrast.loss(outputs, batch).item() == pytest.approx(expected)


@both_kinds
def test_slope_and_curvature_agree_with_automatic_differentiation(intensity):
    outputs, batch = example(intensity)

    def loss(values):
        return contrast.loss(values, batch).sum()

    torch.testing.assert_close(contrast.slope(outputs, batch), torch.autograd.functional.jacobian(loss, outputs))
    hessian = torch.autograd.functional.hessian(loss, outputs)[0, :, :, 0]
    roots = torch.cat([contrast.curvature_root(outputs, batch, unit[:, None]) for unit in torch.eye(outputs.shape[1])])
    torch.testing.assert_close(torch.einsum("dar,dbr->abr", roots, roots), torch.einsum("arbr->abr", hessian))
    diagonal, coupling = contrast.curvature_parts(outputs, batch)
    parts = torch.diag_embed(diagonal[0].T) - sum(torch.einsum("ar,br->rab", own, own) for own in coupling)
    torch.testing.assert_close(parts, torch.einsum("arbr->rab", hessian))


@both_kinds
def test_constant_outputs_leave_almost_no_slope(intensity):
    _, batch = example(intensity, rows=5000)
    outputs = contrast.constant_outputs(batch)[..., None].expand(-1, -1, len(batch))
    assert np.abs(contrast.slope(outputs, batch).sum(2).numpy()).max() <= 0.51
