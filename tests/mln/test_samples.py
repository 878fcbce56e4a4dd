"""The other engines' own samples: known answers, or at least a run, or the right refusal."""

import pytest

from feint import InputError, mln
from feint.mln.syntax.queries import read_queries

MODELS, DATA = "alchemy_tutorial/tutorial-mlns", "alchemy_tutorial/tutorial-data"


@pytest.fixture(autouse=True)
def samples(shared, monkeypatch):
    monkeypatch.chdir(shared / "data/mln")


def tuffy(folder, names=("prog.mln", "evidence.db", "query.db")):
    program = mln.read_program(f"{folder}/{names[0]}", "tuffy")
    return program, f"{folder}/{names[1]}", read_queries(program, f"{folder}/{names[2]}")


@pytest.mark.parametrize(
    ("folder", "penalty"), [("tuffy_rc", 5130.14), ("tuffy_lp", -21848.21), ("tuffy_smoke", 0)]
)
def test_tuffys_optima(folder, penalty):
    best = mln.most_probable(*tuffy(folder))
    assert (best.status, best.value) == ("optimal", pytest.approx(penalty, abs=0.005))


def test_tuffys_smokers():
    names = "Anna", "Bob", "Edward", "Frank", "Gary", "Helen"
    atoms = [f'Cancer("{name}")' for name in names]
    assert sorted(mln.most_probable(*tuffy("tuffy_smoke")).true_atoms()) == atoms[:4]
    expected = dict(zip(atoms, [0.6225, 0.5668, 0.6225, 0.5785, 0.5532, 0.5532], strict=True))
    assert mln.marginals(*tuffy("tuffy_smoke")).to_dict() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "names",
    [
        ("toyprog.mln", "toyevidence.db.gz", "toyquery.db"),
        ("toyprog_no_close_world.mln", "toyevidence.db", "toyquery2.db"),
        ("univ_prog.mln", "univ_evidence.db", "univ_query.db"),
        ("plearningprog.mln", "plearningevidence.db", "plearningquery.db"),
        ("nlearningProg.mln", "nlearningEvidence.db", "nlearningQuery.db"),
    ],
)
def test_tuffys_unit_inputs(names):
    assert mln.most_probable(*tuffy("tuffy_unit", names)).status == "optimal"


def test_rockits_ontology_matching():
    best = mln.most_probable(
        mln.read_program("rockit_codi/prog.mln", "rockit"), "rockit_codi/evidence.db"
    )
    with open("rockit_codi/output.db") as expected:  # noqa: PTH123
        assert (best.status, set(best.true_atoms())) == (
            "optimal",
            set(expected.read().splitlines()),
        )


@pytest.mark.parametrize(
    ("dialect", "program", "evidence", "query", "expected"),
    [
        (None, f"{MODELS}/basics/uniform.mln", f"{DATA}/dice/empty.db", "Heads(3)", [0.5]),
        (None, f"{MODELS}/basics/binomial.mln", f"{DATA}/dice/empty.db", "Heads(3)", [0.7311]),
        (
            None,
            f"{MODELS}/basics/multinomial.mln",
            f"{DATA}/dice/empty.db",
            "Outcome(1,f)",
            [1 / 6] * 6,
        ),
        (
            None,
            f"{MODELS}/bayes-net/alarm.mln",
            f"{MODELS}/bayes-net/alarm-test.db",
            "CVP(CVPLOW),CATECHOL(CATECHOLHIGH)",
            [0.95, 0.8664],
        ),
        (
            "rockit",
            "rockit_small/exact/minimal/rockit_model.mln",
            "rockit_small/exact/minimal/rockit_evidence.db",
            None,
            [0.9408, 0.6351, 0.8815, 0.2703],
        ),
        (
            "pracmln",
            "pracmln/smokers/mlns/wts.pybpll.smoking-train-smoking.mln",
            "pracmln/smokers/dbs/smoking-test-smaller.db",
            "Smokes, Smokes(Ann) ^ Smokes(Bob), Smokes(Ann) v Smokes(Bob)",
            [0.43683, 0.244758, 0.152667, 0.528921],
        ),
    ],
)
def test_known_marginals(dialect, program, evidence, query, expected):
    found = mln.marginals(mln.read_program(program, dialect), evidence, query)
    assert found.exact and list(found.to_dict().values()) == pytest.approx(expected, abs=1e-4)


def test_pracmlns_shipped_weights():
    program = mln.read_program("pracmln/smokers/mlns/smoking.mln", "pracmln")
    learnt = mln.learn(program, "pracmln/smokers/dbs/smoking-train.db")
    assert [rule.instances[0].weight for rule in learnt.rules] == pytest.approx(
        [0.646696, 1.5199], abs=1e-3
    )


@pytest.mark.parametrize(
    ("dialect", "program", "cause"),
    [
        (None, f"{MODELS}/ie/seg.mln", "undeclared predicate Infield"),
        (None, f"{MODELS}/hybrid/robotmap.mln", "hybrid"),
        (None, "tuffy_rc/prog.mln", "--dialect tuffy"),
        (None, "rockit_codi/prog.mln", "--dialect rockit"),
        (None, "pracmln/tweety/mlns/tweety-conj.mln", "--dialect pracmln"),
        ("rockit", "rockit_small/numeric/generic/prog_basic.mln", ":="),
        ("rockit", "rockit_small/numeric/examples/prog_ae.mln", r"\[expr\]"),
        (
            "pracmln",
            "pracmln/vegetarians/mlns/vegetarian-motivation-probconstraints2.mln",
            "probability",
        ),
        ("prac", "pracmln/hmm/mlns/hmm.mln", "not plain arithmetic"),
        ("prac", "pracmln/taxonomies/mlns/wts.learned.taxonomy.mln", "#fuzzy"),
    ],
)
def test_refusals(dialect, program, cause):
    with pytest.raises(InputError, match=cause):
        mln.read_program(program, dialect)
