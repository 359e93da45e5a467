"""TAQ's NBBO file lacks the quotes in which one exchange has both best sides (Holden and Jacobsen, 2014).

Those are only in the file of all quotes, where an indicator marks them.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.markets.feed import DAY_LENGTH, Feed, reasons
from hawkesdl.markets.tables import VendorTable

# The values of a feed's column `national`. An exchange's quote is not the national best, is all of it, or leaves none.
# LISTED is a row of the NBBO file.
OTHER, BEST, NO_BEST, LISTED = np.arange(4, dtype=np.int8)
# The indicator's codes differ between the two processors, CTA (C) and UTP (N).
_CODES = {"C": {"1": BEST, "2": NO_BEST}, "N": {"4": BEST, "1": NO_BEST}}
_LETTERS = {"G": BEST, "O": NO_BEST}


def incomplete(name: str) -> DataError:
    return DataError(
        f"{name} is TAQ's NBBO file, which is incomplete: when one exchange has both best sides, that quote is only in "
        "the quote file. Add the quote file of the same days and symbol (SPLITS_US_ALL_BBO, or at WRDS cqm with "
        "natbbo_ind and qu_source), or give WRDS's complete_nbbo instead."
    )


def standing(table: VendorTable, columns: dict[str, str]) -> np.ndarray:
    """For each of the exchanges' quotes, OTHER, BEST or NO_BEST."""
    found = np.full(len(table), OTHER)
    for letter, meaning in _LETTERS.items():
        found[table.where(columns["indicator"], letter.__eq__)] = meaning
    if "nasdaq_indicator" in columns:  # older files have UTP's code in a column of its own
        found[table.where(columns["nasdaq_indicator"], "4".__eq__)] = BEST
    for processor, codes in _CODES.items():
        for code, meaning in codes.items():
            if not (coded := table.where(columns["indicator"], code.__eq__)).any():
                continue
            if "source" not in columns:
                raise DataError(f"{table.path} needs the column qu_source, which says what its natbbo_ind means.")
            found[coded & table.where(columns["source"], processor.__eq__)] = meaning
    return found


def completed(feeds: list[Feed]) -> list[Feed]:
    """With one feed of all the national best quotes. The exchanges' other quotes are excluded."""
    marked = {feed: feed.quotes for feed in feeds if feed.quotes is not None and "national" in feed.quotes}
    listed = {feed: rows for feed, rows in marked.items() if (rows["national"] == LISTED).any()}
    if not listed:
        return feeds
    of_exchanges = {feed: rows for feed, rows in marked.items() if feed not in listed}
    covered = set().union(*map(_days_and_symbols, of_exchanges.values()))
    for feed, rows in listed.items():
        wanted = _days_and_symbols(rows)
        if {day for day, _ in wanted} != {day for day, _ in wanted & covered}:
            raise incomplete(feed.name)
    best, others = list(listed.values()), []
    for feed, rows in of_exchanges.items():
        other = (rows["national"] == OTHER).to_numpy()
        best.append(rows[~other])
        excluded = rows.filter(["time", "symbol"]).assign(excluded=reasons({"not the national best": other}))
        others.append(replace(feed, quotes=excluded[other]))
    remarks = tuple(remark for feed in marked for remark in feed.remarks)
    national = Feed(", ".join(feed.name for feed in marked), quotes=_interleaved(best), remarks=remarks)
    return [*(feed for feed in feeds if feed not in marked), national, *others]


def _days_and_symbols(rows: pd.DataFrame) -> set[tuple[int, str]]:
    keys = pd.DataFrame({"day": rows["time"] // DAY_LENGTH, "symbol": rows.get("symbol", "")})
    return set(keys.drop_duplicates().itertuples(index=False, name=None))


def _interleaved(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """In the feed's own order, with the columns that all have."""
    rows = pd.concat([part for part in parts if len(part)], join="inner", ignore_index=True)
    rows = rows.sort_values([name for name in ("time", "number") if name in rows], kind="stable")
    rows.loc[rows["national"] == NO_BEST, ["bid_size", "ask_size"]] = 0
    if "symbol" in rows:
        rows["symbol"] = rows["symbol"].astype("category")
    return rows.drop(columns=["venue", "national", "number"], errors="ignore")
