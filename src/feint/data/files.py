"""Table files as frames of text, indexed by the row numbers that a user sees."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit
from numpy.typing import NDArray

from feint.core.errors import InputError
from feint.core.files import read_limited

SUFFIXES = (".csv", ".tsv", ".parquet")
_SEPARATORS = ",;\t|"
_COMMENT_START = re.compile(r"[#%]+[ \t]*")
MOST_BYTES = 2**32
MOST_COLUMNS = 100_000
_MOST_TITLE_LINES = 100


@dataclass(frozen=True)
class Sheet:
    """A table.

    Attributes:
        place: Where it came from, for errors.
        decimal_commas: Whether the file is of a kind in which 1,250 is a fraction.
        unreached: For a column, the first row of a text file that ends before it.
    """

    frame: pd.DataFrame
    place: str
    decimal_commas: bool = False
    unreached: Mapping[str, int] = field(default_factory=dict)

    def find(self, name: str) -> str | None:
        """A column's own spelling. The first may carry the `#` that began the header."""
        for each in self.frame.columns:
            if each.casefold() == name.casefold():
                return each
        for each in self.frame.columns[:1]:
            if _uncommented(each).casefold() == name.casefold():
                return each
        return None

    def need(self, name: str, flag: str) -> str:
        if (found := self.find(name)) is None:
            names = ", ".join(map(repr, self.frame.columns[:20]))
            raise InputError(
                f"{self.place} has no column {name!r}; name one of {names} with {flag}"
            )
        return found

    def require_reaching(self, names: Sequence[str]) -> None:
        """A row that ends early is a footer or was cut off, and must not pass for one with gaps."""
        for name in names:
            if name in self.unreached:
                raise self.error(self.unreached[name], f"the row ends before {name!r}")

    def error(self, row: object, cause: str) -> InputError:
        return InputError(f"{self.place}, row {row}: {cause}")


def sheet_of(frame: pd.DataFrame, place: str) -> Sheet:
    """Rows count from 1."""
    return _checked(frame.set_axis(range(1, len(frame) + 1)), place)


