"""Made-up order flow, and writers of it in every vendor's format.

python benchmarks/order_flow.py FOLDER [--format lobster] [--days 22] [--orders 80000]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

SYMBOL = "MADEUP"
OPEN, CLOSE = 34_200_000, 57_600_000
FORMATS = ("lobster", "databento", "tardis", "binance", "taq", "custom")


def day_of_flow(orders: int, seed: int, quotes_per_order: int = 8) -> pd.DataFrame:
    """A row a fill or quote change, with the book after it. Times are milliseconds of the day, and prices cents.

    `side` is 1 or -1 on a fill and 0 otherwise. `mark` is the truth about the fill's order.
    """
    rng = np.random.default_rng(seed)
    events = 1 + orders * (1 + quotes_per_order)
    at = np.sort(rng.choice(events - 1, orders, replace=False)) + 1
    bid_size, ask_size = 100 * rng.integers(2, 20, (2, events))
    imbalance = ((bid_size - ask_size) / (bid_size + ask_size))[at - 1]
    fresh_signs = np.where(rng.random(orders) < 0.5 + 0.45 * imbalance, 1, -1)
    signs = fresh_signs[np.maximum.accumulate(np.arange(orders) * (rng.random(orders) < 0.6))]
    queue = np.where(signs > 0, ask_size[at - 1], bid_size[at - 1])
    sizes = np.minimum(10 * rng.integers(1, 120, orders), queue)
    side, size, mark = np.zeros((3, events), int)
    side[at], size[at], mark[at] = signs, sizes, sizes == queue
    bid = 50_000 + np.cumsum(side * mark)
    ask = bid + np.r_[1, rng.choice([1, 2, 3, 5], events - 1, p=[0.6, 0.25, 0.1, 0.05])]
    time = OPEN + np.sort(rng.choice(CLOSE - OPEN, events, replace=False))
    price = np.where(side > 0, np.roll(ask, 1), np.roll(bid, 1))
    book = {"bid": bid, "bid_size": bid_size, "ask": ask, "ask_size": ask_size}
    flow = pd.DataFrame({"time": time, "side": side, "price": price, "size": size, "mark": mark, **book})

    # A third of the orders have two fills: an earlier one takes 5 shares.
    split = at[rng.random(orders) < 1 / 3]
    earlier = flow.loc[split].assign(size=5, **{name: values[split - 1] for name, values in book.items()})
    flow.loc[split, "size"] -= 5
    return pd.concat([earlier, flow]).sort_index(kind="stable").reset_index(drop=True)


def write_day(flow: pd.DataFrame, folder: Path, day: str, format: str) -> list[Path]:
    """The files that the vendor would deliver for `flow`."""
    tables = _TABLES[format](flow, day)
    for name, table in tables.items():
        options = pyarrow.csv.WriteOptions(include_header=format != "lobster", quoting_style="none")
        pyarrow.csv.write_csv(pa.table(table), folder / name, options)
    return [folder / name for name in tables]


def write_days(folder: Path, format: str, days: int, orders: int) -> list[Path]:
    dates = pd.bdate_range("2017-01-02", periods=days).strftime("%Y-%m-%d")
    return [
        path for seed, day in enumerate(dates) for path in write_day(day_of_flow(orders, seed), folder, day, format)
    ]


def _unix_milliseconds(rows: pd.DataFrame, day: str) -> pd.Series:
    return pd.Timestamp(day).value // 10**6 + rows["time"]


def _book(flow: pd.DataFrame, names: str, lot: int = 1) -> dict:
    values = (flow["bid"] / 100, flow["bid_size"] // lot, flow["ask"] / 100, flow["ask_size"] // lot)
    return dict(zip(names.split(), values, strict=True))


def _lobster(flow: pd.DataFrame, day: str) -> dict:
    filled = flow["side"] != 0
    messages = {
        "time": flow["time"] / 1000,
        "type": np.where(filled, 4, 1),
        "order": 10_000_000 + np.arange(len(flow)),
        "size": flow["size"].where(filled, 100),
        "price": 100 * flow["price"],
        "direction": np.where(filled, -flow["side"], 1),
    }
    book = {"ask": 100 * flow["ask"], "asked": flow["ask_size"], "bid": 100 * flow["bid"], "bidden": flow["bid_size"]}
    stem = f"{SYMBOL}_{day}_{OPEN}_{CLOSE}"
    return {f"{stem}_message_1.csv": messages, f"{stem}_orderbook_1.csv": book}


def _databento(flow: pd.DataFrame, day: str) -> dict:
    """A trade's row, with the book before it, comes ahead of the row that changes the book."""
    fills = flow.assign(**flow[["bid", "bid_size", "ask", "ask_size"]].shift(fill_value=0))[flow["side"] != 0]
    rows = pd.concat([fills, flow.assign(side=0)]).sort_index(kind="stable")
    time = _unix_milliseconds(rows, day) * 10**6
    table = {
        "ts_recv": time + 200,
        "ts_event": time,
        "action": np.where(rows["side"] != 0, "T", "M"),
        "side": np.where(rows["side"] > 0, "B", "A"),
        "price": rows["price"] / 100,
        "size": rows["size"],
        **_book(rows, "bid_px_00 bid_sz_00 ask_px_00 ask_sz_00"),
        "symbol": [SYMBOL] * len(rows),
    }
    return {f"xnas-itch-{day.replace('-', '')}.mbp-1.csv": table}


