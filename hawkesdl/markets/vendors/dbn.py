"""Databento's binary encoding, as the table that its CSV would be."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hawkesdl.errors import DataError
from hawkesdl.events.reading.formats import opened
from hawkesdl.markets.feed import DAY_LENGTH

_ZSTD = b"\x28\xb5\x2f\xfd"
_RECORDS = {"tbbo": "MBP1Msg", "mbp-1": "MBP1Msg", "mbp-10": "MBP10Msg", "cmbp-1": "CMBP1Msg", "tcbbo": "CMBP1Msg"}
_RECORDS["mbo"] = "MBOMsg"


def is_dbn(path: Path) -> bool:
    """A name such as x.dbn.csv is that of a conversion, and x.dbn (1).zst that of a second download."""
    name = path.name.lower()
    if ".dbn" not in name:
        return False
    if name.endswith((".dbn", ".dbn.zst")):
        return True
    with opened(path) as stream:
        return stream.read(len(_ZSTD)).startswith((b"DBN", _ZSTD))


def decoded(path: Path, columns: list[str], symbol: str | None) -> pd.DataFrame:
    """Those of `columns` that the records have, and `symbol` if the file maps its ids. `symbol`: the one asked for.

    The vendor's decoder reads the metadata and gives the layout of the records, which NumPy then views in place.
    """
    import databento_dbn as dbn

    try:
        with pa.input_stream(path) as stream:
            content = stream.read()
        if content.startswith(_ZSTD):  # the vendor's client saves compressed bytes under any name
            content = pa.input_stream(pa.py_buffer(content), "zstd").read()
        records_start = 8 + int.from_bytes(content[4:8], "little")
        metadata = dbn.Metadata.decode(content[:records_start])
    except (OSError, ValueError, dbn.DBNError) as error:
        raise DataError(f"{path} cannot be read as DBN ({error}). Download it again.") from None
    if (schema := str(metadata.schema)) not in _RECORDS:
        raise DataError(
            f"{path} has the schema {schema}. Market orders need trades and the book: {', '.join(_RECORDS)}."
        )
    layout = np.dtype(getattr(dbn, _RECORDS[schema])._dtypes + [("ts_out", "u8")] * metadata.ts_out)
    if (len(content) - records_start) % layout.itemsize:
        raise DataError(f"{path} ends in the middle of a record, so it is cut short. Download it again.")
    records: np.ndarray = np.frombuffer(content, layout, offset=records_start)
    table = {name: records[name] for name in columns if name in (layout.names or ())}
    for name in ("ts_event", "ts_recv"):
        table[name] = records[name].astype(np.int64)
    for name in ("action", "side"):
        codes, letters = pd.factorize(records[name].view(np.uint8))
        table[name] = pd.Categorical.from_codes(codes, [chr(letter) for letter in letters])
    if metadata.mappings:
        table["symbol"] = _symbols(records["instrument_id"], table["ts_recv"], metadata.mappings, symbol)
    return pd.DataFrame(table)


def _symbols(ids: np.ndarray, received: np.ndarray, mappings: dict[str, Any], wanted: str | None) -> pd.Categorical:
    """An id stands for a symbol only between two dates, which go by the time of receipt in UTC."""
    spans: dict[str, list[tuple[str, Any]]] = {}
    # Two symbols may share an id, as a continuous contract and its month do. The one asked for then names it.
    for name in sorted(mappings, key=lambda name: (name.upper() != (wanted or "").upper(), name)):
        for span in mappings[name]:
            spans.setdefault(span["symbol"], []).append((name, span))

    def symbol_of(key: int) -> str:
        day, instrument = np.datetime64(key >> 32, "D").item(), str(key & 0xFFFFFFFF)
        named = (name for name, span in spans.get(instrument, ()) if span["start_date"] <= day < span["end_date"])
        return next(named, instrument)

    codes, keys = pd.factorize(received // DAY_LENGTH << 32 | ids)
    return pd.Categorical([symbol_of(key) for key in keys.tolist()]).take(codes)
