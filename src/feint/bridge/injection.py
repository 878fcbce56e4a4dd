"""Node injection as a game: the adversary sets the fakes' words and links, and MAP responds."""

import time
from dataclasses import replace

import numpy as np
import torch
from scipy import sparse

from feint.bridge.schema import Schema
from feint.core.domains.bags import Bags
from feint.core.edits import Edits
from feint.core.proofs import Finding
from feint.core.rules import Rules
from feint.mln.arrays import Ints, Mask
from feint.mln.deadlines import OutOfTime
from feint.mln.evidence import UNKNOWN
from feint.mln.games.game import FOLLOWER, LEADER, Game
from feint.mln.games.responses import replay
from feint.mln.games.solve import Effort, solve
from feint.mln.grounding.grounder import Grounder
from feint.mln.network import OPEN, Counts, Infeasible, Matrix, Network, matrix

_SECONDS_EACH = 20.0
# A changed label earns 1. Edges cost less than this in all, so that the best move has the fewest.
_ALL_EDGES = 0.25


class InjectionGame:
    name = "game"
    goes_first = True

    def __init__(self, schema: Schema, rules: Rules) -> None:
        self._boards = [_Board(schema, rules, fakes) for fakes in range(1, rules.nodes + 1)]

    def examine(self, target: int, label: int, deadline: float) -> Finding:
        """Ties go the adversary's way, so a proof holds however MAP settles them."""
        effort = Effort(min(deadline, time.monotonic() + _SECONDS_EACH))
        finding = Finding(proved=True)
        for board in self._boards:
            game, fixed = board.game(target, label)
            try:
                game = game.given(fixed)
                play = solve(game, effort)
                if play.value > 0.5:
                    # This move may win only a tie, so look for one that wins outright.
                    wary = replace(game, optimistic=False)
                    sure = replay(wary, play.world, effort.deadline)[0]
                    sure = sure if sure.value > 0.5 else solve(wary, effort)
                    fixed[fixed == OPEN] = (sure if sure.value > 0.5 else play).world
                    finding = Finding(edit=board.edit(target, fixed == 1))
                    if sure.value > 0.5:
                        break
                elif play.bound >= 0.5:
                    finding = replace(finding, proved=False)
            except Infeasible:  # No legal edit has this many fakes.
                continue
            except OutOfTime:
                return replace(finding, proved=False)
        return finding


class _Board:
    """The network for exactly this many fakes, each with at least one edge."""

    def __init__(self, schema: Schema, rules: Rules, count: int) -> None:
        assert isinstance(rules.rows, Bags)
        self._rules, self._space, graph = rules, rules.rows, rules.graph
        problem = schema.problem(graph.x, graph.edge_index, count)
        knowledge, nodes = problem.knowledge, np.arange(graph.size + count)
        fakes = nodes[graph.size :]
        words = schema.word_ids(knowledge, fakes)
        outward, inward = (
            schema.link_ids(knowledge, fakes, nodes),
            schema.link_ids(knowledge, nodes, fakes).T,
        )
        links = np.union1d(outward, inward)
        for name, own in [(schema.has, words.ravel()), (schema.links, links)]:
            knowledge.tables[name] = knowledge.tables[name].stating(own, UNKNOWN)
        mentioned, network = Grounder(knowledge, problem.rules).network()
        labels = schema.label_ids(knowledge, graph.size)
        ids = np.unique(np.concatenate([mentioned, words.ravel(), links, labels.ravel()]))
        self._words, self._out, self._in, self._labels, self._links = (
            np.searchsorted(ids, each) for each in (words, outward, inward, labels, links)
        )
        self._owner = np.full(len(ids), FOLLOWER)
        self._owner[self._words] = self._owner[self._links] = LEADER
        self._network = network.within(np.searchsorted(ids, mentioned), len(ids))

    def game(self, target: int, label: int) -> tuple[Game, Ints]:
        """The game for this target, and the atoms that the threat decides."""
        rules, size, atoms = self._rules, self._rules.graph.size, len(self._owner)
        fixed, own = np.full(atoms, OPEN), np.arange(len(self._words))
        barred = np.flatnonzero(
            ~rules.may_link(torch.tensor([target]), rules.graph.nodes.cpu()[None])[0]
        )
        fixed[self._out[:, barred]] = fixed[self._in[:, barred]] = fixed[
            self._out[own, size + own]
        ] = 0
        if rules.direction != "both":
            fixed[(self._in if rules.direction == "out" else self._out)[:, :size]] = 0
        for column, value in self._space.fixed.items():
            fixed[self._words[:, column]] = value != 0

        edges = self._out if rules.direction == "both" else np.hstack([self._out, self._in])
        fewest, most = (
            np.repeat(each, len(own))
            for each in ([self._space.fewest, 1.0], [self._space.most, rules.edges])
        )
        counts = Counts(
            sparse.vstack([self._lists(2 * self._words + 1), self._lists(2 * edges + 1)], "csr"),
            fewest,
            most,
            np.zeros(len(most), int),
        )
        out, back = (each[self._out != self._in] for each in (self._out, self._in))
        one_way = np.stack([np.append(2 * out + 1, 2 * back + 1), np.append(2 * back, 2 * out)], 1)
        one_way = one_way[: len(one_way) * (rules.direction == "both")]
        changed = (
            2 * self._labels[target, 0] + 1 - label
            if self._labels.shape[1] == 1
            else 2 * self._labels[target, label]
        )
        aims = np.append(changed, 2 * self._links + 1)[:, None]
        gains = np.append(
            1, np.full(len(self._links), -_ALL_EDGES / (2 * rules.nodes * rules.edges))
        )
        cost = np.append(gains, np.full(len(one_way), np.inf))
        terms = sparse.vstack([self._lists(aims), self._lists(one_way)], "csr")

        follower = replace(
            self._network, cost=np.where(self._network.hard, np.inf, -self._network.cost)
        )
        network = follower.joined(Network(terms, cost, np.zeros(len(cost), int), counts))
        role = np.repeat([FOLLOWER, LEADER], [len(follower.cost), len(cost)])
        return Game(network, self._owner, role), fixed

    def edit(self, target: int, world: Mask) -> Edits:
        rules, size = self._rules, self._rules.graph.size
        edits = rules.blank(rules.graph.nodes[[target]])
        for fake, (words, out, back) in enumerate(
            zip(self._words, self._out, self._in, strict=True)
        ):
            chosen = torch.as_tensor(world[words]).to(rules.graph.x)
            chosen[list(self._space.fixed)] = 0
            edits.rows[0, fake] = self._space.top(chosen, chosen.sum().long())
            ends = np.flatnonzero(world[back if rules.direction == "in" else out])
            ends = ends[ends < size + fake] if rules.direction == "both" else ends
            edits.links[0, fake, : len(ends)] = torch.as_tensor(ends)
        return edits

    def _lists(self, table: Ints) -> Matrix:
        return matrix(
            np.repeat(np.arange(len(table)), table.shape[1]),
            table.ravel(),
            len(table),
            len(self._owner),
        )
