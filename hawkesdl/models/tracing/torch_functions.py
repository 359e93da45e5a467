"""Torch's functions by name, as NumPy code that can be traced. Tensors come as arrays, of which some are traced."""

import math
from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate
from string import ascii_letters
from typing import Any

import numpy as np

from hawkesdl.models.tracing import torch_indexing as indexing
from hawkesdl.models.tracing.table import Kind
from hawkesdl.models.tracing.traced import apply, linear

sigmoid = partial(apply, Kind.SIGMOID)


def softmax(values: Any, dim: int = -1, **_: Any) -> Any:
    sizes = np.exp(values - values.max(dim, keepdims=True))
    return sizes / sizes.sum(dim, keepdims=True)


def _logsumexp(values: Any, dim: int, keepdim: bool = False) -> Any:
    return np.log(np.exp(values - values.max(dim, keepdims=True)).sum(dim, keepdims=keepdim)) + values.max(dim, keepdim)


def _log_softmax(values: Any, dim: int = -1, **_: Any) -> Any:
    shifted = values - values.max(dim, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(dim, keepdims=True))


def _softplus(values: Any, beta: float = 1, threshold: float = 20) -> Any:
    """The clip keeps its logarithm right where 1 plus the power rounds to 1."""
    if beta <= 0 or threshold < 15:
        return np.where(beta * values > threshold, values, np.log1p(np.exp(beta * values)) / beta)
    powers = np.exp(np.minimum(beta * values, threshold))
    return np.maximum(np.log1p(powers).clip(powers.clip(None, 1e-9), powers) / beta, values)


def _elu(values: Any, alpha: float = 1, inplace: bool = False) -> Any:
    return values.clip(0) + alpha * np.expm1(values.clip(None, 0))


def _leaky_relu(values: Any, negative_slope: Any = 0.01, inplace: bool = False) -> Any:
    if np.all((negative_slope >= 0) & (negative_slope <= 1)):
        return np.maximum(values, negative_slope * values)
    return values.clip(0) + negative_slope * values.clip(None, 0)


def _gelu(values: Any, approximate: str = "none") -> Any:
    if approximate == "none":
        return apply(Kind.GELU, values)
    return values * sigmoid(math.sqrt(8 / math.pi) * values * (1 + 0.044715 * np.square(values)))


def _glu(values: Any, dim: int = -1) -> Any:
    passed, gates = map(values.with_slots, np.split(values.slots, 2, dim))
    return passed * sigmoid(gates)


