"""Learning a program's weights from databases."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from feint.core.errors import InputError
from feint.core.threat import check_choice, check_count
from feint.mln.evidence import Evidence
from feint.mln.grounding.knowledge import Knowledge
from feint.mln.grounding.normal import Normaliser
from feint.mln.grounding.sql import Database
from feint.mln.learning.adversary import Adversary
from feint.mln.learning.examples import exposed_example, likelihood_examples
from feint.mln.learning.fit import Likelihood, fit
from feint.mln.learning.likelihoods import ConditionalLikelihood, PseudoLikelihood
from feint.mln.learning.margin import widest_margin
from feint.mln.learning.violations import Violations
from feint.mln.logic import Atom, Not, Variable
from feint.mln.problem import checked_names, expanded_rules
from feint.mln.program import Instance, Program, Rule
from feint.mln.syntax.databases import Source, databases

Method = Literal["pseudo", "conditional", "margin"]
_DEVIATIONS = {"pseudo": 100.0, "conditional": 2.0, "margin": 0.2}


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
    adversary: Adversary | None = None,
    iterations: int | None = None,
    gap: float = 0.01,
    seed: int = 0,
) -> Program:
    """The program with learnt weights, and with its templates expanded.

    Args:
        training: Files or data frames by predicate. Each is an independent database.
        predict: The predicates whose truth is to be predicted. By default all that can be open.
        method: Pseudo-likelihood; conditional likelihood, the default given `predict`; or
            max-margin, the default given `adversary`.
        missing: Whether a label that is not stated is unknown, rather than false.
        prior_mean: By default each rule's weight, or else 0.
        prior_deviation: By default 100, 2 and 0.2 for the three. pracmln's likelihoods have none.
        unit_clauses: Whether each predicted predicate gets a weight of its own. Alchemy's do.
        adversary: What may be done to the evidence. The margin must hold whatever it does.
        iterations: By default 100, or 2,000 for max-margin.
        gap: Max-margin learning stops within this share of the least objective.
    """
    method = method or ("margin" if adversary else "conditional" if predict else "pseudo")
    check_choice("method", method, tuple(_DEVIATIONS))
    if iterations is None:
        iterations = 2000 if method == "margin" else 100
    check_count("iterations", iterations, 1)
    if adversary and method != "margin":
        raise InputError("an adversary needs max-margin learning (-margin)")
    if method == "margin" and (not predict or prior_deviation == math.inf):
        raise InputError("max-margin learning needs the predicates to predict (-ne), and a prior")
    if missing and method != "conditional":
        raise InputError("missing labels (-withEM) need conditional likelihood (-d)")
    if prior_deviation is None:
        flat = program.dialect.family == "pracmln" and method != "margin"
        prior_deviation = math.inf if flat else _DEVIATIONS[method]
    if not prior_deviation > 0:
        raise InputError(f"the prior's deviation must be above 0, not {prior_deviation}")
    named = checked_names(program, predict, "the predicates to predict")
    targets = [
        p.name for p in program.predicates.values() if p.name in named or not (named or p.closed)
    ]
    adversary = adversary or Adversary()
    adversary.check(program, targets)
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
    if method == "margin":
        exposed = (exposed_example(program, each, targets, adversary, database) for each in worlds)
        violations = [Violations(each, len(start)) for each in exposed]
        found = widest_margin(violations, start, free, mean, prior_deviation, iterations, gap)
    else:
        pseudo = method == "pseudo"
        examples = [
            example
            for world in worlds
            for example in likelihood_examples(program, world, targets, pseudo, missing, database)
        ]
        likelihood: Likelihood = (
            PseudoLikelihood(examples, len(start))
            if pseudo
            else ConditionalLikelihood(examples, len(start), seed)
        )
        found = fit(likelihood, start, free, mean, prior_deviation, iterations)
    weights = iter(found.tolist())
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
