import errno
import subprocess
import sys
import tempfile

import numba
import numpy as np
import pytest

from hawkesdl import compiled as compiling
from hawkesdl.compiled import compiled

SCRIPT = """
from hawkesdl.compiled import compiled
double = compiled(lambda number: 2 * number)
print(double(3), len(double.stats.cache_hits))
"""


def total(values):
    return values.sum()


def test_machine_code_is_kept_where_it_can_be(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert compiled(total).stats.cache_path.startswith(str(tmp_path))


def test_kept_machine_code_runs_in_a_process_that_compiles_nothing(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    assert [run_script(tmp_path) for _ in range(2)] == [["6", "0"], ["6", "1"]]


def test_a_loop_runs_where_nothing_can_be_written(monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # how numba tries each folder
    loop = compiled(total)
    assert loop(np.arange(4.0)) == 6
    assert loop.stats.cache_path is None


def run_script(folder):
    return subprocess.check_output([sys.executable, folder / "script.py"], text=True).split()


@pytest.mark.parametrize(("pattern", "kept"), [("*.nbi", 0), ("*.nbc", 0), ("*.nbc", 100)])
def test_a_damaged_file_of_machine_code_is_compiled_again(tmp_path, pattern, kept):
    (tmp_path / "script.py").write_text(SCRIPT)
    run_script(tmp_path)
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(path.read_bytes()[:kept])
    assert run_script(tmp_path) == ["6", "0"]


def test_machine_code_is_renewed_when_a_constant_of_a_part_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(compiling, "_PACKAGE", tmp_path)
    (tmp_path / "inner").mkdir()
    (tmp_path / "loop.py").write_text("from hawkesdl.compiled import part\nfrom hawkesdl.inner import other, parts\n")
    (tmp_path / "inner/parts.py").write_text(
        "from hawkesdl.compiled import part\nfrom hawkesdl.constants import (\n    SIZE,\n)\n"
    )

    def checksum(name, text):
        (tmp_path / name).write_text(text)
        compiling._read.cache_clear()
        return compiling._checksum.__wrapped__(tmp_path / "loop.py")

    assert checksum("constants.py", "SIZE = 1") != checksum("constants.py", "SIZE = 2") == checksum("apart.py", "")
