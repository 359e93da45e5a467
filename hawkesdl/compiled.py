"""Loops that numba compiles. Only the modules that have such a loop import this, as numba is slow to load."""

import os
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from numba import cfunc, njit, types
from numba.experimental import structref
from numba.extending import overload

from hawkesdl.notices import notify

Function = TypeVar("Function", bound=Callable[..., Any])
Value = TypeVar("Value")

# Sums may be reordered, which lets them use vector instructions. Infinities and NaNs keep their meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy"}
_IN_ORDER: dict[str, Any] = {"fastmath": {"contract"}}
_NO_NEW_ARRAYS: dict[str, Any] = {"_nrt": False}
_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(rb"^from hawkesdl([\w.]*) import \(?([\w, ]*)", re.MULTILINE)

# A part is compiled anew for each width of integer that it is given, so narrow ones are cast to the usual one.
widened: Any = np.intp


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on the first call, and keep the machine code on disk if there is anywhere to write it."""
    return _cached(function, partial(njit, nogil=True, no_cfunc_wrapper=True, **_OPTIONS))


def compiled_in_place(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `compiled`, for a loop that makes and returns no arrays. It counts no references, and compiles sooner."""
    return _cached(function, partial(njit, nogil=True, no_cfunc_wrapper=True, **_OPTIONS | _NO_NEW_ARRAYS))


def c_function(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """As `compiled`, but at once, and to a ctypes pointer that other loops can be given. Its sums keep their order."""

    def decorate(function: Callable[..., Any]) -> Any:
        made = _cached(function, partial(cfunc, signature, **_OPTIONS | _IN_ORDER))
        made.ctypes.keeps_alive = made
        return made.ctypes

    return decorate


def _cached(function: Callable[..., Any], decorator: Callable[..., Any]) -> Any:
    # numba renews machine code only when the function's own file changes, so its name tells of the others too.
    function.__qualname__ += f"-{_checksum(Path(function.__code__.co_filename)):08x}"
    try:
        folder = njit(cache=True)(function).stats.cache_path
    except RuntimeError:  # both the package and the home directory are read-only
        return decorator()(function)
    _remove_damaged(folder)
    return decorator(cache=True)(function)


def part(function: Function, *, inlined: bool = False, in_order: bool = False) -> Function:
    """A piece of compiled loops, which they may also pass to one another. It makes and returns no arrays.

    Its code is compiled again within every part above it, so a deep chain of calls is slow to compile.
    in_order: its sums are never reordered.
    """
    options: Any = _OPTIONS | _NO_NEW_ARRAYS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

    @overload(function, options | {"forceinline": inlined} | (_IN_ORDER if in_order else {}), False)
    def implementation(*arguments: Any, **named: Any) -> Any:
        _announce()
        return function

    return function


def small_part(function: Function) -> Function:
    """A part whose call would cost more than its work. It is copied into each caller, which takes longer to compile."""
    return part(function, inlined=True)


@cache
def _announce() -> None:
    """A loop of many parts takes seconds to compile, which would look like a hang."""
    notify("Compiling code on first use, which takes several seconds. It is kept for later commands.")


@cache
def _checksum(file: Path) -> int:
    """Of a source file, the files with the parts that it may call, and those from which any of these take constants."""
    found, waiting = {file}, [file]
    while waiting:
        imported = _read(waiting.pop())[1] - found
        found, waiting = found | imported, [*waiting, *imported]
    return sum(_read(source)[0] for source in found) % 2**32


@cache
def _read(file: Path) -> tuple[int, set[Path]]:
    """A source file's checksum and, if it has compiled code, the files of the package that it imports."""
    text, imported = file.read_bytes() if file.is_file() else b"", set()
    for module, names in _IMPORT.findall(text) if b"hawkesdl.compiled" in text else ():
        path = _PACKAGE.joinpath(*module.decode().split("."))
        paths = [path / name for name in names.decode().split(", ")] if path.is_dir() else [path]
        imported |= {path.with_suffix(".py") for path in paths}
    return zlib.crc32(text), imported


@cache
def _remove_damaged(folder: str) -> None:
    """A power cut can leave a file of the cache empty or cut short, and numba would fail on it for ever."""
    for path in Path(folder).glob("*.nb[ic]"):
        with suppress(OSError):
            with path.open("rb") as file:
                file.seek(max(os.fstat(file.fileno()).st_size - 1, 0))
                is_whole = file.read() == b"."  # as every pickle ends
            if not is_whole:
                path.unlink()


class Held(structref.StructRefProxy, Generic[Value]):
    """A tuple of arrays that a loop takes as one pointer, and reads as `.value`, so that no call unpacks them all.

    Only a compiled function can make one. Each module has its own, so that its cache names no other module's types.
    """

    value: Value


@structref.register
class _HeldType(types.StructRef):
    pass


structref.define_proxy(Held, _HeldType, ["value"])
