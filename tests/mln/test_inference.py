"""Whole programs, against enumeration and closed forms."""

import math
import re
from unittest.mock import patch

import pandas as pd
import pytest
from enumeration import ATOMS, DIALECTS, cases
from hypothesis import Phase, assume, given, settings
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


@pytest.mark.parametrize(
    "test",
    [
        "s / n > 0.5",
        "s % n > 0",
        "sqrt(s - 1) > 2",
        "ln(s) != 0",
        "pow(s - 1, 0.5) > 2",
        "9 / n > 0 AND s > 1",
    ],
)
def test_undefined_arithmetic_is_never_true(test):
    text = f"*Stat(user, float_, float_)\nRisky(user)\n1 Stat(x, s, n), [{test}] => Risky(x)"
    best = run(mln.most_probable, text, "Stat(A, 0, 0)\nStat(B, 9, 10)", "Risky", "tuffy")
    assert best.true_atoms() == ['Risky("B")']


def test_a_name_is_not_a_number():
    text = "t = {Nan, Inf, Al, 7}\nP(t)\n1 x > 3 => P(x)"
    assert run(mln.most_probable, text).true_atoms() == ["P(7)"]


@pytest.mark.parametrize("weight", ["1e9", "1e15", "1e40"])
def test_huge_weights_beside_small_ones(weight):
    text = f"t = {{A, B, C}}\nP(t)\n{weight} P(B) v !P(A)\n{weight} P(B) v !P(C)\n1 P(C)\n2 !P(A)"
    best = run(mln.most_probable, text)
    assert (best.status, best.value, best.true_atoms()) == ("optimal", 0, ["P(B)", "P(C)"])
    assert chances(text) == pytest.approx(chances(re.sub(rf"{weight} (.*)", r"\1.", text)))
    opposed = f"{text}\n{weight} P(A)\n{weight} !P(A)"
    with pytest.raises(InputError, match="weights above"):
        chances(opposed)
    assert run(mln.most_probable, opposed).true_atoms() == ["P(B)", "P(C)"]


def test_tiny_weights():
    best = run(mln.most_probable, TWO + "3e-13 P(x)\n2e-13 !P(A)\n4e-13 !P(B)")
    assert (best.status, best.true_atoms()) == ("optimal", ["P(A)"])


def test_the_predicate_that_alchemy_makes_of_a_function():
    text = "Busy(n)\nn boss(n)\n1 Busy(b) v !isReturnValueOfboss(b, x)\n"
    text += "2 Busy(x) ^ isReturnValueOfsucc(y, x) => Busy(y)"
    same = "Busy(n)\nn boss(n)\n1 Busy(boss(x))\n2 Busy(x) => Busy(succ(x))"
    expected = pytest.approx(chances(same, "1 = boss(2)", "Busy"))
    assert chances(text, "isReturnValueOfboss(1, 2)", "Busy") == expected
    assert chances(mln.program_text(mln.parse_program(text)), "1 = boss(2)", "Busy") == expected


def test_the_atoms_that_a_block_excludes_are_listed():
    found = chances("size = {S, M, L}\nWears(who, size!)", "Wears(Ann, S)\n!Wears(Ann, L)", "Wears")
    assert found == {"Wears(Ann,M)": 0}


def test_pracmlns_float():
    assert chances("c = {C}\nH(c)\nlog(float(3)/4) H(x)", dialect="pracmln") == pytest.approx(
        {"H(C)": 3 / 7}
    )


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    ("prefix", "factor"), [("w:", 1), ("-w", -1), ("0.5*w:", 0.5), ("-2 * w ", -2)]
)
def test_weights_from_the_evidence(dialect, prefix, factor):
    text = (
        f"{'*' * (dialect in ('tuffy', 'rockit'))}Sim(t, float_)\nP(t)\n{prefix} !Sim(x, w) v P(x)"
    )
    text = re.sub(r"\b([xw])\b", r"?\1", text) if dialect == "prac" else text
    program = mln.parse_program(mln.program_text(mln.parse_program(text, dialect)), dialect)
    frame = pd.DataFrame({"t": ["A", "B"], "w": [1.5, -2e-05]})
    found = mln.marginals(program, {"Sim": frame}, "P").to_frame("P")
    assert found.probability.tolist() == [sigmoid(1.5 * factor), sigmoid(-2e-05 * factor)]


@pytest.mark.parametrize("dialect", ["alchemy", "tuffy", "prac"])
@settings(max_examples=12, phases=[Phase.generate])
@given(data=st.data())
def test_an_explanation_adds_up_to_what_the_change_would_cost(dialect, data):
    case = data.draw(cases(dialect))
    best = run(mln.most_probable, case.program, case.database, "P,Q,R", dialect, closed=["E"])
    assume(best.status == "optimal")
    world = dict.fromkeys(ATOMS, False) | dict.fromkeys(map(atom, best.true_atoms()), True)
    world |= case.evidence
    text = data.draw(st.sampled_from(list(best.to_dict())))
    found = best.explain(text)
    assume(not found.is_evidence)
    changed = {atom(each): not world[atom(each)] for each in (text, found.partner) if each}
    assert found.truth == world[atom(text)]
    assert found.margin == pytest.approx(case.penalty(world | changed) - case.penalty(world))


def test_an_explanation_names_ground_rules_and_weights():
    text = "Link(t, t, float_)\nP(t)\nw: Link(x, y, w) ^ P(x) => P(y)\n-1 P(x)"
    best = run(mln.most_probable, text, "P(A)\nLink(A, B, 2.5)\nLink(B, C, 0.5)", "P")
    assert best.explain("P(B)").to_frame().values.tolist() == [
        ["(Link(A, B, 2.5) ^ P(A)) => P(B)", 2.5, True, 2.5, "<program>:3"],
        ["(Link(B, C, 0.5) ^ P(B)) => P(C)", 0.5, False, -0.5, "<program>:3"],
        ["P(B)", -1, True, -1, "<program>:4"],
    ]
    assert repr(best.explain("P(A)")) == "P(A) is true, by the evidence"
