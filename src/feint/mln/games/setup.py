"""From a program with agents to a ground game."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from feint.mln.arrays import Ints
from feint.mln.evidence import FALSE, TRUE, UNKNOWN
from feint.mln.games.game import CHANCE, FOLLOWER, LEADER, Game
from feint.mln.grounding.grounder import Grounder
from feint.mln.grounding.knowledge import Knowledge
from feint.mln.logic import Atom, Exists, Formula, Joined, Not, negated
from feint.mln.program import Instance, Rule
from feint.mln.solvers.best import best_world


@dataclass(frozen=True)
class Side:
    """An agent: the predicates that it sets, and expanded rules whose weights are its utilities."""

    name: str
    controls: Sequence[str]
    utilities: Sequence[Rule]


def ground_game(
    knowledge: Knowledge, rules: Sequence[Rule], sides: Sequence[Side]
) -> tuple[Ints, Game, Grounder]:
    """`rules` are the hard ones and those that weigh the state."""
    groups = [*([_counting_truths(rule) for rule in side.utilities] for side in sides), rules]
    grounder = Grounder(knowledge, [rule for group in groups for rule in group])
    ids, network = grounder.network()
    ends = np.cumsum([sum(len(rule.instances) for rule in group) for group in groups[:-1]])
    role = np.searchsorted(ends, network.origin, "right")
    role[role == len(sides)] = CHANCE

    owner, defined = np.full(len(ids), CHANCE), np.zeros(len(ids), bool)
    for name, table in knowledge.tables.items():
        defined[table.holds(ids)] = name.startswith("§")
        for agent, side in enumerate(sides):
            owner[table.holds(ids) & (name in side.controls)] = agent
    # Atoms that stand for parts of formulas follow from the others, so the last to move sets them.
    if (defined | (owner != CHANCE)).all():
        owner[defined] = FOLLOWER if len(sides) > 1 else LEADER
    if (owner == CHANCE).any():
        network = replace(network, arguments=knowledge.arguments(ids))
    return ids, Game(network, owner, role), grounder


def utility_rules(rules: Sequence[Rule]) -> list[Rule]:
    """Of Alchemy's `weight:utility` rules, the utilities."""
    return [
        replace(
            rule,
            scale=rule.utility_scale,
            instances=[
                Instance(each.constants, each.utility, each.place) for each in rule.instances
            ],
        )
        for rule in rules
        if any(each.utility for each in rule.instances)
    ]


def settled_utility(knowledge: Knowledge, rules: Sequence[Rule]) -> float:
    """The utility of the groundings that the evidence alone makes true."""
    knowledge = knowledge.with_tables({})

    def known(name: str, states: list[int], args: Atom) -> Atom:
        """The atom of a closed predicate that holds where this one has one of these states."""
        table, copy = knowledge.tables[args.predicate], f"§{name} {args.predicate}"
        knowledge.predicates[copy] = replace(table.predicate, name=copy, exclusive=())
        blank = knowledge.table(copy)
        ids = table.ids[np.isin(table.states, states)] - table.offset + blank.offset
        knowledge.tables[copy] = blank.closed().stating(ids, TRUE)
        return Atom(copy, args.args)

    def surely(formula: Formula, wanted: bool) -> Formula:
        """Holds where the evidence leaves the formula no truth value but the wanted one."""
        match formula:
            case Atom() if wanted:
                return known("true", [TRUE], formula)
            case Atom(name) if knowledge.tables[name].default == UNKNOWN:
                return known("false", [FALSE], formula)
            case Atom():
                return Not(known("possible", [TRUE, UNKNOWN], formula))
            case Not(body):
                return surely(body, not wanted)
            case Exists(variable, body):
                inner = surely(body, wanted)
                return Exists(variable, inner) if wanted else Not(Exists(variable, negated(inner)))
            case Joined("=>", (left, right)):
                return surely(Joined("v", (negated(left), right)), wanted)
            case Joined("<=>", (left, right)):
                return surely(
                    Joined("^", (Joined("=>", (left, right)), Joined("=>", (right, left)))), wanted
                )
            case Joined(connective, parts):
                each = tuple(surely(part, wanted) for part in parts)
                return Joined("^" if (connective == "^") == wanted else "v", each)
        return formula if wanted else Not(formula)

    settled = [
        _counting_truths(replace(rule, formula=surely(rule.formula, True))) for rule in rules
    ]
    network = Grounder(
        knowledge, settled, about=[n for n in knowledge.tables if n.startswith("§")]
    ).network()[1]
    return best_world(network).penalty


def _counting_truths(rule: Rule) -> Rule:
    """A network charges for false groundings, so the negation's charges are the formula's gains."""
    return replace(rule, formula=negated(rule.formula))
