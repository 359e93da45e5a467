import pytest

import hawkesdl
from hawkesdl.errors import DataError


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "feed [raw]"
    folder.mkdir()
    for day in (1, 2):
        trades = "".join(f"10:00:0{second},101,1,buy\n" for second in range(1, 2 + day))
        (folder / f"trades[a]-2024-03-0{day}.csv").write_text(f"time,price,size,side\n{trades}")
        (folder / f"quotes-2024-03-0{day}.csv").write_text("time,bid,bid_size,ask,ask_size\n10:00:00,100,5,101,5\n")
    return folder


@pytest.mark.parametrize(
    ("names", "orders"),
    [
        (["*"], 5),
        (["*-0?.csv", "quotes*"], 5),
        (["trades[a]-2024-03-01.csv", "quotes-2024-03-01.csv"], 2),
        (["trades[a]*02.csv", "quotes*02.csv"], 3),
    ],
)
def test_wildcards_are_expanded_and_real_brackets_kept(folder, names, orders):
    assert len(hawkesdl.ingest([folder / name for name in names])) == orders


def test_brackets_that_are_in_no_name_are_a_choice(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert len(hawkesdl.ingest("*0[2-9].csv")) == 3


def test_a_pattern_that_matches_nothing_is_named(folder):
    with pytest.raises(DataError, match=r"\*\.parquet does not exist"):
        hawkesdl.ingest(folder / "*.parquet")
