"""One way in for every kind of graph."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch_geometric.data import Data

from feint.core.errors import InputError
from feint.core.graph import Graph
from feint.data.arrays import data_of, edges_of, read_npz
from feint.data.files import SUFFIXES, Sheet, read_sheet, sheet_of
from feint.data.layout import Layout
from feint.data.planetoid import BENCHMARKS, load_benchmark
from feint.data.tables import graph_of_tables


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
    if isinstance(graph, str | PathLike):
        data, listed = _from_path(Path(graph), given, data_dir)
    elif sparse.issparse(graph):
        if x is None or graph.shape != (np.shape(x)[0],) * 2:
            raise InputError("an adjacency matrix must be square, and needs x with a row a node")
        data, listed = data_of(edges_of(graph) | {"x": x, "y": y}), False
    elif hasattr(graph, "is_directed") and hasattr(graph, "adjacency"):
        directed = graph.is_directed() if given.directed is None else given.directed
        given = replace(given, id="§id", source="§source", target="§target", directed=directed)
        data, listed = graph_of_tables(*_networkx_sheets(graph), given), True
    elif isinstance(graph, tuple | list) and [type(each) for each in graph] == [pd.DataFrame] * 2:
        data, listed = (
            graph_of_tables(sheet_of(graph[0], "nodes"), sheet_of(graph[1], "edges"), given),
            True,
        )
    else:
        raise InputError(f"a graph cannot be loaded from a {type(graph).__name__}")
    if listed or given.directed is False:
        _settle_direction(data, given.directed)
    if data.get("test_mask") is None and data.get("train_mask") is None:
        share = (
            torch.randperm(data.num_nodes, generator=torch.Generator().manual_seed(seed))
            / data.num_nodes
        )
        data.train_mask, data.val_mask, data.test_mask = (
            share < 0.5,
            (share >= 0.5) & (share < 0.75),
            share >= 0.75,
        )
        data.notes.append(
            f"No split was given, so seed {seed} made one: "
            "50% training, 25% validation and 25% test."
        )
    return data


def _from_path(
    path: Path, layout: Layout, data_dir: str | PathLike[str] | None
) -> tuple[Data, bool]:
    if path.is_file() and path.suffix.lower() == ".npz":
        return read_npz(path)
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
    return graph_of_tables(sheets[0], sheets[1], layout), True


def _tables(folder: Path, name: str) -> list[Path]:
    return [
        each
        for each in folder.glob("*")
        if each.stem.lower() == name and each.suffix.lower() in SUFFIXES
    ]


def _networkx_sheets(graph: Any) -> tuple[Sheet, Sheet]:
    """Attributes are columns, and one named `x` is a vector of them."""

    def row(attributes: dict[str, Any]) -> dict[str, Any]:
        if not np.ndim(attributes.get("x", 0)):
            return attributes
        vector = enumerate(np.asarray(attributes["x"]).tolist())
        return {name: each for name, each in attributes.items() if name != "x"} | {
            f"x{i}": each for i, each in vector
        }

    nodes = pd.DataFrame([{"§id": str(node), **row(each)} for node, each in graph.nodes(data=True)])
    edges = [
        {"§source": str(a), "§target": str(b), **each} for a, b, each in graph.edges(data=True)
    ]
    nodes = nodes if "label" in nodes else nodes.rename(columns={"y": "label"})
    return sheet_of(nodes, "the nodes"), sheet_of(
        pd.DataFrame(edges, columns=None if edges else ["§source", "§target"]), "the edges"
    )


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
