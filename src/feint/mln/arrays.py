"""Names for the arrays that the engine passes around, and a few operations on them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]


def lookup(wanted: Ints, among: Ints) -> tuple[Ints, Mask]:
    """Where each wanted value stands in the sorted `among`, and whether it does."""
    if not len(among):
        return np.zeros_like(wanted), np.zeros(wanted.shape, bool)
    place = np.minimum(np.searchsorted(among, wanted), len(among) - 1)
    return place, among[place] == wanted


def grouped(labels: Ints, count: int) -> list[Ints]:
    """The positions of each label from 0 to `count`."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.cumsum(np.bincount(labels, minlength=count))[:-1]) if count else []


def sums(groups: Ints, values: Floats | Ints, count: int) -> Floats:
    return np.bincount(groups, values, count).astype(float)


def starts(counts: Ints) -> Ints:
    return np.cumsum(counts) - counts


def unroll(counts: Ints) -> tuple[Ints, Ints]:
    """For each item of lists with these lengths: the list it is in, and its place there."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - starts(counts)[owner]


def row_order(columns: Sequence[Ints]) -> Ints:
    """What sorts rows by the first column, then by the second, and so on."""
    spans = [int(np.ptp(column)) + 1 if len(column) else 1 for column in columns]
    if math.prod(spans) >= 2**63 or not len(columns[0]):
        return np.lexsort(columns[::-1])
    keys = np.zeros(len(columns[0]), np.int64)
    for column, span in zip(columns, spans, strict=True):
        keys = keys * span + (column - column.min())
    return np.argsort(keys)


def distinct_rows(table: Ints) -> tuple[Ints, Ints]:
    """The distinct rows in order, and which of them each row is. `np.unique` is far slower."""
    order = row_order(list(table.T))
    is_new = np.append(True, (np.diff(table[order], axis=0) != 0).any(1))[: len(table)]
    which = np.empty(len(table), np.int64)
    which[order] = np.cumsum(is_new) - 1
    return table[order[is_new]], which


def numbered(values: Ints) -> tuple[Ints, Ints]:
    """The distinct values in order, and which each is. Close ones need no sorting."""
    if not len(values) or np.ptp(values) > 4 * len(values):
        return np.unique(values, return_inverse=True)
    offsets = values - values.min()
    present = np.bincount(offsets) > 0
    return values.min() + np.flatnonzero(present), (np.cumsum(present) - 1)[offsets]
