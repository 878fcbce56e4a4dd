"""Learnt weights, against likelihoods worked out by enumeration."""

import math
from functools import partial
from itertools import product

import numpy as np
import pytest
from enumeration import ATOMS, Case, false_groundings
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import logsumexp

from feint import InputError, mln
from feint.mln.learning import likelihoods

P, Q = (("atom", name, ("x",)) for name in "PQ")
FORMULAS = [
    ("=>", P, Q),
    ("=>", ("atom", "E", ("x", "y")), ("<=>", P, ("atom", "P", ("y",)))),
    ("EXIST", "y", ("v", ("atom", "R", ("x", "y")), Q)),
    ("^", ("atom", "R", ("x", "x")), ("!", P)),
]
truths = st.lists(st.booleans(), min_size=12, max_size=12).map(
    lambda v: dict(zip(ATOMS, v, strict=True))
)


def weights_of(program):
    return [each.weight for rule in program.rules for each in rule.instances]


def learnt(worlds, hidden=(), **options):
    rules = [(0, formula) for formula in FORMULAS]
    program = mln.parse_program(Case("pracmln", rules, {}, False, []).program, "pracmln")
    stated = (
        {atom: truth for atom, truth in world.items() if atom not in hidden} for world in worlds
    )
    training = [
        mln.parse_evidence(program, Case("pracmln", [], each, False, []).database)
        for each in stated
    ]
    return weights_of(mln.learn(program, training, prior_deviation=2, **options))


def best_weights(contests):
    """Each contest is a world, the atoms that may vary, and those of them that are hidden."""

    def features(world, varied):
        ways = product([False, True], repeat=len(varied))
        worlds = (world | dict(zip(varied, way, strict=True)) for way in ways)
        return -np.array([[false_groundings(f, each) for f in FORMULAS] for each in worlds])

    pairs = [
        (features(world, varied), features(world, hidden)) for world, varied, hidden in contests
    ]
    loss = lambda w: w @ w / 8 + sum(logsumexp(a @ w) - logsumexp(b @ w) for a, b in pairs)  # noqa: E731
    return minimize(loss, np.zeros(len(FORMULAS))).x


@settings(max_examples=8)
@given(worlds=st.lists(truths, min_size=1, max_size=3))
def test_each_method_finds_its_optimum(worlds):
    close = partial(pytest.approx, abs=1e-3)
    assert learnt(worlds) == close(
        best_weights([(w, [atom], []) for w in worlds for atom in ATOMS])
    )
    labels, hidden = ATOMS[:8], [ATOMS[0], ATOMS[5]]
    assert learnt(worlds, predict=["P", "Q", "R"]) == close(
        best_weights([(w, labels, []) for w in worlds])
    )
    found = learnt(worlds, hidden, predict=["P", "Q", "R"], missing=True)
    assert found == close(best_weights([(w, labels, hidden) for w in worlds]))


def test_sampled_gradients_reach_the_same_weights(monkeypatch):
    random = np.random.default_rng(0)
    worlds = [dict(zip(ATOMS, random.random(12) < 0.6, strict=True)) for _ in range(4)]
    exact = learnt(worlds, predict=["P", "Q", "R"])
    monkeypatch.setattr(likelihoods, "_CELLS_EACH_ITERATION", -1)
    assert learnt(worlds, predict=["P", "Q", "R"], iterations=40) == pytest.approx(exact, abs=0.1)


@pytest.mark.parametrize("method", ["pseudo", "conditional"])
def test_a_die_learns_its_frequencies_and_reads_back(method):
    program = mln.parse_program("Roll(throw, face!)\nRoll(t, +f)\n0.5. Roll(t, Two)")
    rolls = ["One"] * 5 + ["Two"] * 3 + ['"3, odd"'] * 2
    training = mln.parse_evidence(
        program, "\n".join(f"Roll({i}, {f})" for i, f in enumerate(rolls))
    )
    text = mln.program_text(mln.learn(program, training, method=method, prior_deviation=math.inf))
    assert "0.5.  Roll(t, Two)" in text
    again = mln.parse_program(text + "throw = {1}")
    expected = {"Roll(1,One)": 0.5, "Roll(1,Two)": 0.3, 'Roll(1,"3, odd")': 0.2}
    assert mln.marginals(again).to_dict() == pytest.approx(expected, abs=1e-4)


def test_training_data_must_keep_the_hard_rules():
    program = mln.parse_program("P(t)\nQ(t)\nP(x) => Q(x).")
    with pytest.raises(InputError, match=r"(?s)training data.*<program>:3"):
        mln.learn(program, mln.parse_evidence(program, "P(A)"))