def _tardis(flow: pd.DataFrame, day: str) -> dict:
    def start(rows: pd.DataFrame) -> dict:
        time = _unix_milliseconds(rows, day) * 1000
        labels = {"exchange": ["madeup"] * len(rows), "symbol": [SYMBOL] * len(rows)}
        return labels | {"timestamp": time, "local_timestamp": time + 900}

    fills = flow[flow["side"] != 0]
    trades = {
        "side": np.where(fills["side"] > 0, "buy", "sell"),
        "price": fills["price"] / 100,
        "amount": fills["size"],
    }
    return {
        f"madeup_trades_{day}_{SYMBOL}.csv": start(fills) | trades,
        f"madeup_quotes_{day}_{SYMBOL}.csv": start(flow) | _book(flow, "bid_price bid_amount ask_price ask_amount"),
    }


def _binance(flow: pd.DataFrame, day: str) -> dict:
    fills, time = flow[flow["side"] != 0], _unix_milliseconds(flow, day)
    trades = {
        "id": fills.index,
        "price": fills["price"] / 100,
        "qty": fills["size"],
        "quote_qty": fills["price"] * fills["size"] / 100,
        "time": time[fills.index],
        "is_buyer_maker": fills["side"] < 0,
    }
    book = _book(flow, "best_bid_price best_bid_qty best_ask_price best_ask_qty")
    quotes = {"update_id": flow.index, **book, "transaction_time": time, "event_time": time + 1}
    return {f"{SYMBOL}-trades-{day}.csv": trades, f"{SYMBOL}-bookTicker-{day}.csv": quotes}


def _taq(flow: pd.DataFrame, day: str) -> dict:
    def start(rows: pd.DataFrame) -> dict:
        time = _unix_milliseconds(rows, day).astype("M8[ms]")
        return {"DT": time, "EX": ["N"] * len(rows), "SYMBOL": [SYMBOL] * len(rows)}

    fills = flow[flow["side"] != 0]
    trades = {"COND": np.where(fills["size"] < 100, "F I", "F"), "SIZE": fills["size"], "PRICE": fills["price"] / 100}
    quotes = _book(flow, "BID BIDSIZ OFR OFRSIZ", lot=100)
    return {f"trades-{day}.csv": start(fills) | trades, f"quotes-{day}.csv": start(flow) | quotes}


def _custom(flow: pd.DataFrame, day: str) -> dict:
    fills = flow[flow["side"] != 0]
    trades = {"time": fills["time"] / 1000, "price": fills["price"] / 100, "size": fills["size"], "side": fills["side"]}
    quotes = {"time": flow["time"] / 1000, **_book(flow, "bid bid_size ask ask_size")}
    return {f"trades-{day}.csv": trades, f"quotes-{day}.csv": quotes}


_TABLES = dict(zip(FORMATS, (_lobster, _databento, _tardis, _binance, _taq, _custom), strict=True))

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write made-up order flow in a vendor's format.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--format", choices=FORMATS, default="lobster")
    parser.add_argument("--days", type=int, default=22)
    parser.add_argument("--orders", type=int, default=80_000, help="a day")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    write_days(arguments.folder, arguments.format, arguments.days, arguments.orders)
