"""Traced code in the interpreter and in ONNX Runtime, against NumPy and torch, and its bounds against its values."""

from functools import partial

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper
from torch import nn
from torch.nn import functional

from hawkesdl.errors import ConfigError
from hawkesdl.models.baseline.factors import Baseline, Factor
from hawkesdl.models.export.operations import write
from hawkesdl.models.export.scope import Scope, Value
from hawkesdl.models.forward.compiled_step import run_with_calls
from hawkesdl.models.tracing.bounds import upper_bound
from hawkesdl.models.tracing.nested import flattened
from hawkesdl.models.tracing.program import Assembler
from hawkesdl.models.tracing.table import Table
from hawkesdl.models.tracing.torch_calls import call
from hawkesdl.models.tracing.traced import Traced, lookup, slots_of

SIZE, CPU = 12, torch.device("cpu")
RNG = np.random.default_rng(0)
ROWS, DIRECTION, MATRIX = RNG.normal(size=(7, SIZE)), RNG.normal(size=SIZE), RNG.normal(size=(SIZE, SIZE)) / 3


def interpreted(function, rows):
    table = Table()
    values = Traced.given(table, np.zeros(rows.shape[1]))
    results = slots_of(table, function(values)).ravel()
    assembler = Assembler(table)
    first = assembler.place(values.slots)
    (found,) = assembler.compute(table.needed_for(results), results)
    program, outputs = assembler.finish().for_thread(), []
    for row in rows:
        program.memory[first:][: len(row)] = row
        run_with_calls(program, 0, len(assembler), assembler.functions)
        outputs.append(program.memory[found:][: len(results)].copy())
    return np.array(outputs)


def in_onnx(function, rows):
    scope = Scope()
    values = Value(scope.input("x", float, "rows", rows.shape[1]), np.dtype(float), rows.shape[1])
    (result,) = write(scope, lambda values: [flattened(function(values))], values)
    graph = scope.graph({"y": (result.name, float, ["rows", result.width])})
    model = helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": rows})[0]


def check_everywhere(function, tolerance):
    expected = np.array([flattened(function(row)) for row in ROWS])
    np.testing.assert_allclose(interpreted(function, ROWS), expected, tolerance, tolerance)
    np.testing.assert_allclose(in_onnx(function, ROWS), expected, tolerance, tolerance)


def bounds_and_values(function, length):
    """Of the function's sum along a line from each row: the upper bounds, and the highest values on a fine grid."""

    def bound(given):
        time = Traced.given(given.table, np.zeros(1))
        total = flattened(function(given[2:] + time * DIRECTION)).sum(keepdims=True)
        return upper_bound(total, time, given[:1], given[1:2]) if isinstance(total, Traced) else total

    stretches = np.column_stack([np.zeros(len(ROWS)), np.full(len(ROWS), length), ROWS])
    grid = [[flattened(function(row + time * DIRECTION)).sum() for time in np.linspace(0, length, 9)] for row in ROWS]
    return interpreted(bound, stretches)[:, 0], np.max(grid, 1)


KNOTS = np.linspace(-2, 2, SIZE) ** 3
ARRAY_STEPS = {
    "sum": lambda x, y: x + y[::-1] - 0.5,
    "product": lambda x, y: x * y * DIRECTION,
    "quotient": lambda x, y: x / (1 + np.square(y)) - x / -2,
    "extremes": lambda x, y: np.maximum(x, y).clip(-1, 2) - abs(np.minimum(x, y[0])),
    "choice": lambda x, y: np.where((x < y) & ~(y >= 1) | (np.floor(x) == 0), x, -y),
    "rounding": lambda x, y: np.rint(x + 0.1234) + (y + 0.1234) % 0.7,
    "curves": lambda x, y: np.tanh(x) + np.exp(-abs(y)) + np.log1p(np.sqrt(abs(x) + 0.1)) + np.cos(y),
    "dense": lambda x, y: np.concatenate([x[:5] @ MATRIX[:5, :1], y @ MATRIX[:, 1:]]),
    "single": lambda x, y: np.concatenate(
        [x.astype(np.float32) @ MATRIX[:, k::4].astype(np.float32) for k in range(4)]
    ),
    "sparse": lambda x, y: x @ np.abs(MATRIX * (MATRIX > 0.3)),
    "matrices": lambda x, y: (x.reshape(3, 4) @ np.stack([y[:4], y[4:8], y[8:], x[:4]])).reshape(-1) / 4,
    "reductions": lambda x, y: (x.reshape(3, 4).max(1, keepdims=True) - y.reshape(3, 4).mean(0)).reshape(-1),
    "constants": lambda x, y: np.concatenate([np.ones(2), x[2:7], DIRECTION[:3], y[[0, 0]]]),
    "line": lambda x, y: np.interp(x, KNOTS, DIRECTION) + np.interp(y, KNOTS, np.sort(DIRECTION)),
    "traced line": lambda x, y: np.interp(x, KNOTS, y),
    "lookup": lambda x, y: lookup(DIRECTION, (abs(x) * 3.01).clip(0, SIZE - 1).astype(int)) * lookup(y, 1 * (x > 0.1)),
}
CHAINS = st.lists(st.tuples(st.sampled_from(sorted(ARRAY_STEPS)), st.integers(0, 9)), min_size=1, max_size=5)


