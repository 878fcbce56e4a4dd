"""What is legal, against enumeration and plain Python."""

from itertools import combinations, product

import pytest
import torch
from helpers import random_graph
from hypothesis import given
from hypothesis import strategies as st

from feint import InputError, Threat
from feint.core.dice import Dice
from feint.core.domains.table import Table
from feint.core.domains.words import Words
from feint.core.edits import Rows
from feint.core.errors import RuleError
from feint.core.graph import Graph
from feint.core.names import Names
from feint.core.rules import Rules
from feint.core.sparse import Sparse

DICE = Dice.seeded(0, torch.device("cpu"))
BAGS = torch.tensor([[1.0, 1, 0, 0, 0, 0], [0, 1, 1, 1, 1, 0], [0, 0, 0, 0, 0, 0]])
SCALES = {
    "binary": (BAGS, lambda k: 1),
    "shares": (BAGS / BAGS.sum(1, keepdim=True).clamp(min=1), lambda k: 1 / k),
    "other": (BAGS * torch.tensor([[1.0], [4], [1]]), lambda k: 3),
}


@pytest.mark.parametrize("scale", SCALES)
@given(gains=st.lists(st.floats(-1, 1, width=32), min_size=6, max_size=6))
def test_the_best_words_match_enumeration(scale, gains):
    x, weight = SCALES[scale]
    words = Words(Sparse.of(x), None, None, {})
    rows = words.best(torch.tensor(gains))
    best = max(weight(k) * sum(chosen) for k in (2, 3, 4) for chosen in combinations(gains, k))
    assert words.contains(rows)
    assert float(rows.dense(6) @ torch.tensor(gains)) == pytest.approx(best, abs=1e-5)


def test_random_words_cover_every_legal_bag_and_no_other():
    words = Words(Sparse.of(BAGS), None, None, {0: 0.0, 5: 1.0})
    rows = words.sample(DICE.each(2000))
    assert words.contains(rows).all()
    legal = {(0, *free, 1) for free in product([0, 1], repeat=4) if 1 <= sum(free) <= 3}
    assert set(map(tuple, rows.dense(6).tolist())) == legal


@pytest.mark.parametrize(
    ("columns", "values"),
    [([0, 0, 1, 2], [1, 1, 0, 0]), ([0, 1, 2, 3], [1, 0, 0, 0]), ([0, 1, 2, 3], [1, 2, 0, 0])],
)
def test_illegal_words(columns, values):
    rows = Rows(torch.tensor(columns), torch.tensor(values).float())
    assert not Words(Sparse.of(BAGS), None, None, {}).contains(rows)


def people():
    random = torch.Generator().manual_seed(0)
    shares = torch.rand(200, 3, generator=random)
    shares /= shares.sum(1, keepdim=True)
    kind = torch.eye(3)[torch.randint(3, (200,), generator=random)]
    age = torch.randint(18, 80, (200, 1), generator=random)
    return torch.cat([shares[:, :1], kind, age, shares[:, 1:], shares[:, :1].sin()], 1)


@pytest.mark.parametrize("fixed", [{}, {4: 0.0, 1: 0.0, 5: 0.25}])
def test_table_rows_keep_what_real_rows_keep(fixed):
    x, dice = people(), DICE.each(300)
    table = Table(x, fixed)
    for rows in (table.sample(dice), table.best(dice.logistic(8)), table.project(dice.logistic(8))):
        assert table.contains(rows).all()
        row = rows.dense(8)
        free = [column for column in range(8) if column not in fixed]
        assert ((row >= x.amin(0)) & (row <= x.amax(0)))[:, free].all()
        assert torch.equal(row[:, 1:5], row[:, 1:5].round())
        assert (row[:, 1:4].sum(1) == 1).all()
        torch.testing.assert_close(row[:, [0, 5, 6]].sum(1), torch.ones(300))
        assert all((row[:, column] == value).all() for column, value in fixed.items())


def test_no_table_row_beats_the_best():
    table, gains = Table(people(), {}), DICE.each(20).logistic(8)
    rivals = table.sample(DICE.each(500)).dense(8) @ gains.T
    assert ((table.best(gains).dense(8) * gains).sum(1) >= rivals.amax(0) - 1e-4).all()


