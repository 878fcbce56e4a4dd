"""Training databases as ground networks, with the truth of their atoms."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from feint.core.errors import InputError
from feint.mln.arrays import Ints
from feint.mln.evidence import UNKNOWN, Evidence
from feint.mln.grounding.definitions import with_definitions_kept
from feint.mln.grounding.grounder import Grounder
from feint.mln.grounding.knowledge import Knowledge, Table
from feint.mln.grounding.sql import Database
from feint.mln.inference import conflicting_rules
from feint.mln.learning.adversary import Adversary
from feint.mln.learning.likelihoods import Example
from feint.mln.learning.scoring import hidden_predicates
from feint.mln.learning.violations import Exposed
from feint.mln.network import OPEN, Infeasible
from feint.mln.program import Program
from feint.mln.results import conflict_message


def likelihood_examples(
    program: Program,
    world: Evidence,
    targets: list[str],
    pseudo: bool,
    missing: bool,
    database: Database,
) -> Iterator[Example]:
    """The targets' network given the evidence, or with `pseudo` each one's given the rest."""
    unknown = set(targets) if missing else set()
    if not pseudo:
        unknown |= hidden_predicates(program, targets)
    truth = _truth(program, world, unknown, missing)
    for group in [[name] for name in targets] if pseudo else [targets]:
        opened = {name: truth.tables[name].forgotten() for name in group}
        yield _grounded(program, truth, opened, [*group, *unknown], database)[1]


def exposed_example(
    program: Program, world: Evidence, targets: list[str], adversary: Adversary, database: Database
) -> Exposed:
    world = Evidence.merged([world, adversary.fake_constants(program)])
    truth = _truth(program, world, set(), False)
    opened = {name: truth.tables[name].forgotten() for name in targets}
    opened |= {name: adversary.opened(truth, name) for name in adversary.predicates}
    ids, example = _grounded(program, truth, opened, opened, database, adversary)
    network, values = replace(example.network, arguments=None), example.values
    labels, scored, shared = (np.zeros(len(ids), bool) for _ in range(3))
    groups, budgets = np.full(len(ids), -1), [np.zeros(0, int)]
    for name, table in opened.items():
        own = table.holds(ids)
        fake = adversary.about_fakes(truth, table, ids[own])
        if name in targets:
            shared[own] = np.any(fake, 0)
            labels[own] = ~shared[own]
            one_true = bool(table.predicate.exclusive) and not table.predicate.optional
            scored[own] = labels[own] & (values[own] >= one_true)
            continue
        shared[own], first = True, table.codes(ids[own])[0]
        groups[own] = sum(map(len, budgets)) + first
        budgets.append(np.full(table.sizes[0], adversary.flips.get(name, 0)))
        budgets[-1][first[fake[0]]] = adversary.fake_flips.get(name, 0)
    return Exposed(network, values, labels, scored, shared, groups, np.concatenate(budgets))


def _truth(program: Program, world: Evidence, unknown: set[str], missing: bool) -> Knowledge:
    truth = Knowledge(program, world, set(program.predicates) - unknown)
    return truth.with_tables(
        {n: t.closed() for n, t in truth.tables.items() if not (missing or n in unknown)}
    )


def _grounded(
    program: Program,
    truth: Knowledge,
    opened: dict[str, Table],
    about: Collection[str],
    database: Database,
    adversary: Adversary | None = None,
) -> tuple[Ints, Example]:
    """The atoms' ids, and their network with its truth."""
    knowledge = truth.with_tables(opened)
    grounder = Grounder(knowledge, program.rules, by_instance=True, database=database, about=about)
    ids, network = grounder.network()
    values = np.full(len(ids), OPEN)
    for name in opened:
        table = truth.tables[name]
        own = table.holds(ids)
        states = table.state_of(ids[own])
        if adversary and name not in adversary.predicates:  # A fake has no true label.
            states[np.any(adversary.about_fakes(truth, table, ids[own]), 0)] = UNKNOWN
        values[own] = np.where(states == UNKNOWN, OPEN, states)
    heads = grounder.heads(ids, network)
    whole = values
    if np.isin(np.flatnonzero(values == OPEN), heads).all():
        whole = with_definitions_kept(network, heads, values == 1).astype(int)
    try:
        network.given(whole)
    except Infeasible:
        message = conflict_message(conflicting_rules(grounder, values))
        raise InputError(
            message.replace("infeasible: given the evidence", "in the training data")
        ) from None
    network = replace(network, arguments=knowledge.arguments(ids))
    return ids, Example(network, values, heads)
