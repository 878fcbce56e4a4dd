"""Reading what is asked about."""

import re
from collections.abc import Sequence

from feint.mln.dialects import STRING
from feint.mln.logic import Atom, Constant, Formula, Variable
from feint.mln.program import Program
from feint.mln.syntax.rules import ARGUMENT, checked_parse
from feint.mln.syntax.source import PathName, at, read_text, without_comments
from feint.mln.syntax.typing import Typer

_SIMPLE = re.compile(rf"""!?\s*([\w'-]+)\s*(?:\(((?:[^()"]|{STRING})*)\))?""")


def parse_queries(
    program: Program, texts: str | Sequence[str], place: str = "the query"
) -> list[Formula]:
    """Predicate names, atoms that may have variables, or whole formulas, separated by commas."""
    with at(place):
        listed = [texts] if isinstance(texts, str) else texts
        return [_query(program, part) for text in listed for part in _split(text) if part]


def read_queries(program: Program, path: PathName) -> list[Formula]:
    """One a line. A leading `!` on an atom is a label for scoring, and is passed over."""
    lines = enumerate(without_comments(read_text(path), path).split("\n"), 1)
    return [
        query
        for number, line in lines
        for query in parse_queries(program, line, f"{path}:{number}")
    ]


def _query(program: Program, text: str) -> Formula:
    if not (found := _SIMPLE.fullmatch(text)):
        return Typer(program).formula(checked_parse(text, program))
    types, dialect = program.predicate(found[1]).types, program.dialect
    if found[2] is None:
        return Atom(found[1], tuple(Variable(f"x{i}", kind) for i, kind in enumerate(types)))
    tokens = ARGUMENT.findall(found[2])
    program.predicate(found[1], len(tokens))
    args = (
        Variable(token, kind)
        if dialect.variable.fullmatch(token)
        else Constant(dialect.read(token))
        for token, kind in zip(tokens, types, strict=True)
    )
    return Atom(found[1], tuple(args))


def _split(text: str) -> list[str]:
    parts, depth = [""], 0
    for piece in re.findall(rf"{STRING}|(?i:exist|forall)\s[\w?\s,]*|.", text):
        depth += (piece == "(") - (piece == ")")
        if piece == "," and not depth:
            parts.append("")
        else:
            parts[-1] += piece
    return [part.strip() for part in parts]
