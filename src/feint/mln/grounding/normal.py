"""Rules as weighted conjunctions of literals, which is all that a query can ground.

A hard rule becomes the cases that violate it. A soft one becomes a polynomial that is 1 where the
formula is false. Neither needs a new atom, unless `EXIST` covers more than a clause.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count, product

from feint.mln.logic import (
    Atom,
    Call,
    Constant,
    Exists,
    Formula,
    Joined,
    Not,
    Test,
    Variable,
    free_variables,
    joined,
    negated,
    substituted,
    walk,
)
from feint.mln.program import HARD, Domains, Instance, Predicate, Rule
from feint.mln.syntax.source import at

MOST_CASES = 4096


@dataclass(frozen=True)
class Literal:
    """With `every`, it must hold for all values of those variables."""

    atom: Atom | Test
    positive: bool
    every: tuple[Variable, ...] = ()

    @property
    def formula(self) -> Formula:
        formula = self.atom if self.positive else Not(self.atom)
        for variable in self.every:
            formula = Not(Exists(variable, negated(formula)))
        return formula


Case = tuple[Literal, ...]
Polynomial = dict[Case, float]


@dataclass(frozen=True)
class Pattern:
    """Each binding of `variables` that makes all literals true costs `factor` times the weight."""

    rule: Rule
    literals: Case
    variables: tuple[Variable, ...]
    factor: float


class Normaliser:
    """Turns rules into patterns. It adds to `predicates` any that it has to define."""

    def __init__(self, predicates: dict[str, Predicate], domains: Domains) -> None:
        self._predicates, self._domains = predicates, domains
        self._numbers = count(1)
        self._names: set[str] = set()
        self._definitions: list[Rule] = []
        self._place = ""

    def patterns(self, rule: Rule) -> Iterator[Pattern]:
        self._place = rule.place
        with at(rule.place):
            formula, guards = self._without_calls(rule.formula)
            if rule.hard:
                terms = dict.fromkeys(self._cases(formula, False, self._defined), 1.0)
            else:
                terms = _complement(self._polynomial(formula))
        for case, factor in terms.items():
            parts = (literal.formula for literal in guards + case)
            variables = free_variables(rule.formula, *parts)
            own = tuple(variable for variable in variables if variable not in rule.parameters)
            yield Pattern(rule, guards + case, own, factor)
        while self._definitions:
            yield from self.patterns(self._definitions.pop())

    def define(self, formula: Formula, place: str) -> tuple[Atom, Rule]:
        """A new atom over the formula's free variables, and the hard rule that equates them."""
        variables = free_variables(formula)
        atom = Atom(f"§{len(self._predicates)}", variables)
        self._predicates[atom.predicate] = Predicate(
            atom.predicate, tuple(v.type for v in variables)
        )
        instances = [Instance((), HARD, place)]
        return atom, Rule(
            Joined("<=>", (atom, formula)), instances=instances, defines=atom.predicate
        )

    def split(self, rule: Rule) -> list[Rule]:
        """Alchemy's reading: an even share of the weight for each clause, and one for all units."""
        if rule.whole or rule.hard:
            return [rule]
        self._names = {variable.name for variable in free_variables(rule.formula)}
        with at(rule.place):
            cases = self._cases(rule.formula, False, self._spelt_out)
        outer = free_variables(rule.formula)
        clauses, units, shares = [], [], 0
        for case in cases:
            clause = joined("v", [negated(literal.formula) for literal in case]) if case else None
            inner = [v for v in free_variables(clause) if v not in outer] if clause else []
            if len(case) == 1 and not case[0].every:
                units.append(Literal(case[0].atom, not case[0].positive, tuple(inner)).formula)
            elif clause:
                clauses.append(clause)
                shares += math.prod(len(self._domains[variable.type]) for variable in inner)
        shares += bool(units)
        instances = [
            Instance(each.constants, each.weight / max(shares, 1), each.place)
            for each in rule.instances
            if not callable(each.weight)
        ]
        parts = [*clauses, joined("^", units)] if units else clauses
        return [replace(rule, formula=part, instances=instances, whole=True) for part in parts]

    def _cases(
        self, formula: Formula, wanted: bool, rewrite: Callable[[Exists], Formula]
    ) -> list[Case]:
        """Conjunctions of which one holds, for some value of its new variables, just when the
        formula has the wanted truth."""
        match formula:
            case Atom() | Test():
                return [(Literal(formula, wanted),)]
            case Not(body):
                return self._cases(body, not wanted, rewrite)
            case Joined("=>", (left, right)):
                return self._cases(Joined("v", (negated(left), right)), wanted, rewrite)
            case Joined("<=>", (left, right)):
                right = right if wanted else negated(right)
                ways = Joined("^", (left, right)), Joined("^", (negated(left), negated(right)))
                return self._cases(Joined("v", ways), True, rewrite)
            case Joined(connective, parts):
                options = [self._cases(part, wanted, rewrite) for part in parts]
                if (connective == "v") == wanted:
                    return _distinct(case for cases in options for case in cases)
                _check_size(math.prod(map(len, options)))
                return _distinct(_conjoined(*cases) for cases in product(*options))
            case Exists(variable, _) if not self._domains[variable.type]:
                return [] if wanted else [()]
            case Exists(variable, body) if wanted:
                fresh = self._fresh(variable)
                return self._cases(substituted(body, {variable: fresh}), True, rewrite)
        never = self._never(formula)
        return [never] if never is not None else self._cases(rewrite(formula), False, rewrite)

    def _never(self, formula: Exists) -> Case | None:
        """The one conjunction that denies the formula, if it is no more than a clause."""
        variable = formula.variable
        try:
            cases = self._cases(formula.body, False, _give_up)
        except _NotAClause:
            return None
        if len(cases) != 1 or set(free_variables(*(each.formula for each in cases[0]))) - set(
            free_variables(formula.body)
        ):
            return None
        literals = []
        for literal in cases[0]:
            if variable not in free_variables(literal.formula):
                literals.append(literal)
            elif isinstance(literal.atom, Atom) and not any(
                isinstance(arg, Call) for arg in literal.atom.args
            ):
                literals.append(replace(literal, every=(*literal.every, variable)))
            else:
                return None
        return _conjoined(tuple(literals))

    def _polynomial(self, formula: Formula) -> Polynomial:
        match formula:
            case Atom() | Test():
                return {(Literal(formula, True),): 1.0}
            case Not(body):
                return _complement(self._polynomial(body))
            case Joined("^", parts):
                return _product(map(self._polynomial, parts))
            case Joined("v", parts):
                return _complement(_product(self._polynomial(negated(part)) for part in parts))
            case Joined("=>", (left, right)):
                return self._polynomial(Joined("v", (negated(left), right)))
            case Joined(_, parts):
                left_is, right_is = map(self._polynomial, parts)
                one_way, other = (left_is, _complement(right_is)), (_complement(left_is), right_is)
                return _complement(_sum(_product(one_way), _product(other)))
        return _complement(dict.fromkeys(self._cases(formula, False, self._defined), 1.0))

    def _defined(self, formula: Exists) -> Formula:
        atom, definition = self.define(formula.body, self._place)
        self._definitions.append(definition)
        return Exists(formula.variable, atom)

    def _spelt_out(self, formula: Exists) -> Formula:
        constants = self._domains[formula.variable.type]
        _check_size(len(constants))
        return Joined(
            "v",
            tuple(substituted(formula.body, {formula.variable: Constant(c)}) for c in constants),
        )

    def _fresh(self, like: Variable) -> Variable:
        while (name := f"{like.name}_{next(self._numbers)}") in self._names:
            pass
        return Variable(name, like.type)

    def _without_calls(self, formula: Formula) -> tuple[Formula, Case]:
        """Each function's value becomes a variable, which a guard ties to the arguments."""
        self._names = {node.name for node in walk(formula) if isinstance(node, Variable)}
        formula, guards = self._calls_unquantified(formula), list[Literal]()
        while found := self._computed(formula):
            call, kind = found
            value = self._fresh(Variable("§", kind))
            declared = call.name in self._predicates
            guard = (
                Atom(call.name, (value, *call.args)) if declared else Test(Call("=", (value, call)))
            )
            guards.append(Literal(guard, True))
            formula = substituted(formula, {call: value})
        for i, literal in enumerate(guards):
            atom, more = self._without_calls(literal.atom)
            assert isinstance(atom, Atom | Test)
            guards[i] = Literal(atom, True)
            guards += [each for each in more if each not in guards]
        return formula, tuple(guards)

    def _computed(self, formula: Formula) -> tuple[Call, str] | None:
        """A call whose value is a constant of some type, with that type."""
        for node in walk(formula):
            if isinstance(node, Atom):
                for arg, kind in zip(
                    node.args, self._predicates[node.predicate].types, strict=True
                ):
                    if isinstance(arg, Call):
                        return arg, kind
            elif isinstance(node, Call) and node.name in self._predicates:
                return node, self._predicates[node.name].types[0]
        return None

    def _calls_unquantified(self, formula: Formula) -> Formula:
        match formula:
            case Exists() if self._computed(formula):
                return self._calls_unquantified(self._spelt_out(formula))
            case Not(body):
                return Not(self._calls_unquantified(body))
            case Joined(connective, parts):
                return Joined(connective, tuple(map(self._calls_unquantified, parts)))
        return formula


