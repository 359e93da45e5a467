import math

import numpy as np
import pytest
import torch

from hawkesdl.models.contrast import INTENSITY, RATIO, Batch

both_kinds = pytest.mark.parametrize("intensity", [False, True])


def example(intensity, rows=7, columns=4):
    generator = torch.Generator().manual_seed(0)
    counts = torch.randint(4, (1, columns, rows), generator=generator).double()
    exposure = torch.rand(1, 1, rows, generator=generator).double() if intensity else None
    outputs = torch.randn(1, columns - (not intensity), rows, generator=generator).double()
    return outputs, Batch(INTENSITY if intensity else RATIO, torch.empty(1, 0, rows), counts, exposure)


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
    assert batch.loss(outputs).item() == pytest.approx(expected)


@both_kinds
def test_slope_and_curvature_agree_with_automatic_differentiation(intensity):
    outputs, batch = example(intensity)

    def loss(values):
        return batch.loss(values).sum()

    torch.testing.assert_close(batch.slope(outputs), torch.autograd.functional.jacobian(loss, outputs))
    hessian = torch.autograd.functional.hessian(loss, outputs)[0, :, :, 0]
    roots = torch.cat(
        [batch.contrast.curvature_root(outputs, batch, unit[:, None]) for unit in torch.eye(outputs.shape[1])]
    )
    torch.testing.assert_close(torch.einsum("dar,dbr->abr", roots, roots), torch.einsum("arbr->abr", hessian))
    diagonal, coupling = batch.contrast.curvature_parts(outputs, batch)
    parts = torch.diag_embed(diagonal[0].T) - sum(torch.einsum("ar,br->rab", part, part) for part in coupling)
    torch.testing.assert_close(parts, torch.einsum("arbr->rab", hessian))


@both_kinds
def test_constant_outputs_leave_almost_no_slope(intensity):
    _, batch = example(intensity, rows=5000)
    outputs = batch.contrast.constant_outputs(batch)[..., None].expand(-1, -1, len(batch))
    assert np.abs(batch.slope(outputs).sum(2).numpy()).max() <= 0.51


@both_kinds
def test_an_event_is_drawn_from_the_rates_that_the_loss_fits(intensity):
    outputs, batch = example(intensity)
    log_rates = batch.contrast.log_rates(outputs)[0].numpy()
    rate, shares = batch.contrast.rate_and_shares(outputs[0, :, 0].numpy())
    np.testing.assert_allclose(rate * shares, np.exp(log_rates[:, 0]))
    np.testing.assert_allclose(shares, np.exp(batch.contrast.log_shares(log_rates)[:, 0]))
