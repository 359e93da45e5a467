"""What a user's code consists of, so that a sweep can tell when it was edited. Comments and layout do not count."""

import dis
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor, complex128, nn

_LIBRARIES = {*sys.stdlib_module_names, "hawkesdl"}
_INSTALLED = {"site-packages", "dist-packages"}
_WRAPPED = ("__func__", "__wrapped__", "fget")  # of methods, decorated functions and properties


def code_traits(*roots: Any) -> Iterator[bytes]:
    """Of the `roots` and all that they refer to: classes, functions, constants and weights, but no library's code."""
    waiting, seen = list(roots), dict[int, Any]()
    while waiting:
        thing = waiting.pop()
        if isinstance(thing, str | bytes | int | float | np.generic | None):
            yield repr(thing).encode()
        elif isinstance(thing, Tensor):
            yield _values(thing)
        elif isinstance(thing, tuple):  # whether equal ones are one object is up to the compiler
            waiting += thing
        elif id(thing) not in seen:
            seen[id(thing)] = thing  # held, so that its id is not used again
            waiting += _parts(thing)


def _values(tensor: Tensor) -> bytes:
    try:
        return tensor.detach().to_dense().to("cpu", complex128).numpy().tobytes()
    except (RuntimeError, TypeError, ValueError):  # a lazy layer has none yet
        return b""


def _parts(thing: Any) -> list[Any]:
    if isinstance(thing, list | np.ndarray):
        return np.ravel(thing).tolist() if isinstance(thing, np.ndarray) else thing
    if isinstance(thing, set | frozenset):
        return sorted(repr(item) for item in thing if isinstance(item, str | int | float))
    if isinstance(thing, dict):
        return [*(key for key in thing if isinstance(key, str)), *thing.values()]  # hooks have running numbers
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_names, thing.co_consts]
    if isinstance(thing, ModuleType):
        return [thing.__name__]
    if isinstance(thing, nn.Module | Namespace | SimpleNamespace):
        return [type(thing), vars(thing)]
    if not _is_own(thing.__module__ if isinstance(thing, type | FunctionType) else type(thing).__module__):
        return [getattr(thing, name, None) for name in ("__name__", *_WRAPPED)]
    if isinstance(thing, FunctionType):
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, *_used_by(thing)]
    if isinstance(thing, type):
        return [thing.__bases__, {name: it for name, it in vars(thing).items() if callable(it) or name[:2] != "__"}]
    return [type(thing), getattr(thing, "__dict__", None)]


def _used_by(function: FunctionType) -> list[Any]:
    """The variables around it that it names, also through the user's modules, as in `layers.gate`."""
    codes, used = [function.__code__], []
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            used.append(cell.cell_contents)
    names = sorted({name for code in codes for name in code.co_names})
    # An attribute, as in `self.start`, must not bring in a script's variable of that name, which may vary by run.
    loaded = {step.argval for code in codes for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    used += [function.__globals__[name] for name in sorted(loaded) if name in function.__globals__]
    opened = set()
    for thing in used:
        if isinstance(thing, ModuleType) and _is_own(thing.__name__) and thing not in opened:
            opened.add(thing)
            used += [vars(thing)[name] for name in names if name in vars(thing)]
    return used


def _is_own(module: str | None) -> bool:
    package = str(module).partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) if package != "__main__" else None
    return package not in _LIBRARIES and _INSTALLED.isdisjoint(Path(file or "").parts)
