import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hawkesdl.errors import ConfigError, SimulationError
from hawkesdl.formulas.interval_arithmetic import Interval
from hawkesdl.formulas.language import FUNCTIONS, parse
from hawkesdl.simulation.formulas import Formula

VARIABLES = {"x": None, "y": None, "regime": ("calm", "busy")}
COLUMNS = {"x": np.array([-1.5, 0, 0.25, 2]), "y": np.array([1.0, 2, 3, 4]), "regime": np.array([0.0, 1, 1, 0])}


def formula(source):
    return Formula(source, "here", VARIABLES)


@pytest.mark.parametrize(
    ("source", "reference"),
    [
        ("2 + tanh(x) * exp(-y**2)", lambda x, y, _: 2 + math.tanh(x) * math.exp(-(y**2))),
        ("1 + cos(pi * x + 1e6 * y)", lambda x, y, _: 1 + math.cos(math.pi * x + 1e6 * y)),
        ("(x > 0) + (y > 1) - (x > 1)", lambda x, y, _: (x > 0) + (y > 1) - (x > 1)),
        ("3 if 0 <= x < 1 and not y == 3 else 1", lambda x, y, _: 3 if 0 <= x < 1 and y != 3 else 1),
        ("where(regime == 'busy', y, max(x, 0, y - 9))", lambda x, y, r: y if r else max(x, 0)),
        ("clip(x, 0, 1) + y % 3 +\n y // 2", lambda x, y, _: min(max(x, 0), 1) + y % 3 + y // 2),
        ("sigmoid(x) + softplus(x)", lambda x, y, _: 1 / (1 + math.exp(-x)) + math.log(1 + math.exp(x))),
        ("x > 0 and log(x) > 0 or y == 1", lambda x, y, _: x > 1 or y == 1),
        (0.5, lambda *_: 0.5),
        (lambda y, x: y + np.sin(x), lambda x, y, _: y + math.sin(x)),
        (lambda x: math.exp(x) if x > 0 else 1, lambda x, y, _: math.exp(max(x, 0))),
        (lambda regime: {"calm": 1, "busy": 5}[regime], lambda x, y, r: 1 + 4 * r),
    ],
)
def test_values_match_plain_python(source, reference):
    expected = [reference(*row) for row in zip(*(values.tolist() for values in COLUMNS.values()), strict=True)]
    np.testing.assert_allclose(formula(source)(COLUMNS, 4), expected, atol=1e-14)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("__import__('math')", "no function '__import__'"),
        ("x.real", "holds only"),
        ("np.exp(x)", "no prefix"),
        ("[x for x in y]", "holds only"),
        ("(lambda: 1)()", "holds only"),
        ("'a' * 9", "holds only"),
        ("x ^ 2", r"with \*\*"),
        ("2x", "cannot be read"),
        ("x\0", "cannot be read"),
        ("tanhh(x)", "Did you mean 'tanh'"),
        ("z", "may use: x, y"),
        ("exp(x, y)", "takes 1"),
        ("regime + 1", "holds text"),
        ("regime == 'buzy'", "Did you mean 'busy'"),
        ("-" * 4000 + "x", "nested|cannot be read"),
        ("x+" * 300 + "x", "nested"),
        ("x+" * 3000 + "x", "limit is 5,000"),
        (lambda z: z, "parameter 'z'"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_anything_else_is_refused(source, message):
    with pytest.raises(ConfigError, match=message):
        formula(source)


@pytest.mark.parametrize(
    ("source", "message"),
    [("9**9**9", "is inf"), ("9" * 400, "is inf"), ("x", "-1.5 at x = -1.5"), ("log(x) > 0", "nan")],
)
def test_bad_values_are_named(source, message):
    with pytest.raises(SimulationError, match=message):
        formula(source)(COLUMNS, 4)


def test_a_function_cannot_change_the_covariates():
    columns = {"y": np.ones(3)}
    assert formula(lambda y: np.add(y, 1, out=y))(columns, 3).tolist() == [2, 2, 2]
    assert columns["y"].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("source", "bound"),
    [
        ("2 + tanh(x) * exp(-y**2)", 3),
        ("1 / (1 + x**2)", 1),
        ("min(exp(x), 7)", 7),
        ("exp(x)", np.inf),
        (lambda x: 2 + np.sin(x), 3),
        (lambda x: 2 + math.sin(x), np.inf),
    ],
)
def test_derived_bounds(source, bound):
    assert formula(source).upper(dict.fromkeys("xy", Interval(-np.inf, np.inf))) == pytest.approx(bound)


def _compound(inner):
    signs = ["+", "-", "*", "/", "//", "%", "**", "<", ">=", "==", "!=", "and", "or"]
    calls = [
        st.lists(inner, min_size=count or 2, max_size=count or 2).map(lambda a, name=name: f"{name}({', '.join(a)})")
        for name, (_, count) in FUNCTIONS.items()
    ]
    binary = st.tuples(inner, st.sampled_from(signs), inner).map(lambda parts: f"({' '.join(parts)})")
    return st.booleans().flatmap(lambda call: st.one_of(calls) if call else binary)


@settings(max_examples=200)
@given(
    st.recursive(st.sampled_from(["x", "y", "x", "(-y)", "2", "(-3)", "0.5"]), _compound, max_leaves=5),
    st.integers(0, 2**32),
)
def test_ranges_hold_every_value(text, seed):
    rng = np.random.default_rng(seed)
    ends = {name: np.sort(rng.normal(0, 3, (2, 30)), 0) for name in "xy"}
    compute, _ = parse(text, "here", VARIABLES)
    with np.errstate(all="ignore"):
        values = compute({name: rng.uniform(*pair, (50, 30)) for name, pair in ends.items()})
        bounds = Interval.of(compute({name: Interval(*pair) for name, pair in ends.items()}))
        slack = 1e-9 * (1 + np.abs(values))
        assert not np.any((values + slack < bounds.low) | (values - slack > bounds.high))
