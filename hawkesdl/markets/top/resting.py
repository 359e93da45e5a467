"""A limit order of one's own, and its place in the queue. Orders are filled first come, first served."""

from typing import Any

import numpy as np

from hawkesdl.compiled import part
from hawkesdl.markets.top.names import CANCEL, MARKET

# left: its size that still rests, or 0 for no order. ahead: the size that is to be filled before it.
RESTING = np.dtype([(name, "f8") for name in ("depth", "left", "ahead", "filled", "filled_at")])


@part
def follow(order: Any, kind: int, time: float, size: float, met: tuple, left: tuple, uniform: float) -> None:
    """Take an event on the order's side. met, left: the best depth and its queue, before and after the event.

    A cancellation comes from a random place in the queue.
    """
    if not order.left:
        return
    if kind == MARKET and left[0] >= order.depth:
        reach = size - met[1] if met[0] < order.depth else size
        if reach > order.ahead + 1e-9 * size:
            filled = order.left if reach - order.ahead > order.left - 1e-9 * size else reach - order.ahead
            order.left, order.filled, order.filled_at = order.left - filled, order.filled + filled, time
        order.ahead -= reach
    elif kind == CANCEL and met[0] == order.depth and uniform * met[1] < order.ahead:
        order.ahead -= size
    if left[0] >= order.depth:
        order.ahead = min(max(order.ahead, 0), left[1]) if left[0] == order.depth else 0
