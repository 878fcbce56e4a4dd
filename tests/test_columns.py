"""What each kind of column becomes, from text, frames and Parquet."""

import csv
import re
from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import feint
from feint import InputError

NAN = float("nan")
NO_EDGES = pd.DataFrame({"source": [], "target": []})
JANUARY_15 = 19737  # In 2024.


def of_frame(cells, **layout):
    return feint.load_graph(
        (pd.DataFrame({"id": range(len(cells)), "c": cells}), NO_EDGES), **layout
    )


@pytest.fixture
def of_text(tmp_path):
    def load(cells, separator=",", **layout):
        with (tmp_path / "nodes.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=separator).writerows([("id", "c"), *enumerate(cells)])
        (tmp_path / "edges.csv").write_text("source,target\n")
        return feint.load_graph(tmp_path, **layout)

    return load


@pytest.fixture
def of_parquet(tmp_path):
    def load(column, key="i", edges="source,target\n", **layout):
        table = duckdb.sql(f"select {key} as id, {column} as c from range(3) t(i)")
        table.write_parquet(str(tmp_path / "nodes.parquet"))
        (tmp_path / "edges.csv").write_text(edges)
        return feint.load_graph(tmp_path, **layout)

    return load


@pytest.mark.parametrize("mark", ["", "NA", "n/a", "#N/A", "NaN", "NULL", "None", "?", "-", r"\N"])
@pytest.mark.parametrize(("cell", "value"), [("2.5", 2.5), ("yes", 1), ("2024-01-15", JANUARY_15)])
def test_gaps_become_nan_however_many_there_are(of_text, mark, cell, value):
    data = of_text([mark, cell, mark, mark])
    assert_array_equal(data.x[:, 0], [NAN, value, NAN, NAN])
    assert "3 missing values, as NaN. Columns with gaps: 'c'." in " ".join(data.notes)


@pytest.mark.parametrize(
    ("cells", "value"),
    [
        (pd.array([3, None], "Int64"), 3),
        (pd.array([0.5, None], "Float32"), 0.5),
        (pd.array([True, None], "boolean"), 1),
        (pd.array(["4", None], "string"), 4),
        (pd.Categorical([2, None]), 2),
        ([True, None], 1),
        ([Decimal("1.25"), None], 1.25),
        ([date(2024, 1, 15), None], JANUARY_15),
        (pd.to_datetime(["2024-01-15 12:00", None]), JANUARY_15 + 0.5),
        (pd.to_datetime(["2024-01-15 12:00+06:00", None]), JANUARY_15 + 0.25),
        (pd.to_timedelta(["36h", None]), 1.5),
    ],
)
def test_a_frames_own_types(cells, value):
    assert_array_equal(of_frame(cells).x, [[value], [NAN]])


@pytest.mark.parametrize(
    ("column", "row"),
    [
        ("7", [7]),
        ("true", [1]),
        ("1.250::decimal(9, 3)", [1.25]),
        ("100::decimal(9, 0)", [100]),
        ("date '2024-01-15'", [JANUARY_15]),
        ("timestamptz '2024-01-15 12:00:00+06'", [JANUARY_15 + 0.25]),
        ("time '18:00'", [0.75]),
        ("[1, null, 2]::float[]", [1, NAN, 2]),
        ("[0, 3, 0]", [0, 3, 0]),
    ],
)
def test_parquets_own_types(of_parquet, column, row):
    data = of_parquet(f"case when i > 0 then {column} end")
    assert_array_equal(data.x, [[NAN] * len(row), row, row])
    assert not data.column_groups


def test_long_decimal_ids_keep_every_digit(of_parquet):
    ids = [str(10**25 + i) for i in range(3)]
    edges = f"source,target\n{ids[0]},{ids[2]}\n"
    data = of_parquet("i", f"{ids[0]}::decimal(38, 9) + i", edges)
    assert data.ids == ids and data.edge_index.tolist() == [[2, 0], [0, 2]]
    with pytest.raises(InputError, match="'id' is a float too large"):
        of_parquet("i", "1e17 + 100 * i")


def test_an_empty_category_sets_no_column_and_none_is_a_category(of_text):
    cells = ["NA", "", "none", "DE", "null"]
    for data in (of_text(cells), of_frame([cell or None for cell in cells])):
        assert data.feature_names == ["c=DE", "c=NA", "c=none"]
        assert data.x.tolist() == [[0, 1, 0], [0, 0, 0], [0, 0, 1], [1, 0, 0], [0, 0, 0]]
        assert "is empty in 2 rows" in data.notes[0]
    assert of_text(["none", "unknown"]).feature_names == ["c=none", "c=unknown"]
    assert of_text(["", "NA"]).x.isnan().tolist() == [[True], [True]]


def test_absent_attributes_are_gaps_and_do_not_move_columns():
    graph = nx.Graph()
    graph.add_node("a", spend=torch.tensor(3.0), x=None)
    graph.add_node("b", age=1, spend=2, x=[4, 5], y="spam")
    data = feint.load_graph(graph)
    assert data.feature_names == ["age", "spend", "x0", "x1"] and data.y.tolist() == [-1, 0]
    assert_array_equal(data.x, [[NAN, 3, NAN, NAN], [1, 2, 4, 5]])
    graph.add_edges_from([("a", "b", {"weight": 2}), ("a", "a")])
    with pytest.raises(InputError, match="the edges, row 2: 'weight' has no value"):
        feint.load_graph(graph)
    graph.add_node("c", x=[1])
    with pytest.raises(InputError, match=r"'x' must have one shape.*node 'c'"):
        feint.load_graph(graph)


@pytest.mark.parametrize(
    ("text", "later"),
    [
        ("15 Jan 2024", 0),
        ("15-JAN-2024", 0),
        ("15JAN2024", 0),
        ("January 15th, 2024", 0),
        ("2024/1/15", 0),
        ("15.01.2024", 0),
        ("Jan 2024", -14),
        ("2024-01", -14),
        ("1/15/2024 6:00 PM", 0.75),
        ("1/15/2024 12:00:00 AM", 0),
        ("2024-01-15T12:00:00.000Z", 0.5),
        ("2024-01-15 12:00:00 UTC", 0.5),
        ("Mon, 15 Jan 2024 12:00:00 -0600", 0.75),
        ("Mon Jan 15 06:00:00 +0000 2024", 0.25),
    ],
)
def test_dates_as_people_write_them(text, later):
    data = of_frame([text, "1970-01-02"])
    assert data.x.tolist() == [[JANUARY_15 + later], [1]] and "1970-01-01" in data.notes[0]


@given(
    moments=st.lists(st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)), max_size=5),
    form=st.sampled_from(
        ["%Y-%m-%dT%H:%M", "%d/%m/%Y %H:%M:%S", "%m-%d-%Y %I:%M %p", "%A, %d %B %Y %H:%M"]
    ),
)
def test_dates_are_read_back_once_a_day_shows_the_order(moments, form):
    moments = [*moments, datetime(2024, 1, 31)]
    wanted = [(each - datetime(1970, 1, 1)) / timedelta(days=1) for each in moments]
    assert_allclose(of_frame([each.strftime(form) for each in moments]).x[:, 0], wanted, atol=0.005)


