"""Whole programs, against enumeration and closed forms."""

import math
import re
from unittest.mock import patch

import pandas as pd
import pytest
from enumeration import DIALECTS, cases
from hypothesis import given, settings
from hypothesis import strategies as st

from feint import InputError, mln
from feint.mln.grounding import grounder


def atom(text):
    name, *args = re.findall(r"\w+", text)
    return name, tuple(args)


def run(solve, text, facts="", query=None, dialect=None, **options):
    program = mln.parse_program(text, dialect)
    return solve(program, mln.parse_evidence(program, facts), query, **options)


def chances(*arguments, **options):
    return run(mln.marginals, *arguments, **options).to_dict()


def sigmoid(weight):
    return pytest.approx(1 / (1 + math.exp(-weight)))


@pytest.mark.parametrize("dialect", DIALECTS)
@settings(max_examples=40)
@given(data=st.data(), lazy=st.booleans())
def test_random_programs_match_enumeration(dialect, data, lazy):
    case = data.draw(cases(dialect))
    arguments = case.program, case.database, "P,Q,R", dialect
    worlds = list(case.worlds())
    lowest = min(penalty for _, penalty in worlds)
    with patch.multiple(grounder, LAZY_HARD=0 if lazy else 1e9, LAZY_SOFT=0 if lazy else 1e9):
        best = run(mln.most_probable, *arguments, closed=["E"])
    if lowest == math.inf:
        assert best.status == "infeasible" and best.conflict
        with pytest.raises(InputError, match="cannot all hold"):
            chances(*arguments, closed=["E"])
        return
    assert best.status == "optimal" and best.value == best.bound == pytest.approx(lowest)
    world = dict.fromkeys(worlds[0][0], False) | case.evidence
    world |= dict.fromkeys(map(atom, best.true_atoms(with_evidence=True)), True)
    assert case.penalty(world) == pytest.approx(lowest)

    total = sum(math.exp(lowest - penalty) for _, penalty in worlds)
    for text, chance in chances(*arguments, closed=["E"]).items():
        expected = sum(math.exp(lowest - penalty) for each, penalty in worlds if each[atom(text)])
        assert chance == pytest.approx(expected / total, abs=1e-9)


@pytest.mark.parametrize("dialect", DIALECTS)
@given(data=st.data())
def test_a_written_program_reads_back_the_same(dialect, data):
    case = data.draw(cases(dialect))
    written = mln.program_text(mln.parse_program(case.program, dialect))
    values = [
        run(mln.most_probable, text, case.database, "P,Q,R", dialect, closed=["E"]).value
        for text in (case.program, written)
    ]
    assert values[0] == pytest.approx(values[1])


TWO = "t = {A, B}\nP(t)\nQ(t)\nR(t, t)\n"


@pytest.mark.parametrize(
    ("rule", "same"),
    [
        ("2 R(x, y) => (P(x) <=> P(y))", "1 [R(x,y) ^ P(x) => P(y)]\n1 [R(x,y) ^ P(y) => P(x)]"),
        ("2 P(x) ^ Q(x)", "-2 !P(x) v !Q(x)"),
        ("3 P(x) ^ Q(x) ^ (R(x,y) v P(y))", "1.5 [P(x) ^ Q(x)]\n1.5 R(x,y) v P(y)"),
        ("4 EXIST y P(y) ^ Q(y)", "1 P(A) v P(B)\n1 P(A) v Q(B)\n1 Q(A) v P(B)\n1 Q(A) v Q(B)"),
        ("2 FORALL y P(x) v R(x, y)", "1 P(x) v R(x, y)"),
        ("1 *P(x) v Q(x)", "1 P(x) v Q(x)\n1 !P(x) v Q(x)"),
        ("1 R(x, +y) =>\n Q(x)", "1 R(x, A) => Q(x)\n1 R(x, B) => Q(x)"),
        ("1 P(x) => Q(x) => R(x, x)", "1 (P(x) => Q(x)) => R(x, x)"),
    ],
)
def test_alchemy_shares_a_weight_among_clauses(rule, same):
    assert chances(TWO + rule) == pytest.approx(chances(TWO + same))


def test_only_pracmlns_standard_grammar_binds_v_tighter():
    rule = "1 P(x) v Q(x) ^ R(x, x)"
    with pytest.warns(UserWarning, match="v binds tighter"):
        standard = chances(TWO + rule, dialect="pracmln")
    assert standard == pytest.approx(chances(TWO + "1 [(P(x) v Q(x)) ^ R(x, x)]"))
    prac = chances(TWO + rule.replace("x", "?x"), dialect="prac")
    assert prac == pytest.approx(chances(TWO + "1 [P(x) v (Q(x) ^ R(x, x))]"))


