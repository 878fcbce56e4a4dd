import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.mln").write_text("P(t)\nQ(t)\n2 !P(x) v Q(x)\n-1 Q(x)\n")
    Path("e.db").write_text("P(A)\nP(7)\n!P(B)\nQ(C)\n")


INFER = "mln infer -i p.mln -e e.db -r out -q Q -cw P"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-m", "Q(A)\nQ(7)\n"),
        ("-a", "Q(A) 1\nQ(7) 1\nQ(B) 0\n"),
        ("", "Q(A) 0.731059\nQ(7) 0.731059\nQ(B) 0.268941\n"),
        ("--dialect tuffy", 'Q("A")\nQ(7)\nQ("C")\n'),
        ("--dialect tuffy -marginal -minProb 0.5", '0.7311\tQ("A")\n0.7311\tQ(7)\n'),
        ("--dialect=rockit", 'Q("A")\nQ("7")\nQ("C")\n'),
        ("--dialect pracmln -m", "Q(A) 1\nQ(7) 1\nQ(B) 0\n"),
    ],
)
def test_each_dialects_output(command, flags, expected):
    code, out, error = command(*f"{INFER} {flags}".split())
    assert (code, error, Path("out").read_text()) == (0, "", expected)
    assert out.startswith(("optimal: penalty", "exact: 3 atoms"))


def test_dual_writes_both(command):
    command(*f"{INFER} --dialect tuffy -dual".split())
    assert sorted(path.name for path in Path().glob("out*")) == ["out.map", "out.marginal"]


def test_flags_that_cannot_apply_are_named(command):
    flags = "-lazy -tries 3 -maxSteps 9 -withEM -mcsatParam 5 -lateSa -lazyNoApprox true -verbose 2"
    code, _, error = command(*f"{INFER} -m {flags}".split())
    assert code == 0
    assert all(f"{flag} is ignored" in error for flag in flags.split() if flag[0] == "-")


def test_an_explanation_is_printed(command):
    lines = command(*INFER.split(), "--explain", "Q(A)")[1].splitlines()
    assert lines[1] == "Q(A) is true. Changing it would cost 1"
    assert lines[2].split() == ["+2", "!P(A)", "v", "Q(A)", "(weight", "2,", "true,", "p.mln:3)"]


def test_learning_that_does_not_converge_exits_with_3(command):
    code, out, _ = command(
        *[
            "mln",
            "learn",
            "-i",
            "p.mln",
            "-t",
            "e.db",
            "-o",
            "out",
            "-d",
            "-ne",
            "Q",
            "-dNumIter",
            "1",
        ]
    )
    assert code == 3 and "did not converge" in out and Path("out").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{INFER} -random", "-random is not a flag"),
        (f"{INFER} -hybrid", "hybrid models"),
        (f"{INFER} -m -ms", "give one of"),
        (f"{INFER} -seed x", "-seed cannot be 'x'"),
        ("mln infer -i p.mln -e e.db -q Q", "-r is required"),
        ("mln infer -i p.mln -e e.db -q Q -r ./e.db", "one of the inputs"),
        ("mln infer -i p.mln -e no.db -q Q -r out", "no.db: No such file"),
        ("mln learnstruct -i p.mln", "structure learning"),
        ("mln learn -i p.mln -t e.db -o out -d", "-ne"),
    ],
)
def test_refusals_write_nothing(command, line, cause):
    code, _, error = command(*line.split())
    assert code == 2 and cause in error
    assert not Path("out").exists() and Path("e.db").read_text().startswith("P(A)")


def test_conflicting_rules_write_nothing(command):
    Path("p.mln").write_text("P(t)\nQ(t)\nP(x) => Q(x).\n!Q(A).\n")
    code, _, error = command(*f"{INFER} -m".split())
    assert code == 2 and "p.mln:3" in error and "p.mln:4" in error and not Path("out").exists()


@pytest.mark.parametrize(
    "line",
    [
        "mln learn -i p.mln -t e.db -o learnt.mln -g",
        "mln learn -i p.mln -t e.db,e.db -o learnt.mln -d -ne Q -multipleDatabases -withEM",
        "mln infer -i p.mln -e e.db -r learnt.mln -q Q -learnwt --dialect tuffy",
        "mln infer -input p.mln -data e.db -output learnt.mln -learn --dialect rockit",
    ],
)
def test_what_is_learnt_is_read_back(command, line):
    assert command(*line.split())[::2] == (0, "")
    dialect = line.partition("--dialect")[1:]
    assert command(*f"{INFER.replace('p.mln', 'learnt.mln')} {''.join(dialect)}".split())[0] == 0


def test_it_imports_neither_torch_nor_pandas():
    line = [sys.executable, "-X", "importtime", "-m", "feint", *INFER.split(), "-m"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "duckdb" in done.stderr and "torch" not in done.stderr and "pandas" not in done.stderr
    assert "numba" not in done.stderr
