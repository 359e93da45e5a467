"""Labels: which spellings are one label, as 1 and a spreadsheet's 1.0 are, and which are codes, as 038 and 38 are."""

import re
import unicodedata
from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.classes import MAX_CLASSES, Label
from hawkesdl.events.reading.numbers import cell_error
from hawkesdl.events.settings import LabelReading

TRUTH = {"true": "True", "false": "False"}
_NUMBER = re.compile(r"[-+]?\d{1,19}(,0{1,2}|\.\d*)?([eE][-+]\d\d?)?")
_PLAIN = re.compile(r"0|-?[1-9][0-9]*")
_PADDED = re.compile(r"[-+]?0\d")
_SAVED_AS_FLOAT = re.compile(r"-?\d+[.,]0")


def labels_of(
    values: pd.Series, place: str, required: bool, listed: bool, reading: LabelReading | None = None
) -> pd.Series:
    """Integers if every label is a whole number, and otherwise categories of text."""
    if values.dtype.kind in "iu" and isinstance(values.dtype, np.dtype) and reading != "text":
        return values
    codes, labels = _coded(values, place, listed, reading)
    if (codes < 0).any():
        if required:
            raise cell_error(place, values, int(codes.argmin()), "is not a label. Fill it in, or remove the row.")
    elif all(isinstance(label, int) for label in labels):
        return pd.Series(np.array(labels, np.int64)[codes], name=values.name)
    return _categories(codes, labels, values.name)


def categories_of(values: pd.Series, place: str, listed: bool, reading: LabelReading | None = None) -> pd.Series:
    """listed: the user said that the column holds labels, so odd spellings are no slips."""
    return _categories(*_coded(values, place, listed, reading), values.name)


def kept_as_written(frame: pd.DataFrame) -> list[str]:
    """The columns with a label such as 038 or 250.0, which a table of fewer rows might not show to be a code."""
    names = []
    for name, values in frame.items():
        if isinstance(values.dtype, pd.CategoricalDtype):
            labels = values.cat.categories
            unusual = labels[labels.str.match("[-+\u2212]?[0-9]") & ~labels.str.fullmatch(_PLAIN.pattern)]
            if any(_whole_number(label) is not None for label in unusual):
                names.append(name)
    return names


def _coded(values: pd.Series, place: str, listed: bool, reading: LabelReading | None) -> tuple[np.ndarray, list[Label]]:
    if values.dtype == object:
        is_numeric = pd.api.types.infer_dtype(values) == "mixed-integer-float"
        values = values if is_numeric else values.astype("str")
    codes, distinct = pd.factorize(values)
    if reading == "text" and distinct.dtype.kind == "f" and len(distinct):
        raise DataError(
            f"{place}, column {values.name!r}: its labels are read as text, in which 250 and 250.0 differ, but it "
            "holds floats, which no longer show how they were written. Read or save the column as text."
        )
    texts = [_text(value) for value in distinct]
    numbers = [_whole_number(text) for text in texts]
    reading = reading or _reading(values, dict(zip(texts, numbers, strict=True)), place, listed)
    labels: list[Label] = [text if number is None else number for text, number in zip(texts, numbers, strict=True)]
    if "" in texts:
        codes = np.where(np.isin(codes, [code for code, text in enumerate(texts) if not text]), -1, codes)
    if not listed:
        _check_spelling(values, codes, labels, place)
    return codes, [*texts] if reading == "text" else labels


def _reading(values: pd.Series, numbers: dict[str, int | None], place: str, listed: bool) -> LabelReading:
    """numbers: the whole number that each spelling stands for, if any."""
    unusual = {text: number for text, number in numbers.items() if number is not None and str(number) != text}
    if not unusual:
        return "number"
    spellings = Counter(numbers.values())
    clashing = [text for text, number in unusual.items() if spellings[number] > 1]
    if any(map(_PADDED.match, unusual)):
        return "text"
    # Files that were joined may differ in this way alone. Beside a code such as 401.9, it is no accident.
    only_whole = not any(number is None and _NUMBER.fullmatch(text) for text, number in numbers.items())
    if clashing and only_whole and not listed and all(map(_SAVED_AS_FLOAT.fullmatch, clashing)):
        row = int((values.astype("str").str.strip() == clashing[0]).argmax())
        problem = (
            f"and '{unusual[clashing[0]]}' may be one label or two. If one, put the column in table.labels as number, "
            "as in --set table.labels.type=number. If two, put it there as text."
        )
        raise cell_error(place, values, row, problem)
    return "text" if clashing else "number"


def _check_spelling(values: pd.Series, codes: np.ndarray, labels: list[Label], place: str) -> None:
    """Refuse a slip that would make a class of its own: a rare word among numbers, or a second spelling."""
    if len(labels) > MAX_CLASSES:
        return
    remedy = "Fix it or, if it is a label of its own, list the column in table.categorical."
    counts = np.bincount(codes + 1, minlength=len(labels) + 1)[1:]
    words = [code for code in np.argsort(-counts, kind="stable") if isinstance(labels[code], str) and counts[code]]
    if words and len(values) >= 20 and counts[words].sum() <= 1 + len(values) // 10_000 < counts.sum() / 2:
        raise cell_error(
            place, values, int((codes == words[0]).argmax()), f"is not a whole number, as the others are. {remedy}"
        )
    usual: dict[str, Label] = {}
    for code in words:
        label = str(labels[code])
        # Single letters are often codes in which case matters.
        key = unicodedata.normalize("NFKC", label).casefold().rstrip(".") if len(label) > 1 else label
        if usual.setdefault(key, label) != label:
            raise cell_error(place, values, int((codes == code).argmax()), f"is nearly {usual[key]!r}. {remedy}")


def _text(value: object) -> str:
    text = unicodedata.normalize("NFC", str(value)).strip().removesuffix(" 00:00:00")
    return TRUTH.get(text.lower(), text)


def _whole_number(text: str) -> int | None:
    if _NUMBER.fullmatch(number := text.replace("\u2212", "-")):
        exact = Decimal(number.replace(",", "."))
        if abs(exact) < 2**63 and exact == int(exact):
            return int(exact)
    return None


def _categories(codes: np.ndarray, labels: list[Label], name: object) -> pd.Series:
    texts = pd.Index([str(label) for label in labels], dtype="str")
    categories = texts[texts != ""].unique().sort_values()
    return pd.Series(
        pd.Categorical.from_codes(np.append(categories.get_indexer(texts), -1)[codes], categories), name=name
    )