def read_sheet(path: Path, keys: Sequence[str], flags: str) -> Sheet:
    """The header is the first row that names all the `keys`, which `flags` can change."""
    if path.suffix.lower() == ".parquet":
        return sheet_of(_parquet(path), str(path))
    content = read_limited(path, MOST_BYTES)
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    file = io.StringIO(text if content else "", newline=None)
    if (found := _header(file, keys)) is None:
        raise InputError(
            f"{path}: no header names {' and '.join(map(repr, keys))}; "
            f"add one, or give your own names with {flags}"
        )
    title, start, separator = found
    try:
        file.seek(start)
        frame = pd.read_csv(
            file,
            sep=separator,
            header=None,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
        file.seek(start)
        lengths = _row_lengths(file, separator, frame)
    except (csv.Error, pd.errors.ParserError) as error:
        cause = re.sub(r"(?<=line )\d+", lambda number: str(int(number[0]) + title), str(error))
        raise InputError(
            f"{path}: {cause.strip().removeprefix('Error tokenizing data. C error: ')}"
        ) from error
    frame = frame.apply(
        lambda column: pd.Series(list(map(str.strip, column)), column.index, object)
    )
    frame.index += title + 1
    frame = frame.iloc[1:].set_axis(frame.iloc[0], axis=1)
    # A column without a name is an index that was saved by mistake, or a trailing separator.
    named = frame.columns != ""
    filled = (frame.loc[:, named] != "").any(axis=1).to_numpy()
    sheet = _checked(frame.loc[filled, named], str(path))
    return replace(
        sheet,
        decimal_commas=_has_decimal_commas(text or "", separator),
        unreached=_unreached(sheet, frame.columns, lengths[1:][filled]),
    )


def _header(file: io.StringIO, keys: Sequence[str]) -> tuple[int, int, str] | None:
    """How many lines stand above the header, where in the file it starts, and its separator.

    A comment is the header only if no other line is, and then the last that could be.
    """
    commented = None
    for number in range(_MOST_TITLE_LINES + 1):
        start, line = file.tell(), file.readline()
        bare = _uncommented(line)
        if separator := _separator(line, keys):
            if bare == line:
                return number, start, separator
            commented = number, start, separator
        elif bare != line and (separator := _separator(bare, keys)):
            commented = number, start + len(line) - len(bare), separator
    return commented


def _uncommented(text: str) -> str:
    start = _COMMENT_START.match(text)
    return text[start.end() :] if start else text


def _separator(line: str, keys: Sequence[str]) -> str | None:
    """The separator that makes each key a cell of this line. Names may hold the others."""
    for separator in _SEPARATORS:
        with suppress(csv.Error):  # With the wrong separator, a wide header is one overlong cell.
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = {cell.strip().casefold() for cell in cells}
            if all(key.casefold() in names for key in keys):
                return separator
    return None


def _row_lengths(file: io.StringIO, separator: str, frame: pd.DataFrame) -> NDArray[Any]:
    """pandas pads a short row with empty cells, so rows that end in one are counted anew."""
    if (frame.iloc[:, -1] != "").all():
        return np.full(len(frame), frame.shape[1])
    return np.fromiter(map(len, csv.reader(file, delimiter=separator, skipinitialspace=True)), int)


def _unreached(sheet: Sheet, header: pd.Index, lengths: NDArray[Any]) -> dict[str, int]:
    unreached = {}
    for place in range(lengths.min(initial=len(header)), len(header)):
        if name := header[place]:
            if (lengths <= place).all():
                raise InputError(
                    f"{sheet.place}: every row ends before {name!r}; "
                    "put quotes around a name that holds the separator"
                )
            unreached[name] = int(sheet.frame.index[int(np.argmax(lengths <= place))])
    return unreached


def _has_decimal_commas(text: str, separator: str) -> bool:
    """Semicolons tell of them, and so does a cell such as 1,5 between tabs or bars."""
    if separator in ",;":
        return separator == ";"
    return bool(re.search(rf",(?<=\d,)\d\d?(?:[{separator}\r\n]|$)", text))


def read_ids(path: Path, key: str) -> list[str]:
    sheet = read_sheet(path, [key], "--id")
    return list(map(id_text, sheet.frame[sheet.need(key, "--id")]))


def id_text(value: Any) -> str:
    """A whole number is the same id as an integer, a float or a decimal."""
    if isinstance(value, float | Decimal) and math.isfinite(value) and value == int(value):
        return str(int(value))
    return str(value)


def _parquet(path: Path) -> pd.DataFrame:
    import duckdb

    try:
        with duckdb.connect() as database:
            table = database.read_parquet(re.sub(r"[*?\[]", r"[\g<0>]", str(path)))
            # As floats, long decimals would lose digits, and ids their identity.
            columns = (
                rf"regexp_replace(#{place}::VARCHAR, '\.0*$', '')"
                if kind.id == "decimal"
                else f"#{place}"
                for place, kind in enumerate(table.types, start=1)
            )
            frame = table.project(", ".join(columns)).df().set_axis(table.columns, axis=1)
    except duckdb.Error as error:
        raise InputError(f"{path}: it cannot be read as Parquet: {error}") from error
    return frame.drop(columns="__index_level_0__", errors="ignore")


def _checked(frame: pd.DataFrame, place: str) -> Sheet:
    names = pd.Index([str(name) for name in frame.columns], dtype=object)
    if len(names) > MOST_COLUMNS:
        raise InputError(f"{place} has {len(names):,} columns; the limit is {MOST_COLUMNS:,}")
    if len(repeated := names[names.str.casefold().duplicated()]):
        raise InputError(f"{place} has two columns named {repeated[0]!r}")
    return Sheet(frame.set_axis(names, axis=1), place)
