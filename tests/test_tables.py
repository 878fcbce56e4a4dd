"""Graphs as people bring them."""

import csv
import io

import duckdb
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import feint
from feint import InputError

NODES = """\
id,age,score,plan,verified,label
7,3,0.5,free,yes,1
007,10,1.25,pro,no,0
Zoë,0,-2,Free,No,
"""
EDGES = "source,target\n7,007\nZoë,7\n"


def load(folder, nodes=NODES, edges=EDGES, encoding="utf-8", **layout):
    (folder / "nodes.csv").write_bytes(nodes.encode(encoding))
    (folder / "edges.csv").write_bytes(edges.encode(encoding))
    return feint.load_graph(folder, **layout)


def assert_is_the_example(data):
    assert data.ids == ["7", "007", "Zoë"]
    assert data.x.tolist() == [[3, 0.5, 1, 0, 1], [10, 1.25, 0, 1, 0], [0, -2, 1, 0, 0]]
    assert data.y.tolist() == [1, 0, -1]
    assert data.edge_index.T.tolist() == [[1, 0], [2, 0], [0, 1], [0, 2]]


def test_a_clean_pair_of_tables(tmp_path):
    assert_is_the_example(data := load(tmp_path))
    assert data.feature_names == ["age", "score", "plan=free", "plan=pro", "verified"]
    assert "No split was given" in " ".join(data.notes)
    assert (data.train_mask.int() + data.val_mask + data.test_mask == 1).all()


def shuffled(text):
    header, *rows = text.splitlines()
    return "\n".join([header, *reversed(rows)])


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (lambda text: text.replace(",", ";").replace(".", ","), "utf-8-sig"),
        (lambda text: text.replace(",", "\t").replace("\n", "\r\n"), "utf-16"),
        (
            lambda text: "Accounts by id and source; 2026\n\n" + text.replace("\n", "\n\n,\n"),
            "cp1252",
        ),
        (
            lambda text: text.replace("id,", "ID,").replace("source,target", "Source,TARGET"),
            "utf-8",
        ),
        (lambda text: text.replace(",", " , "), "utf-8"),
        (shuffled, "utf-8"),
        (lambda text: "# Written on Monday\n# " + text, "utf-8"),
        (lambda text: "#" + text.replace(",", "\t"), "utf-8"),
        (lambda text: f"# {text.splitlines()[0]}\n{text}", "utf-8"),
        (lambda text: text.replace(",", ";").replace("age", "age, in years"), "utf-8"),
        (lambda text: text.replace("age", "age; years | days").replace("No,\n", "No\n"), "utf-8"),
    ],
)
def test_the_same_tables_as_people_save_them(tmp_path, change, encoding):
    assert_is_the_example(load(tmp_path, change(NODES), change(EDGES), encoding))


def test_a_label_may_be_the_first_name_behind_a_hash(tmp_path):
    data = load(tmp_path, "# label,id,age\n1,a,5\n0,b,6\n", "source,target")
    assert (data.y.tolist(), data.feature_names) == ([1, 0], ["age"])


def test_semicolons_settle_what_a_comma_means(tmp_path):
    assert load(tmp_path, "id;a\nx;1,250\ny;3", "source;target").x.tolist() == [[1.25], [3]]
    with pytest.raises(InputError, match=r"row 2: 'b' is '1\.200'.*decimals or thousands"):
        load(tmp_path, "id;a;b\nx;1,25;1.200\ny;3;35", "source;target")


def frames():
    return [
        pd.read_csv(io.StringIO(text), dtype={"id": str, "source": str, "target": str})
        for text in (NODES, EDGES)
    ]


def test_parquet_frames_and_networkx(tmp_path):
    (nodes, edges), graph, folder = frames(), nx.Graph(), tmp_path / "a [1]"
    assert_is_the_example(feint.load_graph((nodes, edges)))
    folder.mkdir()
    for name, frame in [("nodes", nodes), ("Edges", edges)]:
        duckdb.from_df(frame).write_parquet(str(folder / f"{name}.parquet"))
    assert_is_the_example(feint.load_graph(folder))
    graph.add_nodes_from(nodes.set_index("id").to_dict("index").items())
    graph.add_edges_from(edges.to_numpy().tolist())
    assert_is_the_example(feint.load_graph(graph))


def test_npz_and_scipy(tmp_path):
    x, adjacency = (
        np.arange(6.0).reshape(3, 2),
        sparse.csr_array([[0, 2.0, 0], [0, 0, 1], [0, 0, 0]]),
    )
    parts = {
        f"adj_{name}": getattr(adjacency, name) for name in ("data", "indices", "indptr", "shape")
    }
    np.savez(tmp_path / "a.npz", features=x, labels=[0, 1, 0], **parts)
    for data in (
        feint.load_graph(tmp_path / "a.npz"),
        feint.load_graph(adjacency, x=sparse.csr_array(x), y=[0, 1, 0]),
    ):
        assert data.x.tolist() == x.tolist() and data.y.tolist() == [0, 1, 0]
        assert data.edge_index.tolist() == [[0, 1], [1, 2]] and data.edge_weight.tolist() == [2, 1]
    np.savez(tmp_path / "b.npz", x=np.array([{}], object), edge_index=[[0], [0]])
    with pytest.raises(InputError, match=r"b\.npz.*allow_pickle"):
        feint.load_graph(tmp_path / "b.npz")


