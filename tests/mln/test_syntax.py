"""Bad files get an error with their place and cause, and untidy ones read like clean ones."""

import contextlib
import gzip
import zipfile
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feint import InputError, mln
from feint.mln.syntax import source

HEAD = "P(t)\nR(t, u)\n"


@pytest.mark.parametrize(
    ("dialect", "line", "cause"),
    [
        (None, "1 P(x) ^ ^ P(y)", "syntax error at '^'"),
        (None, "1 p(x)", "undeclared predicate p; did you mean P?"),
        (None, "1 P(x, y)", "wrong arity: P takes 1"),
        (None, "1 R(x, y) => P(y)", "y has two types: t and u"),
        (None, "1 P(x).", "not both"),
        (None, "P(x)", "neither a weight nor a final period"),
        (None, "1 P(x) * (P(x) = 0.3)", "hybrid"),
        (None, '#include "f.cpp"', "C++"),
        (None, "/* open", "never closed"),
        (None, "1 " + "(" * 99 + "P(x)" + ")" * 99, "nested"),
        (None, "1 " + "!" * 5000 + "P(x)", "nested"),
        (None, "t = {1,...,99999999999}", "limit"),
        (None, "*E(t, t)", "--dialect tuffy"),
        (None, "*E(Thing, float_)", "--dialect rockit"),
        (None, "1 P(?x)", "--dialect prac"),
        (None, "log(2) P(x)", "--dialect pracmln"),
        ("tuffy", "1 P(x) ^ P(y)", "syntax error"),
        ("tuffy", "P(x) :- R(x, y).", "Datalog"),
        ("rockit", "lt(x, y) := [x < y]", ":="),
        ("rockit", "!P(x) v P([x+1]).", "[expr]"),
        ("pracmln", "__import__('os').getpid() P(x)", "not plain arithmetic"),
        ("pracmln", "9**9**9**9 P(x)", "not plain arithmetic"),
        ("pracmln", "1 P(x) => P(y) => P(z)", "syntax error"),
        ("pracmln", "#fuzzy", "#fuzzy"),
        ("pracmln", "SE(P(x)) = 0.1", "probability constraints"),
    ],
)
def test_a_bad_program(dialect, line, cause):
    with pytest.raises(InputError, match=r"^<program>:3: ") as error:
        mln.most_probable(mln.parse_program(f"{HEAD}{line}\nt = {{A}}", dialect))
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("dialect", "line", "cause"),
    [
        (None, "!P(A)", "contradictory evidence: P(A) has another truth value at <evidence>:1"),
        (None, "K(A, C)", "takes one value, and has another at <evidence>:2"),
        (None, "S(A)", "undeclared predicate S"),
        (None, "P(A, B)", "wrong arity"),
        (None, "P(A B)", "quote a constant that has blanks"),
        (None, "P(A", "syntax error"),
        (None, "P(x)", "x is a variable"),
        (None, "P(B) 0.4", "real-valued"),
        (None, "0.4 P(B)", "no soft evidence"),
        ("pracmln", "0.4 P(B)", "fractional evidence"),
        ("pracmln", "?P(B)", "only the alchemy dialect"),
        ("tuffy", "N(Many)", "not a number"),
    ],
)
def test_bad_evidence(dialect, line, cause):
    program = mln.parse_program(HEAD + "K(t, u!)\nN(float_)", dialect)
    with pytest.raises(InputError, match=r"^<evidence>:3: ") as error:
        mln.most_probable(program, mln.parse_evidence(program, f"P(A)\nK(A, B)\n{line}"))
    assert cause in str(error.value)


def test_includes_gzip_and_untidy_files(tmp_path):
    (tmp_path / "head.mln").write_bytes("\ufeffP( t ) // one\r\n\r\nQ(t)/* two\r\n */".encode())
    (tmp_path / "main.mln").write_text('#include "head.mln"\n#include "a.db.gz"\n1 P(x) => Q(x)')
    (tmp_path / "a.db.gz").write_bytes(
        gzip.compress('\n P ( Åsa ) \r\nP("http://a") // b'.encode())
    )
    best = mln.most_probable(mln.read_program(tmp_path / "main.mln"), query="Q")
    assert best.true_atoms() == ["Q(Åsa)", 'Q("http://a")']
    (tmp_path / "head.mln").write_text('#include "main.mln"')
    with pytest.raises(InputError, match="includes itself"):
        mln.read_program(tmp_path / "main.mln")


def test_a_written_program_states_its_dialect_and_version():
    text = mln.program_text(mln.parse_program(HEAD + "1 P(x)", "pracmln"))
    with pytest.raises(InputError, match="--dialect pracmln"):
        mln.parse_program(text)
    with pytest.raises(InputError, match="newer feint"):
        mln.parse_program(text.replace("format 1", "format 2"), "pracmln")


PIECES = 'P(x) R(x,y) P(A) P( ) ( , ! v ^ => <=> = < 1 -2.5 . EXIST x ?x + * [ ] | "a" : succ( \n'
PIECES += " x: -x 2*x @ isReturnValueOf isReturnValueOfsucc(x,x)"


@settings(max_examples=400)
@given(
    dialect=st.sampled_from(["alchemy", "tuffy", "rockit", "pracmln", "prac"]),
    start=st.sampled_from(["", "1 ", "1 P(x) v "]),
    pieces=st.lists(st.sampled_from(PIECES.split(" ")), max_size=7),
)
@pytest.mark.filterwarnings("ignore:.*binds tighter")
def test_any_text_is_solved_or_refused(dialect, start, pieces):
    with contextlib.suppress(InputError):
        program = mln.parse_program(HEAD + start + " ".join(pieces), dialect)
        best = mln.most_probable(program, mln.parse_evidence(program, "R(A, B)"))
        assert best.status in ("optimal", "infeasible")
    with contextlib.suppress(InputError):
        mln.parse_evidence(mln.parse_program(HEAD, dialect), " ".join(pieces))


def test_a_zipped_pracmln_project(command, tmp_path):
    project = tmp_path / "coins.pracmln"
    with zipfile.ZipFile(project, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("query.conf", '{"grammar": "PRACGrammar"}')
        archive.writestr("mlns/head.mln", "heads(coin)\nbent(coin)")
        archive.writestr("mlns/model.mln", '#include "head.mln"\n1 bent(?c) => heads(?c)')
        archive.writestr("dbs/toss.db", "bent(penny)")
    with pytest.raises(
        InputError, match=r"zipped pracmln.*--dialect prac\. .*model\.mln, toss\.db"
    ):
        mln.read_program(project)
    with pytest.raises(InputError, match=r"it has no other\.mln"):
        mln.read_program(f"{project}:other.mln", "prac")
    flags = "--dialect", "prac", "-i", f"{project}:model.mln", "-e", f"{project}:toss.db", "-m"
    assert command("mln", "infer", *flags, "-r", tmp_path / "out")[0] == 0
    assert (tmp_path / "out").read_text() == "heads(penny) 1\n"
    assert "one of the inputs" in command("mln", "infer", *flags, "-r", project)[2]
    with patch.object(source, "MOST_CHARACTERS", 10), pytest.raises(InputError, match="limit"):
        mln.read_program(f"{project}:model.mln", "prac")
