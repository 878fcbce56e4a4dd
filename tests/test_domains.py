"""A fake can be whatever a real node is, and no column gets a kind of value that it never has."""

from itertools import product

import numpy as np
import pytest
import torch
from helpers import DICE, assert_evasions_replay
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Data
from torch_geometric.nn import SAGEConv

import feint
from feint import InputError, Threat
from feint.core.graph import Graph
from feint.core.rules import Rules

ROWS = 40


def block(kind, random):
    """Some columns of one kind."""
    used = random.random((ROWS, 70)) < 0.08
    counts = used * random.geometric(0.4, used.shape)
    weights = used * random.random(used.shape)
    lengths = np.maximum(used.sum(1, keepdims=True), 1)
    numbers = random.gamma(2, 100, (ROWS, 2))
    return {
        "binary": used,
        "scaled": 0.3 * used,
        "shares": used / lengths,
        "unit length": used / lengths**0.5,
        "counts": counts,
        "tf-idf": weights / np.maximum(weights.sum(1, keepdims=True), 1e-9),
        "one-hot": np.eye(60)[random.integers(60, size=ROWS)],
        "ones": np.ones((ROWS, 1)),
        "ages": numbers.round() + 1,
        "orders": random.poisson(0.7, (ROWS, 1)),
        "signed": random.normal(size=(ROWS, 2)),
        "rates": random.dirichlet([1, 1, 1], ROWS),
        "times": 1.7e9 + 1e5 * random.random((ROWS, 1)),
        "gaps": np.where(random.random((ROWS, 2)) < 0.3, np.nan, numbers),
        "empty": np.full((ROWS, 1), np.nan),
    }[kind]


KINDS = "binary,scaled,shares,unit length,counts,tf-idf,one-hot,ones,ages,orders,signed,rates"
KINDS = [*KINDS.split(","), "times", "gaps", "empty"]


def features(kinds, seed=0):
    random = np.random.default_rng(seed)
    return torch.tensor(np.hstack([block(kind, random) for kind in kinds])).float()


def domain(x, **fields):
    data = Data(x=x, edge_index=torch.tensor([[0, 1], [1, 0]]))
    return Rules(Threat(**fields), Graph.of(data)).rows


def fakes(space, x):
    dice, width = DICE.each(60).each(1), x.shape[1]
    gains, sampled = dice.logistic(width), space.sample(dice)
    some = x[dice.below(len(x))]
    return [
        sampled,
        space.best(gains),
        space.best(-gains.abs()),
        space.project(100 * gains),
        space.mutated(sampled, gains, some, some.flip(0), dice),
        space.rounded(space.from_shares(dice.uniform(width))),
        space.hard_choice(gains)[0],
    ]


@settings(max_examples=120)
@given(kinds=st.lists(st.sampled_from(KINDS), min_size=1, max_size=3), seed=st.integers(0, 999))
def test_inferred_rules_hold_every_real_row_and_no_strange_value(kinds, seed):
    x = features(kinds, seed)
    space, real = domain(x), x[(x != 0).any(1)]
    copies = space.project(real)
    assert space.contains(copies).all()
    torch.testing.assert_close(copies.dense(x.shape[1]), real, rtol=1e-6, atol=0, equal_nan=True)

    def every(holds):
        return (holds | x.isnan()).all(0)

    for rows in fakes(space, x):
        assert space.contains(rows).all()
        made = rows.dense(x.shape[1]).flatten(0, 1)
        assert not (made.isnan() & ~x.isnan().any(0)).any()
        assert made[:, x.isnan().all(0)].isnan().all()
        made = made.nan_to_num(1.0)
        assert (made[:, every(x >= 0)] >= 0).all()
        assert (made[:, (x == 0).all(0)] == 0).all()
        assert (made[:, every(x != 0) & every(x > 0)] > 0).all()
        if kinds != ["shares"]:  # There, a word that was always alone weighs less in company.
            whole = made[:, every(x == x.round())]
            assert (whole == whole.round()).all()
            assert (made[:, every((x == 0) | (x == 1))] <= 1).all()


@pytest.mark.parametrize(
    ("kinds", "kind"),
    [
        (["binary"], "words"),
        (["scaled"], "words"),
        (["shares"], "words"),
        (["binary", "ones"], "words"),
        (["counts"], "weighted"),
        (["tf-idf"], "weighted"),
        (["unit length"], "weighted"),
        (["orders", "one-hot"], "table"),
        (["one-hot", "one-hot"], "table"),
        (["ages", "binary"], "table"),
        (["binary", "gaps"], "table"),
    ],
)
def test_which_kind_is_inferred(kinds, kind):
    assert domain(features(kinds)).kind == kind


