"""Table files as frames of text, indexed by the row numbers that a user sees."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from feint.core.errors import InputError
from feint.core.files import read_limited

SUFFIXES = (".csv", ".tsv", ".parquet")
_SEPARATORS = ",;\t|"
MOST_BYTES, _MOST_TITLE_LINES, _MOST_COLUMNS = 2**32, 100, 100_000


@dataclass(frozen=True)
class Sheet:
    """`place` names where it came from, for errors. Semicolons tell of decimal commas."""

    frame: pd.DataFrame
    place: str
    decimal_commas: bool = False

    def find(self, name: str) -> str | None:
        """A column's own spelling."""
        return next(
            (each for each in self.frame.columns if each.casefold() == name.casefold()), None
        )

    def need(self, name: str, flag: str) -> str:
        if (found := self.find(name)) is None:
            names = ", ".join(map(repr, self.frame.columns[:20]))
            raise InputError(
                f"{self.place} has no column {name!r}; name one of {names} with {flag}"
            )
        return found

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
    title, header = found
    try:
        is_split = set(header) & set(_SEPARATORS)
        separator = csv.Sniffer().sniff(header, _SEPARATORS).delimiter if is_split else ","
        frame = pd.read_csv(
            file,
            sep=separator,
            header=None,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        cause = re.sub(r"(?<=line )\d+", lambda number: str(int(number[0]) + title), str(error))
        raise InputError(
            f"{path}: {cause.strip().removeprefix('Error tokenizing data. C error: ')}"
        ) from error
    frame.index += title + 1
    frame = frame.apply(
        lambda column: pd.Series(list(map(str.strip, column)), column.index, object)
    )
    frame = frame.iloc[1:].set_axis(frame.iloc[0], axis=1)
    # A column without a name is an index that was saved by mistake, or a trailing separator.
    frame = frame.loc[:, frame.columns != ""]
    sheet = _checked(frame[(frame != "").any(axis=1)], str(path))
    return replace(sheet, decimal_commas=separator == ";" and bool(re.search(r"\d,\d", text or "")))


def _header(file: io.StringIO, keys: Sequence[str]) -> tuple[int, str] | None:
    """How many lines stand above the header, and the header, at which the file is left."""
    cell = '(^|[{0}])[ "]*{1}[ "]*([{0}]|$)'
    cells = [re.compile(cell.format(_SEPARATORS, re.escape(key)), re.IGNORECASE) for key in keys]
    for number in range(_MOST_TITLE_LINES + 1):
        start, line = file.tell(), file.readline()
        if all(each.search(line) for each in cells):
            file.seek(start)
            return number, line
    return None


def read_ids(path: Path, key: str) -> list[str]:
    sheet = read_sheet(path, [key], "--id")
    return list(map(str, sheet.frame[sheet.need(key, "--id")]))


def _parquet(path: Path) -> pd.DataFrame:
    import duckdb

    try:
        with duckdb.connect() as database:
            frame = database.read_parquet(re.sub(r"[*?\[]", r"[\g<0>]", str(path))).df()
    except duckdb.Error as error:
        raise InputError(f"{path}: it cannot be read as Parquet: {error}") from error
    return frame.drop(columns="__index_level_0__", errors="ignore")


def _checked(frame: pd.DataFrame, place: str) -> Sheet:
    names = pd.Index([str(name) for name in frame.columns], dtype=object)
    if len(names) > _MOST_COLUMNS:
        raise InputError(f"{place} has {len(names):,} columns; the limit is {_MOST_COLUMNS:,}")
    if len(repeated := names[names.str.casefold().duplicated()]):
        raise InputError(f"{place} has two columns named {repeated[0]!r}")
    return Sheet(frame.set_axis(names, axis=1), place)
