"""Labels, masks and the default split, from tables and from arrays."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import feint
from feint import InputError

NO_EDGES = pd.DataFrame({"source": [], "target": []})


@pytest.fixture
def of_npz(tmp_path):
    def load(arrays, **options):
        np.savez(tmp_path / "a.npz", **arrays)
        return feint.load_graph(tmp_path / "a.npz", **options)

    return load


@pytest.fixture(params=["frame", "networkx", "scipy", "npz"])
def labelled(request, of_npz):
    def load(labels, **options):
        size = len(labels)
        if request.param == "frame":
            nodes = pd.DataFrame({"id": range(size), "label": labels})
            return feint.load_graph((nodes, NO_EDGES), **options)
        if request.param == "networkx":
            graph = nx.empty_graph(size)
            nx.set_node_attributes(graph, dict(enumerate(labels)), "y")
            return feint.load_graph(graph, **options)
        if request.param == "scipy":
            return feint.load_graph(sparse.csr_array((size, size)), y=labels, **options)
        return of_npz({"y": labels, "edge_index": [[0], [1]]}, **options)

    return load


@pytest.mark.parametrize("real", [["honest", "spam"], ["no", "yes"], ["0", "1"]])
def test_marks_for_no_label(labelled, real):
    marks = ["NA", "n/A", "None", "UNKNOWN", "?", "-1", "-1.0", ""]
    unknown = [-1] * len(marks)
    data = labelled([*marks, *real])
    assert data.y.tolist() == [*unknown, 0, 1]
    assert "read as unlabelled, on 6 nodes" in " ".join(data.notes)
    assert labelled([*marks, *real], classes=real[::-1]).y.tolist() == [*unknown, 1, 0]


@pytest.mark.parametrize(
    ("labels", "classes", "y"),
    [
        (["none", "spam", "NA"], ["None", "spam"], [0, 1, -1]),
        ([-1, 0, 1], [-1, 0, 1], [0, 1, 2]),
        ([-1, 0, 1], [], [-1, 0, 1]),
        ([-1, 1, 1], ["0", "1"], [-1, 1, 1]),
        ([1.0, np.nan, 0.0], ["1", "0"], [0, -1, 1]),
        ([True, False], [], [1, 0]),
        (["+", "-", "?"], [], [0, 1, -1]),
    ],
)
def test_what_is_a_real_label(labelled, labels, classes, y):
    assert labelled(labels, classes=classes).y.tolist() == y


@pytest.mark.parametrize("labels", [[-1, 1, np.nan], ["-1", "+1", "NA"]])
def test_minus_one_and_one_are_two_classes(labelled, labels):
    data = labelled(labels)
    assert data.y.tolist() == [0, 1, -1] and "just -1 and 1" in " ".join(data.notes)


def test_an_alphabetical_order_is_marked(labelled):
    data = labelled(["legit", "Fraud", "fraud"])
    assert data.classes_sorted is True and data.y.tolist() == [1, 0, 0]
    assert "classes_sorted" not in labelled(["legit", "fraud"], classes=["legit", "fraud"])
    assert "classes_sorted" not in labelled(["yes", "no"])
    with pytest.raises(InputError, match="'spam', which is not one of --classes"):
        labelled(["legit", "spam"], classes=["legit", "fraud"])


def test_classes_reorder_those_that_a_file_names(of_npz):
    arrays = {"y": [0, 1, -1], "class_names": ["fraud", "legit"], "edges": [[0, 1]]}
    assert of_npz(arrays).y.tolist() == [0, 1, -1] and "classes_sorted" not in of_npz(arrays)
    data = of_npz(arrays, classes=["legit", "fraud"])
    assert data.y.tolist() == [1, 0, -1] and data.class_names == ["legit", "fraud"]


def parts(ids, seed=0):
    data = feint.load_graph((pd.DataFrame({"id": ids}), NO_EDGES), seed=seed)
    assert (data.train_mask.int() + data.val_mask + data.test_mask == 1).all()
    return dict(zip(data.ids, (data.val_mask + 2 * data.test_mask).tolist(), strict=True))


def test_the_default_split_follows_from_each_id_and_the_seed():
    old, new = parts(range(0, 4000, 2)), parts(range(4000))
    assert old.items() <= new.items()
    assert np.bincount(list(new.values())) / 4000 == pytest.approx([0.5, 0.25, 0.25], abs=0.02)
    assert 0.3 < np.mean([new[name] == part for name, part in parts(range(4000), 1).items()]) < 0.45
    # Saved reports count on this never changing.
    assert list(parts(range(12)).values()) == [2, 2, 2, 0, 1, 0, 0, 2, 2, 2, 0, 1]
    unnamed = feint.load_graph(sparse.csr_array((4000, 4000)))
    assert unnamed.test_mask.tolist() == [part == 2 for part in new.values()]


FOUR = {"x": np.ones((4, 1)), "edge_index": [[0], [1]]}


@pytest.mark.parametrize(
    "mask",
    [
        *(np.array([0, 1, 0, 1], kind) for kind in (bool, np.uint8, np.uint64, np.float16)),
        [[0, 1, 0, 1]] * 5,
        [[0, 1], [1, 1], [0, 1], [1, 0]],
        [3, 1],
    ],
)
def test_masks_of_any_type_and_indices(of_npz, mask):
    assert of_npz(FOUR | {"test_mask": mask}).test_mask.tolist() == [False, True, False, True]


@pytest.mark.parametrize("mask", [[0, 1, 1], [0, 1, 2, 1], [1, 4], [True, False], [0.5, 1, 0, 0]])
def test_anything_else_under_a_masks_name_is_refused(of_npz, mask):
    with pytest.raises(InputError, match=r"a\.npz: test_mask is neither"):
        of_npz(FOUR | {"test_mask": mask})


TYPED = {
    "num_nodes/user": 3,
    "x/user": [[1, np.nan], [2, 3], [4, 5]],
    "feature_names/user": ["calls", "spend"],
    "y/user": np.array([0, 1, 0], np.int8),
    "edge_index/user__calls__user": np.array([[0], [1]], np.int32),
}


def test_a_typed_file_with_one_type(of_npz):
    data = of_npz(TYPED)
    assert_array_equal(data.x, TYPED["x/user"])
    assert data.edge_index.tolist() == [[1, 0], [0, 1]] and data.y.tolist() == [0, 1, 0]
    assert "Columns with gaps: 'spend'." in " ".join(data.notes)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        (TYPED | {"num_nodes/shop": 2}, r"2 types of node \(shop, user\)"),
        (TYPED | {"edge_index/user__pays__user": [[0], [2]]}, "2 relations"),
        (TYPED | {"num_nodes/user": 4}, "x has 3 rows, and the graph has 4 nodes"),
        (FOUR | {"edge_weight": [np.nan]}, "edge_weight has no value at index 0"),
        (FOUR | {"y": [0, 1]}, "one label for each of 4 nodes"),
        ({"feats": np.ones((2, 2)), "edges": [[0, 1]]}, "no 'x', but has 'feats'"),
        ({"edges": [[0, 10**12]]}, "1 to 100,000,000 nodes"),
    ],
)
def test_faults_in_arrays_are_named(of_npz, arrays, cause):
    with pytest.raises(InputError, match=rf"a\.npz: .*{cause}"):
        of_npz(arrays)


def test_a_graph_without_features_has_a_column_of_ones(of_npz):
    for data in (
        of_npz({"edges": [[0, 2]]}),
        feint.load_graph(sparse.csr_array((3, 3))),
        feint.load_graph(nx.path_graph(3)),
    ):
        assert data.x.tolist() == [[1], [1], [1]] and "no features" in data.notes[0]


def test_gaps_in_given_features():
    gappy = [[1, None], [2, 3]]
    for x in (gappy, pd.DataFrame(gappy, dtype="Int64"), np.ma.masked_equal([[1, 9], [2, 3]], 9)):
        assert_array_equal(feint.load_graph(sparse.csr_array((2, 2)), x=x).x, [[1, np.nan], [2, 3]])
    with pytest.raises(InputError, match="go with an adjacency matrix"):
        feint.load_graph(nx.path_graph(2), y=[0, 1])


@pytest.mark.parametrize(
    ("file", "shape", "arcs", "gaps"),
    [
        ("typed/sichuan_telecom", (6106, 55), 2 * 416_211, 7062),
        ("typed/cora_grbsplit", (2708, 1433), 10_556, 0),
        ("polblogs/polblogs", (1490, 1), 19_025, 0),
    ],
)
def test_published_files(shared, file, shape, arcs, gaps):
    data = feint.load_graph(shared / f"data/graphs/{file}.npz")
    assert (data.x.shape, data.num_edges, data.x.isnan().sum()) == (shape, arcs, gaps)
