"""Why an atom has its value in a world: the ground rules that would change if it did."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from feint.core.errors import InputError
from feint.mln.arrays import Ints, lookup
from feint.mln.evidence import TRUE, UNKNOWN
from feint.mln.grounding.definitions import with_definitions_kept
from feint.mln.grounding.grounder import Grounder
from feint.mln.grounding.knowledge import Table, number
from feint.mln.logic import (
    Atom,
    Constant,
    Exists,
    Joined,
    Term,
    Variable,
    free_variables,
    substituted,
    walk,
)
from feint.mln.network import entry_rows, literal_truth
from feint.mln.problem import Asked, Problem
from feint.mln.program import HARD, Instance, Predicate, Program, Rule
from feint.mln.syntax.printing import formula_text
from feint.mln.syntax.queries import parse_queries

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Reason:
    """
    Attributes:
        rule: The ground rule. A count is given with its variables.
        holds: Whether it is true in the world.
        effect: What it would add to the penalty if the atom changed. Below 0, it pulls for that.
    """

    rule: str
    weight: float
    holds: bool
    effect: float
    place: str


@dataclass(frozen=True, repr=False)
class Explanation:
    """
    Attributes:
        reasons: The strongest first. There are none if `is_evidence`.
        partner: For an argument marked `!`, the atom that would change with it.
    """

    atom: str
    truth: bool
    reasons: list[Reason]
    partner: str | None = None
    is_evidence: bool = False

    @property
    def margin(self) -> float:
        """What changing the atom would add to the penalty, with all others as they are."""
        return math.inf if self.is_evidence else math.fsum(each.effect for each in self.reasons)

    def to_frame(self) -> "DataFrame":
        from pandas import DataFrame

        return DataFrame(map(asdict, self.reasons), columns=list(Reason.__annotations__))

    def __repr__(self) -> str:
        head = f"{self.atom} is {str(self.truth).lower()}"
        if self.is_evidence:
            return f"{head}, by the evidence"
        change = f"Changing it and {self.partner}" if self.partner else "Changing it"
        cost = "break a hard rule" if self.margin == HARD else f"cost {self.margin:.6g}"
        lines = [f"{head}. {change} would {cost}"]
        for each in self.reasons:
            weight = "hard" if each.weight == HARD else f"weight {each.weight:.6g}"
            truth = "true" if each.holds else "false"
            lines.append(f"  {each.effect:+10.6g}  {each.rule}  ({weight}, {truth}, {each.place})")
        return "\n".join(lines)


def explain(problem: Problem, true_ids: Ints, text: str) -> Explanation:
    """`true_ids` are the world's true atoms among those that the evidence leaves open."""
    atom = parse_ground_atom(problem.program, text)
    knowledge = problem.knowledge
    try:
        own_id = int(knowledge.matching(atom)[0])
    except KeyError as error:
        raise InputError(f"{text} names {error}, which is no constant here") from None
    table = knowledge.tables[atom.predicate]

    def name(one: int) -> str:
        return problem.texts(Asked(table, atom), np.array([one]))[0]

    if (state := table.state_of(np.array([own_id]))[0]) != UNKNOWN:
        return Explanation(name(own_id), bool(state == TRUE), [], is_evidence=True)
    block = np.array([own_id])
    if exclusive := table.predicate.exclusive:
        block = table.block_of(block)[0] + table.grid([i] for i in exclusive)
        block = block[table.state_of(block) == UNKNOWN]
    true = block[lookup(block, true_ids)[1]].tolist()
    truth = own_id in true

    # Each alternative is the block's true atoms.
    alternatives = [[own_id]]
    if truth:
        alternatives = [[other] for other in block.tolist() if other != own_id]
        if not exclusive or table.predicate.optional or not alternatives:
            alternatives.append([])
    neighbourhood = _Neighbourhood(problem, true_ids, table, block, atom)
    explanations = []
    for alternative in alternatives:
        partners = [name(one) for one in true + alternative if one != own_id]
        reasons = neighbourhood.reasons(true, alternative)
        explanations.append(Explanation(name(own_id), truth, reasons, next(iter(partners), None)))
    return min(explanations, key=lambda each: each.margin)


def parse_ground_atom(program: Program, text: str) -> Atom:
    match parse_queries(program, text, "the atom to explain"):
        case [Atom() as atom] if all(isinstance(arg, Constant) for arg in atom.args):
            return atom
    raise InputError(f"only one ground atom can be explained, such as Smokes(Ann), and not {text}")


