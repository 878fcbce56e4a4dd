"""Learning a program's weights from databases."""

import math
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from feint.core.errors import InputError
from feint.core.threat import check_choice, check_count
from feint.mln.arrays import Floats
from feint.mln.deadlines import deadline_after, keep, part_way, supervised
from feint.mln.evidence import Evidence
from feint.mln.grounding.knowledge import Knowledge
from feint.mln.grounding.normal import Normaliser
from feint.mln.learning.adversary import Adversary
from feint.mln.learning.fit import Fit, Task
from feint.mln.learning.objectives import Method, Setup
from feint.mln.learning.validation import held_out_losses
from feint.mln.logic import Atom, Not, Variable
from feint.mln.problem import checked_names, expanded_rules
from feint.mln.program import Instance, Program, Rule, Training
from feint.mln.syntax.databases import Source, databases

TIME_LIMIT = 600.0
ITERATIONS = 2000
_DEVIATIONS = {"pseudo": 100.0, "conditional": 2.0, "margin": 0.2}
_LIKELIHOOD_CANDIDATES = (0.1, 0.3, 1.0, 3.0, 10.0)
_MARGIN_CANDIDATES = (0.02, 0.05, 0.1, 0.2, 0.5)
_VALIDATIONS_SHARE = 0.8

Deviation = float | Sequence[float] | Literal["cv"] | None


class NotConvergedWarning(UserWarning):
    """The learnt weights may not be the best."""


def learn(
    program: Program,
    training: Source | Sequence[Source],
    *,
    predict: Collection[str] = (),
    method: Method | None = None,
    missing: bool = False,
    prior_mean: float | None = None,
    prior_deviation: Deviation = None,
    unit_clauses: bool | None = None,
    adversary: Adversary | None = None,
    iterations: int | None = None,
    gap: float = 0.01,
    time_limit: float | None = TIME_LIMIT,
    seed: int = 0,
    progress: bool = False,
) -> Program:
    """The program with learnt weights, and with its templates expanded.

    Its `training` says whether learning converged. If not, there is a warning too.

    Args:
        training: Files or data frames by predicate. Each is an independent database.
        predict: The predicates whose truth is to be predicted. By default all that can be open.
        method: Pseudo-likelihood; conditional likelihood, the default given `predict`; or
            max-margin, the default given `adversary`.
        missing: Whether a label that is not stated is unknown, rather than false.
        prior_mean: By default each rule's weight, or else 0.
        prior_deviation: By default 100, 2 and 0.2 for the three. pracmln's likelihoods have none.
            Of several, or with `"cv"` of five usual ones, cross-validation picks the best.
        unit_clauses: Whether each predicted predicate gets a weight of its own. Alchemy's do.
        adversary: What may be done to the evidence. The margin must hold whatever it does.
        iterations: By default 2,000.
        gap: Max-margin learning stops within this share of the least objective.
        time_limit: Seconds until the best weights so far are returned.
    """
    method = method or ("margin" if adversary else "conditional" if predict else "pseudo")
    check_choice("method", method, tuple(_DEVIATIONS))
    deadline = deadline_after(time_limit)
    iterations = ITERATIONS if iterations is None else iterations
    deviations = _deviations(prior_deviation, method, program)
    check_count("iterations", iterations, 1)
    if adversary and method != "margin":
        raise InputError("an adversary needs max-margin learning (-margin)")
    if method == "margin" and (not predict or math.inf in deviations):
        raise InputError("max-margin learning needs the predicates to predict (-ne), and a prior")
    if missing and method != "conditional":
        raise InputError("missing labels (-withEM) need conditional likelihood (-d)")
    named = checked_names(program, predict, "the predicates to predict")
    targets = [
        name
        for name in program.predicates
        if name in named or not (named or program.is_closed(name))
    ]
    adversary = adversary or Adversary()
    adversary.check(program, targets)
    if program.dialect.family == "alchemy" if unit_clauses is None else unit_clauses:
        program = replace(program, rules=[*program.rules, *_unit_clauses(program, targets)])

    def work() -> Program:
        included = databases(program, program.databases)
        worlds = [Evidence.merged([*included, each]) for each in databases(program, training)]
        if not worlds:
            raise InputError("learning needs at least one database")
        setup = Setup(_with_final_rules(program, worlds), method, targets, missing, adversary)
        instances = [(rule, each) for rule in setup.program.rules for each in rule.instances]
        start = np.nan_to_num(np.array([each.weight for _, each in instances], float), posinf=0)
        free = np.array([not (rule.frozen or rule.hard) for rule, _ in instances], bool)
        mean = start if prior_mean is None else np.full(len(start), prior_mean)
        task = Task(start, free, mean, deviations[0], iterations, deadline, gap, seed)
        return _learnt(setup, worlds, task, deviations)

    learnt = supervised(work, deadline, progress)
    if learnt.training and not learnt.training.converged:
        warnings.warn(f"learning {learnt.training}", NotConvergedWarning, stacklevel=2)
    return learnt


def _deviations(given: Deviation, method: Method, program: Program) -> list[float]:
    if given is None:
        is_flat = program.dialect.family == "pracmln" and method != "margin"
        return [math.inf if is_flat else _DEVIATIONS[method]]
    if isinstance(given, str):
        check_choice("the prior's deviation, if it is not a number,", given, ("cv",))
        return list(_MARGIN_CANDIDATES if method == "margin" else _LIKELIHOOD_CANDIDATES)
    deviations = np.unique(np.asarray(given, float)).tolist()
    if not (deviations and all(each > 0 for each in deviations)):
        raise InputError(f"the prior's deviation must be above 0, not {given}")
    return deviations


def _learnt(setup: Setup, worlds: list[Evidence], task: Task, deviations: list[float]) -> Program:
    objective = setup.objective(worlds)
    training = Training(deviations[0])
    if len(deviations) > 1 and task.free.any():
        trials = replace(task, deadline=part_way(task.deadline, _VALIDATIONS_SHARE))
        losses, fault = held_out_losses(setup, worlds, trials, deviations)
        middle = deviations[len(deviations) // 2]
        training = Training(min(losses, key=losses.__getitem__, default=middle), fault, losses)

    def result(fit: Fit) -> Program:
        outcome = replace(training, fault=fit.fault or training.fault)
        return replace(_with_weights(setup.program, fit.weights), training=outcome)

    def on_progress(weights: Floats) -> None:
        keep(lambda: result(Fit(weights, "time ran out")))

    if not task.free.any():
        return result(Fit(task.start))
    task = replace(task, deviation=training.prior_deviation, on_progress=on_progress)
    return result(objective.fit(task))


def _with_weights(program: Program, values: Floats) -> Program:
    weights = iter(values.tolist())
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
