"""Learnt weights, against likelihoods worked out by enumeration."""

import json
import math
from functools import partial
from itertools import product

import numpy as np
import pytest
from enumeration import ATOMS, Case, false_groundings
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import comb, expit, logsumexp

from feint import InputError, mln
from feint.mln.learning import likelihoods, newton

P, Q = (("atom", name, ("x",)) for name in "PQ")
FORMULAS = [
    ("=>", P, Q),
    ("=>", ("atom", "E", ("x", "y")), ("<=>", P, ("atom", "P", ("y",)))),
    ("EXIST", "y", ("v", ("atom", "R", ("x", "y")), Q)),
    ("^", ("atom", "R", ("x", "x")), ("!", P)),
    ("=>", ("EXIST", "y", ("^", ("atom", "R", ("x", "y")), ("atom", "P", ("y",)))), Q),
    ("EXIST", "x", ("^", Q, ("EXIST", "y", ("^", ("atom", "R", ("y", "x")), ("!", P))))),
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


@settings(max_examples=5)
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


@pytest.mark.parametrize("hidden", [[], [ATOMS[0], ATOMS[2], ATOMS[5]]])
def test_sampled_gradients_reach_the_same_weights(monkeypatch, hidden):
    random = np.random.default_rng(0)
    worlds = [dict(zip(ATOMS, random.random(12) < 0.6, strict=True)) for _ in range(4)]
    options = {"hidden": hidden, "predict": ["P", "Q", "R"], "missing": bool(hidden)}
    exact = learnt(worlds, **options)
    monkeypatch.setattr(likelihoods, "_CELLS_EACH_ITERATION", -1)
    monkeypatch.setattr(newton, "_MOST_DRAWS", 1024)
    assert learnt(worlds, **options) == pytest.approx(exact, abs=0.1)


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


VOTES = mln.parse_program("Votes(member)\n[Votes(x) <=> Votes(y)]\nVotes(x)")
AYES = 4, 18, 20
DAYS = [
    mln.parse_evidence(VOTES, "\n".join(f"{'!' * (i >= ayes)}Votes(M{i})" for i in range(24)))
    for ayes in AYES
]


def votes_loss(weights):
    ayes = np.arange(25)
    scores = weights[0] * (ayes**2 + (24 - ayes) ** 2) + weights[1] * ayes
    return (
        sum(logsumexp(scores, b=comb(24, ayes)) - scores[n] for n in AYES)
        + np.dot(weights, weights) / 8
    )


def test_sampled_learning_across_a_phase_transition():
    found = mln.learn(VOTES, DAYS, predict=["Votes"])
    assert found.training.converged
    assert weights_of(found) == pytest.approx(minimize(votes_loss, [0, 0]).x, abs=0.005)


@pytest.mark.parametrize("limit", [{"iterations": 1}, {"iterations": 4}, {"time_limit": 0}])
def test_learning_that_is_cut_short_says_so_and_is_no_worse_than_its_start(limit):
    with pytest.warns(mln.NotConvergedWarning):
        found = mln.learn(VOTES, DAYS, predict=["Votes"], **limit)
    assert not found.training.converged
    assert votes_loss(weights_of(found)) <= votes_loss([0, 0])


WORDS = mln.parse_program("Has(page, word)\nSpam(page)\n[Has(p, +w) ^ Spam(p)]")


def site(seed, signal, pages=40):
    """Labels follow the first word with this probability, and all other words are noise."""
    random = np.random.default_rng(seed)
    has = random.random((pages, 12)) < 0.5
    spam = has[:, 0] == (random.random(pages) < signal)
    lines = [f"Has(P{page}, W{word})" for page, word in np.argwhere(has)]
    lines += [f"{'!' * (not label)}Spam(P{page})" for page, label in enumerate(spam)]
    return mln.parse_evidence(WORDS, "\n".join(lines))


@pytest.mark.parametrize(("method", "sites"), [("pseudo", 1), ("conditional", 3)])
def test_cross_validation_shrinks_noise_and_trusts_signal(method, sites):
    def chosen(signal):
        training = [site(seed, signal) for seed in range(sites)]
        found = mln.learn(
            WORDS, training, predict=["Spam"], method=method, prior_deviation=[0.1, 10]
        )
        return found.training.prior_deviation

    assert (chosen(0.5), chosen(1)) == (0.1, 10)


def test_robust_cross_validation_counts_errors_under_attack():
    def losses(adversary):
        sites = [site(seed, 1, pages=12) for seed in range(2)]
        options = {"method": "margin", "adversary": adversary, "prior_deviation": [0.5, 1]}
        return mln.learn(WORDS, sites, predict=["Spam"], **options).training.held_out_losses

    clean, attacked = losses(None), losses(mln.Adversary(flips={"Has": 1}))
    assert all(clean[each] < attacked[each] <= 24 for each in (0.5, 1))


def test_scores_on_held_out_databases(command, tmp_path):
    (tmp_path / "p.mln").write_text("Has(t)\nSpam(t)\n2 Has(x) => Spam(x)\n-1 Spam(x)")
    (tmp_path / "a.db").write_text("Has(A)\nSpam(A)\nHas(B)")
    (tmp_path / "b.db").write_text("!Spam(A)\n!Spam(B)\nSpam(C)")
    files = "-i", tmp_path / "p.mln", "-e", f"{tmp_path / 'a.db'},{tmp_path / 'b.db'}"
    code, out, _ = command("mln", "score", *files, "-ne", "Spam", "-multipleDatabases", "--json")
    found = json.loads(out)
    assert (code, found["atoms"], found["true_atoms"]) == (0, 5, 2)
    assert found["log_likelihood"] == pytest.approx(np.log(expit([1, -1, 1, 1, -1])).mean())
    (tmp_path / "c.db").write_text("Has(A)")
    assert "no labels" in command("mln", "score", *files[:3], tmp_path / "c.db", "-ne", "Spam")[2]
    assert found["auc"] == pytest.approx((0.5 + 2 + 0 + 1) / 6)


def test_a_released_program_keeps_its_marginals(shared):
    folder = shared / "released/v1"
    found = mln.marginals(
        mln.read_program(folder / "learnt.mln"), folder / "evidence.db", "Smokes,Cancer"
    )
    expected = dict(map(str.split, (folder / "marginals.txt").read_text().splitlines()))
    assert found.to_dict() == pytest.approx({a: float(p) for a, p in expected.items()}, abs=1e-6)