def chained(chain, values):
    """Each step reads the latest values and some earlier ones."""
    results = [values]
    for name, earlier in chain:
        results.append(ARRAY_STEPS[name](results[-1], results[earlier % len(results)] * 0.9))
    return results[-1]


@pytest.mark.parametrize("name", ARRAY_STEPS)
def test_each_array_function_gives_numpys_values(name):
    check_everywhere(partial(chained, [(name, 0)]), 1e-5 if name == "single" else 1e-7)


@given(CHAINS)
def test_any_chain_gives_numpys_values_and_stays_under_its_bound(chain):
    check_everywhere(partial(chained, chain), 1e-4)
    bounds, highest = bounds_and_values(partial(chained, chain), 0.3)
    assert (bounds >= highest - 1e-4 * (1 + abs(highest))).all()


def test_a_baselines_mean_over_a_gap_can_be_traced():
    shape = {"phases": (-1, 0, 1), "values": (0.5, 2, 1), "terms": 2, "cyclic": False}
    groups = [Baseline(factors=[Factor(period=period, **shape)]) for period in (None, 1.5)]
    baseline = Baseline(groups=[Baseline(), *groups], group_of_type=(2, 0, 1), group_shares=(0.2, 0.3, 0.5))
    check_everywhere(lambda values: baseline.mean_between(values[:1], values[:1] + abs(values[1:2])), 1e-9)


def test_exp_and_log_are_exact_over_their_whole_range():
    powers = np.array([[-np.inf, -800, -700, -30.5, -1e-9, 0, 0.3466, 1, 88.8, 709, 720, np.inf, np.nan]])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(interpreted(np.exp, powers), np.exp(powers), 1e-13)
        for values in np.exp(powers), -np.exp(powers):
            np.testing.assert_allclose(interpreted(np.log, values), np.log(values), 1e-15)


class Written(nn.Module):
    def __init__(self, forward, *layers):
        super().__init__()
        self.layers, self.written = nn.ModuleList(layers), forward

    def forward(self, x):
        return self.written(x, *self.layers)


def in_place(x, layer):
    values, gathered = layer(x), x.new_zeros(1, 4)
    values[:, 2:].mul_(2).relu_()
    values[:, 0] = 1
    gathered[:, [0, 3]] += values[:, 1:3]
    return torch.cat([values, gathered, functional.pad(x.roll(1, 1), (1, 0))], 1)


def through_views(x):
    """Writes into a view of a constant, through a mask, and into another type."""
    rows, whole = torch.empty(2, 1, SIZE), torch.zeros(1, SIZE, dtype=torch.long)
    rows[0][:] = x > 1.5
    rows[1].copy_(x).unsqueeze_(0).add_(1)
    rows[rows < 0] = -2
    whole[:] = x * 2
    return rows + whole


def experts(x):
    scores, chosen = x.topk(3)
    return torch.zeros_like(x).scatter(1, chosen, scores.softmax(1)) * x.gather(1, chosen).sum()


def steps(x):
    return x.view(3, 1, 4)


def attend(x, layer):
    hidden = torch.tensor([[False, True, False]]) & (x[:, :3] > 0)
    return layer(steps(x)[-1:], steps(x), steps(x), key_padding_mask=hidden)


