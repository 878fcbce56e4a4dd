"""A column's distinct values as text, and which of them stand for no value."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from feint.core.errors import InputError
from feint.data.files import Sheet

# What programs write for no value. These are never a category.
EMPTY = frozenset({"", "nan", "n/a", "#n/a", "null", "<na>", "\\n"})
# Among numbers, dates or labels these mean no value too. Among other text they may be real.
UNKNOWN = EMPTY | {
    *("na", "n.a.", "nat", "none", "nil", "(null)", "missing", "unknown", "undefined"),
    *("?", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
}

_EXAMPLES = 1000
_LISTS = (list, tuple, set, frozenset)
_UNSUPPORTED = {
    "structs or maps": (Mapping,),
    "binary data": (bytes, bytearray, memoryview),
    "complex numbers": (complex, np.complexfloating),
}


@dataclass(frozen=True)
class Cells:
    """`codes` gives each row's place in `texts`, which are few enough to look at one by one."""

    sheet: Sheet
    name: str
    codes: NDArray[np.intp]
    texts: list[str]

    @classmethod
    def of(cls, sheet: Sheet, name: str) -> Self:
        require_single_values(sheet, name)
        codes, distinct = pd.factorize(sheet.frame[name])
        texts = list(map(str, distinct))
        if (codes < 0).any():
            codes = np.where(codes < 0, len(texts), codes)
            texts.append("")
        return cls(sheet, name, codes, texts)

    @cached_property
    def folded(self) -> list[str]:
        return [text.strip().casefold() for text in self.texts]

    @cached_property
    def unknown(self) -> NDArray[np.bool_]:
        return self.among(UNKNOWN)

    @property
    def examples(self) -> list[str]:
        """Some folded values from all over, to rule out a reading before trying it on them all."""
        return self.folded[:: max(len(self.texts) // _EXAMPLES, 1)]

    def among(self, marks: Collection[str]) -> NDArray[np.bool_]:
        return np.array([text in marks for text in self.folded], bool)

    def emptied(self, which: NDArray[np.bool_]) -> Self:
        texts = ["" if goes else text for text, goes in zip(self.texts, which, strict=True)]
        return replace(self, texts=texts)

    def mostly(self, which: NDArray[np.bool_]) -> bool:
        """Whether these values fill over half of the rows that have one."""
        return bool(2 * which[self.codes].sum() > (~self.unknown)[self.codes].sum())

    def error(self, value: int, cause: str) -> InputError:
        """Names the first row that holds this one of `texts`."""
        row = self.sheet.frame.index[int((self.codes == value).argmax())]
        return self.sheet.error(row, f"{self.name!r} is {self.texts[value]!r}{cause}")

    def refuse(self, which: NDArray[np.bool_], cause: str) -> None:
        if which.any():
            raise self.error(int(which.argmax()), cause)


def holds_lists(sheet: Sheet, name: str) -> bool:
    """Whether some cells are lists or arrays. Cells that can be no feature are refused."""
    column = sheet.frame[name]
    if column.dtype.kind in "biufmM" or pd.api.types.infer_dtype(column) == "string":
        return False
    examples = {type(cell): cell for cell in column.to_numpy(object)}.values()
    for cell in examples:
        refuse_unsupported(sheet, name, cell)
    return any(map(is_list, examples))


def is_list(cell: Any) -> bool:
    return isinstance(cell, _LISTS) or getattr(cell, "ndim", 0) > 0


def refuse_unsupported(sheet: Sheet, name: str, cell: Any) -> None:
    for kind, types in _UNSUPPORTED.items():
        if isinstance(cell, types):
            raise InputError(
                f"{sheet.place}: {name!r} holds {kind}, which cannot be read; "
                "save it as numbers or text, or pass it to --ignore"
            )


def require_single_values(sheet: Sheet, name: str) -> None:
    if holds_lists(sheet, name):
        raise InputError(f"{sheet.place}: {name!r} holds lists, and needs one value a row")
