"""A sample of a large source, with events from every window."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from hawkesdl.events.chunks.source import Source
from hawkesdl.events.reading.formats import POOL
from hawkesdl.events.split import Events


def thinned(source: Source[Events], share: float) -> Events:
    """Evenly spaced events, about this share of a chunk. Their covariates hold, but they are no one's past.

    The few events with each covariate's extremes come last, so that a rare value is no surprise later.
    """
    _release_freed_memory()
    sample = _thinned(source, share)
    _release_freed_memory()
    return sample


def _thinned(source: Source[Events], share: float) -> Events:
    parts, tables, extreme = source.parts(), [], list[pd.DataFrame]()
    for part in parts:
        chunk = source.chunk(part)
        # In Arrow's memory, the rows that stay do not break up the space that the next chunk needs.
        tables.append(_in_arrow(chunk.frame.iloc[:: round(len(parts) / share)]))
        extreme = [_extremes(pd.concat([*extreme, _extremes(chunk.frame)]))]
        chunk = replace(chunk, frame=extreme[0], states=None)  # before the next is read
    table = pa.concat_tables([*tables, _in_arrow(extreme[0])], promote_options="permissive")
    return replace(chunk, frame=table.to_pandas(POOL, use_threads=False), windows=source.table.windows)


def _release_freed_memory() -> None:
    """The allocators keep what one thread has freed from the others, which adds some 300 MB to a fit's peak."""
    for pool in (POOL, pa.default_memory_pool()):  # the first is the system's, which NumPy and PyTorch use too
        pa.set_memory_pool(pool)  # pyarrow releases only its current pool, so the default comes last
        pool.release_unused()


def _in_arrow(frame: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)


def _extremes(frame: pd.DataFrame) -> pd.DataFrame:
    """The rows with each number's least and greatest value or, if it is ever missing, with that."""
    columns = [frame[name].to_numpy() for name in frame if frame[name].dtype.kind in "iuf"]
    return frame.take(np.unique([row for values in columns for row in (values.argmin(), values.argmax())]))
