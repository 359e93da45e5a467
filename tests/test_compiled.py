import errno
import tempfile

import numba
import numpy as np

from hawkesdl.compiled import compiled


def total(values):
    return values.sum()


def test_machine_code_is_kept_where_it_can_be(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert compiled(total).stats.cache_path.startswith(str(tmp_path))


def test_a_loop_runs_where_nothing_can_be_written(monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # how numba tries each folder
    loop = compiled(total)
    assert loop(np.arange(4.0)) == 6
    assert loop.stats.cache_path is None
