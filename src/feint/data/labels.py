"""Labels as class numbers, with -1 for a node that has none."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch_geometric.data import Data

from feint.core.errors import InputError
from feint.core.plural import counted
from feint.data.cells import EMPTY, Cells
from feint.data.files import sheet_of
from feint.data.numerals import numbers

_MOST_CLASSES = 10_000
_UNLABELLED = {"unlabelled", "unlabeled"}
_WHOLE = re.compile(r"\+?(-?\d+)(?:\.0*|,00?)?")
_NEGATIVE = re.compile(r"-[1-9]\d*")


def add_labels(data: Data, cells: Cells, classes: Sequence[str]) -> None:
    """Set `y`, and `class_names` unless the labels are whole numbers or yes and no.

    `classes_sorted` is set where nothing but the alphabet gave the classes their order.
    """
    keys = [_key(text) for text in cells.texts]
    unlabelled = _unlabelled(cells, keys, classes)
    known = cells.emptied(unlabelled)
    values = None if classes else numbers(known)
    if values is None:
        names = list(classes) or _alphabetical(known.texts)
        places = {_key(name): place for place, name in enumerate(names)}
        if len(places) < len(names):
            raise InputError(f"--classes names a label twice: {', '.join(map(repr, names))}")
        values = np.array([places.get(key, np.nan) for key in keys])
        cells.refuse(np.isnan(values) & ~unlabelled, ", which is not one of --classes")
        data.class_names = names
        if not classes:
            data.classes_sorted = True
    elif set(values[~unlabelled]) == {-1, 1}:
        values = np.maximum(values, 0)
        data.notes.append(
            "The labels are just -1 and 1, so they were read as two classes, with -1 first. "
            "If -1 means unlabelled, give --classes 0,1."
        )
    is_class = (values == values.round()) & (values >= 0) & (values < _MOST_CLASSES)
    cells.refuse(
        ~is_class & ~unlabelled, f", which is not a class: a whole number under {_MOST_CLASSES:,}"
    )
    data.y = torch.as_tensor(np.where(unlabelled, -1, values)[cells.codes]).long()

    marks = unlabelled & ~cells.among(EMPTY)
    if marks.any():
        shown = ", ".join(repr(text) for text in sorted(np.array(cells.texts, object)[marks]))
        count = counted(int(marks[cells.codes].sum()), "node")
        data.notes.append(f"The label {shown} was read as unlabelled, on {count}.")


def add_label_array(data: Data, y: Any, classes: Sequence[str]) -> None:
    """As `add_labels`, from an array. Its numbers are places in `data.class_names`, if any."""
    # As a list, a masked entry is None, and a tensor has left its device.
    array = np.asarray(y.tolist() if isinstance(y, torch.Tensor | np.ma.MaskedArray) else y)
    if array.shape not in ((data.num_nodes,), (data.num_nodes, 1)):
        raise InputError(
            f"y has shape {array.shape}; it must hold one label for each of {data.num_nodes} nodes"
        )
    if array.dtype.kind in "Sf":  # pandas cannot group bytes as text, nor 16-bit floats.
        array = array.astype(str if array.dtype.kind == "S" else float)
    cells = Cells.of(sheet_of(pd.DataFrame({"y": array.ravel()}), "the labels"), "y")
    stored = data.pop("class_names", None) or []
    keys = [_key(text) for text in cells.texts]
    marks = _unlabelled(cells, keys, ())
    numbered = all(_is_whole(key) for key, mark in zip(keys, marks, strict=True) if not mark)
    if not numbered or (classes and all(_is_whole(_key(name)) for name in classes)):
        add_labels(data, cells, classes or list(map(str, stored)))
        return
    add_labels(data, cells, ())
    if classes and stored:
        _reorder(data, list(map(str, stored)), classes)
    data.class_names = list(classes) or stored or None


def _reorder(data: Data, stored: list[str], classes: Sequence[str]) -> None:
    places = {_key(name): place for place, name in enumerate(classes)}
    if set(places) != set(map(_key, stored)) or data.y.max() >= len(stored):
        raise InputError(f"--classes must name the labels' classes: {', '.join(map(repr, stored))}")
    # The last entry keeps -1 as it is.
    data.y = torch.tensor([*(places[_key(name)] for name in stored), -1])[data.y]


def _unlabelled(cells: Cells, keys: list[str], classes: Sequence[str]) -> NDArray[np.bool_]:
    """Which distinct values are marks for no label."""
    marks = cells.unknown | cells.among(_UNLABELLED)
    others = {key for key, mark in zip(keys, marks, strict=True) if not mark}
    if classes or others != {"-1", "1"}:
        marks |= np.array([bool(_NEGATIVE.fullmatch(key)) for key in keys], bool)
    real = {_key(name) for name in classes} or ({"-"} if "+" in others else set())
    return marks & np.array([key not in real for key in keys], bool)


def _alphabetical(texts: list[str]) -> list[str]:
    spellings = {_key(text): text for text in sorted(texts) if text}
    return sorted(spellings.values(), key=str.casefold)


def _key(text: str) -> str:
    """`Spam` is `spam`, and `1.0`, as a column with gaps holds it, is `1`."""
    key = text.strip().casefold()
    whole = _WHOLE.fullmatch(key)
    return whole[1] if whole else key


def _is_whole(key: str) -> bool:
    return key.removeprefix("-").isdecimal() or key in ("true", "false")
