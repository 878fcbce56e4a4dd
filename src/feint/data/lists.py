"""Cells that hold several values: vectors of numbers, or lists of words."""

import re
from collections.abc import Sequence
from numbers import Integral, Number
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from feint.core.errors import InputError
from feint.data.cells import EMPTY, UNKNOWN, Cells, is_list, refuse_unsupported
from feint.data.files import MOST_COLUMNS, Sheet
from feint.data.numerals import LARGEST

_WORD = re.compile(r"[^\s,;|\[\]{}\"']+")
_ITEM = re.compile(r"[^\s,;|\[\]{}()]+")
_WHOLE = re.compile(r"[-+]?\d+")
# NumPy prints a long array with dots in place of its middle.
_NESTED_OR_CUT = re.compile(r"\[\s*\[\s*-?\d|\[[-+\d.e,\s]*\s\.\.\.[,\s]")
_FEWEST_LISTS = 13

Lists = Sequence[Sequence[Any]]


def typed_lists(sheet: Sheet, name: str) -> list[list[Any]]:
    """A list for each row of a column of lists. A missing item is `None`."""
    lists = []
    for row, cell in sheet.frame[name].items():
        if is_list(cell):
            lists.append(_items(cell))
        elif pd.isna(cell) or cell == "":
            lists.append([])
        else:
            raise sheet.error(row, f"{name!r} is {cell!r} among lists")
    for item in _item_of_each_type(lists):
        refuse_unsupported(sheet, name, item)
        if is_list(item):
            raise InputError(
                f"{sheet.place}: {name!r} holds lists within lists, which cannot be read; "
                "flatten them, or pass it to --ignore"
            )
    return lists


def written_numbers(cells: Cells) -> list[list[Any]] | None:
    """Each distinct text as a list of numbers, or `None` if they are not all such lists."""
    lists = []
    for place, text in enumerate(cells.folded):
        items = [] if text in UNKNOWN else _ITEM.findall(text)
        if _NESTED_OR_CUT.match(text):
            raise cells.error(place, ", a list that is nested or cut short; save it flat and whole")
        try:
            lists.append([_number(item) for item in items])
        except ValueError:
            return None
    return lists


def are_vectors(lists: Lists) -> bool:
    """Whole numbers are ids of words, unless the lists are equally long and some repeat one."""
    items = [item for item in _item_of_each_type(lists) if item is not None]
    if not items or not all(isinstance(item, Number | np.bool_) for item in items):
        return False
    if not all(isinstance(item, Integral) for item in items):
        return True
    equally_long = len({len(each) for each in lists if each}) == 1
    return equally_long and any(len(set(each)) < len(each) for each in lists)


def stacked(lists: Lists, sheet: Sheet, name: str) -> NDArray[np.float64]:
    """[rows, length] from a list for each row. An empty list is a row of NaN."""
    lengths = np.array([len(each) for each in lists])
    length = lengths[np.argmax(lengths > 0)]
    if length > MOST_COLUMNS:
        raise InputError(
            f"{sheet.place}: {name!r} has {length:,} numbers a row; the limit is {MOST_COLUMNS:,}"
        )
    if (ragged := (lengths > 0) & (lengths != length)).any():
        raise sheet.error(
            sheet.frame.index[int(ragged.argmax())],
            f"{name!r} is a list of length {lengths[ragged][0]} among lists of length {length}; "
            "make them equally long, or pass it to --words or --ignore",
        )
    values = np.full((len(lists), length), np.nan)
    values[lengths > 0] = np.array([each for each in lists if each], float)
    if (too_large := (np.abs(values) >= LARGEST).any(1)).any():
        raise sheet.error(
            sheet.frame.index[int(too_large.argmax())], f"{name!r} holds a number that is too large"
        )
    return values


def written_words(cells: Cells) -> list[list[str]]:
    empty = cells.among(EMPTY)
    return [
        [] if gap else _WORD.findall(text) for text, gap in zip(cells.texts, empty, strict=True)
    ]


def look_like_words(cells: Cells, lists: Lists) -> bool:
    """Lists combine few words in many ways. Categories do not, whatever spaces they hold."""
    texts = [text for text in cells.folded if text not in EMPTY]
    if all(text[0] + text[-1] == "[]" for text in texts):
        return True
    several = sum(len(each) > 1 for each in lists)
    distinct = len({word for each in lists for word in each})
    repeated = 2 * distinct < sum(map(len, lists))
    return len(texts) >= _FEWEST_LISTS and 2 * several > len(texts) and repeated


def _items(cell: Any) -> list[Any]:
    if hasattr(cell, "tolist") and cell.dtype != "object":
        return cell.tolist()
    items = cell.tolist() if isinstance(cell, np.ndarray) else cell
    return [None if item is pd.NA else item for item in items]


def _item_of_each_type(lists: Lists) -> list[Any]:
    return list({type(item): item for each in lists for item in each}.values())


def _number(item: str) -> float | None:
    if item in UNKNOWN:
        return None
    return int(item) if _WHOLE.fullmatch(item) else float(item)
