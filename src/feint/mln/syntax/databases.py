"""Reading evidence, in bulk."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from feint.core.errors import InputError
from feint.mln.dialects import NUMBER, STRING
from feint.mln.evidence import FALSE, TRUE, UNKNOWN, Evidence, Facts
from feint.mln.logic import Atom, Variable
from feint.mln.program import Instance, Program, Rule
from feint.mln.syntax.programs import DOMAIN, domain_constants
from feint.mln.syntax.rules import ARGUMENT
from feint.mln.syntax.source import PathName, at, listed, read_text, without_comments

Source = PathName | Mapping[str, Any] | Evidence
"""A file, data frames by predicate, or evidence already read."""

_ATOM = rf"""([!?]?)[ \t]*([^\W\d][\w'-]*)[ \t]*(?:\(((?:[^()"\n]++|{STRING})*+)\))?"""
_ATOM_OR_OTHER = re.compile(rf"^[ \t]*(?:{_ATOM}[ \t]*$|(.*))", re.MULTILINE)
_SOFT = re.compile(rf"({NUMBER})\s+{_ATOM}")
_FUNCTION_VALUE = re.compile(rf"({ARGUMENT.pattern}?)\s*=\s*{_ATOM}")
_QUOTED_LIST = re.compile(rf"\s*(?:{ARGUMENT.pattern})\s*(?:,\s*(?:{ARGUMENT.pattern})\s*)*")
_STATES = {"": TRUE, "!": FALSE, "?": UNKNOWN}
_NOT_SEPARATORS = bytes(set(range(256)) - set(b",\n"))


@dataclass
class _Rows:
    """For each atom of a predicate: its line's number, its sign, and its arguments as one text."""

    numbers: list[int] = field(default_factory=list)
    signs: list[str] = field(default_factory=list)
    listings: list[str] = field(default_factory=list)

    def extend(self, numbers: Iterable[int], signs: Iterable[str], listings: Iterable[str]) -> None:
        self.numbers += numbers
        self.signs += signs
        self.listings += listings


def databases(program: Program, sources: Source | Sequence[Source] | None) -> list[Evidence]:
    """One database a source or inner list, but pracmln's `---` lines split a file into several."""
    found: list[Evidence] = []
    for source in listed(sources):
        if isinstance(source, Mapping):
            found.append(Evidence.from_frames(program, source))
        elif isinstance(source, list | tuple):
            found.append(Evidence.merged(databases(program, source)))
        elif isinstance(source, Evidence):
            found.append(source)
        else:
            found += _parse(program, read_text(source), str(source))
    return found


def one_database(program: Program, sources: Source | Sequence[Source] | None) -> Evidence:
    """The sources merged, with any evidence that the program includes."""
    parts = []
    for source in [*program.databases, *listed(sources)]:
        if len(found := databases(program, source)) > 1:
            raise InputError(f"{source}: it holds {len(found)} databases, but inference takes one")
        parts += found
    return Evidence.merged(parts)


def parse_evidence(program: Program, text: str) -> Evidence:
    """Evidence from a string."""
    return Evidence.merged(_parse(program, text.replace("\r\n", "\n"), "<evidence>"))


def _parse(program: Program, text: str, name: str) -> list[Evidence]:
    found, rows = [Evidence()], [defaultdict[str, _Rows](_Rows)]
    lines = _ATOM_OR_OTHER.findall(without_comments(text, name))
    first = 1
    # Atoms of one predicate mostly follow each other, and are then taken together.
    for predicate, group in groupby(lines, itemgetter(1)):
        run = list(group)
        numbers = range(first, first := first + len(run))
        if predicate:
            rows[-1][predicate].extend(numbers, map(itemgetter(0), run), map(itemgetter(2), run))
            continue
        for number, (*_, other) in zip(numbers, run, strict=True):
            if (other := other.strip()) == "---" and program.dialect.family == "pracmln":
                found.append(Evidence())
                rows.append(defaultdict(_Rows))
            elif other:
                with at(f"{name}:{number}"):
                    _unusual(program, other, name, number, found[-1], rows[-1])
    for evidence, by_predicate in zip(found, rows, strict=True):
        evidence.facts += [_facts(program, name, *item) for item in by_predicate.items()]
    return [each for each in found if each.facts or each.domains] or found[:1]


def _unusual(
    program: Program,
    line: str,
    name: str,
    number: int,
    evidence: Evidence,
    rows: dict[str, _Rows],
) -> None:
    """A line that is not a plain atom."""
    family = program.dialect.family
    if found := DOMAIN.fullmatch(line):
        evidence.domains.setdefault(found[1], []).extend(
            domain_constants(found[2], program.dialect)
        )
    elif (found := _FUNCTION_VALUE.fullmatch(line)) and program.predicate(found[3]).is_function:
        rows[found[3]].extend([number], [""], [",".join(filter(None, [found[1], found[4]]))])
    elif (found := _SOFT.fullmatch(line)) and family in ("tuffy", "pracmln"):
        chance, predicate = float(found[1]), found[3]
        chance, listing = (1 - chance if found[2] == "!" else chance), found[4] or ""
        if chance in (0, 1):
            rows[predicate].extend([number], ["" if chance else "!"], [listing])
        elif family == "pracmln":
            raise ValueError("pracmln's soft or fractional evidence is not supported")
        elif not 0 < chance < 1:
            raise ValueError(f"{found[1]} is not a probability")
        else:
            facts = _facts(program, name, predicate, _Rows([number], [""], [listing]))
            constants = tuple(column[0] for column in facts.columns)
            _prior(program, evidence, predicate).append(
                Instance(constants, math.log(chance / (1 - chance)), f"{name}:{number}")
            )
    elif _SOFT.fullmatch(line):
        raise ValueError(
            f"the {program.dialect.name} dialect has no soft evidence; is this Tuffy's?"
        )
    elif re.fullmatch(rf"{_ATOM}\s+{NUMBER}", line):
        raise ValueError("real-valued evidence, for hybrid models, is not supported")
    else:
        raise ValueError(f"syntax error: expected one atom, not {line[:60]!r}")


def _prior(program: Program, evidence: Evidence, predicate: str) -> list[Instance]:
    """The instances of this predicate's rule for soft evidence."""
    variables = tuple(
        Variable(f"§{i}", kind) for i, kind in enumerate(program.predicates[predicate].types)
    )
    if not any(rule.formula == Atom(predicate, variables) for rule in evidence.rules):
        evidence.rules.append(Rule(Atom(predicate, variables), variables, frozen=True))
    return next(r for r in evidence.rules if r.formula == Atom(predicate, variables)).instances


def _facts(program: Program, name: str, predicate: str, rows: _Rows) -> Facts:
    numbers, signs, listings = rows.numbers, rows.signs, rows.listings
    dialect = program.dialect
    predicate = program.function_behind(predicate) or predicate
    with at(f"{name}:{numbers[0]}"):
        arity = len(program.predicate(predicate).types)
    if "?" in signs and dialect.family != "alchemy":
        place = f"{name}:{numbers[signs.index('?')]}"
        raise InputError(f"{place}: only the alchemy dialect marks unknown atoms with ?")

    together = ",".join(listings)
    tokens = ARGUMENT.findall(together) if '"' in together else together.replace(",", " ").split()
    lines = "\n".join([*listings, ""])
    bare = re.sub(STRING, "", lines) if '"' in together else lines
    separators = bare.encode(errors="replace").translate(None, _NOT_SEPARATORS)
    is_regular = separators == (b"," * (arity - 1) + b"\n") * len(listings)
    if len(tokens) != arity * len(listings) or not is_regular:
        for number, listing in zip(numbers, listings, strict=True):
            with at(f"{name}:{number}"):
                if listing.strip() and not _QUOTED_LIST.fullmatch(listing):
                    raise ValueError(
                        f"syntax error in ({listing}); quote a constant that has blanks"
                    )
                program.predicate(predicate, len(ARGUMENT.findall(listing)))
    if not dialect.clausal:
        for token in set(tokens):
            if dialect.variable.fullmatch(token):
                raise InputError(
                    f"{name}:{numbers[tokens.index(token) // arity]}: {token} is a variable, but "
                    f"evidence takes constants; in {dialect.name}, capitalise or quote it"
                )
    elif '"' in together:
        tokens = list(map(dialect.read, tokens))
    states = np.fromiter(map(_STATES.__getitem__, signs), np.int8, len(signs))
    return Facts(predicate, [tokens[i::arity] for i in range(arity)], states, name, numbers)
