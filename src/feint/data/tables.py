"""A nodes table and an edges table as a graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch_geometric.data import Data

from feint.core.errors import InputError
from feint.core.features import DENSE_CELLS, as_tensor
from feint.core.plural import counted
from feint.data.columns import Block, Cells, encoded, in_order
from feint.data.files import Sheet
from feint.data.layout import Layout

_SPLITS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
}
_MOST_CLASSES = 10_000


def graph_of_tables(nodes: Sheet, edges: Sheet, layout: Layout) -> Data:
    """Nodes and edges are put in order of id, so the order of the rows changes nothing."""
    _refuse_several_types(nodes, edges)
    for role, names in layout.named_columns().items():
        for name in names:
            if edges.find(name) is None:
                nodes.need(name, f"--{role}")
    key = nodes.need(layout.id, "--id")
    ids = _ids(nodes, key)
    index = pd.Index(in_order(ids.tolist()), dtype=object)
    if len(repeated := ids[ids.duplicated()]):
        first = ids.index[ids == repeated.iloc[0]][0]
        raise nodes.error(
            repeated.index[0], f"the id {repeated.iloc[0]!r} is already in row {first}"
        )
    order = index.get_indexer(pd.Index(ids)).argsort()

    label = nodes.need(layout.label, "--label") if layout.label else nodes.find("label")
    split = nodes.need(layout.split, "--split") if layout.split else nodes.find("split")
    blocks = _blocks(nodes, {key, label, split}, layout)
    if not len(ids) or not sum(len(block.names) for block in blocks):
        raise InputError(f"{nodes.place} needs at least one row, and one column of features")
    data = _features(blocks, order, layout)
    data.ids = index.tolist()
    if label:
        y, data.class_names = _labels(Cells(nodes, label), layout.classes)
        data.y = y[order]
    for name, mask in _masks(Cells(nodes, split)).items() if split else ():
        data[f"{name}_mask"] = mask[order]
    data.update(_edges(edges, index, layout, nodes.place))
    return data


def _refuse_several_types(*sheets: Sheet) -> None:
    for sheet in sheets:
        for name in ("node_type", "ntype", "source_type", "target_type"):
            if (found := sheet.find(name)) and sheet.frame[found].nunique() > 1:
                raise InputError(
                    f"{sheet.place}: {found!r} makes this a heterogeneous graph, and feint audits "
                    "graphs with one type of node. Rename the column if it is only a feature"
                )


def _ids(sheet: Sheet, name: str) -> "pd.Series[Any]":
    column = sheet.frame[name]
    if (gaps := column.isna() | (column == "")).any():
        raise sheet.error(gaps.idxmax(), f"{name!r} has no value")
    return pd.Series(list(map(str, column.tolist())), column.index, object)


def _blocks(sheet: Sheet, taken: set[str | None], layout: Layout) -> list[Block]:
    ignored, words, categories = (
        {found for name in names if (found := sheet.find(name))}
        for names in (layout.ignore, layout.words, layout.categories)
    )
    return [
        encoded(sheet, name, words, categories)
        for name in sheet.frame.columns
        if name not in taken | ignored
    ]


def _joined(blocks: Sequence[Block]) -> Any:
    parts = [block.values for block in blocks]
    if (
        len(parts)
        and parts[0].shape[0] * sum(part.shape[1] for part in parts) > DENSE_CELLS
        and any(map(sparse.issparse, parts))
    ):
        return sparse.hstack([sparse.csr_array(part) for part in parts], "csr", np.float32)
    return np.hstack(
        [part.toarray() if sparse.issparse(part) else part for part in parts], dtype=np.float32
    )


def _features(blocks: list[Block], order: NDArray[Any], layout: Layout) -> Data:
    names = [name for block in blocks for name in block.names]
    owners = [block for block in blocks for _ in block.names]
    chosen = list(range(len(names)))
    if layout.columns:
        chosen = []
        for wanted in layout.columns:
            matches = [
                i
                for i in range(len(names))
                if wanted.casefold() in (names[i].casefold(), owners[i].source.casefold())
            ]
            if not matches:
                raise InputError(
                    f"--column names {wanted!r}, "
                    f"but the columns are {', '.join(map(repr, names[:20]))}"
                )
            chosen += matches
    x = _joined(blocks)[order]
    groups: dict[str, list[int]] = {}
    for place, column in enumerate(chosen):
        if owners[column].kind != "number":
            groups.setdefault(owners[column].source, []).append(place)
    notes = [
        f"The column {block.source!r} was read as a {block.kind} "
        f"with {counted(len(block.names), 'value')}."
        for block in blocks
        if block.source in groups
    ]
    x = as_tensor(x[:, chosen].copy() if layout.columns else x)
    return Data(x=x, feature_names=[names[i] for i in chosen], column_groups=groups, notes=notes)


def _labels(cells: Cells, classes: Sequence[str]) -> tuple[Tensor, list[str] | None]:
    """A node may lack a label. Whole numbers are their own classes, and need no names."""
    values, names = None if classes else cells.numbers(), None
    if values is None:
        known = [text for text, gap in zip(cells.texts, cells.missing, strict=True) if not gap]
        names = list(classes) or sorted(
            {text.casefold(): text for text in sorted(known)}.values(), key=str.casefold
        )
        numbers = {name.casefold(): number for number, name in enumerate(names)}
        values = np.array([numbers.get(text.casefold(), np.nan) for text in cells.texts])
    elif set(values[~cells.missing]) == {-1, 1}:
        values = np.maximum(values, 0)
    if (odd := ~cells.missing & ~((values == values.round()) & (values < _MOST_CLASSES))).any():
        wanted = (
            "one of --classes" if classes else f"a class: a whole number under {_MOST_CLASSES:,}"
        )
        raise cells.error(
            int(odd.argmax()), f"is {cells.texts[odd.argmax()]!r}, which is not {wanted}"
        )
    return torch.as_tensor(np.nan_to_num(values, nan=-1)[cells.codes]).long(), names


def _masks(cells: Cells) -> dict[str, Tensor]:
    parts = {
        name: np.isin([text.casefold() for text in cells.texts], words)
        for name, words in _SPLITS.items()
    }
    if (odd := ~cells.missing & ~np.any(list(parts.values()), 0)).any():
        raise cells.error(
            int(odd.argmax()), f"is {cells.texts[odd.argmax()]!r}, not train, val or test"
        )
    return {name: torch.as_tensor(part[cells.codes]) for name, part in parts.items()}


def _edges(sheet: Sheet, ids: pd.Index, layout: Layout, home: str) -> dict[str, Tensor]:
    names, ends = (sheet.need(layout.source, "--source"), sheet.need(layout.target, "--target")), []
    for name in names:
        given = _ids(sheet, name)
        ends.append(ids.get_indexer(pd.Index(given, dtype=object)))
        if len(unknown := given[ends[-1] < 0]):
            raise sheet.error(unknown.index[0], f"the id {unknown.iloc[0]!r} is not in {home}")
    weight = sheet.need(layout.weight, "--weight") if layout.weight else sheet.find("weight")
    order, blocks = np.lexsort(ends), _blocks(sheet, set(names), layout) if len(sheet.frame) else []
    found = {"edge_index": torch.as_tensor(np.stack(ends)[:, order])}
    for block in [each for each in blocks if each.source == weight]:
        if block.kind != "number":
            raise InputError(f"{sheet.place}: {weight!r} must hold numbers")
        found["edge_weight"] = torch.as_tensor(block.values[order, 0]).float()
    if others := [each for each in blocks if each.source != weight]:
        found["edge_attr"] = as_tensor(_joined(others)[order]).to_dense()
    return found
