"""A table's columns as features: numbers, dates, vectors, categories and word lists."""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from feint.core.errors import InputError
from feint.core.plural import counted
from feint.data import lists
from feint.data.cells import EMPTY, Cells, holds_lists
from feint.data.dates import days, typed_days
from feint.data.files import Sheet
from feint.data.numerals import LARGEST, numbers

MOST_CATEGORIES = 1000


@dataclass(frozen=True)
class Block:
    """What one column became. `values` has a column for each of `names`."""

    source: str
    kind: Literal["number", "date", "vector", "category", "word list"]
    names: list[str]
    values: Any

    @property
    def is_spread(self) -> bool:
        """Whether it has a column of ones and zeros for each value."""
        return self.kind in ("category", "word list")

    def note(self) -> str | None:
        start = f"The column {self.source!r} was read as"
        if self.kind == "number":
            return None
        if self.kind == "date":
            return f"{start} days, with dates counted from 1970-01-01 UTC."
        if self.kind == "vector":
            return f"{start} a vector of {counted(len(self.names), 'number')}."
        note = f"{start} a {self.kind} with {counted(len(self.names), 'value')}"
        if self.kind == "category" and (gaps := self.values.shape[0] - self.values.nnz):
            return f"{note}, and is empty in {counted(gaps, 'row')}."
        return f"{note}."


def encoded(sheet: Sheet, name: str, words: Collection[str], categories: Collection[str]) -> Block:
    """`words` and `categories` are the columns that the user says are such."""
    if holds_lists(sheet, name):
        return _of_lists(sheet, name, are_words=name in words or name in categories)
    if name in words:
        cells = Cells.of(sheet, name)
        return _spread(name, "word list", lists.written_words(cells), cells.codes)
    if name in categories:
        return _category(Cells.of(sheet, name))
    column = sheet.frame[name]
    if column.dtype.kind in "mM":
        return Block(name, "date", [name], typed_days(column)[:, None])
    if column.dtype.kind in "biuf":
        values = column.to_numpy(float, na_value=np.nan)
        if not (np.abs(values) >= LARGEST).any():
            return Block(name, "number", [name], values[:, None])
    cells = Cells.of(sheet, name)
    return _of_numeric_text(cells) or _of_other_text(cells)


def in_order(texts: Sequence[str]) -> list[str]:
    """Whole numbers by size, and then other text alphabetically."""
    return sorted(texts, key=lambda text: (len(text) if text.isdigit() else 2**31, text))


def _of_lists(sheet: Sheet, name: str, are_words: bool) -> Block:
    rows = lists.typed_lists(sheet, name)
    if not are_words and lists.are_vectors(rows):
        return _vector(sheet, name, rows)
    words = [[str(item) for item in row if item is not None] for row in rows]
    return _spread(name, "word list", words, np.arange(len(rows)))


def _of_numeric_text(cells: Cells) -> Block | None:
    name = cells.name
    # With no number beside them, words such as `none` and `unknown` are a category's values.
    if cells.unknown.all() and not cells.among(EMPTY | {"na"}).all():
        return None
    if (values := numbers(cells)) is not None:
        return Block(name, "number", [name], values[cells.codes, None])
    if (values := days(cells)) is not None:
        return Block(name, "date", [name], values[cells.codes, None])
    rows = lists.written_numbers(cells)
    if rows is not None and lists.are_vectors(rows):
        return _vector(cells.sheet, name, [rows[code] for code in cells.codes])
    return None


def _of_other_text(cells: Cells) -> Block:
    column = cells.sheet.frame[cells.name]
    if not isinstance(column.dtype, pd.CategoricalDtype):
        words = lists.written_words(cells)
        if lists.look_like_words(cells, words):
            return _spread(cells.name, "word list", words, cells.codes)
    block = _category(cells)
    if len(block.names) > min(MOST_CATEGORIES, max(len(column) // 2, 20)):
        raise InputError(
            f"{cells.sheet.place}: {cells.name!r} is text with {len(block.names):,} different "
            "values; pass it to --ignore, --words or --category"
        )
    return block


def _vector(sheet: Sheet, name: str, rows: lists.Lists) -> Block:
    values = lists.stacked(rows, sheet, name)
    return Block(name, "vector", [f"{name}[{i}]" for i in range(values.shape[1])], values)


def _category(cells: Cells) -> Block:
    empty = cells.among(EMPTY)
    values = [[] if gap else [text] for text, gap in zip(cells.texts, empty, strict=True)]
    return _spread(cells.name, "category", values, cells.codes)


def _spread(
    name: str,
    kind: Literal["category", "word list"],
    contents: list[list[str]],
    codes: NDArray[np.intp],
) -> Block:
    """A column for each value, in any letter case. `codes` gives each row's place in `contents`."""
    values = sorted({value for each in contents for value in each})
    keys = {value: unicodedata.normalize("NFKC", value).casefold() for value in values}
    spellings = {key: value for value, key in keys.items()}
    places = {key: place for place, key in enumerate(in_order(list(spellings)))}
    rows = [sorted({places[keys[value]] for value in each}) for each in contents]
    columns, ends = [place for row in rows for place in row], np.cumsum([0, *map(len, rows)])
    table = sparse.csr_array(
        (np.ones(len(columns), np.float32), columns, ends), (len(rows), len(places))
    )
    joint = "=" if kind == "category" else ":"
    return Block(name, kind, [f"{name}{joint}{spellings[key]}" for key in places], table[codes])