def test_other_names_word_lists_and_edge_values(tmp_path):
    nodes = "user,bio,fraud,part\na,buy now,spam,train\nb,,ok,valid\nc,now|hello,ok,TEST\n"
    edges = "from,to,Weight,kind\na,b,2,pay\nb,a,1,chat\nb,c,3,pay\n"
    names = {"id": "USER", "source": "from", "target": "to", "label": "fraud", "split": "part"}
    data = load(tmp_path, nodes, edges, words="bio", classes=["ok", "spam"], **names)
    assert data.feature_names == ["bio:buy", "bio:hello", "bio:now"]
    assert data.x.tolist() == [[1, 0, 1], [0, 0, 0], [0, 1, 1]] and data.y.tolist() == [1, 0, 0]
    assert data.val_mask.tolist() == [False, True, False]
    assert data.edge_index.T.tolist() == [[1, 0], [0, 1], [1, 2]]
    assert data.edge_weight.tolist() == [1, 2, 3] and data.edge_attr[:, 0].tolist() == [1, 0, 0]


def test_word_lists_are_told_from_categories_and_columns_can_be_ordered(tmp_path):
    rows = (f"{i},w{i % 5} w{5 + i % 4},{['New York', 'San Jose'][i % 2]}" for i in range(20))
    data = load(
        tmp_path,
        "\n".join(["id,tags,city", *rows]),
        "source,target\n",
        columns=["city=San Jose", "tags"],
    )
    assert data.feature_names == ["city=San Jose", *(f"tags:w{i}" for i in range(9))]
    assert data.x[1].tolist() == [1, 0, 1, 0, 0, 0, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("nodes", "edges", "cause"),
    [
        (NODES, "Title\n" + EDGES + "\n7,07\n", r"edges.csv, row 6: the id '07' is not in"),
        (NODES + "7,1,1,pro,no,0\n", EDGES, "row 5: the id '7' is already in row 2"),
        (NODES + "Exported on Monday\n", EDGES, "row 5: the row ends before 'age'"),
        (NODES + "Exported on Monday,,,,,\n", EDGES, "row 5: .* looks like a footer"),
        (NODES + "Total,13,-0.25,,,\n", EDGES, "row 5: 'Total' .* looks like a footer"),
        (NODES + "8,1,0.", EDGES, "row 5: the row ends before 'plan'"),
        (NODES.replace("score", "score, in %"), EDGES, "every row ends before 'label'"),
        (NODES, "source,target,weight\n7,007,1\nZoë,7,NA\n", "row 3: 'weight' has no value"),
        (NODES, "source,target,paid\n7,007,\nZoë,7,2\n", "row 2: 'paid' has no value"),
        (NODES.replace("10,", "ten,"), EDGES, "row 3: 'age' is 'ten' among numbers"),
        (NODES.replace("10,", '"1,000",'), EDGES, "row 3: .* decimals or thousands"),
        (NODES.replace("Zoë", ""), EDGES, "row 4: 'id' has no value"),
        (NODES.replace("yes,1", "yes,0.5"), EDGES, "row 2: 'label' is '0.5'"),
        (NODES.replace("age", "Plan"), EDGES, "two columns named 'plan'"),
        (NODES.replace("plan", "node_type"), EDGES, "heterogeneous"),
        (NODES, "from,to\n7,007\n", "no header names 'source' and 'target'.*--source"),
        (NODES, "Title\n" + EDGES + "7,7,7\n", "edges.csv: Expected 2 fields in line 5"),
        ("id,age\n", "source,target\n", "at least one row"),
        ("", EDGES, "no header names 'id'"),
    ],
)
def test_a_fault_is_named_with_its_row(tmp_path, nodes, edges, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, nodes, edges)


IDS = (
    st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1)
    .map(str.strip)
    .filter(bool)
)


@given(
    rows=st.dictionaries(IDS, st.floats(-1e6, 1e6, width=32), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, rows, separator, quoting):
    def written(lines):
        csv.writer(file := io.StringIO(), delimiter=separator, quoting=quoting).writerows(lines)
        return file.getvalue()

    edges = [("source", "target"), *((name, next(iter(rows))) for name in rows)]
    data = load(
        tmp_path_factory.mktemp("a"),
        written([("id", "value"), *rows.items()]),
        written(edges),
        directed=True,
    )
    assert dict(zip(data.ids, data.x[:, 0].tolist(), strict=True)) == rows
    assert {(data.ids[a], data.ids[b]) for a, b in data.edge_index.T.tolist()} == set(edges[1:])
    assert data.x.dtype == torch.float32
