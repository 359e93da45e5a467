"""The files that a name, a list or a wildcard stands for."""

import glob
from collections.abc import Iterable
from pathlib import Path

Files = str | Path | Iterable[str | Path]


def paths_of_files(files: Files) -> list[Path]:
    given = [files] if isinstance(files, str | Path) else files
    return [path for file in given for path in _matches(Path(file).expanduser())]


def _matches(path: Path) -> list[Path]:
    """Wildcards reach here from Python and from Windows' shells. Brackets are first taken as part of a name."""
    if not path.exists():
        for pattern in (str(path).replace("[", "[[]"), str(path)):
            if names := glob.glob(pattern, recursive=True):  # noqa: PTH207 (`Path.glob` refuses absolute patterns)
                return sorted(map(Path, names))
    return [path]
