"""`replay`: a vendor's files, message by message, into a stream."""

from collections.abc import Iterator
from contextlib import closing
from datetime import date
from itertools import islice

from hawkesdl.config.overrides import Overrides, merged
from hawkesdl.config.tree import ConfigSource, load_config
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.markets.days import Day
from hawkesdl.markets.feed import SECOND
from hawkesdl.markets.ingest import Ingestion
from hawkesdl.markets.live.messages import Quote, Trade, messages_of
from hawkesdl.markets.live.stream import MarketStream
from hawkesdl.markets.settings import span_of
from hawkesdl.models.forward.stream import Stream
from hawkesdl.workflows.data.wildcards import Files, paths_of_files


def replay(
    stream: Stream,
    files: Files,
    config: ConfigSource = None,
    *,
    day: str | date | None = None,
    format: str | None = None,
    overrides: Overrides = None,
) -> Iterator[Quote | Trade]:
    """Give `stream` one day's raw messages. Each is yielded just before the stream takes it.

    day: which one, such as "2024-03-01", if the files hold several.
    The files are read as the model's were. `config` and `overrides` add what it does not record, such as a column map.
    """
    if not isinstance(stream, MarketStream):
        raise ConfigError("replay needs the `stream()` of a fit of market orders, or of a book.")
    given = load_config(config, overrides, format=format).ingest.model_dump(exclude_defaults=True)
    wanted = merged(stream.settings.model_dump(exclude_defaults=True), given)
    lag = load_config({"ingest": wanted}).ingest.columns.quotes.lag
    settings = load_config({"ingest": wanted}, {"ingest.columns.quotes.lag": 0})  # the stream lags the quotes itself
    ingestion = Ingestion(paths_of_files(files), settings.ingest, settings.history)
    chosen = _only_day(ingestion, None if day is None else str(day)[:10])
    midnight = chosen.instant(0)
    opens, closes = ((chosen.instant(seconds) - midnight) / SECOND for seconds in span_of(ingestion.hours))
    sequenced = chosen.quotes is not None and "sequence" in chosen.quotes
    terms = stream.terms._replace(sequenced=sequenced, opens=opens, closes=closes, lag=lag)
    stream.follow(terms)
    return _fed(stream, messages_of(chosen, midnight + round(terms.last_time * SECOND), terms.lot_size))


def _only_day(ingestion: Ingestion, name: str | None) -> Day:
    with closing(ingestion.raw_days()) as every:
        whole = (day for day in every if day.quotes is not None and day.trades is not None)
        days = list(islice((day for day in whole if name in (None, day.name)), 1 if name else 2))
    if not days:
        raise DataError(f"The files do not hold both quotes and trades of {name or 'any day'}.")
    if len(days) > 1:
        raise DataError(f"A stream is one day, but the files hold {days[0].name} and {days[1].name}. Give `day`.")
    return days[0]


def _fed(stream: MarketStream, messages: Iterator[Quote | Trade]) -> Iterator[Quote | Trade]:
    for message in messages:
        yield message
        if isinstance(message, Quote):
            stream.quote(*message)
        else:
            stream.trade(*message)