@given(
    values=st.lists(st.integers(-(10**9), 10**9).map(lambda cents: cents / 100), min_size=1),
    marks=st.sampled_from([",.", ".,", " ,", "'.", "\N{NO-BREAK SPACE},"]),
    form=st.sampled_from(["{:.2f}", "{:,.2f}", "${:,.2f}", "{:,.2f}€"]),
)
def test_amounts_are_read_back(values, marks, form):
    cells = [form.format(each).translate(str.maketrans(",.", marks)) for each in values]
    assert_array_equal(of_frame(cells).x[:, 0], np.float32(values))


def test_another_value_settles_a_mark(of_text):
    assert of_text(["1.234", "0.5"], ";").x.tolist() == [[np.float32(1.234)], [0.5]]
    assert of_text(["1.234", "0,5"], ";").x.tolist() == [[1234], [0.5]]
    assert of_text(["1,234", "1,000,000"]).x.tolist() == [[1234], [1e6]]


@pytest.mark.parametrize(
    "cells",
    [
        ["[0.5, 1.0]", "", "[2e0, nan]"],
        ["[0.5 1. ]", "[]", "[2. nan]"],
        ["{0.5,1}", "NULL", "{2,NULL}"],
        [[0.5, 1], None, (2, pd.NA)],
        [torch.tensor([0.5, 1]), NAN, np.array([2, NAN])],
    ],
)
def test_lists_of_floats_are_columns(cells):
    data = of_frame(cells, columns="c")
    assert data.feature_names == ["c[0]", "c[1]"]
    assert_array_equal(data.x, [[0.5, 1], [NAN, NAN], [2, NAN]])


