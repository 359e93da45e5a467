"""Torch's functions by name, as NumPy code that can be traced. Tensors come as arrays, of which some are traced."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from hawkesdl.models.tracing.table import Kind
from hawkesdl.models.tracing.traced import apply, linear, lookup

_MASKED = np.float32(-1e30)  # in place of -inf, whose bounds would be NaN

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
    return np.maximum(np.log1p(np.exp(np.minimum(beta * values, threshold))) / beta, values)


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


def _halves(values: Any, dim: int) -> list[Any]:
    return [values.with_slots(half) for half in np.split(values.slots, 2, dim)]


def _variance(
    values: Any, dim: Any = None, unbiased: bool = True, keepdim: bool = False, correction: Any = None
) -> Any:
    total = np.square(values - values.mean(dim, True)).sum(dim, keepdim)
    return total / (values.size // total.size - (unbiased if correction is None else correction))


def _norm(values: Any, p: Any = 2, dim: Any = None, keepdim: bool = False, **_: Any) -> Any:
    power = 2 if p == "fro" else p
    return (abs(values) ** power).sum(dim, keepdim) ** (1 / power)


def _rms_norm(values: Any, normalized_shape: Any, weight: Any = None, eps: float | None = None) -> Any:
    squares = np.square(values).mean(range(-len(normalized_shape), 0), True)
    scaled = values / np.sqrt(squares + (float(np.finfo(np.float32).eps) if eps is None else eps))
    return scaled if weight is None else scaled * weight


def _layer_norm(values: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Any:
    scaled = _rms_norm(values - values.mean(range(-len(normalized_shape), 0), True), normalized_shape, weight, eps)
    return scaled if bias is None else scaled + bias


def _linear(values: Any, weight: Any, bias: Any = None) -> Any:
    if isinstance(weight, np.ndarray) and isinstance(bias, np.ndarray | None):
        return linear(values, weight.T, bias)
    return values @ weight.swapaxes(-1, -2) + (0 if bias is None else bias)


def _extreme(sign: int, values: Any, dim: Any = None, keepdim: bool = False) -> Any:
    """`max` or `min`: of two tensors, of all values, or along `dim`, where the positions are not traced."""
    if hasattr(dim, "shape"):
        return (np.maximum if sign > 0 else np.minimum)(values, dim)
    extreme = sign * (sign * values).max(dim, keepdim)
    return extreme if dim is None else (extreme,)


def _einsum(equation: str, *operands: Any) -> Any:
    given, wanted = equation.replace(" ", "").split("->")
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
    """A mask is added, or is true where a key is hidden."""
    scores = query @ key.swapaxes(-1, -2) * (scale or query.shape[-1] ** -0.5)
    for mask in masks:
        if mask is not None:
            scores = np.where(mask, _MASKED, scores) if mask.dtype == bool else scores + np.maximum(mask, _MASKED)
    return softmax(scores)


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
    **{name: getattr(np, name) for name in ("abs", "ceil", "cos", "exp", "expm1", "floor", "log", "log1p", "matmul")},
    **{
        name: getattr(np, name)
        for name in ("maximum", "minimum", "remainder", "sin", "sqrt", "square", "tanh", "where")
    },
    **dict.fromkeys(("add", "radd", "iadd"), lambda left, right, alpha=1: left + alpha * right),
    **dict.fromkeys(("sub", "isub", "subtract"), lambda left, right, alpha=1: left - alpha * right),
    **dict.fromkeys(("mul", "rmul", "imul", "multiply"), np.multiply),
    **dict.fromkeys(("div", "truediv", "itruediv", "idiv", "divide", "true_divide"), np.divide),
    **dict.fromkeys(("rdiv", "rtruediv"), lambda left, right: right / left),
    **dict.fromkeys(("mm", "bmm", "mv", "dot"), np.matmul),
    **dict.fromkeys(("clamp", "clip"), lambda values, min=None, max=None: np.clip(values, min, max)),
    **dict.fromkeys(("and", "logical_and"), np.minimum),
    **dict.fromkeys(("or", "logical_or"), np.maximum),
    **dict.fromkeys(("invert", "logical_not"), lambda values: values == 0),
    **{
        "lt": np.less,
        "le": np.less_equal,
        "gt": np.greater,
        "ge": np.greater_equal,
        "eq": np.equal,
        "ne": np.not_equal,
    },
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
    "masked_fill": lambda values, mask, value: np.where(mask, np.maximum(value, _MASKED), values),
    "clamp_min": np.maximum,
    "clamp_max": np.minimum,
    "sigmoid": sigmoid,
    "log_sigmoid": lambda values: -_softplus(-values),
    "relu": lambda values, inplace=False: values.clip(0),
    "leaky_relu": _leaky_relu,
    "prelu": _leaky_relu,
    "elu": _elu,
    "selu": lambda values, inplace=False: _SELU[0] * _elu(values, _SELU[1]),
    "silu": lambda values, inplace=False: apply(Kind.SILU, values),
    "gelu": _gelu,
    "glu": lambda values, dim=-1: _halves(values, dim)[0] * sigmoid(_halves(values, dim)[1]),
    "relu6": lambda values, inplace=False: values.clip(0, 6),
    "softplus": _softplus,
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
    "linear": _linear,
    "einsum": _einsum,
    "embedding": lambda codes, weight, *_, **__: lookup(weight, codes),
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