@given(links=st.lists(st.integers(-1, 7), min_size=6, max_size=6))
def test_tidy_keeps_legal_wirings_and_mends_the_rest(links):
    def is_legal(links):
        edges = [{5 + i // 2, end} for i, end in enumerate(links) if end >= 0]
        return all(
            len(edge) == 2 and edges.count(edge) == 1 and not edge & {0, 3} for edge in edges
        ) and all(sum(fake in edge for edge in edges) <= 2 for fake in (5, 6, 7))

    threat = Threat(nodes=3, edges=2, protected=["target", 3])
    rules, target = Rules(threat, Graph.of(random_graph(5, 6))), torch.tensor([0])
    wiring = torch.tensor(links).view(1, 3, 2)
    tidied = rules.tidy(target, wiring).flatten().tolist()
    assert is_legal(tidied)
    assert (tidied == links) == is_legal(links)
    if tidied != links:
        with pytest.raises(RuleError):
            rules.check(rules.edits(target, rules.rows.sample(DICE.each(1).each(3)), wiring))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"nodes": 0}, "nodes must be at least 1"),
        ({"nodes": 1.5}, "whole number"),
        ({"nodes": 10**9}, "at most 100"),
        ({"edges": 0}, "edges must be at least 1"),
        ({"edges": 500}, "300 nodes to link to"),
        ({"features": 10**4}, "columns"),
        ({"min_features": 10**4}, "min_features"),
        ({"features": 3, "min_features": 4}, "min_features must be at most 3"),
        ({"queries": 0}, "queries must be at least 1"),
        ({"access": "all"}, "labels, scores, white-box"),
        ({"rows": "table", "features": 3}, "count words"),
        ({"protected": range(300)}, "every node"),
        ({"protected": "targets"}, "'target'"),
        ({"fixed": {"age": 1}}, "'age'"),
        ({"fixed": {0: 1}, "features": 1}, "no way to choose"),
    ],
)
def test_an_impossible_threat_is_refused(spam, fields, cause):
    with pytest.raises(InputError, match=cause):
        Rules(Threat(**fields), Graph.of(spam))


def test_two_valued_columns_and_tangled_sums_are_kept():
    kinds = torch.eye(3)[torch.arange(30) % 3]
    x = torch.cat([kinds, kinds[:, :1], torch.arange(30.0)[:, None] / 7], 1)
    x = (x - x.mean(0)) / x.std(0)
    table = Table(x, {})
    for rows in (table.best(DICE.each(50).logistic(5)), table.project(DICE.each(50).logistic(5))):
        assert ((rows.values[:, None, :3] == x[:3, :3]).all(2).sum(1) == 1).all()
        assert torch.isin(rows.values[:, 3], x[:, 3]).all()


def test_inferred_rules_can_be_overridden():
    data = random_graph(30, 40, width=4)
    data.x[:, 0], data.x[:, 3] = torch.arange(30), 1 - data.x[:, 2]
    names, graph = Names(None, ["age", "b", "c", "d"]), Graph.of(data)

    def best(gains, **overrides):
        rules = Rules(Threat(**overrides), graph, names)
        return rules.rows.best(torch.tensor(gains)).values.tolist()

    assert best([1.0, 0, 0, 0], ranges={"AGE": (0, 99.5)})[0] == 99
    assert best([1.0, 0, 0, 0], ranges={"age": (0, 99.5)}, whole={"age": False})[0] == 99.5
    assert sum(best([0, 0, 1.0, 1.0])[2:]) == pytest.approx(1, abs=1e-4)
    assert best([0, 0, 1.0, 1.0], sums={("c", "d"): None})[2:] == data.x.amax(0)[2:].tolist()
    assert sum(best([0, 1.0, 1.0, 0], sums={("b", "c"): 0.5})[1:3]) == pytest.approx(0.5, abs=1e-4)
    with pytest.raises(InputError, match="leave no row"):
        best([0.0] * 4, ranges={"b": (3, 2)})


def test_a_word_list_among_other_columns_keeps_its_real_lengths(spam):
    data = spam.clone()
    data.x, data.feature_names = torch.cat([spam.x, torch.arange(300.0)[:, None]], 1), None
    data.column_groups, graph = {"bio": list(range(86))}, Graph.of(data)
    space = Rules(Threat(), graph, Names.of(data, graph)).rows
    assert space.best(torch.tensor([[1.0] * 87, [-1.0] * 87])).values[:, :86].sum(1).tolist() == [
        12,
        6,
    ]