def _divide(left: Any, right: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return left / right
    return np.floor(left / right) if rounding_mode == "floor" else (left / right).astype(np.int64)


def _of_masks(function: Callable[..., Any], *masks: Any) -> Any:
    if any(np.result_type(getattr(mask, "dtype", mask)) != np.bool_ for mask in masks):
        raise TypeError("the bits of integers are not traced")
    return function(*masks)


def _where(first: Any, second: Any, other: Any) -> Any:
    """The method takes the condition second."""
    return np.where(first, second, other) if first.dtype == bool else np.where(second, first, other)


def _nan_to_num(values: Any, nan: float = 0, posinf: float | None = None, neginf: float | None = None) -> Any:
    largest = np.finfo(values.dtype).max
    values = np.where(values == np.inf, largest if posinf is None else posinf, values)
    values = np.where(values == -np.inf, -largest if neginf is None else neginf, values)
    return np.where(np.isnan(values), nan, values)


def _cumsum(values: Any, dim: int) -> Any:
    terms = np.triu(np.ones((values.shape[dim],) * 2, np.result_type(values.dtype, np.float32)))
    return linear(values.swapaxes(dim, -1), terms).swapaxes(dim, -1)


def _index_add(values: Any, dim: int, index: np.ndarray, source: Any) -> Any:
    terms = (index[:, None] == np.arange(values.shape[dim])).astype(source.dtype)
    return values + linear(source.swapaxes(dim, -1), terms).swapaxes(dim, -1)


def _cumprod(values: Any, dim: int) -> Any:
    return np.stack(list(accumulate(values.swapaxes(0, dim), np.multiply))).swapaxes(0, dim)


def _variance(
    values: Any, dim: Any = None, unbiased: bool = True, keepdim: bool = False, correction: Any = None
) -> Any:
    total = np.square(values - values.mean(dim, True)).sum(dim, keepdim)
    return total / (values.size // total.size - (unbiased if correction is None else correction))


def _norm(values: Any, p: Any = 2, dim: Any = None, keepdim: bool = False, **_: Any) -> Any:
    power = 2 if p in ("fro", None) else p
    if power == np.inf:
        return abs(values).max(dim, keepdim)
    return (abs(values) ** power).sum(dim, keepdim) ** (1 / power)


def _linalg_norm(values: Any, ord: Any = 2, dim: Any = None, keepdim: bool = False) -> Any:
    return _norm(values, ord, dim, keepdim)


def _cosine_similarity(left: Any, right: Any, dim: int = 1, eps: float = 1e-8) -> Any:
    left, right = (values / _norm(values, 2, dim, True).clip(eps) for values in (left, right))
    return (left * right).sum(dim)


def _rms_norm(values: Any, normalized_shape: Any, weight: Any = None, eps: float | None = None) -> Any:
    squares = np.square(values).mean(range(-len(normalized_shape), 0), True)
    scaled = values / np.sqrt(squares + (float(np.finfo(np.float32).eps) if eps is None else eps))
    return scaled if weight is None else scaled * weight


def _layer_norm(values: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Any:
    scaled = _rms_norm(values - values.mean(range(-len(normalized_shape), 0), True), normalized_shape, weight, eps)
    return scaled if bias is None else scaled + bias


def _group_norm(values: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Any:
    groups = values.reshape(len(values), num_groups, -1)
    scaled = _layer_norm(groups, groups.shape[2:], eps=eps).reshape(*values.shape[:2], -1)
    return scaled * (1 if weight is None else weight[:, None]) + (0 if bias is None else bias[:, None])


def _linear(values: Any, weight: Any, bias: Any = None) -> Any:
    if isinstance(weight, np.ndarray) and isinstance(bias, np.ndarray | None):
        return linear(values, weight.T, bias)
    return values @ weight.swapaxes(-1, -2) + (0 if bias is None else bias)


def _extreme(sign: int, values: Any, dim: Any = None, keepdim: bool = False) -> Any:
    """`max` or `min`: of two tensors, of all values, or along `dim`, with their positions."""
    if hasattr(dim, "shape"):
        return (np.maximum if sign > 0 else np.minimum)(values, dim)
    extreme = sign * (sign * values).max(dim, keepdim)
    return extreme if dim is None else (extreme, indexing.argmax(sign * values, dim, keepdim))


def _bilinear(left: Any, right: Any, weight: Any, bias: Any = None) -> Any:
    products = (left[..., :, None] * right[..., None, :]).reshape(*left.shape[:-1], -1)
    return _linear(products, weight.reshape(len(weight), -1), bias)


def _einsum(equation: str, *operands: Any) -> Any:
    given, wanted = equation.replace(" ", "").split("->")
    if "..." in given:  # it stands for the same axes in each operand that has it
        spare = "".join(letter for letter in ascii_letters if letter not in equation)
        first = next(position for position, part in enumerate(given.split(",")) if "..." in part)
        axes = spare[: operands[first].ndim - len(given.split(",")[first].replace("...", ""))]
        given, wanted = given.replace("...", axes), wanted.replace("...", axes)
    letters = wanted + "".join(sorted(set(given) - {*wanted, ","}))

    def aligned(subscripts: str, operand: Any) -> Any:
        order = "".join(letter for letter in letters if letter in subscripts)
        places = np.einsum(f"{subscripts}->{order}", np.arange(operand.size).reshape(operand.shape))
        return operand.reshape(-1)[places[tuple(slice(None) if letter in order else None for letter in letters)]]

    return reduce(np.multiply, map(aligned, given.split(","), operands)).sum(range(len(wanted), len(letters)))


def _lstm_cell(values: Any, state: Any, of_input: Any, of_state: Any, *biases: Any) -> tuple[Any, Any]:
    (output, cell), width = state, len(of_input) // 4
    order = np.r_[: 2 * width, 3 * width : 4 * width, 2 * width : 3 * width]  # the three gates side by side
    bias = (biases[0] + biases[1])[order] if biases and biases[0] is not None else None
    sums = _linear(np.concatenate([values, output], -1), np.hstack([of_input, of_state])[order], bias)
    gates, new = sigmoid(sums[..., : 3 * width]), np.tanh(sums[..., 3 * width :])
    cell = gates[..., width : 2 * width] * cell + gates[..., :width] * new
    return gates[..., 2 * width :] * np.tanh(cell), cell


def _gru_cell(values: Any, state: Any, of_input: Any, of_state: Any, *biases: Any) -> Any:
    given, kept, width = _linear(values, of_input, *biases[:1]), _linear(state, of_state, *biases[1:]), state.shape[-1]
    gates = sigmoid(given[..., : 2 * width] + kept[..., : 2 * width])
    new = np.tanh(given[..., 2 * width :] + gates[..., :width] * kept[..., 2 * width :])
    return new + gates[..., width:] * (state - new)


def _plain_cell(activation: Any, values: Any, state: Any, of_input: Any, of_state: Any, *biases: Any) -> Any:
    return activation(_linear(values, of_input, *biases[:1]) + _linear(state, of_state, *biases[1:]))


def _recurrent(
    cell: Callable[..., Any], values: Any, state: Any, weights: Any, _: bool, layers: int, *flags: Any
) -> Any:
    """All steps and layers. Of an LSTM, the state is a pair. The last flag says that the sequences come first."""
    paired, each = isinstance(state, tuple | list), len(weights) // layers
    steps, lasts = list(values.swapaxes(0, 1) if flags[-1] else values), []
    for layer in range(layers):
        latest = tuple(part[layer] for part in state) if paired else state[layer]
        for step, inputs in enumerate(steps):
            latest = cell(inputs, latest, *weights[layer * each : (layer + 1) * each])
            steps[step] = latest[0] if paired else latest
        lasts.append(latest if paired else (latest,))
    return np.stack(steps, int(flags[-1])), *map(np.stack, zip(*lasts, strict=True))


def _attention_weights(query: Any, key: Any, *masks: Any, scale: float | None = None) -> Any:
    """A mask is added, or is true where a key is hidden. A query that sees no key gets nothing."""
    scores = query @ key.swapaxes(-1, -2) * (scale or query.shape[-1] ** -0.5)
    for mask in masks:
        if mask is not None:
            scores = np.where(mask, -np.inf, scores) if mask.dtype == bool else scores + mask
    return np.where(scores.max(-1, keepdims=True) == -np.inf, 0, softmax(scores))


def _attention(
    query: Any, key: Any, value: Any, attn_mask: Any = None, dropout_p: float = 0, is_causal: bool = False, **scale: Any
) -> Any:
    mask = np.tri(query.shape[-2], key.shape[-2], dtype=bool) if is_causal else attn_mask
    return _attention_weights(query, key, ~mask if mask is not None and mask.dtype == bool else mask, **scale) @ value


def _multi_head_attention(query: Any, key: Any, value: Any, width: int, heads: int, *weights: Any, **named: Any) -> Any:
    """Of (steps, sequences, width). The first two `weights` project the inputs, and the last two the output."""
    matrices, biases = np.split(weights[0], 3), [None] * 3 if weights[1] is None else np.split(weights[1], 3)
    queries, keys, values = (
        _linear(given, matrix, bias).reshape(*given.shape[:2], heads, -1).swapaxes(0, 1).swapaxes(1, 2)
        for given, matrix, bias in zip((query, key, value), matrices, biases, strict=True)
    )
    mask, padding = named["attn_mask"], named["key_padding_mask"]
    mask = mask if mask is None or mask.ndim == 2 else mask.reshape(-1, heads, *mask.shape[1:])
    shares = _attention_weights(queries, keys, mask, None if padding is None else padding[:, None, None])
    outputs = _linear((shares @ values).swapaxes(1, 2).swapaxes(0, 1).reshape(*query.shape[:2], width), *weights[-2:])
    return outputs, shares.mean(1) if named["average_attn_weights"] else shares


_tanh_cell, _relu_cell = partial(_plain_cell, np.tanh), partial(_plain_cell, partial(np.maximum, 0))
_SELU = 1.0507009873554805, 1.6732632423543772

# A method has the name of its function, without the underscores of an operator or of a change in place.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("abs", "ceil", "cos", "exp", "expm1", "floor", "floor_divide", "isnan")},
    **{name: getattr(np, name) for name in ("log", "log1p", "matmul", "maximum", "minimum", "remainder", "sin")},
    **{name: getattr(np, name) for name in ("sqrt", "square", "tanh")},
    **{name: getattr(indexing, name) for name in ("argmax", "gather", "getitem", "index_select", "max_pool1d")},
    **{name: getattr(indexing, name) for name in ("scatter", "sort", "topk")},
    **dict.fromkeys(("add", "radd", "iadd"), lambda left, right, alpha=1: left + alpha * right),
    **dict.fromkeys(("sub", "isub", "subtract"), lambda left, right, alpha=1: left - alpha * right),
    **dict.fromkeys(("mul", "rmul", "imul", "multiply"), np.multiply),
    **dict.fromkeys(("div", "truediv", "itruediv", "idiv", "divide", "true_divide"), _divide),
    **dict.fromkeys(("rdiv", "rtruediv"), lambda left, right: right / left),
    **dict.fromkeys(("mm", "bmm", "mv", "dot"), np.matmul),
    **dict.fromkeys(("clamp", "clip"), lambda values, min=None, max=None: np.clip(values, min, max)),
    **dict.fromkeys(("and", "rand", "iand"), partial(_of_masks, np.minimum)),
    **dict.fromkeys(("or", "ror", "ior"), partial(_of_masks, np.maximum)),
    **dict.fromkeys(("linalg_norm", "linalg_vector_norm"), _linalg_norm),
    **dict.fromkeys(("sigmoid", "special_expit"), sigmoid),
    "invert": partial(_of_masks, np.invert),
    "logical_and": lambda left, right: (left != 0) & (right != 0),
    "logical_or": lambda left, right: (left != 0) | (right != 0),
    "logical_not": lambda values: values == 0,
    "any": lambda values, dim=None, keepdim=False: (values != 0).max(dim, keepdim),
    "all": lambda values, dim=None, keepdim=False: ~(values == 0).max(dim, keepdim),
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "where": _where,
    "isfinite": lambda values: abs(values) < np.inf,
    "isinf": lambda values: abs(values) == np.inf,
    "nan_to_num": _nan_to_num,
    "zero": lambda values: np.zeros(values.shape),
    "log2": lambda values: np.log(values) / math.log(2),
    "log10": lambda values: np.log(values) / math.log(10),
    "logaddexp": lambda left, right: np.maximum(left, right) + np.log1p(np.exp(-abs(left - right))),
    "addcmul": lambda values, left, right, value=1: values + value * left * right,
    "outer": lambda left, right: left[:, None] * right,
    "cumprod": _cumprod,
    "cumsum": _cumsum,
    "index_add": _index_add,
    "prod": lambda values, dim, keepdim=False: reduce(np.multiply, values.swapaxes(0, dim)[:, None]).swapaxes(0, dim),
    "argmin": lambda values, dim=None, keepdim=False: indexing.argmax(-values, dim, keepdim),
    "argsort": lambda *given, **named: indexing.sort(*given, **named)[1],
    "rsub": lambda left, right: right - left,
    "neg": np.negative,
    "pow": np.power,
    "rpow": lambda exponent, base: np.exp(exponent * math.log(base)),
    "mod": np.remainder,
    "floordiv": np.floor_divide,
    "round": np.rint,
    "reciprocal": lambda values: 1 / values,
    "rsqrt": lambda values: 1 / np.sqrt(values),
    "sign": lambda values: 1.0 * (values > 0) - 1.0 * (values < 0),
    "erf": partial(apply, Kind.ERF),
    "lerp": lambda start, end, weight: start + weight * (end - start),
    "addmm": lambda bias, left, right: bias + left @ right,
    "masked_fill": lambda values, mask, value: np.where(mask, value, values),
    "clamp_min": np.maximum,
    "clamp_max": np.minimum,
    "log_sigmoid": lambda values: -_softplus(-values),
    "relu": lambda values, inplace=False: values.clip(0),
    "leaky_relu": _leaky_relu,
    "prelu": _leaky_relu,
    "elu": _elu,
    "selu": lambda values, inplace=False: _SELU[0] * _elu(values, _SELU[1]),
    "silu": lambda values, inplace=False: apply(Kind.SILU, values),
    "gelu": _gelu,
    "glu": _glu,
    "relu6": lambda values, inplace=False: values.clip(0, 6),
    "softplus": _softplus,
    "celu": lambda values, alpha=1, inplace=False: alpha * _elu(values / alpha),
    "hardsigmoid": lambda values, inplace=False: (values / 6 + 0.5).clip(0, 1),
    "hardswish": lambda values, inplace=False: values * (values / 6 + 0.5).clip(0, 1),
    "softsign": lambda values: values / (1 + abs(values)),
    "mish": lambda values, inplace=False: values * np.tanh(_softplus(values)),
    "hardtanh": lambda values, min_val=-1, max_val=1, inplace=False: values.clip(min_val, max_val),
    "sum": lambda values, dim=None, keepdim=False: values.sum(dim, keepdim),
    "mean": lambda values, dim=None, keepdim=False: values.mean(dim, keepdim),
    "amax": lambda values, dim=None, keepdim=False: values.max(dim, keepdim),
    "amin": lambda values, dim=None, keepdim=False: -(-values).max(dim, keepdim),
    "max": partial(_extreme, 1),
    "min": partial(_extreme, -1),
    "var": _variance,
    "std": lambda *given, **named: np.sqrt(_variance(*given, **named)),
    "norm": _norm,
    "normalize": lambda values, p=2, dim=1, eps=1e-12, out=None: values / _norm(values, p, dim, True).clip(eps),
    "logsumexp": _logsumexp,
    "softmax": softmax,
    "log_softmax": _log_softmax,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "group_norm": _group_norm,
    "cosine_similarity": _cosine_similarity,
    "bilinear": _bilinear,
    "linear": _linear,
    "einsum": _einsum,
    "embedding": indexing.embedding,
    "one_hot": lambda codes, num_classes: codes[..., None] == np.arange(num_classes),
    "lstm_cell": _lstm_cell,
    "gru_cell": _gru_cell,
    "rnn_tanh_cell": _tanh_cell,
    "rnn_relu_cell": _relu_cell,
    "lstm": partial(_recurrent, _lstm_cell),
    "gru": partial(_recurrent, _gru_cell),
    "rnn_tanh": partial(_recurrent, _tanh_cell),
    "rnn_relu": partial(_recurrent, _relu_cell),
    "scaled_dot_product_attention": _attention,
    "multi_head_attention_forward": _multi_head_attention,
}
