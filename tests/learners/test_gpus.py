import os

import pytest
import torch

from hawkesdl.learners.gpus import keep_to_one_gpu


@pytest.mark.parametrize(
    ("visible", "count", "expected"),
    [(None, 3, ["0", "1", "2", "0"]), ("5, GPU-af", 2, ["5", "GPU-af", "5", "GPU-af"]), ("", 0, [""] * 4)],
)
def test_workers_take_the_visible_gpus_in_turn(monkeypatch, visible, count, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    for seat, devices in enumerate(expected):
        monkeypatch.setattr(os, "environ", {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})
        keep_to_one_gpu(seat)
        assert os.environ["CUDA_VISIBLE_DEVICES"] == devices
