"""A table's columns as numbers: plain ones, yes or no, categories and word lists."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from feint.core.errors import InputError
from feint.core.threat import YES_NO
from feint.data.files import Sheet

MOST_CATEGORIES = 1000
_MISSING = {"", "nan", "n/a", "#n/a", "null", "<na>"}
_WORD = re.compile(r"[^\s,;|\[\]{}\"']+")
_GROUPED_DIGITS = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")


@dataclass(frozen=True)
class Block:
    """What one column became. `kind` is `number`, `category` or `word list`."""

    source: str
    kind: str
    names: list[str]
    values: Any


class Cells:
    """A column's distinct values, which are few enough to look at one by one."""

    def __init__(self, sheet: Sheet, name: str) -> None:
        self.sheet, self.name, column = sheet, name, sheet.frame[name]
        self.lists = bool(len(column)) and isinstance(
            next(iter(column.dropna()), None), list | tuple | set | np.ndarray
        )
        if self.lists:
            column = column.map(lambda words: "\n".join(map(str, words)), na_action="ignore")
        self.codes, distinct = pd.factorize(column, use_na_sentinel=False)
        self.texts = (
            ["" if pd.isna(each) else str(each) for each in distinct]
            if column.hasnans
            else list(map(str, distinct))
        )

    def error(self, value: int, cause: str) -> InputError:
        row = self.sheet.frame.index[int((self.codes == value).argmax())]
        return self.sheet.error(row, f"{self.name!r} {cause}")

    @property
    def missing(self) -> NDArray[np.bool_]:
        return np.array([text.casefold() in _MISSING for text in self.texts], bool)

    def require_all(self) -> None:
        if (gaps := self.missing).any():
            raise self.error(int(gaps.argmax()), "has no value")

    def numbers(self) -> NDArray[np.float64] | None:
        """Each distinct value, NaN if missing, or `None` if the column is text."""
        given = ~self.missing
        if all(
            text.casefold() in YES_NO
            for text, there in zip(self.texts, given, strict=True)
            if there
        ):
            return np.array([YES_NO.get(text.casefold(), np.nan) for text in self.texts], float)
        values = _parsed(self.texts)
        if commas := [i for i in np.flatnonzero(np.isnan(values)) if "," in self.texts[i]]:
            values[commas] = _parsed([self.texts[i].replace(",", ".") for i in commas])
        if np.isfinite(values[self.codes]).sum() <= given[self.codes].sum() / 2:
            return None
        if (odd := given & ~(np.abs(values) < 1e38)).any():
            raise self.error(
                int(odd.argmax()),
                f"is {self.texts[odd.argmax()]!r} among numbers; mend it, or pass --category",
            )
        points = [i for i, text in enumerate(self.texts) if "." in text]
        foreign = points if self.sheet.decimal_commas else commas
        if foreign and (
            (commas and points) or all(_GROUPED_DIGITS.fullmatch(self.texts[i]) for i in foreign)
        ):
            raise self.error(
                int(foreign[0]),
                f"is {self.texts[foreign[0]]!r}, whose mark may be for decimals or thousands; "
                "save numbers with one decimal mark and no grouping",
            )
        return values

    def words(self) -> list[list[str]]:
        split = str.splitlines if self.lists else _WORD.findall
        return [split(text) for text in self.texts]

    def look_like_words(self) -> bool:
        """Lists combine few words in many ways. Categories do not, whatever spaces they hold."""
        if self.lists or all(text[:1] + text[-1:] == "[]" for text in self.texts):
            return True
        words = self.words()
        several = sum(len(each) > 1 for each in words)
        distinct = len({word for each in words for word in each})
        return 2 * several > len(words) and 2 * distinct < sum(map(len, words)) and len(words) > 12


def encoded(sheet: Sheet, name: str, words: Collection[str], categories: Collection[str]) -> Block:
    """`words` and `categories` are the columns that the user says are such."""
    cells, column = Cells(sheet, name), sheet.frame[name]
    if name not in words and not cells.lists:
        if name not in categories and (values := cells.numbers()) is not None:
            cells.require_all()
            return Block(name, "number", [name], values[cells.codes, None])
        if (
            name in categories
            or isinstance(column.dtype, pd.CategoricalDtype)
            or not cells.look_like_words()
        ):
            cells.require_all()
            block = _spread(cells, "category", "=", [[text] for text in cells.texts])
            if name not in categories and len(block.names) > min(
                MOST_CATEGORIES, max(len(column) // 2, 20)
            ):
                raise InputError(
                    f"{sheet.place}: {name!r} is text with {len(block.names):,} different values; "
                    "pass it to --ignore, --words or --category"
                )
            return block
    return _spread(cells, "word list", ":", cells.words())


def in_order(texts: Sequence[str]) -> list[str]:
    """Whole numbers by size, and then other text alphabetically."""
    return sorted(texts, key=lambda text: (len(text) if text.isdigit() else 2**31, text))


def _spread(cells: Cells, kind: str, joint: str, lists: list[list[str]]) -> Block:
    """A column of ones and zeros for each value. Letter case makes no difference."""
    values = sorted({value for each in lists for value in each})
    keys = {value: unicodedata.normalize("NFKC", value).casefold() for value in values}
    spellings = {key: value for value, key in keys.items()}
    places = {key: place for place, key in enumerate(in_order(list(spellings)))}
    rows = [sorted({places[keys[value]] for value in each}) for each in lists]
    columns, ends = [place for row in rows for place in row], np.cumsum([0, *map(len, rows)])
    table = sparse.csr_array(
        (np.ones(len(columns), np.float32), columns, ends), (len(rows), len(places))
    )
    return Block(
        cells.name,
        kind,
        [f"{cells.name}{joint}{spellings[key]}" for key in places],
        table[cells.codes],
    )


def _parsed(texts: list[str]) -> NDArray[np.float64]:
    return np.array(pd.to_numeric(np.array(texts, object), errors="coerce"), float)