class _Neighbourhood:
    """The rules on a block of atoms, ground with the rest of the world as evidence.

    Grounding adds equal terms up. To keep them apart, each rule gets a further literal over all its
    variables, its mark. A grounding is false just where terms with its mark hold.
    """

    def __init__(
        self, problem: Problem, true_ids: Ints, table: Table, block: Ints, atom: Atom
    ) -> None:
        tables = {
            name: each.closed().stating(true_ids[each.holds(true_ids)], TRUE)
            for name, each in problem.knowledge.tables.items()
        }
        tables[atom.predicate] = tables[atom.predicate].stating(block, UNKNOWN)
        self._knowledge = knowledge = problem.knowledge.with_tables(tables)
        self._marked: list[tuple[Rule, Instance, Table, tuple[Variable, ...]]] = []
        rules = []
        self._sources: list[Rule] = []
        for rule in problem.rules:
            for narrowed in _narrowed(rule, atom, table.predicate.exclusive):
                variables = tuple(
                    v for v in free_variables(narrowed.formula) if v not in rule.parameters
                )
                mark = Atom(f"§mark{len(knowledge.predicates)}", variables)
                types = tuple(variable.type for variable in variables)
                knowledge.predicates[mark.predicate] = Predicate(mark.predicate, types)
                marks = knowledge.table(mark.predicate)
                self._marked += [(narrowed, each, marks, variables) for each in narrowed.instances]
                self._sources += [rule] * len(narrowed.instances)
                instances = [replace(each, weight=1.0) for each in narrowed.instances]
                rules.append(
                    Rule(Joined("v", (narrowed.formula, mark)), rule.parameters, instances)
                )
        rules += [rule for rule in problem.rules if rule.count]
        self._grounder = Grounder(knowledge, rules, by_instance=True, about=[atom.predicate])
        self._ids, self._network = self._grounder.network()
        self._heads = self._grounder.heads(self._ids, self._network)

    def reasons(self, true: list[int], alternative: list[int]) -> list[Reason]:
        network = self._network
        before, after = (
            with_definitions_kept(network, self._heads, np.isin(self._ids, each))
            for each in (true, alternative)
        )
        change = np.where(network.hard, 0, network.cost) * (
            1.0 * network.holding(after) - network.holding(before)
        )
        falsity: dict[tuple[int, int], float] = {}
        for term, atom in zip(entry_rows(network.terms), network.terms.indices // 2, strict=True):
            origin = network.origin[term]
            if change[term] and self._marked[origin][2].holds(self._ids[atom]):
                key = int(origin), int(self._ids[atom])
                falsity[key] = falsity.get(key, 0) + change[term]
        # A grounding that mentions the atom twice is met twice.
        distinct = dict.fromkeys(
            (self._sources[origin], self._reason(origin, mark, rise))
            for (origin, mark), rise in falsity.items()
            if rise
        )
        found = [reason for _, reason in distinct]
        counts = network.counts
        for origin in np.unique(
            counts.origin[counts.excess(counts.literals @ literal_truth(after)) > 0]
        ):
            place, _, text = self._grounder.describe(origin).rpartition(": |")
            found.append(Reason(f"|{text}" if place else text, HARD, True, HARD, place))
        return sorted((each for each in found if each.weight), key=lambda each: -each.effect)

    def _reason(self, origin: int, mark: int, rise: float) -> Reason:
        rule, instance, marks, variables = self._marked[origin]
        constants = [column[0] for column in self._knowledge.constants(marks, np.array([mark]))]
        values = dict[Term, Term](
            zip(
                variables + rule.parameters,
                map(Constant, [*constants, *instance.constants]),
                strict=True,
            )
        )
        assert not callable(instance.weight)
        weight = instance.weight
        if rule.scale:
            scale = values[rule.scale]
            assert isinstance(scale, Constant)
            weight *= number(scale.text)
        text = formula_text(substituted(rule.formula, values), self._knowledge.dialect)
        return Reason(text, weight, bool(rise > 0), float(weight * rise), instance.place)


def _narrowed(rule: Rule, atom: Atom, exclusive: tuple[int, ...]) -> Iterator[Rule]:
    """The rule with the atom's constants filled in, for each place where its predicate stands."""
    if rule.count or rule.defines:
        return
    bound = {node.variable for node in walk(rule.formula) if isinstance(node, Exists)}
    free = set(free_variables(rule.formula)) - bound - {rule.scale}
    for node in dict.fromkeys(walk(rule.formula)):
        if not (isinstance(node, Atom) and node.predicate == atom.predicate):
            continue
        pairs = [
            pair
            for i, pair in enumerate(zip(node.args, atom.args, strict=True))
            if i not in exclusive
        ]
        values: dict[Term, Term] = {arg: constant for arg, constant in pairs if arg in free}
        wanted = {i: values.pop(v) for i, v in enumerate(rule.parameters) if v in values}
        instances = [
            each
            for each in rule.instances
            if each.weight and all(Constant(each.constants[i]) == c for i, c in wanted.items())
        ]
        if instances:
            yield replace(rule, formula=substituted(rule.formula, values), instances=instances)
