import pytest

import hawkesdl
from hawkesdl.events.settings import HistorySettings
from hawkesdl.markets.ingest import ingest_files
from hawkesdl.markets.settings import IngestSettings


@pytest.fixture(scope="session")
def ingest():
    return lambda paths, **settings: ingest_files(paths, IngestSettings(**settings), HistorySettings())


@pytest.fixture
def write(tmp_path):
    """Writes a file whose rows are given as words, or as lines if there is more than one line."""

    def write(name, rows):
        path = tmp_path / name
        path.write_text(
            "".join(f"{row.strip()}\n" for row in (rows.strip().split("\n") if "\n" in rows else rows.split()))
        )
        return path

    return write


@pytest.fixture
def plain(write, ingest):
    """Ingests trades (time, price, size, side) and quotes (time, bid, bid_size, ask, ask_size) of one day."""

    def plain(trades, quotes, side=True, **settings):
        paths = [
            write("trades-2024-03-01.csv", f"time,price,size{',side' * side} {trades}"),
            write("quotes-2024-03-01.csv", f"time,bid,bid_size,ask,ask_size {quotes}"),
        ]
        return ingest(paths, **settings)

    return plain


@pytest.fixture(scope="session")
def book_events(made_up_book, tmp_path_factory):
    return hawkesdl.ingest(made_up_book.write_day(tmp_path_factory.mktemp("day"), 1500), events="book")


@pytest.fixture(scope="session")
def book_fit(book_events):
    queues = ["spread", "log_ask_queue", "log_bid_queue"]
    return hawkesdl.fit(book_events, method="mixed", learner="linear", type_covariates=queues, mark_covariates=queues)
