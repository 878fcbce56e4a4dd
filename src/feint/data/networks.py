"""A NetworkX graph as a nodes table and an edges table."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor
from torch_geometric.data import Data

from feint.core.errors import InputError
from feint.data.cells import is_list
from feint.data.files import Sheet, sheet_of
from feint.data.layout import Layout
from feint.data.tables import graph_of_tables

# Names that no attribute is likely to have.
_ID, _SOURCE, _TARGET = "§id", "§source", "§target"


def graph_of_network(graph: Any, layout: Layout) -> Data:
    """Attributes are columns, and one named `x` may be a vector of them."""
    _require_equal_vectors(graph)
    nodes = [{_ID: str(node), **_flat(each)} for node, each in graph.nodes(data=True)]
    edges = [{_SOURCE: str(a), _TARGET: str(b), **each} for a, b, each in graph.edges(data=True)]
    node_sheet = _sheet(nodes, [_ID], "the nodes")
    edge_sheet = _sheet(edges, [_SOURCE, _TARGET], "the edges")
    label = layout.label or node_sheet.find("label") or ("y" if "y" in node_sheet.frame else None)
    layout = replace(layout, id=_ID, source=_SOURCE, target=_TARGET, label=label)
    return graph_of_tables(node_sheet, edge_sheet, layout)


def _require_equal_vectors(graph: Any) -> None:
    """A short vector would otherwise pass for one with gaps."""
    shapes = {np.shape(x): node for node, x in graph.nodes(data="x") if is_list(x)}
    if len(shapes) > 1:
        found = " and ".join(
            f"{shape} on node {node!r}" for shape, node in list(shapes.items())[:2]
        )
        raise InputError(f"the nodes: 'x' must have one shape, and has {found}")


def _flat(attributes: dict[str, Any]) -> dict[str, Any]:
    row = {
        name: value.tolist() if isinstance(value, Tensor | np.ndarray) else value
        for name, value in attributes.items()
        if name != "x" or value is not None
    }
    if is_list(row.get("x")):
        vector = np.asarray(row.pop("x")).tolist()
        row |= {f"x{i}": value for i, value in enumerate(vector)}
    return row


def _sheet(rows: list[dict[str, Any]], keys: list[str], place: str) -> Sheet:
    """The fullest rows set the order of the columns, so an absent attribute does not move it."""
    names = (name for row in sorted(rows, key=len, reverse=True) for name in row)
    return sheet_of(pd.DataFrame(rows, columns=list(dict.fromkeys([*keys, *names]))), place)
