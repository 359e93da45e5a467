"""A vendor's files after a trip through a spreadsheet or a script: the same orders, or a refusal."""

import pandas as pd
import pytest

from hawkesdl.errors import DataError


@pytest.fixture
def resaved(made_up, ingest, tmp_path):
    """The orders of a made-up day, and those of its files once `save` has written each table again."""

    def resaved(format, save):
        paths = made_up.write_days(tmp_path, format, 1, 100)
        before, _ = ingest(paths)
        for path in paths:
            save(pd.read_csv(path, header=None if format == "lobster" else 0), path)
        return before.frame, *ingest(paths)

    return resaved


def in_dollars(table, path):
    prices = [4] if "message" in path.name else [0, 2]
    table[prices] = table[prices] / 10_000
    table.to_csv(path, index=False, header=False)


def slipped(table, path):
    (table[1:] if "message" in path.name else table[:-1]).to_csv(path, index=False, header=False)


HARMLESS = {
    "decimal commas": lambda table, path: table.to_csv(
        path, sep=";", decimal=",", index=False, header="MADEUP_" not in path.name
    ),
    "by pandas": lambda table, path: table.to_csv(path),
    "by pandas, without the index": lambda table, path: table.to_csv(path, index=False),
    "newest first": lambda table, path: table[::-1].to_csv(path, index=False),
}


@pytest.mark.parametrize("format", ["lobster", "databento", "tardis", "binance"])
@pytest.mark.parametrize("way", HARMLESS)
def test_the_way_of_saving_changes_no_order(resaved, format, way):
    before, after, _ = resaved(format, HARMLESS[way])
    pd.testing.assert_frame_equal(after.frame, before)


def test_lobster_prices_may_be_in_dollars(resaved):
    before, after, _ = resaved("lobster", in_dollars)
    pd.testing.assert_frame_equal(after.frame, before)


def test_a_vendors_dates_may_be_saved_day_first(made_up, ingest, tmp_path):
    paths = made_up.write_days(tmp_path, "databento", 1, 100)
    before, _ = ingest(paths)
    for path in paths:
        table = pd.read_csv(path)
        stamps = pd.to_datetime(table["ts_event"])
        fraction = stamps.dt.nanosecond.astype(str).str.zfill(3)
        table.assign(ts_event=stamps.dt.strftime("%d/%m/%y %H:%M:%S.%f") + fraction + "Z").to_csv(path, index=False)
    with pytest.raises(DataError, match=r"ingest\.columns\.date_order"):
        ingest(paths)
    after, _ = ingest(paths, columns={"date_order": "dmy"})
    pd.testing.assert_frame_equal(after.frame, before.frame)


def test_binance_columns_may_move_and_rows_repeat(resaved):
    before, after, report = resaved(
        "binance", lambda table, path: pd.concat([table, table[5:15]]).iloc[:, ::-1].to_csv(path, index=False)
    )
    pd.testing.assert_frame_equal(after.frame, before)
    assert report["fills"]["dropped"]["repeated"] == 10


@pytest.mark.parametrize(
    ("format", "save", "message"),
    [
        ("databento", lambda table, path: table.sort_values("size").to_csv(path, index=False), "as the vendor did"),
        ("lobster", slipped, "do not belong together"),
        ("lobster", lambda table, path: table.to_csv(path, sep=" ", index=False), "1 of the 6 columns"),
    ],
)
def test_files_that_would_give_wrong_orders_are_refused(resaved, format, save, message):
    with pytest.raises(DataError, match=message):
        resaved(format, save)
