"""Which vendor the files are from, what each holds, and the order to read them in."""

import re
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.reading.formats import opened
from hawkesdl.markets.archives import is_archive, unpacked
from hawkesdl.markets.feed import SECOND, Feed, Vendor, VendorFile
from hawkesdl.markets.settings import ColumnMap, IngestSettings, QuoteMap
from hawkesdl.markets.tables import day_in_name, header_of
from hawkesdl.markets.vendors import binance, custom, databento, dbn, lobster, taq, tardis

# In the order tried: a telling header says more than a word in a name.
VENDORS: dict[str, Vendor] = {
    "databento": databento.VENDOR,
    "tardis": tardis.VENDOR,
    "binance": binance.VENDOR,
    "taq": taq.VENDOR,
    "lobster": lobster.VENDOR,
    "custom": custom.VENDOR,
}

EMPTY = "empty"
_SAME_SESSION = 3600 * SECOND
_NOT_DATA = re.compile(
    r"read_?me|licen[cs]e|^\.|\.(md|pdf|checksum|ya?ml)$|^(metadata|manifest|condition|symbology)\.", re.I
)


def data_files(paths: Iterable[Path | str], scratch: Path) -> tuple[dict[Path, Path], dict[str, str]]:
    """The files to read, each with the one given for it, and why others are skipped.

    Given no data file, folders are opened. Archives are unpacked under `scratch`.
    """
    given = [Path(path) for path in paths]
    for path in given:
        if not path.exists():
            raise DataError(f"{path} does not exist. Check the path.")
    if all(path.is_dir() or _NOT_DATA.search(path.name) for path in given):
        given = [file for path in given for file in (path.iterdir() if path.is_dir() else [path])]
    files: dict[Path, Path] = {}
    skipped: dict[str, str] = {}
    for number, path in enumerate({path.resolve(): path for path in sorted(given)}.values()):
        folder = scratch / str(number) / path.name
        for file in sorted(unpacked(path, folder)) if path.is_file() and is_archive(path) else [path]:
            if reason := _reason_to_skip(file):
                skipped[shown(file, path)] = reason
            else:
                files[file] = path
    if not files:
        raise DataError("There is no file of market data to ingest. Give the vendor's trade and quote files.")
    return files, skipped


def shown(file: Path, given: Path) -> str:
    """What a report calls a file, which may have come in an archive."""
    return str(given if file == given else given / file.name)


def _reason_to_skip(path: Path) -> str | None:
    if path.is_dir():
        return "a folder"
    if _NOT_DATA.search(path.name):
        return "not market data"
    if day_in_name(path) and not dbn.is_dbn(path):  # vendors send an empty file for a day without data
        with opened(path) as stream:
            return None if stream.read(1) else EMPTY
    return None


def without_empty_days(sources: list[VendorFile], skipped: dict[str, str]) -> list[VendorFile]:
    """Less the trades of a day whose file of quotes is empty, and the quotes of one whose file of trades is."""
    days = {day_in_name(Path(name)) for name, reason in skipped.items() if reason == EMPTY}
    roles = {day: {source.role for source in sources if source.day == day} for day in days}
    whole = [source for source in sources if roles.get(source.day) not in ({"trades"}, {"quotes"})]
    if not whole:
        empty = ", ".join([name for name, reason in skipped.items() if reason == EMPTY][:5])
        raise DataError(f"No day has both trades and quotes, as these files are empty: {empty}. Download them again.")
    return whole


def recognised(files: list[Path], settings: IngestSettings) -> tuple[str, list[VendorFile]]:
    """The one format of the files, and their sources."""
    # Any vendor's times may have been saved in another spelling, and any quotes may run ahead.
    spelling = settings.columns.model_dump(include={"date_order", "time_format", "time_zone"})
    no_map = ColumnMap(**spelling, quotes=QuoteMap(lag=settings.columns.quotes.lag))
    named = settings.format or ("custom" if settings.columns != no_map else None)
    if named != "custom" and settings.columns != no_map:
        raise ConfigError(
            f"The format {named} has its own columns, so the column map would be ignored. Leave out ingest.columns "
            "(but for its spelling of times and quotes.lag), or describe the files there and use --format custom."
        )
    candidates: list[str] = [named] if named else list(VENDORS)
    found: dict[str, list[VendorFile]] = {}
    for path in files:
        file = VendorFile(path, () if dbn.is_dbn(path) else header_of(path), day_in_name(path))
        for name in candidates:
            if source := VENDORS[name].recognise(file, settings):
                found.setdefault(name, []).append(source)
                break
        else:
            raise _unrecognised(file, candidates, settings)
    if len(found) > 1:
        examples = ", ".join(f"{sources[0].path} is {name}" for name, sources in found.items())
        raise DataError(
            f"The files are of several formats: {examples}. Ingest one at a time, or name it with --format."
        )
    [(name, sources)] = found.items()
    return name, VENDORS[name].pair(sources)


def batches_of(sources: list[VendorFile]) -> list[list[VendorFile]]:
    """The files of each date in turn. Unless every name has a date, all are one batch."""
    dated = all(source.day for source in sources)

    def day(source: VendorFile) -> str:
        return str(source.day) if dated else ""

    batches = [list(batch) for _, batch in groupby(sorted(sources, key=day), day)]
    for batch in batches:
        roles = {source.role for source in batch}
        if roles in ({"trades"}, {"quotes"}):
            missing = "quotes" if roles == {"trades"} else "trades"
            raise DataError(
                f"There are no {missing} to go with {', '.join(str(source.path) for source in batch[:5])}. Market "
                "orders need both trades and quotes of each day: add the missing file, or leave this one out."
            )
    return batches


def check_paired(feeds: list[Feed]) -> None:
    """Refuse trades and quotes that share no moment."""
    trades = {feed.name: feed.trades["time"] for feed in feeds if feed.trades is not None and len(feed.trades)}
    quotes = {feed.name: feed.quotes["time"] for feed in feeds if feed.quotes is not None and len(feed.quotes)}
    spans = [(times.min(), times.max()) for times in quotes.values()]
    for name, times in trades.items():
        first, last = times.min(), times.max()
        if name not in quotes and not any(start <= last and first - _SAME_SESSION <= end for start, end in spans):
            raise DataError(
                f"The trades in {name} have no quotes of the same time and symbol in "
                f"{', '.join(feed.name for feed in feeds if feed.quotes is not None)}. Give files that belong together."
            )


def _unrecognised(file: VendorFile, candidates: list[str], settings: IngestSettings) -> DataError:
    path, header = file.path, file.header
    seen = f"Its columns are {', '.join(header[:20])}." if header else "It has no header."
    if candidates == ["custom"]:
        trades, quotes = custom.required(settings.columns.trades), custom.required(settings.columns.quotes)
        expected = f"trades with the columns {trades}, or quotes with {quotes}"
    else:
        expected = "; ".join(VENDORS[name].looks_like for name in candidates)
    return DataError(
        f"{path} is not recognised as market data. {seen} Expected: {expected}. Leave the file out, or describe it in "
        "ingest.columns (with `files: PATTERN` for trades and for quotes, if columns are given by position)."
    )
