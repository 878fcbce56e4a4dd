"""A nodes table and an edges table as a graph."""

import re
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
from feint.data.cells import Cells
from feint.data.columns import Block, encoded, in_order
from feint.data.files import Sheet
from feint.data.ids import id_texts
from feint.data.labels import add_labels
from feint.data.layout import Layout
from feint.data.splits import PARTS, add_split_column

_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


def graph_of_tables(nodes: Sheet, edges: Sheet, layout: Layout) -> Data:
    """Nodes and edges are put in order of id, so the order of the rows changes nothing."""
    _refuse_several_types(nodes, edges)
    for role, names in layout.named_columns().items():
        for name in names:
            if edges.find(name) is None:
                nodes.need(name, f"--{role}")
    key = nodes.need(layout.id, "--id")
    ids = id_texts(nodes, key)
    index = pd.Index(in_order(ids.tolist()), dtype=object)
    if len(repeated := ids[ids.duplicated()]):
        first = ids.index[ids == repeated.iloc[0]][0]
        raise nodes.error(
            repeated.index[0], f"the id {repeated.iloc[0]!r} is already in row {first}"
        )
    order = index.get_indexer(pd.Index(ids)).argsort()

    label = nodes.need(layout.label, "--label") if layout.label else nodes.find("label")
    split = nodes.need(layout.split, "--split") if layout.split else nodes.find("split")
    if not len(ids):
        raise InputError(f"{nodes.place} needs at least one row")
    data = _features(_blocks(nodes, {key, label, split}, layout), order, layout)
    data.ids = index.tolist()
    if label:
        add_labels(data, Cells.of(nodes, label), layout.classes)
    if split:
        add_split_column(data, Cells.of(nodes, split))
    for name in ("y", *(f"{part}_mask" for part in PARTS)):
        if name in data:
            data[name] = data[name][order]
    data.update(_edges(edges, index, layout, nodes.place))
    return data


def featureless(size: int) -> Data:
    note = "The nodes have no features, so x is a column of ones."
    return Data(x=torch.ones(size, 1), feature_names=["constant"], notes=[note])


def refuse_footer(nodes: Sheet, key: str, data: Data) -> None:
    """A spreadsheet's last row may be its totals or a remark, and not a node with gaps."""
    last = nodes.frame.iloc[-1]
    name = str(last[key])
    others = [cell for column, cell in last.items() if column != key]
    only_text = " " in name and all(isinstance(cell, str) and not cell for cell in others)
    is_remark = only_text and sum(" " in each for each in data.ids) == 1
    if (is_remark or _SUMMARY.fullmatch(name)) and data.ids.index(name) not in data.edge_index:
        raise nodes.error(
            last.name,
            f"{name!r} has no edges and looks like a footer; remove the row, or move it up",
        )


def _refuse_several_types(*sheets: Sheet) -> None:
    for sheet in sheets:
        for name in ("node_type", "ntype", "source_type", "target_type"):
            if (found := sheet.find(name)) and sheet.frame[found].nunique() > 1:
                raise InputError(
                    f"{sheet.place}: {found!r} makes this a heterogeneous graph, and feint audits "
                    "graphs with one type of node. Rename the column if it is only a feature"
                )


def _blocks(sheet: Sheet, taken: set[str | None], layout: Layout) -> list[Block]:
    ignored, words, categories = (
        {found for name in names if (found := sheet.find(name))}
        for names in (layout.ignore, layout.words, layout.categories)
    )
    names = [name for name in sheet.frame.columns if name not in taken | ignored]
    sheet.require_reaching(names)
    return [encoded(sheet, name, words, categories) for name in names]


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
    if not names:
        return featureless(len(order))
    x = _joined(blocks)[order]
    groups: dict[str, list[int]] = {}
    for place, column in enumerate(chosen):
        if owners[column].is_spread:
            groups.setdefault(owners[column].source, []).append(place)
    used = {owners[column].source for column in chosen}
    notes = [note for block in blocks if block.source in used and (note := block.note())]
    x = as_tensor(x[:, chosen].copy() if layout.columns else x)
    return Data(x=x, feature_names=[names[i] for i in chosen], column_groups=groups, notes=notes)


def _edges(sheet: Sheet, ids: pd.Index, layout: Layout, home: str) -> dict[str, Tensor]:
    names, ends = (sheet.need(layout.source, "--source"), sheet.need(layout.target, "--target")), []
    for name in names:
        given = id_texts(sheet, name)
        ends.append(ids.get_indexer(pd.Index(given, dtype=object)))
        if len(unknown := given[ends[-1] < 0]):
            raise sheet.error(unknown.index[0], f"the id {unknown.iloc[0]!r} is not in {home}")
    weight = sheet.need(layout.weight, "--weight") if layout.weight else sheet.find("weight")
    order, blocks = np.lexsort(ends), _blocks(sheet, set(names), layout) if len(sheet.frame) else []
    found = {"edge_index": torch.as_tensor(np.stack(ends)[:, order])}
    for block in blocks:
        if not block.is_spread and (gaps := np.isnan(block.values).any(1)).any():
            raise sheet.error(sheet.frame.index[gaps.argmax()], f"{block.source!r} has no value")
    for block in [each for each in blocks if each.source == weight]:
        if block.kind != "number":
            raise InputError(f"{sheet.place}: {weight!r} must hold numbers")
        found["edge_weight"] = torch.as_tensor(block.values[order, 0]).float()
    if others := [each for each in blocks if each.source != weight and each.names]:
        found["edge_attr"] = as_tensor(_joined(others)[order]).to_dense()
    return found