ACTIVATIONS = (
    "ELU GELU GLU Hardtanh LeakyReLU LogSigmoid Mish PReLU ReLU ReLU6 SELU SiLU Sigmoid Softplus Softsign Tanh"
)
MODULES = {
    **{name: getattr(nn, name) for name in ACTIVATIONS.split()},
    "dense": lambda: nn.Sequential(
        nn.Linear(SIZE, 33), nn.GELU("tanh"), nn.Dropout(), nn.Linear(33, 2), nn.LogSoftmax(1)
    ),
    "norms": lambda: nn.Sequential(nn.LayerNorm(SIZE), nn.BatchNorm1d(SIZE), nn.RMSNorm(SIZE), nn.Softmax(1)),
    "convolution": lambda: nn.Sequential(nn.Unflatten(1, (2, 6)), nn.Conv1d(2, 3, 3, padding=1), nn.AvgPool1d(2)),
    "in place": lambda: Written(in_place, nn.Linear(SIZE, 5)),
    "operators": lambda: Written(lambda x: (1 - x) ** 3 / (2 + x.sin()) + 2**x - x.std() + x.max(1).values * x.erf()),
    "statistics": lambda: Written(lambda x: x.logsumexp(1) + x.norm() + x.amin(1) + x.cumsum(1) + (x > 0).float()),
    "sums": lambda: Written(lambda x: ((x > 0).cumsum(1), x[:, :3].index_add(1, torch.arange(SIZE) % 3, x))),
    "einsum": lambda: Written(lambda x: torch.einsum("s...w,t...w->...st", steps(x), steps(x).flip(0))),
    "embedding": lambda: Written(lambda x, table: table((x > 0).long()), nn.Embedding(2, 3)),
    "views": lambda: Written(through_views),
    "experts": lambda: Written(experts),
    "order": lambda: Written(lambda x: (x.sort(descending=True), x.relu().topk(9).values, steps(x).min(0), x.argmax())),
    "positions": lambda: Written(
        lambda x: (x[0][(x > 1).long() - 1], steps(x)[[2, 0, 1], :, steps(x).argmax(2)[:, 0]])
    ),
    "masks": lambda: Written(lambda x: ((x > 0.5) + (x > 0), x.where((x > 0).any() & x.isfinite(), -x))),
    "powers": lambda: Written(lambda x: (x[..., None] ** torch.arange(4), x.abs() ** x, steps(x).prod(0))),
    "padding": lambda: Written(lambda x: functional.pad(x.div(0.3, rounding_mode="floor"), (1, 0), value=2.0)),
    "tail of softplus": lambda: Written(lambda x: functional.softplus(x - 40).log()),
    "pooling": lambda: nn.Sequential(nn.Unflatten(1, (2, 6)), nn.GroupNorm(2, 2), nn.MaxPool1d(3, 2, 1)),
    "bilinear": lambda: Written(lambda x, layer: layer(x, x.flip(1)), nn.Bilinear(SIZE, SIZE, 2)),
    "no visible key": lambda: Written(
        lambda x: functional.scaled_dot_product_attention(*[x.view(1, 3, 4)] * 3, attn_mask=x[:, :3] > 0.5)
    ),
    "GRU": lambda: Written(lambda x, cell: cell(steps(x)), nn.GRU(4, 5, 2)),
    "LSTM": lambda: Written(lambda x, cell: cell(x.view(1, 3, 4)), nn.LSTM(4, 5, 2, bias=False, batch_first=True)),
    "RNN": lambda: Written(lambda x, cell: cell(steps(x), x[None, :, :2]), nn.RNN(4, 2)),
    "cells": lambda: Written(lambda x, lstm, gru: gru(x, lstm(x)[1]), nn.LSTMCell(SIZE, 3), nn.GRUCell(SIZE, 3)),
    "attention": lambda: Written(attend, nn.MultiheadAttention(4, 2)),
    "causal": lambda: Written(
        lambda x: functional.scaled_dot_product_attention(*[x.view(1, 3, 4)] * 3, is_causal=True)
    ),
    "transformer": lambda: Written(lambda x, layer: layer(steps(x)), nn.TransformerEncoderLayer(4, 2, 8)),
}


def called(module):
    return lambda values: flattened(call(module, values.astype(np.float32)[None], device=CPU))


@pytest.mark.parametrize("name", MODULES)
def test_a_module_gives_torchs_values_and_its_bound_tightens(name):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        function = called(MODULES[name]().eval())
    check_everywhere(function, 2e-5)
    (loose, highest), (tight, near) = (bounds_and_values(function, length) for length in (0.2, 1e-6))
    assert not (loose < highest - 1e-4).any()  # a bound of NaN makes the sampler try a shorter stretch
    np.testing.assert_allclose(tight, near, atol=0.02)


def outside_python(x):
    """As TorchScript does, with a result that most inputs share."""
    with torch._C.DisableTorchFunction():
        return (x > 3).float()


@pytest.mark.parametrize(
    ("forward", "reason"),
    [
        (lambda x: x.cummax(1).values, "the operation 'cummax'"),
        (lambda x: x[x > 0].sum(), "the operation 'getitem'"),
        (lambda x: x[:, : 1 + (x[0, 0] > 99).long()], "the operation 'getitem'"),
        (lambda x: (x > 99).long() & 2, "the operation 'and'"),
        (lambda x: x.bfloat16().float(), "the operation 'bfloat16'"),
        (lambda x: x * (99 in x), "the operation 'contains'"),
        (lambda x: x if x[0, 0] > 0 else -x, "a branch on a tensor's values"),
        (lambda x: x * float(x.sum()), "a branch on a tensor's values"),
        (lambda x: outside_python(x), "code that runs outside"),
    ],
)
def test_what_cannot_be_traced_is_named_and_runs_in_torch(forward, reason):
    function = called(Written(forward))
    np.testing.assert_allclose(interpreted(function, ROWS), [function(row) for row in ROWS], 1e-6)
    with pytest.raises(ConfigError, match=reason):
        in_onnx(function, ROWS)
