"""A program, its evidence and what is asked, put together under the dialect's world assumption."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from feint.core.errors import InputError
from feint.mln.arrays import Ints
from feint.mln.evidence import UNKNOWN, Evidence
from feint.mln.grounding.knowledge import Knowledge, Table
from feint.mln.grounding.normal import Normaliser
from feint.mln.logic import (
    Atom,
    Call,
    Constant,
    Formula,
    Term,
    Variable,
    free_variables,
    predicates_in,
    substituted,
)
from feint.mln.program import Program, Rule
from feint.mln.syntax.printing import formula_text
from feint.mln.syntax.queries import parse_queries
from feint.mln.syntax.source import at
from feint.mln.syntax.typing import typed_arguments

Queries = str | Sequence[str | Formula] | None


@dataclass(frozen=True)
class Asked:
    """Atoms of one predicate. For a query that is a formula, they stand for its groundings."""

    table: Table
    pattern: Atom
    formula: Formula | None = None


class Problem:
    """
    Attributes:
        rules: With templates expanded and Alchemy's weights shared out, ready to ground.
    """

    def __init__(
        self,
        program: Program,
        evidence: Evidence,
        query: Queries = None,
        closed: Collection[str] | bool = (),
        opened: Collection[str] = (),
        query_evidence: bool = False,
    ) -> None:
        self.program = program
        self.dialect = program.dialect
        queries = [
            each
            for item in ([query] if isinstance(query, str) else query or ())
            for each in (parse_queries(program, item) if isinstance(item, str) else [item])
        ]
        asked = {name for each in queries for name in predicates_in(each)}
        shut = closed_predicates(program, evidence, asked, closed, opened)
        if not queries:
            queries = parse_queries(
                program, [name for name in program.predicates if name not in shut]
            )
        mentioned = [pair for each in queries for pair in typed_arguments(program, each)]
        constants = [(term.text, kind) for term, kind in mentioned if isinstance(term, Constant)]
        self.knowledge = knowledge = Knowledge(program, evidence, shut, constants)
        if query_evidence:
            for name in asked:
                table = knowledge.tables[name]
                knowledge.tables[name] = table.closed().stating(table.ids, UNKNOWN)

        normaliser = Normaliser(knowledge.predicates, knowledge.domains)
        self.rules = [
            part
            for rule in weighted_rules(program, evidence, knowledge)
            for part in normaliser.split(rule)
        ]
        self.asked = []
        for each in queries:
            if isinstance(each, Atom) and not any(isinstance(arg, Call) for arg in each.args):
                self.asked.append(Asked(knowledge.table(each.predicate), each))
            else:
                atom, definition = normaliser.define(each, "the query")
                self.rules.append(definition)
                self.asked.append(Asked(knowledge.table(atom.predicate), atom, each))

    def asked_atoms(self, among: Ints | None = None) -> Iterator[tuple[Asked, Ints]]:
        """The ids asked about, once each and by predicate. `among` spares listing all of them."""
        by_predicate: dict[str, list[Asked]] = {}
        for asked in self.asked:
            by_predicate.setdefault(asked.pattern.predicate, []).append(asked)
        for group in by_predicate.values():
            table, args = group[0].table, group[0].pattern.args
            if among is not None and len({arg for arg in args if isinstance(arg, Variable)}) == len(
                args
            ):
                yield group[0], among[table.holds(among)]
                continue
            ids = np.unique(
                np.concatenate([self.knowledge.matching(each.pattern) for each in group])
            )
            yield group[0], ids if among is None else np.intersect1d(ids, among)

    def open_atoms(self) -> Iterator[tuple[Asked, Ints]]:
        """Those of the ids asked about that the evidence does not state."""
        for asked, ids in self.asked_atoms():
            yield (
                asked,
                ids[(asked.table.state_of(ids) == UNKNOWN) | self.knowledge.is_ruled_out(ids)],
            )

    def texts(self, asked: Asked, ids: Ints) -> list[str]:
        """The atoms, as the dialect's result files write them."""
        columns, name = self.knowledge.constants(asked.table, ids), asked.pattern.predicate
        if asked.formula is not None:
            variables, formula = free_variables(asked.formula), asked.formula
            rows = zip(*columns, strict=True) if columns else [()] * len(ids)
            fillings = (
                dict[Term, Term](zip(variables, map(Constant, row), strict=True)) for row in rows
            )
            return [formula_text(substituted(formula, each), self.dialect) for each in fillings]
        if not columns:
            return [name] * len(ids)
        if not self.dialect.clausal:
            return [f"{name}({','.join(row)})" for row in zip(*columns, strict=True)]
        bare = self.dialect.family == "tuffy"
        shown = {
            c: c
            if bare and c[:1].isdigit() and self.dialect.bare.fullmatch(c)
            else self.dialect.write(c)
            for column in columns
            for c in set(column)
        }
        return [
            f"{name}({', '.join(map(shown.__getitem__, row))})"
            for row in zip(*columns, strict=True)
        ]


def expanded_rules(program: Program, evidence: Evidence, knowledge: Knowledge) -> Iterator[Rule]:
    for rule in [*program.rules, *evidence.rules]:
        with at(rule.place):
            expanded = rule.expanded(knowledge.domains)
        if expanded.instances:
            yield expanded


def weighted_rules(program: Program, evidence: Evidence, knowledge: Knowledge) -> Iterator[Rule]:
    for rule in expanded_rules(program, evidence, knowledge):
        for instance in rule.instances:
            if instance.weight != instance.weight:
                raise InputError(
                    f"{instance.place}: this rule has neither a weight nor a final period. "
                    "Give it one, or learn the weights first"
                )
        yield rule


def checked_names(program: Program, names: Collection[str], role: str) -> set[str]:
    with at(role):
        return {
            program.predicate(name).name for name in ([names] if isinstance(names, str) else names)
        }


def closed_predicates(
    program: Program,
    evidence: Evidence,
    asked: set[str],
    closed: Collection[str] | bool,
    opened: Collection[str],
) -> set[str]:
    predicates = program.predicates.values()
    if isinstance(closed, bool):
        closed = [p.name for p in predicates if closed and not p.exclusive and p.name not in asked]
    shut = checked_names(program, closed, "the closed predicates") | {
        p.name for p in predicates if program.is_closed(p.name)
    }
    opened = checked_names(program, opened, "the open predicates")
    if clash := shut & (asked | opened):
        raise InputError(f"{min(clash)} is closed, so it cannot also be queried or open")
    if program.dialect.family == "alchemy":
        shut |= {facts.predicate for facts in evidence.facts} - asked - opened
    return shut
