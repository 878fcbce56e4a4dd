"""A collective classifier that labels all nodes at once, by MAP."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from feint.bridge.injection import InjectionGame
from feint.bridge.schema import Schema
from feint.core.proofs import NotUnderstoodError, Prover
from feint.core.rules import Rules
from feint.mln.arrays import lookup
from feint.mln.grounding.grounder import Grounder
from feint.mln.grounding.sql import Database
from feint.mln.network import Infeasible
from feint.mln.program import Program
from feint.mln.solvers.best import best_world
from feint.mln.solvers.factors import Factors

_IMPOSSIBLE, _TIE_BREAK = 1e4, 1e-4


class MlnClassifier:
    """Call it as a GNN. A node's scores are the log-odds of its label, given the others' in the
    most probable world, so the highest is its label there.

    Args:
        words: The constant for each column of `x`. A node has the words that are not zero.
        has: The predicate on a node and a word.
        links: The predicate on an edge's source and its sink.
        label: The predicate on a node, or on a node and a class that is marked with `!`.
    """

    # One change can turn a label any distance away, though probing would seldom see it.
    sees_whole_graph = True

    def __init__(
        self,
        program: Program,
        words: Sequence[str],
        has: str = "HasWord",
        links: str = "Links",
        label: str = "Spam",
    ) -> None:
        self._schema = Schema(program, words, has, links, label)
        self._database = Database()

    def __call__(self, x: Tensor, edge_index: Tensor) -> Tensor:
        problem = self._schema.problem(x, edge_index)
        ids, network = Grounder(
            problem.knowledge, problem.rules, database=self._database.emptied()
        ).network()
        try:
            world = best_world(network).world
        except Infeasible:
            raise ValueError("the hard rules cannot all hold on this graph") from None
        factors = Factors(network)
        values = factors.values(world)
        scores = -np.minimum(factors.costs_given(values), _IMPOSSIBLE)
        scores -= scores[factors.first_slot + values][factors.slot_variable]
        scores[factors.first_slot + values] += _TIE_BREAK

        # An atom that no rule mentions gains nothing, and so is false.
        place, found = lookup(self._schema.label_ids(problem.knowledge, len(x)), ids)
        table = np.full(place.shape, -_TIE_BREAK)
        table[found] = scores[factors.slot_of[place[found]]]
        if place.size == len(x):
            false = np.zeros_like(table)
            false[found] = scores[factors.slot_of[place[found]] - 1]
            table = np.hstack([false, table])
        return torch.as_tensor(table, device=x.device).float()

    def prover(self, rules: Rules, threshold: float | None = None) -> Prover:
        if type(self) is not MlnClassifier:
            raise NotUnderstoodError("it is a subclass, which may answer in its own way")
        if threshold is not None:
            raise NotUnderstoodError("the game is about its most probable labels, not a threshold")
        if not rules.rows.is_sparse:
            raise NotUnderstoodError("it reads words, but the fakes are rows of a table")
        return InjectionGame(self._schema, rules)
