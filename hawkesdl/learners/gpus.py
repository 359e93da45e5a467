"""How processes that train side by side share a machine's GPUs."""

import os

import torch

_VISIBLE = "CUDA_VISIBLE_DEVICES"


def keep_to_one_gpu(seat: int) -> None:
    """Hide all GPUs from this process but the one whose turn `seat` is. Call it before CUDA is first used."""
    count = torch.cuda.device_count()
    if count > 1:
        names = os.environ[_VISIBLE].split(",") if _VISIBLE in os.environ else range(count)
        os.environ[_VISIBLE] = str(names[seat % count]).strip()
