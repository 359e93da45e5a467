"""Which sheet of a workbook holds the table, and the check that no other holds more of it."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.reading.layout import folded
from hawkesdl.notices import notify

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ROWS = 20  # well more than titles take


def workbook_as_csv(path: Path, expected: Collection[str]) -> bytes:
    """The one sheet that holds the table. As text, its titles and empty rows are passed over as any file's are."""
    try:
        from python_calamine import CalamineError
    except ImportError:
        raise DataError(f"{path} is a workbook, which needs hawkesdl[excel]: pip install python-calamine") from None
    try:
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine")
    except CalamineError as error:
        raise DataError(f"{path} cannot be read as a workbook ({error}). Save it again.") from error
    filled = [name for name, sheet in sheets.items() if not sheet.empty]
    if not filled:
        return b""
    headed = [name for name in filled if sheets[name].head(_ROWS).map(folded).isin(expected).any(axis=None)] or filled
    tables = [name for name in filled if name in headed or _has_rows_like(sheets[name], sheets[headed[0]])]
    if len(tables) > 1:
        raise DataError(
            f"{path} has tables on the sheets {tables}. If they are parts of one, join them in a CSV file. Otherwise "
            "save the one to read as a file of its own."
        )
    if others := [name for name in filled if name not in tables]:
        notify(f"{path}: the sheet {tables[0]!r} is read, and not {', '.join(map(repr, others))}.")
    return sheets[tables[0]].to_csv(header=False, index=False).encode()


def _has_rows_like(sheet: pd.DataFrame, table: pd.DataFrame) -> bool:
    """Whether most rows have digits wherever most of the table's do, as in its times. Notes and summaries do not."""
    usual, found = _columns_with_digits(table), _columns_with_digits(sheet)
    return bool(usual) and usual <= found


def _columns_with_digits(sheet: pd.DataFrame) -> set[int]:
    """Counted from the first column that is in use."""
    cells = sheet.tail(_ROWS).astype("str").replace("", None).dropna(how="all")
    cells = cells.loc[:, cells.notna().any().cummax()]
    shares = cells.apply(lambda column: column.astype("str").str.contains(r"\d", na=False).mean())
    return {position for position, share in enumerate(shares) if share >= 0.5}
