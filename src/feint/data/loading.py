"""One way in for every kind of graph."""

from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from scipy import sparse
from torch_geometric.data import Data

from feint.core.errors import InputError
from feint.core.graph import Graph
from feint.core.names import Names
from feint.core.plural import counted
from feint.data.arrays import data_of, edges_of, read_npz
from feint.data.files import SUFFIXES, read_sheet, sheet_of
from feint.data.layout import Layout
from feint.data.networks import graph_of_network
from feint.data.planetoid import BENCHMARKS, load_benchmark
from feint.data.splits import add_default_split
from feint.data.tables import graph_of_tables, refuse_footer

_GAPS_NAMED = 100


def load_graph(
    graph: Any,
    *,
    x: Any = None,
    y: Any = None,
    seed: int = 0,
    data_dir: str | PathLike[str] | None = None,
    **layout: Any,
) -> Data:
    """A PyG `Data`, whose `notes` say what was inferred. Reports repeat those.

    Args:
        graph: A folder with `nodes` and `edges` tables, a pair of data frames, an `.npz` file, a
            benchmark's name, a NetworkX graph, or a SciPy adjacency matrix.
        x, y: With an adjacency matrix, the features and the labels.
        seed: For the split that is made if the graph has none.
        data_dir: Where benchmarks are, in place of downloading them.
        layout: The fields of `feint.data.Layout`.
    """
    given = Layout(**layout)
    directed = given.directed
    if (x is not None or y is not None) and not sparse.issparse(graph):
        raise InputError("x and y go with an adjacency matrix; other graphs hold their own")
    if isinstance(graph, str | PathLike):
        data, listed = _from_path(Path(graph), given, data_dir)
    elif sparse.issparse(graph):
        if graph.shape[0] != graph.shape[-1]:
            raise InputError(f"an adjacency matrix must be square, and has shape {graph.shape}")
        data, listed = data_of(edges_of(graph) | {"x": x, "y": y}, given.classes), False
    elif hasattr(graph, "is_directed") and hasattr(graph, "adjacency"):
        directed = graph.is_directed() if directed is None else directed
        data, listed = graph_of_network(graph, given), True
    elif isinstance(graph, tuple | list) and [type(each) for each in graph] == [pd.DataFrame] * 2:
        data, listed = (
            graph_of_tables(sheet_of(graph[0], "nodes"), sheet_of(graph[1], "edges"), given),
            True,
        )
    else:
        raise InputError(f"a graph cannot be loaded from a {type(graph).__name__}")
    if listed or directed is False:
        _settle_direction(data, directed)
    _note_gaps(data)
    if data.get("test_mask") is None and data.get("train_mask") is None:
        add_default_split(data, seed)
    return data


def _from_path(
    path: Path, layout: Layout, data_dir: str | PathLike[str] | None
) -> tuple[Data, bool]:
    if path.is_file() and path.suffix.lower() == ".npz":
        return read_npz(path, layout.classes)
    if str(path).lower() in BENCHMARKS and not _tables(path, "nodes"):
        return load_benchmark(str(path), data_dir).update({"notes": []}), False
    if not path.is_dir():
        raise InputError(
            f"{path} is not a folder with nodes and edges tables, "
            f"an .npz file, or one of {', '.join(BENCHMARKS)}"
        )
    sheets = []
    for name, keys, flags in [
        ("nodes", [layout.id], "--id"),
        ("edges", [layout.source, layout.target], "--source and --target"),
    ]:
        if len(found := _tables(path, name)) != 1:
            raise InputError(
                f"{path} must hold one table named {name} ({', '.join(SUFFIXES)}), "
                f"and has {len(found)}. "
                "Heterogeneous graphs, with a table for each type, are not supported"
            )
        sheets.append(read_sheet(found[0], keys, flags))
    nodes, edges = sheets
    data = graph_of_tables(nodes, edges, layout)
    refuse_footer(nodes, nodes.need(layout.id, "--id"), data)
    return data, True


def _tables(folder: Path, name: str) -> list[Path]:
    return [
        each
        for each in folder.glob("*")
        if each.stem.lower() == name and each.suffix.lower() in SUFFIXES
    ]


def _note_gaps(data: Data) -> None:
    x = data.x
    if not (x.values() if x.is_sparse else x).sum().isnan():
        return
    gaps = x.indices()[1, x.values().isnan()].bincount() if x.is_sparse else x.isnan().sum(0)
    names = Names.of(data, Graph.of(data)).columns
    shown = [repr(names[i]) for i, count in enumerate(gaps.tolist()) if count]
    if len(shown) > _GAPS_NAMED:
        shown[_GAPS_NAMED:] = [f"and {len(shown) - _GAPS_NAMED:,} more"]
    if shown:
        missing = counted(int(gaps.sum()), "missing value")
        data.notes.append(f"x has {missing}, as NaN. Columns with gaps: {', '.join(shown)}.")


def _settle_direction(data: Data, directed: bool | None) -> None:
    graph = Graph.of(data)
    sources, sinks = graph.edge_index
    one_way = ~graph.has_edge(sinks, sources)
    if directed is None and one_way.any():
        directed = bool((~one_way & (sources != sinks)).any())
        data.notes.append(
            "Only some edges are listed both ways, so the graph was read as directed; "
            "--undirected changes that."
            if directed
            else "Each edge is listed once, and was read as running both ways; "
            "--directed changes that."
        )
    if not directed:
        edges = torch.cat([graph.edge_index, graph.edge_index[:, one_way].flip(0)], 1)
        order = (edges[1] * graph.size + edges[0]).argsort(stable=True)
        data.edge_index = edges[:, order]
        for name, values in graph.edge_values.items():
            data[name] = torch.cat([values, values[one_way]])[order]
