"""Ids, which are text whatever type their column has."""

from typing import Any

import numpy as np
import pandas as pd

from feint.data.cells import require_single_values
from feint.data.files import Sheet, id_text


def id_texts(sheet: Sheet, name: str) -> "pd.Series[Any]":
    require_single_values(sheet, name)
    column = sheet.frame[name]
    if (gaps := column.isna() | (column == "")).any():
        raise sheet.error(gaps.idxmax(), f"{name!r} has no value")
    if column.dtype.kind == "f":
        values = np.asarray(column.to_numpy())
        if (rounded := ~(np.spacing(np.abs(values)) <= 1)).any():
            raise sheet.error(
                column.index[rounded.argmax()],
                f"{name!r} is a float too large to keep all its digits; save ids as text",
            )
    if column.dtype.kind in "iu" or pd.api.types.infer_dtype(column) == "string":
        return pd.Series(list(map(str, column.tolist())), column.index, object)
    return pd.Series(list(map(id_text, column.tolist())), column.index, object)
