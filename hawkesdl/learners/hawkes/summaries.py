"""A fitted Hawkes process as tables: its coefficients, its branching ratios and the curves of its kernels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.learners.hawkes.drivers import Effect
from hawkesdl.learners.hawkes.parameters import MOST_DENSE
from hawkesdl.learners.hawkes.process import HawkesProcess
from hawkesdl.models.clustered import t_intervals

_COLUMNS = ["parameter", "target", "source", "estimate", "standard_error"]
_LAGS = 80

Row = tuple[Any, ...]  # of _COLUMNS


def coefficients(process: HawkesProcess) -> pd.DataFrame:
    """One row per parameter. A decay that the data cannot resolve has a `note` in place of numbers.

    `branching` is that of a whole kernel. A sum of exponentials has `decay_k` and `branching_k` in place of `decay`.
    """
    names, errors, rows = process.classes.names, process.branching_errors, list[Row]()
    kernels: list[dict[int, Any]] = [
        dict.fromkeys(range(len(names)) if len(names) <= MOST_DENSE else ()) for _ in names
    ]
    for kernel in process.kernels:
        kernels[kernel.target][kernel.source] = kernel
    inhibited = {(names[pair.target], names[pair.source]): pair for pair in process.inhibitions}
    for target, name in enumerate(names):
        rows.append(("background", name, None, process.backgrounds[target], process.background_errors[target]))
        sources = [(names[source], kernel) for source, kernel in kernels[target].items()]
        for (source, kernel), error in zip(sources, errors[target, list(kernels[target])], strict=True):
            total = sum(kernel.branchings) if kernel else 0.0, error
            if inhibition := inhibited.get((name, source)):
                total = inhibition.branching, inhibition.error
            rows.append(("branching", name, source, *total))
        for source, kernel in sources if process.decay_structure != "sum" else ():
            decay = (kernel.decays[0], kernel.errors[1, 0]) if kernel else (np.nan, None)  # no effect, so no decay
            if (name, source) not in inhibited:
                rows.append(("decay", name, source, *decay))
    if process.decay_structure == "sum":
        rows += _exponentials(process)
    if process.weights:
        rows += [("exponent", None, power.outcome, power.exponent, power.error) for power in process.weights.powers]
    rows += [("duration", *pair, found.hold + 1 / found.decay, None) for pair, found in inhibited.items()]
    table = _with_notes(pd.DataFrame(rows, columns=_COLUMNS).astype({"standard_error": float}), process)
    if not (process.drivers and process.drivers.effects):
        return table
    effects = _effects(process.drivers.effects, names)
    table = pd.concat([effects, table], ignore_index=True).fillna({"note": ""})
    return table if table["note"].any() else table.drop(columns="note")


def _effects(effects: Sequence[Effect], names: Sequence[str]) -> pd.DataFrame:
    rows = [("effect", names[effect.target], effect.term, effect.estimate, effect.error) for effect in effects]
    table = pd.DataFrame(rows, columns=_COLUMNS).astype({"estimate": float, "standard_error": float})
    freedoms = np.array([effect.degrees_of_freedom for effect in effects])
    intervals = t_intervals(table["estimate"].to_numpy(), table["standard_error"].to_numpy(), freedoms)
    return table.assign(**intervals, note=[effect.note for effect in effects])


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
    rows += [
        (names[pair.target], names[pair.source], pair.branching, pair.error or np.nan) for pair in process.inhibitions
    ]
    return pd.DataFrame(rows, columns=_COLUMNS[1:])


def kernel_curves(process: HawkesProcess, most: int) -> pd.DataFrame:
    names, decays = process.classes.names, process.terms.decays
    if not process.kernels:
        return pd.DataFrame(columns=["target", "source", "lag", *_COLUMNS[3:]])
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
