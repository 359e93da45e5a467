"""Databento's TBBO, MBP-1 and MBP-10, as DBN or as tables. A trade's row holds the book before that fill."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.markets.feed import Feed, Source, Vendor
from hawkesdl.markets.settings import IngestSettings
from hawkesdl.markets.tables import Table

PRICE_SCALE = 10**9
NO_PRICE = 2**63 - 1
SNAPSHOT_FLAG = 32

_PRICES = ("price", "bid_px_00", "ask_px_00")
_REQUIRED = ("ts_event", "action", "side", "size", "bid_sz_00", "ask_sz_00", *_PRICES)
_OPTIONAL = ("ts_recv", "flags", "publisher_id", "instrument_id", "symbol")


def recognise(source: Source, settings: IngestSettings) -> Source | None:
    return source if is_dbn(source.path) or {"ts_event", "bid_px_00"} <= set(source.header) else None


def read(source: Source, settings: IngestSettings) -> Feed:
    path = source.path
    table = Table(path, _decoded(path)) if is_dbn(path) else Table.read(path, _REQUIRED, _OPTIONAL)
    time, _ = table.times("ts_event", columns=settings.columns)
    if np.sign(np.diff(time[:: 1 + len(time) // 1000])).sum() < 0:  # newest first
        table, time = table.reversed(), time[::-1]
    if "flags" in table and "ts_recv" in table:
        # A snapshot keeps the time of the book's last change, which may be days old.
        snapshots = table.numbers("flags").astype(int) & SNAPSHOT_FLAG > 0
        if snapshots.any():
            time = np.where(snapshots, table.times("ts_recv", columns=settings.columns)[0], time)
    price, bid, ask = _decimal([table.numbers(name, gap=np.nan) for name in _PRICES])
    shared = {"time": time} | table.labels_of(
        symbol="symbol" if "symbol" in table else "instrument_id", venue="publisher_id"
    )
    sequence = np.arange(len(table))
    side = table.coded("side", {"b": 1, "a": -1, "n": 0})
    traded = table.coded("action", {"t": 1} | dict.fromkeys("acmrfn", 0)) == 1
    trades = shared | {"sequence": sequence + 1, "price": price, "size": table.numbers("size"), "side": side}
    sizes = {"bid_size": table.numbers("bid_sz_00"), "ask_size": table.numbers("ask_sz_00")}
    quotes = pd.DataFrame(shared | {"sequence": sequence, "bid": bid, "ask": ask} | sizes, copy=False)
    return Feed(str(path), pd.DataFrame(trades, copy=False)[traded], quotes, utc=True, every_quote=not traded.all())


def is_dbn(path: Path) -> bool:
    return ".dbn" in path.name.lower()


def _decimal(columns: list[np.ndarray]) -> list[np.ndarray]:
    """Prices come as decimals, or as whole billionths. No tick is finer than 1e-7, so those are multiples of 100."""
    first = np.concatenate([prices[:100] for prices in columns])
    first = first[np.isfinite(first) & (first != NO_PRICE)]
    scale = PRICE_SCALE if (first % 100 == 0).all() and np.abs(first).max(initial=0) >= 1e6 else 1
    return [np.divide(prices, scale, out=np.full(len(prices), np.nan), where=prices != NO_PRICE) for prices in columns]


def _decoded(path: Path) -> pd.DataFrame:
    """The vendor's decoder reads the metadata and gives the layout of the records, which NumPy then views in place."""
    import databento_dbn as dbn
    import pyarrow as pa

    try:
        with pa.input_stream(path) as stream:
            content = stream.read()
        records_start = 8 + int.from_bytes(content[4:8], "little")
        metadata = dbn.Metadata.decode(content[:records_start])
    except (OSError, ValueError, dbn.DBNError) as error:
        raise DataError(f"{path} cannot be read as DBN ({error}). Download it again.") from None
    schema = str(metadata.schema)
    record: Any = {"tbbo": dbn.MBP1Msg, "mbp-1": dbn.MBP1Msg, "mbp-10": dbn.MBP10Msg}.get(schema)
    if record is None:
        raise DataError(
            f"{path} has the schema {schema}. Market orders need trades and the book: tbbo, mbp-1 or mbp-10."
        )
    layout = np.dtype(record._dtypes + [("ts_out", "u8")] * metadata.ts_out)
    if (len(content) - records_start) % layout.itemsize:
        raise DataError(f"{path} ends in the middle of a record, so it is cut short. Download it again.")
    records: np.ndarray = np.frombuffer(content, layout, offset=records_start)
    columns = {name: records[name] for name in (*_REQUIRED, *_OPTIONAL) if name != "symbol"}
    for name in ("ts_event", "ts_recv"):
        columns[name] = records[name].astype(np.int64)
    for name in ("action", "side"):
        codes, letters = pd.factorize(records[name].view(np.uint8))
        columns[name] = pd.Categorical.from_codes(codes, [chr(letter) for letter in letters])
    symbols = {span["symbol"]: symbol for symbol, spans in metadata.mappings.items() for span in spans}
    frame = pd.DataFrame(columns)
    return frame.assign(
        symbol=frame["instrument_id"].astype("category").map(lambda key: symbols.get(str(key), str(key)))
    )


VENDOR = Vendor(recognise, read, "Databento's tbbo, mbp-1 and mbp-10")