def test_functions_and_arithmetic():
    text = "n = {1,...,3}\nn Twin(n)\nP(n)\nQ(n)\n"
    text += "1 P(x) => Q(Twin(x))\n2 P(x) => Q(x + 1)\n4 P(x) ^ x > y => Q(y)"
    found = chances(text, "P(2)\nP(3)\n3 = Twin(2)", "Q")
    assert found == {"Q(1)": sigmoid(8), "Q(2)": sigmoid(4), "Q(3)": sigmoid(3)}


def test_tuffys_conditions_soft_evidence_and_weights_by_grounding():
    text = """*Age(who name, float_ years)  Old(who)
        0.5 Age(p, n), [n * 2 > 100 AND NOT startsWith(p, "B")]
            => Old(p)
        n: !Age(p, n) v Old(p) v [n > 10]"""
    found = chances(text, 'Age(Al, 60)\nAge(Bo, 70)\nAge("Cy", -2)\n0.8 Old(Bo)', "Old", "tuffy")
    assert found == {
        'Old("Al")': sigmoid(0.5),
        'Old("Bo")': pytest.approx(0.8),
        'Old("Cy")': sigmoid(-2),
    }


def test_pracmlns_weights_marks_and_formula_queries():
    text = "t = {A, B}\nP(t)\nK(t?)\n$w = log(3)\n$w*domSize(t) P(A)\nlogx(0) P(B)"
    found = chances(text, "", ["K", "P(A) ^ !P(B)"], "pracmln")
    assert found == pytest.approx({"K(A)": 1 / 3, "K(B)": 1 / 3, "P(A) ^ !P(B)": 0.9})


@pytest.mark.parametrize(
    ("facts", "options", "expected"),
    [
        ("P(A)", {}, 0.5),
        ("P(A)", {"opened": ["P"]}, 2 * math.e / (3 * math.e + 1)),
        ("P(A)\n?P(B)", {}, 2 * math.e / (3 * math.e + 1)),
        ("P(B)\n!Q(B)", {"query_evidence": True}, math.e / (1 + math.e)),
    ],
)
def test_alchemys_world_assumption(facts, options, expected):
    assert chances(TWO + "1 P(x) => Q(x)", facts, "Q", **options)["Q(B)"] == pytest.approx(expected)


def test_an_atom_that_gains_nothing_is_false_and_ten_is_not_hard():
    best = run(mln.most_probable, TWO + "1 P(x) <=> Q(x)\n10 R(A, A)\n11 !R(A, A)\n1 R(A, B)")
    assert (best.true_atoms(), best.value) == (["R(A,B)"], 10)


def test_a_conflict_names_just_its_rules():
    best = run(mln.most_probable, TWO + "P(x) => Q(x).\nR(x, y) v P(y).\n!Q(B).\nP(B).")
    assert best.status == "infeasible"
    assert sorted(line.split(": ")[0] for line in best.conflict) == [
        f"<program>:{n}" for n in (5, 7, 8)
    ]


def test_a_grounding_that_cannot_fit_is_refused_early():
    with pytest.raises(InputError, match=r"<program>:3: .*R\(x, y\).* 8\.0e\+12 groundings"):
        run(mln.most_probable, "t = {1,...,20000}\nR(t, t)\n1 R(x, y) v R(y, z)")


def test_a_time_limit_gives_a_world_and_a_true_bound():
    links = "\n".join(f"E({a}, {b})" for a in range(14) for b in range(a) if (a * a + b) % 3)
    arguments = "E(t, t)\nP(t)\n1 [E(x, y) => (P(x) <=> !P(y))]", links
    hurried, proved = (run(mln.most_probable, *arguments, time_limit=limit) for limit in (0, None))
    assert (hurried.status, proved.status) == ("feasible", "optimal")
    assert hurried.bound < proved.value <= hurried.value == hurried.bound + hurried.gap


@pytest.mark.parametrize("dialect", DIALECTS)
def test_odd_constants_stay_text(dialect):
    odd = [
        "a, b",
        'say "hi"',
        "http://x/*y*/",
        "'); DROP TABLE t0; --",
        "名前",
        "back\\slash",
        "007",
        "7",
    ]
    x, y = ("?x", "?y") if dialect == "prac" else "xy"
    test = "" if dialect == "rockit" else f" v {x} = {y}"
    program = mln.parse_program(f"E(t, t)\nP(t)\n2 !E({x}, {y}) v P({x}){test}\n-1 P({x})", dialect)
    links = pd.DataFrame({"from": odd[:-1], "to": odd[1:]})
    best = mln.most_probable(program, {"E": links}, "P", closed=["E"])
    assert best.to_frame("P").to_dict("list") == {"t": odd, "truth": [True] * 7 + [False]}
    again = mln.most_probable(
        program,
        [{"E": links}, mln.parse_evidence(program, "\n".join(best.true_atoms()))],
        "P",
        closed=["E"],
    )
    assert again.to_frame("P").t.tolist() == ["7"]
