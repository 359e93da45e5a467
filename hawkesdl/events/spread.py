"""The spread as section 4.2 of the paper has it: in ticks, and capped."""

import numpy as np
import pandas as pd

CAPPED_SPREAD = "capped_spread"
PAPER_SPREAD_CAP = 3


def capped(spread: np.ndarray, cap: int | None) -> np.ndarray:
    return np.minimum(spread, cap or PAPER_SPREAD_CAP)


def with_capped_spread(rows: pd.DataFrame, cap: int | None) -> pd.DataFrame:
    """`rows` with the column that `ingest` derives from `spread`, if they have only that."""
    if CAPPED_SPREAD in rows or "spread" not in rows or rows["spread"].dtype.kind not in "iuf":
        return rows
    return rows.assign(**{CAPPED_SPREAD: capped(rows["spread"].to_numpy(), cap)})
