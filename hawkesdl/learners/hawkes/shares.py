"""Where the children of an event fall on a clock, if it came at any time in its tick with equal chance.

With b the decay per tick and c = (1 - exp(-b)) / b, the share 1 - c falls in the same tick, and b c^2 exp(-b (l - 1))
falls l ticks later.
"""

from typing import NamedTuple

import numpy as np

RESOLVED = 5.0  # per tick. A faster kernel falls to under 1% in one tick, so the counts hardly show its shape.
INSTANT = 1000.0  # per tick: all but one child in a thousand share their parent's tick


class Shares(NamedTuple):
    """Each has two rows: its value for each decay, and its derivative in log decay.

    height: the rate that a child adds at once or, on a clock, in the next tick.
    within, later: the shares of children that fall in their parent's tick, and after it.
    """

    height: np.ndarray
    within: np.ndarray
    later: np.ndarray


def of(decays: np.ndarray, tick: float) -> Shares:
    whole = np.array([np.ones(len(decays)), np.zeros(len(decays))])
    if not tick:
        return Shares(np.array([decays, decays]), 0 * whole, whole)
    share = -np.expm1(-decays * tick) / (decays * tick)
    slope = np.exp(-decays * tick) - share
    later = np.array([share, slope])
    return Shares(decays * np.array([share**2, share**2 + 2 * share * slope]), whole - later, later)
