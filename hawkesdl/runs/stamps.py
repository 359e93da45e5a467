"""Where a run comes from: its command, its time and the versions that made it."""

import platform
import sys
from collections.abc import Sequence
from contextvars import ContextVar
from datetime import UTC, datetime

from hawkesdl.version import __version__

_PACKAGES = ("numpy", "pandas", "pyarrow", "scipy", "numba", "torch", "matplotlib")

# The words that repeat the runs made from here on. The command line sets them; in Python there are none.
command: ContextVar[Sequence[str]] = ContextVar("command", default=())


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def versions() -> dict[str, str]:
    """Of hawkesdl, Python and the numerical packages that this process has used."""
    loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in _PACKAGES}
    used = {name: str(version) for name, version in loaded.items() if version}
    return {"hawkesdl": __version__, "python": platform.python_version(), **used}
