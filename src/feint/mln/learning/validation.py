"""Choosing the prior by cross-validation."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from feint.core.errors import InputError
from feint.mln.deadlines import OutOfTime, expired
from feint.mln.evidence import TRUE, Evidence, Facts
from feint.mln.grounding.knowledge import Knowledge
from feint.mln.learning.fit import Task
from feint.mln.learning.objectives import Objective, Setup
from feint.mln.program import Program

FOLDS = 5


def held_out_losses(
    setup: Setup, worlds: Sequence[Evidence], task: Task, deviations: Sequence[float]
) -> tuple[dict[float, float], str | None]:
    """Each deviation's loss over the folds that were finished, and what was amiss, if anything."""
    losses: dict[float, float] = {}
    fault = None
    try:
        for training, held_out in _folds(setup, worlds):
            own = {}
            for deviation in deviations:
                fit = training.fit(replace(task, deviation=deviation))
                if expired(task.deadline):
                    raise OutOfTime
                if fit.fault:
                    fault = f"in cross-validation, with a deviation of {deviation:g}, {fit.fault}"
                own[deviation] = held_out.held_out_loss(fit.weights, task)
            losses = {each: losses.get(each, 0.0) + loss for each, loss in own.items()}
    except OutOfTime:
        fault = "time ran out in cross-validation"
    return losses, fault


def _folds(setup: Setup, worlds: Sequence[Evidence]) -> Iterator[tuple[Objective, Objective]]:
    if len(worlds) > 1:
        for fold in range(min(len(worlds), FOLDS)):
            rest = [world for i, world in enumerate(worlds) if i % FOLDS != fold]
            yield setup.objective(rest), setup.objective(worlds[fold::FOLDS])
        return

    program = setup.program
    kind = _split_type(program, setup.targets)
    knowledge = Knowledge(program, worlds[0], ())
    constants = _neighbours_together(knowledge, kind)
    if len(constants) < 2:
        raise InputError(f"cross-validation needs several databases, or several of type {kind}")
    setup = replace(setup, program=replace(program, domains=program.domains | {kind: {}}))
    for part in np.array_split(np.arange(len(constants)), min(len(constants), FOLDS)):
        first, last = part[0], part[-1] + 1
        sides = constants[:first] + constants[last:], constants[first:last]
        try:
            training, held_out = (
                setup.objective([_induced(knowledge, worlds[0], kind, side)]) for side in sides
            )
        except InputError as error:
            raise InputError(
                f"cross-validation split the database by {kind}, and then {error}\n"
                "Give it several databases"
            ) from error
        yield training, held_out


def _split_type(program: Program, targets: list[str]) -> str:
    """That of the first predicted predicate's first argument, such as a page."""
    kind = next((kind for name in targets for kind in program.predicates[name].types), None)
    named = {variable.type for rule in program.rules for variable in rule.parameters}
    if kind is None or kind in named:
        raise InputError(
            "cross-validation needs several databases here: one cannot be split by a type whose "
            "constants the rules name"
        )
    return kind


def _neighbours_together(knowledge: Knowledge, kind: str) -> list[str]:
    """The type's constants, in an order whose stretches cut few of the facts that link them."""
    ends = [np.zeros((2, 0), int)]
    for table in knowledge.tables.values():
        codes = table.codes(table.ids[table.states == TRUE])
        own = [
            each for each, other in zip(codes, table.predicate.types, strict=True) if other == kind
        ]
        ends += [np.stack([own[0], each]) for each in own[1:]]
    left, right = np.hstack(ends)
    constants = knowledge.domains[kind]
    # Shuffled first, as files often list the constants class by class.
    shuffled = np.random.default_rng(0).permutation(len(constants))
    place = np.argsort(shuffled)
    links = sparse.csr_array((np.ones(len(left)), (place[left], place[right])), (len(place),) * 2)
    order = reverse_cuthill_mckee(links) if len(left) else np.arange(len(place))
    return [constants[i] for i in shuffled[order]]


def _induced(knowledge: Knowledge, world: Evidence, kind: str, constants: list[str]) -> Evidence:
    """The facts that mention no other constants of this type."""
    wanted = set(constants)
    parts = []
    for facts in world.facts:
        kept = np.ones(len(facts.states), bool)
        types = knowledge.predicates[facts.predicate].types
        for column, other in zip(facts.columns, types, strict=True):
            if other == kind:
                kept &= np.fromiter(map(wanted.__contains__, column), bool, len(column))
        columns = [list(compress(column, kept)) for column in facts.columns]
        lines = list(compress(facts.lines, kept))
        parts.append(Facts(facts.predicate, columns, facts.states[kept], facts.source, lines))
    return Evidence(parts, knowledge.domains | {kind: constants})
