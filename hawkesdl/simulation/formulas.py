"""A rate or probability, from text or from a Python function: its checked values and its upper bounds."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hawkesdl.errors import ConfigError, SimulationError
from hawkesdl.formulas.interval_arithmetic import Interval
from hawkesdl.formulas.language import Compute, TextStates, parse
from hawkesdl.simulation.settings import FUNCTION_PREFIX, FormulaSource

Columns = Mapping[str, np.ndarray]

ROUNDING = 1e-12


class Formula:
    """`place` is its config key. Each of `variables` is a number, or the position of one of its text states.

    signed: its values may be negative.
    """

    def __init__(
        self, source: FormulaSource, place: str, variables: Mapping[str, TextStates], signed: bool = False
    ) -> None:
        self.place, self._states, self._signed = place, variables, signed
        if callable(source):
            self._compute, used = _from_function(source, place, variables)
        elif str(source).startswith(FUNCTION_PREFIX):
            raise ConfigError(
                f"{place} was a Python function, which a config cannot hold, so this process cannot be rebuilt. "
                "Write it as a formula, or pass the function again from Python."
            )
        else:
            self._compute, used = parse(str(source), place, variables)
        self.variables = tuple(name for name in variables if name in used)

    def __call__(self, columns: Columns, size: int, rows: np.ndarray | None = None) -> np.ndarray:
        """Finite values at all `size` rows of `columns`, or at those in `rows`."""
        if rows is not None:
            columns, size = {name: columns[name].take(rows) for name in self.variables}, len(rows)
        if not size:
            return np.empty(0)
        with np.errstate(all="ignore"):
            values = np.asarray(self._compute(columns), float)
        if values.shape not in ((), (size,)):
            raise SimulationError(
                f"{self.place} returned shape {values.shape} for {size} rows. Return one value per row."
            )
        if self._signed:
            if not (finite := np.isfinite(values)).all():
                row = int(finite.argmin())
                raise SimulationError(f"{self.place} is {values.flat[row]:g}{self.at(columns, row)}. Make it finite.")
            return np.broadcast_to(values, size)
        lowest = values.min()
        if not (lowest >= -ROUNDING and values.max() < np.inf):
            row = int(np.argmin((values >= -ROUNDING) & (values < np.inf)))
            raise SimulationError(
                f"{self.place} is {values.flat[row]:g}{self.at(columns, row)}, but it must be finite and never "
                "negative. Change the formula, for example with max(0, ...) or exp(...)."
            )
        values = np.maximum(values, 0) if lowest < 0 else values
        return values if values.ndim else np.full(size, values)

    def upper(self, ranges: Mapping[str, Interval]) -> np.ndarray:
        """A value it cannot pass while each variable stays in its range: infinite if none can be derived."""
        try:
            with np.errstate(all="ignore"):
                return np.maximum(Interval.of(self._compute(ranges)).high, 0) * (1 + ROUNDING)
        except (TypeError, AttributeError):  # a Python function that does more than NumPy arithmetic
            return np.array(np.inf)

    def at(self, columns: Columns, row: int) -> str:
        """Where a value was met, for a message."""
        parts = [
            f"{name} = {states[int(columns[name][row])]!r}"
            if (states := self._states[name])
            else f"{name} = {columns[name][row]:.6g}"
            for name in self.variables
        ]
        return f" at {', '.join(parts)}" if parts else ""


def _from_function(
    function: Callable[..., Any], place: str, variables: Mapping[str, TextStates]
) -> tuple[Compute, set[str]]:
    """A function takes the variables that its parameters name: as arrays if it can, else one row at a time."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:
        raise ConfigError(f"{place}: {function!r} does not name its parameters. Wrap it in a lambda.") from None
    names = [name for name in parameters if name in variables]
    for name, parameter in parameters.items():
        if name not in variables and parameter.default is parameter.empty:
            raise ConfigError(
                f"{place}: the function's parameter {name!r} is not known here. "
                f"It may take: {', '.join(variables) or 'nothing'}."
            )

    def compute(columns: Mapping[str, Any]) -> Any:
        # Copies, as a function that works in place would otherwise change the events.
        arguments = {name: _argument(columns[name], variables[name]) for name in names}
        try:
            return function(**arguments)
        except (TypeError, ValueError):
            if any(isinstance(argument, Interval) for argument in arguments.values()):
                raise TypeError("The function cannot be bounded.") from None
            return np.vectorize(function, otypes=[float])(**arguments)

    return compute, set(names)


def _argument(column: Any, states: TextStates) -> Any:
    if states:
        return np.array(states)[np.asarray(column, int)]
    return column if isinstance(column, Interval) else column.copy()
