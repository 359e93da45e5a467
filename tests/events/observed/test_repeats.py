import numpy as np
import pandas as pd
import pytest

from hawkesdl.errors import DataError
from hawkesdl.events.reader import read_events
from hawkesdl.events.settings import ReadSettings

RANDOM = np.random.default_rng(0)
FINE = pd.DataFrame({"time": RANDOM.exponential(1, 2000).cumsum(), "type": RANDOM.integers(0, 2, 2000)})
MEASURED = FINE.assign(x=RANDOM.normal(size=2000))
COARSE = FINE.assign(time=FINE["time"] // 4)


@pytest.mark.parametrize(
    ("table", "copies"),
    [
        (FINE, [FINE]),
        (COARSE, [COARSE, COARSE]),
        (FINE, [FINE[900:1100]]),
        (MEASURED, [MEASURED.sample(500, random_state=0)]),
    ],
    ids=["twice", "three times on a coarse clock", "exports that overlap", "scattered"],
)
def test_copied_rows_stop_the_reading_until_they_are_kept_or_dropped(table, copies):
    joined = pd.concat([table, *copies])
    with pytest.raises(DataError, match=r"repeats row \d.*table\.repeated_rows=drop"):
        read_events(joined)
    assert len(read_events(joined, ReadSettings(repeated_rows="keep"))) == len(joined)
    dropped = read_events(joined, ReadSettings(repeated_rows="drop")).frame
    assert dropped.value_counts().to_dict() == table.value_counts().to_dict()


def test_a_copied_stretch_of_a_long_table_is_found():
    table = pd.DataFrame({"time": np.random.default_rng(0).exponential(1, 200_000).cumsum()})
    with pytest.raises(DataError, match="15,000 of 215,000 rows"):
        read_events(pd.concat([table, table[120_000:135_000]]))


def test_the_message_gives_the_rows_of_the_file():
    with pytest.raises(DataError, match=r"2,000 of 4,000 rows.*row 2,001 repeats row 1,"):
        read_events(pd.concat([FINE, FINE]))


def test_repeats_that_chance_or_bursts_give_are_kept():
    bursts = FINE.iloc[np.arange(2000).repeat(RANDOM.geometric(0.6, 2000))]
    pairs = pd.concat([FINE, FINE.sample(500, random_state=0)])
    for table in (COARSE, COARSE.assign(time=COARSE["time"] // 20), bursts, pairs):
        assert len(read_events(table)) == len(table)
