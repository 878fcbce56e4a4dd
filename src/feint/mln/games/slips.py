"""Catching slips that would silently make a game another one."""

import warnings
from collections.abc import Collection, Iterable

from feint.core.errors import InputError
from feint.mln.evidence import Evidence
from feint.mln.grounding.knowledge import Knowledge
from feint.mln.logic import predicates_in
from feint.mln.problem import Problem, checked_names, closed_predicates
from feint.mln.program import Program, Rule


def game_problem(
    program: Program,
    evidence: Evidence,
    actions: Collection[str],
    closed: Collection[str],
    opened: Collection[str],
) -> Problem:
    """A predicate that only utilities read is evidence, even without rows, and not a coin flip."""
    shut = closed_predicates(program, evidence, set(actions), closed, opened)
    weighed = _mentioned(
        rule for rule in [*program.rules, *evidence.rules] if any(e.weight for e in rule.instances)
    )
    read = _mentioned([*program.rules, *(r for a in program.agents.values() for r in a.rules)])
    settled = shut | weighed | set(actions) | checked_names(program, opened, "the open predicates")
    idle = [name for name in sorted(read - settled) if not program.predicates[name].exclusive]
    for name in idle:
        if not any(facts.predicate == name for facts in evidence.facts):
            warnings.warn(
                f"the evidence has no rows for {name}, so it is false everywhere. To make it "
                f"state, give it a weighted rule, or open it (-ow {name})",
                stacklevel=1,
            )
    return Problem(program, evidence, list(actions), shut | set(idle), opened)


def check_rules_have_effect(
    program: Program, knowledge: Knowledge, actions: Collection[str], closed: Collection[str]
) -> None:
    """A soft rule without an agent weighs the state, so it must mention some."""
    state = {name for name, table in knowledge.tables.items() if table.has_unknowns}
    # Closing a predicate by name switches its rules off on purpose.
    state = (state - set(actions)) | checked_names(program, closed, "the closed predicates")
    first = next(iter(program.agents))
    for rule in program.rules:
        for instance in rule.instances:
            if instance.utility:
                raise InputError(
                    f"{instance.place}: in a game, a utility follows its agent's name, as in "
                    f"`{first}: {instance.utility:g} ...`"
                )
            if instance.weight and not rule.hard and not state & predicates_in(rule.formula):
                raise InputError(
                    f"{instance.place}: this rule has no agent and no state atom, so it does "
                    f"nothing. Put its agent before it, as in `{first}: ...`, or open a predicate "
                    "as state (-ow), or remove it"
                )


def _mentioned(rules: Iterable[Rule]) -> set[str]:
    return {name for rule in rules for name in predicates_in(rule.formula)}
