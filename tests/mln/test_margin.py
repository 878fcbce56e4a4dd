"""Max-margin learning against a quadratic program that lists every constraint."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.optimize import minimize

from feint import InputError, mln

WORDS, KINDS = ["A", "B", "C"], ["X", "Y", "Z"]
HEAD = "word = {A, B, C}\nHas(page, word)\nLinks(page, page)\n"
BINARY = f"{HEAD}Spam(page)\n[Has(p, +w) ^ Spam(p)]\n[Links(p, q) ^ Spam(p) ^ Spam(q)]\n[Spam(p)]\n"
CLASSES = (
    f"kind = {{X, Y, Z}}\n{HEAD}Kind(page, kind!)\n"
    "[Has(p, +w) ^ Kind(p, +k)]\n[Links(p, q) ^ Kind(p, k) ^ Kind(q, k)]\n"
)
NEIGHBOURS = BINARY + "[Spam(p) ^ (EXIST q Links(p, q) ^ Has(q, A))]\n"


def features(text, has, links, y):
    if text == CLASSES:
        hot = np.eye(3)[y]
        return np.append(has.T @ hot, (links * (hot @ hot.T)).sum())
    counts = [*(y @ has), y @ links @ y, y.sum(), y @ (links @ has[:, 0] > 0)]
    return np.array(counts if text == NEIGHBOURS else counts[:-1], float)


def flipped(table, budgets):
    def options(row, most):
        places = (c for k in range(most + 1) for c in combinations(range(len(row)), k))
        return [row ^ np.isin(range(len(row)), c) for c in places]

    return [np.array(rows) for rows in product(*map(options, table, budgets))]


def constraints(text, has, links, truth, adversary):
    """Rows of feature differences, each followed by its number of wrong labels."""
    real, fakes, values = len(truth), adversary.fakes, range(3 if text == CLASSES else 2)
    budgets = {
        name: [adversary.flips.get(name, 0)] * real + [adversary.fake_flips.get(name, 0)] * fakes
        for name in ("Has", "Links")
    }
    rows = set()
    for words, edges, y in product(
        flipped(np.pad(has, [(0, fakes), (0, 0)]), budgets["Has"]),
        flipped(np.pad(links, (0, fakes)), budgets["Links"]),
        map(np.array, product(values, repeat=real + fakes)),
    ):
        change = features(text, words, edges, y) - features(
            text, words, edges, np.append(truth, y[real:])
        )
        rows.add((*change, (y[:real] != truth).sum()))
    return np.array(sorted(rows))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("text", "pages", "budgets"),
    [
        (BINARY, 4, {}),
        (BINARY, 4, {"flips": {"Has": 1}}),
        (BINARY, 3, {"flips": {"Has": 2}}),
        (BINARY, 2, {"flips": {"Has": 1, "Links": 1}}),
        (BINARY, 3, {"fakes": 1, "fake_flips": {"Has": 1, "Links": 2}}),
        (CLASSES, 3, {"flips": {"Has": 1}}),
        (CLASSES, 2, {"flips": {"Has": 1}, "fakes": 1, "fake_flips": {"Links": 1}}),
        (NEIGHBOURS, 4, {}),
        (NEIGHBOURS, 3, {"flips": {"Has": 1}}),
    ],
    ids=range(9),
)
def test_it_matches_the_solution_with_every_constraint_listed(text, pages, budgets, seed):
    random, adversary = np.random.default_rng(seed), mln.Adversary(**budgets)
    program, databases, listed = mln.parse_program(text), [], []
    for _ in range(2):
        truth = random.permutation(np.arange(pages) % (3 if text == CLASSES else 2))
        has = ((truth[:, None] == [1, 1, 0]) ^ (random.random((pages, 3)) < 0.1)).astype(int)
        links = (random.random((pages, pages)) < 0.4).astype(int)
        facts = [f"{'!' * (1 - on)}Has(P{p},{WORDS[w]})" for (p, w), on in np.ndenumerate(has)]
        facts += [f"Links(P{p},P{q})" for p, q in np.argwhere(links)]
        for page, label in enumerate(truth):
            facts += (
                [f"Kind(P{page},{KINDS[label]})"] if text == CLASSES else [f"Spam(P{page})"] * label
            )
        databases.append(mln.parse_evidence(program, "\n".join(facts)))
        listed.append(constraints(text, has, links, truth, adversary))

    learnt = mln.learn(
        program,
        databases,
        predict=["Kind" if text == CLASSES else "Spam"],
        adversary=adversary,
        prior_deviation=1.5,
        unit_clauses=False,
        gap=1e-6,
    )
    weights = np.array([each.weight for rule in learnt.rules for each in rule.instances])
    size = len(weights)
    table = np.vstack(
        [np.c_[-rows[:, :-1], np.eye(2)[[i] * len(rows)]] for i, rows in enumerate(listed)]
    )
    losses = np.concatenate([rows[:, -1] for rows in listed])
    expected = minimize(
        lambda v: v[:size] @ v[:size] / (2 * 1.5**2) + v[size:].sum(),
        np.append(np.zeros(size), [pages, pages]),
        constraints={"type": "ineq", "fun": lambda v: table @ v - losses, "jac": lambda v: table},
        method="SLSQP",
        options={"ftol": 1e-11, "maxiter": 500},
    )
    assert weights == pytest.approx(expected.x[:size], abs=0.01)


def test_the_command_writes_an_ordinary_program(command, tmp_path):
    (tmp_path / "a.mln").write_text(BINARY)
    pages = [f"Has(S{i},A)\nHas(S{i},B)\nSpam(S{i})\nHas(H{i},C)" for i in range(20)]
    (tmp_path / "a.db").write_text("\n".join(pages))
    (tmp_path / "new.db").write_text(
        "Has(Bad,A)\nHas(Good,C)\nHas(Good,A)\nHas(Bad,B)\nHas(Bad,C)\n!Links(Bad,Bad)"
    )
    a, learnt, out = tmp_path / "a", tmp_path / "learnt.mln", tmp_path / "out"
    inputs = ["mln", "learn", "-i", f"{a}.mln", "-t", f"{a}.db", "-o", learnt, "-ne", "Spam"]
    assert command(*inputs, "-flips", "Has:1", "-priorStdDev", 2)[0] == 0
    assert (
        command(
            "mln", "infer", "-m", "-i", learnt, "-e", tmp_path / "new.db", "-q", "Spam", "-r", out
        )[0]
        == 0
    )
    assert out.read_text().split() == ["Spam(Bad)"]
    for flags, cause in [
        (["-flips", "Has"], "-flips cannot be"),
        (["-flips", "Spam:1"], "not Spam"),
        (["-flips", "Word:1"], "undeclared predicate Word"),
        (["-flips", "Has:1", "-g"], "needs max-margin"),
        (["-fakes", "2"], "need each other"),
    ]:
        code, _, errors = command(*inputs, *flags)
        assert code == 2 and cause in errors


def test_stopping_short_is_said():
    program = mln.parse_program(BINARY)
    evidence = mln.parse_evidence(program, "Has(P,A)\nSpam(P)\nHas(Q,B)")
    with pytest.warns(UserWarning, match="above its least"):
        mln.learn(program, evidence, predict=["Spam"], method="margin", iterations=1)
    with pytest.raises(InputError, match="predicates to predict"):
        mln.learn(program, evidence, method="margin")
