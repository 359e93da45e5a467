"""The formula language. Text is parsed into a tree of NumPy calls from a fixed list, and is never run as Python."""

import ast
import operator
import warnings
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from hawkesdl.errors import ConfigError, suggestion
from hawkesdl.formulas.interval_arithmetic import Interval

Compute = Callable[[Mapping[str, Any]], Any]
TextStates = tuple[str, ...] | None

MAX_CHARACTERS = 5000
MAX_DEPTH = 200


def _cos(x: Any) -> Any:
    """By the half-angle tangent: NumPy has vector instructions for that of a small angle, but none for the cosine."""
    if not isinstance(x, np.ndarray):
        return np.cos(x)
    turns = x * (0.5 / np.pi)
    turns -= np.rint(turns)
    return 2 / (1 + np.tan(np.pi * turns) ** 2) - 1


def _unless_undefined(result: Any, *inputs: Any) -> Any:
    """A test of NaN is NaN, to be reported, and not false. The result is a number, as NumPy adds booleans as `or`."""
    if isinstance(result, Interval):
        return result
    return np.where(reduce(np.logical_or, map(np.isnan, inputs)), np.nan, result)[()]


def _test(comparison: np.ufunc) -> Callable[[Any, Any], Any]:
    return lambda left, right: _unless_undefined(comparison(left, right), left, right)


def _where(condition: Any, if_true: Any, if_false: Any) -> Any:
    return _unless_undefined(np.where(condition, if_true, if_false), condition)


CONSTANTS = {"pi": np.pi, "e": np.e}
_PLAIN = ("exp", "expm1", "log", "log1p", "sqrt", "sin", "tan", "sinh", "cosh", "tanh", "arctan")
FUNCTIONS: dict[str, tuple[Callable[..., Any], int | None]] = {  # None: two arguments or more
    **{name: (getattr(np, name), 1) for name in (*_PLAIN, "abs", "floor", "ceil", "sign")},
    "cos": (_cos, 1),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 1),
    "softplus": (lambda x: np.logaddexp(0, x), 1),
    "min": (lambda *values: reduce(np.minimum, values), None),
    "max": (lambda *values: reduce(np.maximum, values), None),
    "clip": (np.clip, 3),
    "where": (_where, 3),
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: lambda x: _where(x, 0.0, 1.0),
    ast.And: lambda x, y: _where(x, _where(y, 1.0, 0.0), 0.0),
    ast.Or: lambda x, y: _where(x, 1.0, _where(y, 1.0, 0.0)),
    ast.Lt: _test(np.less),
    ast.LtE: _test(np.less_equal),
    ast.Gt: _test(np.greater),
    ast.GtE: _test(np.greater_equal),
    ast.Eq: _test(np.equal),
    ast.NotEq: _test(np.not_equal),
}


def parse(text: str, place: str, variables: Mapping[str, TextStates]) -> tuple[Compute, set[str]]:
    """The formula's function and the variables it uses. A text variable is passed as its state's position."""
    if len(text) > MAX_CHARACTERS:
        raise ConfigError(f"{place} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}. Shorten it.")
    shown = text if len(text) <= 120 else f"{text[:120]}..."
    parser = _Parser(f"{place} = {shown!r}", variables)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text.replace("\n", " ").strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise parser.error("this cannot be read. Check its brackets, and write products with *, as in 2*x.") from None
    return parser.build(tree.body, 0), parser.used


class _Parser:
    def __init__(self, place: str, variables: Mapping[str, TextStates]) -> None:
        self.place, self.variables = place, variables
        self.used: set[str] = set()

    def error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self.place}: {problem}")

    def build(self, node: ast.expr, depth: int) -> Compute:
        if depth > MAX_DEPTH:
            raise self.error(f"operations are nested more than {MAX_DEPTH} deep. Group long sums in brackets.")
        match node:
            case ast.Constant(value=int() | float() as value):
                # Floats overflow to infinity at once, where Python's integers would work on 9**9**9 for ever.
                return _constant(value if value < 1e308 else np.inf)
            case ast.Name(id=name):
                return self.name(name)
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
                return _apply(_OPERATORS[type(sign)], [self.build(operand, depth + 1)])
            case ast.BinOp(op=ast.BitXor()):
                raise self.error("write powers with **, not ^.")
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
                return _apply(_OPERATORS[type(sign)], [self.build(left, depth + 1), self.build(right, depth + 1)])
            case ast.BoolOp(op=sign, values=values):
                return _fold(_OPERATORS[type(sign)], [self.build(value, depth + 1) for value in values])
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                return _apply(_where, [self.build(part, depth + 1) for part in (test, body, otherwise)])
            case ast.Compare(left=left, ops=signs, comparators=others) if all(type(s) in _OPERATORS for s in signs):
                return self.comparison([left, *others], signs, depth + 1)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return _apply(self.function(name, len(arguments)), [self.build(a, depth + 1) for a in arguments])
        raise self.error(
            "a formula holds only numbers, variables, + - * / // % **, comparisons, and, or, not, and the functions "
            f"{', '.join(FUNCTIONS)} (with no prefix such as np.)."
        )

    def name(self, name: str) -> Compute:
        if name in self.variables:
            if states := self.variables[name]:
                raise self.error(f"{name} holds text, so it can only be compared, as in {name} == {states[0]!r}.")
            return self.variable(name)
        if name in CONSTANTS:
            return _constant(CONSTANTS[name])
        usable = ", ".join([*self.variables, *CONSTANTS])
        raise self.error(f"{name!r} is not known here. This formula may use: {usable}.")

    def variable(self, name: str) -> Compute:
        self.used.add(name)
        return operator.itemgetter(name)

    def function(self, name: str, given: int) -> Callable[..., Any]:
        if name not in FUNCTIONS:
            raise self.error(f"there is no function {name!r}. {suggestion(name, FUNCTIONS)}")
        function, needed = FUNCTIONS[name]
        if given != (needed or max(given, 2)):
            raise self.error(f"{name} takes {needed or '2 or more'} argument(s), not {given}.")
        return function

    def comparison(self, sides: list[ast.expr], signs: list[ast.cmpop], depth: int) -> Compute:
        tests = [_OPERATORS[type(sign)] for sign in signs]
        match sides, signs:
            case (
                [ast.Name(id=name), ast.Constant(value=str() as state)]
                | [ast.Constant(value=str() as state), ast.Name(id=name)],
                [ast.Eq() | ast.NotEq()],
            ) if states := self.variables.get(name):
                if state not in states:
                    raise self.error(f"{name} has no state {state!r}. {suggestion(state, states)}")
                return _apply(tests[0], [self.variable(name), _constant(states.index(state))])

        def chain(*values: Any) -> Any:  # a < b < c, with b computed once
            return reduce(operator.mul, (test(*values[index : index + 2]) for index, test in enumerate(tests)))

        return _apply(chain, [self.build(side, depth) for side in sides])


def _constant(value: float) -> Compute:
    number = np.float64(value)
    return lambda _: number


def _apply(function: Callable[..., Any], arguments: list[Compute]) -> Compute:
    return lambda values: function(*[argument(values) for argument in arguments])


def _fold(function: Callable[..., Any], arguments: list[Compute]) -> Compute:
    return _apply(lambda *values: reduce(function, values), arguments)
