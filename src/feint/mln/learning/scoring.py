"""How well a program predicts the labels of databases that it was not learnt from."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from feint.core.errors import InputError
from feint.mln.arrays import Floats, Mask
from feint.mln.deadlines import deadline_after, part_way, supervised
from feint.mln.evidence import TRUE, UNKNOWN, Evidence
from feint.mln.grounding.knowledge import Knowledge
from feint.mln.inference import BURN_IN, TIME_LIMIT, check_no_agents, marginals_of
from feint.mln.problem import Problem, checked_names
from feint.mln.program import Program
from feint.mln.syntax.databases import Source, databases

_LEAST_CHANCE = 1e-12
# The errors of chains that did not converge are too wide to serve as a floor.
_MOST_FLOOR = 0.01


@dataclass(frozen=True, repr=False)
class Score:
    """
    Attributes:
        log_likelihood: The mean over atoms of the log-probability of the label, given the evidence.
        auc, average_precision: `None` unless there are both true and false labels.
        faults: Why sampling did not converge, if it did not.
    """

    atoms: int
    true_atoms: int
    log_likelihood: float
    auc: float | None
    average_precision: float | None
    by_predicate: dict[str, "Score"] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    @property
    def converged(self) -> bool:
        return not self.faults

    def to_json(self) -> str:
        return json.dumps({"version": 1, "converged": self.converged, **asdict(self)})

    def __repr__(self) -> str:
        text = f"log-likelihood {self.log_likelihood:.4f} an atom"
        if self.auc is not None:
            text += f", AUC {self.auc:.4f}, average precision {self.average_precision:.4f}"
        lines = [f"did not converge: {fault}" for fault in self.faults]
        lines.append(f"{text}, on {self.atoms:,} atoms of which {self.true_atoms:,} are true")
        if len(self.by_predicate) > 1:
            lines += [f"  {name}: {each}" for name, each in self.by_predicate.items()]
        return "\n".join(lines)


def score(
    program: Program,
    test: Source | Sequence[Source],
    predict: Collection[str],
    *,
    missing: bool = False,
    time_limit: float | None = TIME_LIMIT,
    seed: int = 0,
    progress: bool = False,
) -> Score:
    """Hide the labels of some predicates, infer their marginals, and compare.

    Args:
        test: Files or data frames by predicate. Each is an independent database.
        missing: Whether a label that is not stated is left out, rather than false.
    """
    deadline = deadline_after(time_limit)
    check_no_agents(program)
    names = checked_names(program, predict, "the predicates to predict")
    targets = [name for name in program.predicates if name in names]
    if not targets:
        raise InputError("scoring needs the predicates to predict (-ne)")

    def work() -> Score:
        included = databases(program, program.databases)
        worlds = [Evidence.merged([*included, each]) for each in databases(program, test)]
        stated = {facts.predicate for world in worlds for facts in world.facts}
        if unlabelled := sorted(names - stated):
            raise InputError(f"the test databases have no labels for {unlabelled[0]}")
        rows: dict[str, list[Floats]] = {name: [np.zeros((3, 0))] for name in targets}
        faults = []
        for done, world in enumerate(worlds):
            unknown = hidden_predicates(program, targets) | names
            truth = Knowledge(program, world, () if missing else program.predicates)
            facts = [each for each in world.facts if each.predicate not in names]
            evidence = Evidence(facts, truth.domains, world.rules)
            problem = Problem(program, evidence, targets, set(program.predicates) - unknown)
            share = part_way(deadline, min(2 / (len(worlds) - done), 1))
            found = marginals_of(problem, seed, None, BURN_IN, share)
            faults += [] if found.converged else found.found.reasons
            for asked, ids in problem.open_atoms():
                name = asked.pattern.predicate
                states = truth.tables[name].state_of(ids)
                columns = found.columns(ids)
                table = np.stack([columns["probability"], columns["error"], states == TRUE])
                rows[name].append(table[:, states != UNKNOWN])
        tables = {name: np.hstack(parts) for name, parts in rows.items()}
        whole = np.hstack([*tables.values()])
        if not whole.shape[1]:
            raise InputError(f"the test databases have no atoms of {', '.join(targets)} to score")
        parts = {name: _score(*table) for name, table in tables.items() if table.shape[1]}
        return replace(_score(*whole), by_predicate=parts, faults=faults[:1])

    return supervised(work, deadline, progress)


def hidden_predicates(program: Program, targets: Collection[str]) -> set[str]:
    """Those that are summed out beside the targets. Only Tuffy leaves any open."""
    if program.dialect.family != "tuffy":
        return set()
    return {each.name for each in program.predicates.values() if not each.closed} - set(targets)


def log_likelihoods(chances: Floats, errors: Floats, labels: Mask) -> Floats:
    """A sampled chance counts as no less than its error, as a sample cannot show it to be."""
    right = np.where(labels, chances, 1 - chances)
    return np.log(np.maximum(right, np.clip(errors, _LEAST_CHANCE, _MOST_FLOOR)))


def _score(chances: Floats, errors: Floats, truths: Floats) -> Score:
    from sklearn.metrics import average_precision_score, roc_auc_score  # Slow to import.

    labels = truths > 0
    # Rounding keeps atoms that tie from being told apart by the last digits of a sum.
    ranked = chances.round(12)
    has_both = 0 < labels.sum() < len(labels)
    return Score(
        len(labels),
        int(labels.sum()),
        float(log_likelihoods(chances, errors, labels).mean()),
        float(roc_auc_score(labels, ranked)) if has_both else None,
        float(average_precision_score(labels, ranked)) if has_both else None,
    )