def test_dummies_keep_one_value_for_each_category():
    x = features(["one-hot", "one-hot"])
    for rows in fakes(domain(x), x):
        assert (rows.dense(120).view(-1, 2, 60).sum(2) == 1).all()


@pytest.mark.parametrize("kind", ["counts", "tf-idf"])
def test_weighted_words_keep_the_real_weights_counts_and_totals(kind):
    x = features([kind])
    real, space = x[x.any(1)], domain(x, features=6)
    assert space.kind == "weighted"
    for rows in fakes(space, x):
        made = rows.dense(70).flatten(0, 1)
        assert (made <= x.amax(0)).all() and (made.count_nonzero(1) <= 6).all()
        assert ((made == 0) | (made >= x.masked_fill(x == 0, torch.inf).amin(0))).all()
        assert real.sum(1).min() - 1e-3 <= made.sum(1).min()
        assert made.sum(1).max() <= real.sum(1).max() + 1e-3


COUNTS = torch.tensor([[1.0, 0, 0, 0], [0, 4, 1, 0], [3, 0, 0, 2], [0, 2, 0, 1], [0, 0, 2, 0]])


@settings(max_examples=80)
@given(gains=st.lists(st.floats(-1, 1, width=32), min_size=4, max_size=4))
def test_the_best_weighted_words_and_their_bound_against_enumeration(gains):
    legal = torch.tensor(
        [
            row
            for row in product([0, 1, 2, 3], [0, 2, 3, 4], [0, 1, 2], [0, 1, 2])
            if 1 <= sum(map(bool, row)) <= 2 and sum(row) <= 5
        ]
    ).double()
    space, gains = domain(COUNTS, rows="weighted"), torch.tensor(gains).double()
    most, found = (legal @ gains).max(), space.best(gains).dense(4).double()
    assert (found == legal).all(1).any()
    assert found @ gains >= most - gains.abs().max()
    assert space.upper_bound(gains)[0].dense(4) @ gains >= most - 1e-9


def test_a_fake_leaves_empty_what_real_rows_do_unless_that_is_fixed():
    x = features(["gaps", "ages"])

    def gaps(**fields):
        made = torch.cat([rows.values.flatten(0, 1) for rows in fakes(domain(x, **fields), x)])
        return made.isnan().any(0).tolist(), made.isnan().all(0).tolist()

    assert gaps() == ([True, True, False, False], [False] * 4)
    assert gaps(fixed={0: 5, 1: None}) == ([False, True, False, False],) * 2
    with pytest.raises(InputError, match="words cannot be missing"):
        domain(x, rows="words")


@pytest.mark.parametrize("access", ["labels", "scores", "white-box"])
def test_a_gap_that_gets_a_node_through_is_found_and_stored(access, tmp_path):
    x = features(["ages", "gaps"])
    data = Data(x=x, edge_index=torch.tensor([[0, 1], [1, 0]]))

    def model(x, edge_index):
        sent = x[edge_index[0], 2:].isnan().all(1).float()
        vouched = torch.zeros(len(x)).index_add(0, edge_index[1], sent)
        return torch.stack([vouched, 0.5 + 0 * vouched], 1)

    threat = Threat(access=access, setup_queries=2400)
    feint.audit(model, data, targets=[5, 6], threat=threat).save(tmp_path)
    report = feint.Report.load(tmp_path, data)
    assert report.counts["evaded"] == 2 and "column 2 empty" in report.explain(5)
    assert "NaN" not in (tmp_path / "report.json").read_text()
    assert_evasions_replay(report, model, data)
    assert feint.replay(report, model, data).counts["evaded"] == 2


@pytest.mark.parametrize("kinds", [["counts"], ["tf-idf"], ["orders", "one-hot"]])
def test_no_copy_of_a_real_row_flips_a_proved_target(kinds):
    x, nodes = features(kinds), torch.arange(ROWS)
    edges = torch.cat([torch.stack([nodes, nodes.roll(step)]) for step in (1, -1)], 1)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = SAGEConv(x.shape[1], 2)
    model.lin_r.weight.data *= 4
    model.lin_l.bias.data.zero_()
    threat = Threat(edges=1, access="white-box", queries=20, setup_queries=0)
    frame = feint.audit(model, Data(x=x, edge_index=edges), threat=threat).to_frame()
    assert set(frame.verdict) >= {"proved", "evaded"}
    for target, row in product(frame.query("verdict == 'proved'").itertuples(), x[x.any(1)]):
        link = torch.tensor([[ROWS], [target.target]])
        scores = model(torch.cat([x, row[None]]), torch.cat([edges, link], 1))
        assert scores[target.target].argmax() == target.label