@pytest.mark.parametrize(
    "cells", [[[7, 9], None, [9]], ["[7, 9]", "", "[9]"], [["7", "9"], [], ["9"]]]
)
def test_lists_of_whole_numbers_are_words(cells):
    data = of_frame(cells)
    assert data.feature_names == ["c:7", "c:9"] and data.x.tolist() == [[1, 1], [0, 0], [0, 1]]


@pytest.mark.parametrize(
    ("cells", "separator", "cause"),
    [
        (["1.234", "12"], ";", "decimals or thousands"),
        (["1,250", "2.5"], ";", "decimals or thousands"),
        (["1.250", "2,5"], ",", "decimals or thousands"),
        (["1.5", "2,5"], "\t", "decimals or thousands"),
        (["12%", "5%"], ",", "plain number"),
        (["$5", "€5"], ",", "another currency"),
        (["101 205", "309 101"], ",", "one number or several"),
        (["1", "2", "inf"], ",", "among numbers"),
        (["01/02/2024", "03/04/2024"], ",", "day or month comes first"),
        (["13/02/2024", "02/13/2024"], ",", "day or month comes first"),
        (["5-Jan-24", "6-Jan-24"], ",", "two digits"),
        (["2024-02-30", "2024-01-01"], ",", "cannot be read as a date"),
        (["soon", "2024-01-01", "2024-01-02"], ",", "cannot be read as a date"),
        (["2024-01-15 12:00 CST"], ",", "cannot be read as a date"),
        (["5 janvier 2024"], ",", "cannot be read as a date"),
        (["2024年1月5日"], ",", "cannot be read as a date"),
        (["[0.5, 1]", "[0.5]"], ",", "length 1 among lists of length 2"),
        (["[0.5 1. ... 2.]"], ",", "cut short"),
        (["[[0.5], [1]]"], ",", "nested"),
    ],
)
def test_doubtful_text_is_refused_unless_it_is_a_category(of_text, cells, separator, cause):
    with pytest.raises(InputError, match=rf"nodes.csv, row \d: 'c' .*{re.escape(cause)}"):
        of_text(cells, separator)
    assert len(of_text(cells, separator, categories="c").feature_names) == len(cells)


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ("{'a': i}", "structs"),
        ("map {'a': i}", "maps"),
        ("[{'a': i}]", "structs"),
        ("'ab'::blob", "binary"),
        ("[[i]]", "lists within lists"),
        ("range(i + 1)::float[]", "length 2 among lists of length 1"),
    ],
)
def test_unsupported_columns_are_named_and_can_be_ignored(of_parquet, column, cause):
    with pytest.raises(InputError, match=f"nodes.parquet.* 'c' .*{cause}"):
        of_parquet(column)
    assert of_parquet(column, ignore="c").x.tolist() == [[1], [1], [1]]
