"""Independent random streams from one root seed."""

import hashlib
from typing import Literal

import numpy as np

Purpose = Literal["data", "training", "evaluation", "replicate", "bootstrap", "forecast"]


def derive(seed: int, purpose: Purpose, *keys: int | str) -> int:
    """A 63-bit seed that depends on its arguments alone, and not on what was drawn before."""
    text = "\0".join(map(str, (seed, purpose, *keys)))
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) >> 1


def stream(seed: int, purpose: Purpose, *keys: int | str) -> np.random.Generator:
    return np.random.default_rng(derive(seed, purpose, *keys))