class _NotAClause(Exception):
    pass


def _give_up(formula: Exists) -> Formula:
    raise _NotAClause


def _check_size(cases: int) -> None:
    if cases > MOST_CASES:
        raise ValueError(
            f"this formula makes over {MOST_CASES} clauses. Split it up or, in the alchemy "
            "dialect, keep it whole with [ ... ]"
        )


def _conjoined(*cases: Case) -> Case | None:
    """In one fixed order, or `None` if two literals contradict each other."""
    literals = {literal for case in cases for literal in case}
    if any(Literal(each.atom, not each.positive, each.every) in literals for each in literals):
        return None
    return tuple(sorted(literals, key=lambda literal: (literal.positive is False, repr(literal))))


def _distinct(cases: Iterable[Case | None]) -> list[Case]:
    distinct = [case for case in dict.fromkeys(cases) if case is not None]
    _check_size(len(distinct))
    return distinct


def _sum(*polynomials: Polynomial) -> Polynomial:
    total: Polynomial = defaultdict(float)
    for polynomial in polynomials:
        for case, factor in polynomial.items():
            total[case] += factor
    return {case: factor for case, factor in total.items() if factor}


def _complement(polynomial: Polynomial) -> Polynomial:
    match list(polynomial.items()):
        case [((Literal(atom, positive, ()),), 1)]:
            return {(Literal(atom, not positive),): 1.0}
    return _sum({(): 1.0}, {case: -factor for case, factor in polynomial.items()})


def _product(polynomials: Iterable[Polynomial]) -> Polynomial:
    result: Polynomial = {(): 1.0}
    for polynomial in polynomials:
        _check_size(len(result) * len(polynomial))
        pairs = product(result.items(), polynomial.items())
        terms = ((_conjoined(left, right), a * b) for (left, a), (right, b) in pairs)
        result = _sum(*({case: factor} for case, factor in terms if case is not None))
    return result
