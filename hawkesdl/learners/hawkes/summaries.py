"""A fitted Hawkes process as tables: its coefficients, its branching ratios and the curves of its kernels."""

from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.learners.hawkes.parameters import MOST_DENSE
from hawkesdl.learners.hawkes.process import HawkesProcess

_COLUMNS = ["parameter", "target", "source", "estimate", "standard_error"]
_LAGS = 80

Row = tuple[Any, ...]  # of _COLUMNS


def coefficients(process: HawkesProcess) -> pd.DataFrame:
    """One row per parameter. A decay that the data cannot resolve has a `note` in place of numbers.

    `branching` is that of a whole kernel. A sum of exponentials has `decay_k` and `branching_k` in place of `decay`.
    """
    names, rows = process.classes.names, list[Row]()
    kernels: list[dict[int, Any]] = [
        dict.fromkeys(range(len(names)) if len(names) <= MOST_DENSE else ()) for _ in names
    ]
    for kernel in process.kernels:
        kernels[kernel.target][kernel.source] = kernel
    for target, name in enumerate(names):
        rows.append(("background", name, None, process.backgrounds[target], process.background_errors[target]))
        sources = [(names[source], kernel) for source, kernel in kernels[target].items()]
        for source, kernel in sources:
            total = (sum(kernel.branchings), kernel.branching_error) if kernel else (0.0, None)
            rows.append(("branching", name, source, *total))
        for source, kernel in sources if process.decay_structure != "sum" else ():
            decay = (kernel.decays[0], kernel.errors[1, 0]) if kernel else (np.nan, None)  # no effect, so no decay
            rows.append(("decay", name, source, *decay))
    if process.decay_structure == "sum":
        rows += _exponentials(process)
    if process.weights:
        rows += [("exponent", None, power.outcome, power.exponent, power.error) for power in process.weights.powers]
    table = pd.DataFrame(rows, columns=_COLUMNS).astype({"standard_error": float})
    return _with_notes(table, process)


def _with_notes(table: pd.DataFrame, process: HawkesProcess) -> pd.DataFrame:
    """An unresolved decay has no numbers. If it is too slow, its kernel's branching ratio is only a lower bound."""
    decays = table["estimate"].where(table["parameter"].str.startswith("decay"))
    fast, slow = decays > process.fastest_resolved, decays <= process.slowest_resolved
    pairs = [
        (process.classes.names[kernel.target], process.classes.names[kernel.source]) for kernel in process.too_slow
    ]
    bounded = (table["parameter"] == "branching") & pd.MultiIndex.from_frame(table[["target", "source"]]).isin(pairs)
    if (fast | slow).any():
        notes = f"unresolved: over {process.fastest_resolved:.3g}", f"unresolved: under {process.slowest_resolved:.3g}"
        table["note"] = np.select([fast, slow, bounded], [*notes, "lower bound"], "")
        table.loc[fast | slow, "estimate"] = np.nan
        table.loc[fast | slow | bounded, "standard_error"] = np.nan
    return table


def branchings(process: HawkesProcess) -> pd.DataFrame:
    names = process.classes.names
    rows = [
        (names[kernel.target], names[kernel.source], sum(kernel.branchings), kernel.branching_error)
        for kernel in process.kernels
    ]
    return pd.DataFrame(rows, columns=_COLUMNS[1:])


def kernel_curves(process: HawkesProcess, most: int) -> pd.DataFrame:
    names, decays = process.classes.names, process.terms.decays
    lags = np.geomspace(max(0.03 / decays.max(), process.tick / 2), max(5 / decays.min(), 5 * process.tick), _LAGS)
    largest = sorted(process.kernels, key=lambda kernel: -sum(kernel.branchings))[:most]
    curves = [
        pd.DataFrame({"target": names[kernel.target], "source": names[kernel.source], "lag": lags}).assign(
            **dict(zip(_COLUMNS[3:], kernel.at(lags), strict=True))
        )
        for kernel in process.kernels
        if kernel in largest
    ]
    return pd.concat(curves, ignore_index=True)


def _exponentials(process: HawkesProcess) -> list[Row]:
    names, terms = process.classes.names, dict[float, list[Any]]()
    for kernel in process.kernels:
        for branching, decay, errors in zip(kernel.branchings, kernel.decays, kernel.errors.T, strict=True):
            terms.setdefault(decay, []).append((names[kernel.target], names[kernel.source], branching, *errors))
    rows = list[Row]()
    for k, decay in enumerate(sorted(terms, reverse=True), 1):
        rows.append((f"decay_{k}", None, None, decay, terms[decay][0][-1]))
        rows += [(f"branching_{k}", *term[:-1]) for term in terms[decay]]
    return rows
