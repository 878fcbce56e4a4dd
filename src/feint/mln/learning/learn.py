"""Learning a program's weights from databases."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from feint.core.errors import InputError
from feint.core.threat import check_choice, check_count
from feint.mln.evidence import UNKNOWN, Evidence
from feint.mln.grounding.grounder import Grounder
from feint.mln.grounding.knowledge import Knowledge
from feint.mln.grounding.normal import Normaliser
from feint.mln.grounding.sql import Database
from feint.mln.inference import conflicting_rules
from feint.mln.learning.fit import Likelihood, fit
from feint.mln.learning.likelihoods import ConditionalLikelihood, Example, PseudoLikelihood
from feint.mln.logic import Atom, Not, Variable
from feint.mln.network import OPEN, Infeasible
from feint.mln.problem import checked_names, expanded_rules
from feint.mln.program import Instance, Program, Rule
from feint.mln.results import conflict_message
from feint.mln.syntax.databases import Source, databases

Method = Literal["pseudo", "conditional"]
_DEVIATIONS = {"pseudo": 100.0, "conditional": 2.0}


def learn(
    program: Program,
    training: Source | Sequence[Source],
    *,
    predict: Collection[str] = (),
    method: Method | None = None,
    missing: bool = False,
    prior_mean: float | None = None,
    prior_deviation: float | None = None,
    unit_clauses: bool | None = None,
    iterations: int = 100,
    seed: int = 0,
) -> Program:
    """The program with learnt weights, and with its templates expanded.

    Args:
        training: Files or data frames by predicate. Each is an independent database.
        predict: The predicates whose truth is to be predicted. By default all that can be open.
        method: Pseudo-likelihood, or conditional likelihood, which is the default given `predict`.
        missing: Whether a label that is not stated is unknown, rather than false.
        prior_mean: By default each rule's weight, or else 0.
        prior_deviation: By default 100 and 2 for the two methods, and infinite for pracmln.
        unit_clauses: Whether each predicted predicate gets a weight of its own. Alchemy's do.
    """
    method = method or ("conditional" if predict else "pseudo")
    check_choice("method", method, tuple(_DEVIATIONS))
    check_count("iterations", iterations, 1)
    if missing and method == "pseudo":
        raise InputError("missing labels (-withEM) need conditional likelihood (-d)")
    if prior_deviation is None:
        prior_deviation = math.inf if program.dialect.family == "pracmln" else _DEVIATIONS[method]
    if not prior_deviation > 0:
        raise InputError(f"the prior's deviation must be above 0, not {prior_deviation}")
    named = checked_names(program, predict, "the predicates to predict")
    targets = [
        p.name for p in program.predicates.values() if p.name in named or not (named or p.closed)
    ]
    included = databases(program, program.databases)
    worlds = [Evidence.merged([*included, each]) for each in databases(program, training)]
    if not worlds:
        raise InputError("learning needs at least one database")

    if program.dialect.family == "alchemy" if unit_clauses is None else unit_clauses:
        program = replace(program, rules=[*program.rules, *_unit_clauses(program, targets)])
    program = _with_final_rules(program, worlds)
    instances = [(rule, each) for rule in program.rules for each in rule.instances]
    start = np.nan_to_num(np.array([each.weight for _, each in instances], float), posinf=0)
    free = np.array([not (rule.frozen or rule.hard) for rule, _ in instances], bool)
    mean = start if prior_mean is None else np.full(len(start), prior_mean)

    database = Database()
    groups = [[name] for name in targets] if method == "pseudo" else [targets]
    examples = [
        e for world in worlds for e in _examples(program, world, groups, method, missing, database)
    ]
    likelihood: Likelihood = (
        PseudoLikelihood(examples, len(start))
        if method == "pseudo"
        else ConditionalLikelihood(examples, len(start), seed)
    )
    weights = iter(fit(likelihood, start, free, mean, prior_deviation, iterations).tolist())
    rules = []
    for rule in program.rules:
        learnt = [
            replace(each, weight=weight)
            for each, weight in zip(rule.instances, weights, strict=False)
        ]
        rules.append(rule if rule.hard else replace(rule, instances=learnt))
    return replace(program, rules=rules, databases=[])


def _unit_clauses(program: Program, targets: list[str]) -> Iterator[Rule]:
    for name in targets:
        variables = tuple(
            Variable(f"a{i + 1}", kind) for i, kind in enumerate(program.predicates[name].types)
        )
        general = (
            r.formula.body if isinstance(r.formula, Not) else r.formula
            for r in program.rules
            if not (r.parameters or r.templates or r.hard)
        )
        if not any(
            isinstance(f, Atom) and f.predicate == name and len(set(f.args)) == len(variables)
            for f in general
        ):
            yield Rule(
                Atom(name, variables),
                instances=[Instance((), 0.0, f"the unit clause of {name}")],
                whole=False,
            )


def _with_final_rules(program: Program, worlds: list[Evidence]) -> Program:
    """Templates range over the constants of all databases. Alchemy weighs each clause apart."""
    seen = Evidence.merged(
        [Evidence(domains=Knowledge(program, world, ()).domains) for world in worlds]
    )
    knowledge = Knowledge(program, seen, ())
    normaliser, rules = Normaliser(knowledge.predicates, knowledge.domains), []
    for rule in expanded_rules(program, Evidence(), knowledge):
        # A part needs no brackets to read back as one feature, unless the formula had them.
        rules += [replace(part, whole=rule.whole) for part in normaliser.split(rule)]
    domains = {kind: dict(names) for kind, names in program.domains.items()}
    for rule in rules:
        for i, variable in enumerate(rule.parameters):
            domains[variable.type].update(
                dict.fromkeys(each.constants[i] for each in rule.instances)
            )
    return replace(program, rules=rules, domains=domains)


def _examples(
    program: Program,
    world: Evidence,
    groups: list[list[str]],
    method: Method,
    missing: bool,
    database: Database,
) -> Iterator[Example]:
    """For each group of predicates, their network given the truth of all the others."""
    targets = {name for group in groups for name in group}
    if program.dialect.family == "tuffy" and method == "conditional":
        unknown = {p.name for p in program.predicates.values() if not p.closed} - targets
    else:
        unknown = set()
    unknown |= targets if missing else set()
    truth = Knowledge(program, world, set(program.predicates) - unknown)
    truth = truth.with_tables(
        {n: t.closed() for n, t in truth.tables.items() if not (missing or n in unknown)}
    )
    for group in groups:
        knowledge = truth.with_tables({name: truth.tables[name].forgotten() for name in group})
        grounder = Grounder(
            knowledge, program.rules, by_instance=True, database=database, about=[*group, *unknown]
        )
        ids, network = grounder.network()
        values = np.full(len(ids), OPEN)
        for name in group:
            table = truth.tables[name]
            own = table.holds(ids)
            states = table.state_of(ids[own])
            values[own] = np.where(states == UNKNOWN, OPEN, states)
        if method == "pseudo" and (values == OPEN).any():
            raise InputError(
                "pseudo-likelihood cannot weigh an EXIST over more than a clause; "
                "use conditional likelihood (-d)"
            )
        try:
            network.given(values)
        except Infeasible:
            rules = conflicting_rules(grounder, values)
            raise InputError(
                conflict_message(rules).replace(
                    "infeasible: given the evidence", "in the training data"
                )
            ) from None
        yield Example(network, values)
