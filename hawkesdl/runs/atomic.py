"""Files that appear whole or not at all, and the hashes that tell whether one has changed."""

import hashlib
import json
import math
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_PAUSES = (0.01, 0.1, 0.5, 2.0)  # seconds


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name to write to. It becomes `path` only if the block ends well."""
    draft = path.with_name(f".{secrets.token_hex(4)}.draft")
    try:
        yield draft
        flush(draft)
        move(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def move(source: Path, target: Path) -> None:
    """Rename in one step. Windows refuses while a reader or a virus scanner has either open, so this waits for them."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def flush(path: Path) -> None:
    """Some file systems report a full disk only now."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def format_json(values: object) -> str:
    """Strict JSON, which any language reads: a number that is not finite becomes null."""
    return json.dumps(_plain(values), indent=2, allow_nan=False) + "\n"


def write_json(path: Path, values: object) -> None:
    with replacing(path) as draft:
        draft.write_text(format_json(values), encoding="utf-8")


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return _plain(value.tolist()) if hasattr(value, "tolist") else value
