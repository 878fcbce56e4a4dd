"""Exact marginals, by variable elimination and a pass back.

Cliques of one shape whose messages are ready together form a stage, and share one array with a last
axis for them. So thousands of small components take as many array operations as one does.
Fields, the rows' tables and messages all lie in one flat array, in that order.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from feint.mln.arrays import Floats, Ints, distinct_rows, grouped, starts
from feint.mln.deadlines import OutOfTime, expired
from feint.mln.network import Infeasible
from feint.mln.solvers.factors import Factors
from feint.mln.solvers.ordering import Plan, Scope

Shape = tuple[int, ...]
_Index = Ints | tuple[slice, None]
_StageKey = tuple[int, Shape, int]
# A larger clique has a stage to itself, as NumPy is slow on a short last axis.
_MOST_BATCHED_CELLS = 2**9


class _Inputs:
    """Tables that enter a stage's cliques on the same axes.

    Args:
        entries: For each table, its clique's place in the stage and its first cell, by place.
    """

    def __init__(self, shape: Shape, axes: Scope, entries: list[tuple[int, int]], count: int):
        places, self._firsts = np.array(entries).T
        self._shape = tuple(n if axis in axes else 1 for axis, n in enumerate(shape))
        self._others = tuple(axis for axis in range(len(shape)) if axis not in axes)
        self._places = places
        self._runs = np.flatnonzero(np.diff(places, prepend=-1))
        self._receivers = slice(None) if len(self._runs) == count else places[self._runs]

    def add_to(self, tables: Floats, energies: Floats) -> None:
        parts = energies[self._cells()]
        if len(self._runs) < len(self._places):
            parts = np.add.reduceat(parts, self._runs, 1)
        tables[..., self._receivers] += parts.reshape(*self._shape, -1)

    def fill(self, chances: Floats, beliefs: Floats) -> None:
        marginals = beliefs.sum(self._others).reshape(-1, beliefs.shape[-1])
        chances[self._cells()] = marginals if beliefs.shape[-1] == 1 else marginals[:, self._places]

    def _cells(self) -> _Index:
        return _cells(self._firsts, math.prod(self._shape))


@dataclass(frozen=True)
class _Stage:
    """`messages` is [cliques], the first cell of what each passes on."""

    shape: Shape
    inputs: list[_Inputs]
    messages: Ints

    def message_cells(self) -> _Index:
        return _cells(self.messages, math.prod(self.shape[1:]))


def _cells(firsts: Ints, size: int) -> _Index:
    """What takes [cells, tables] from the flat array. One table needs no copy."""
    if len(firsts) == 1:
        return slice(firsts[0], firsts[0] + size), None
    return np.arange(size)[:, None] + firsts


class Elimination:
    """Laid out once, and then run for any costs.

    Attributes:
        rows: Those on several of the plan's variables.
        slots: Those of its variables.
    """

    def __init__(self, factors: Factors, plan: Plan) -> None:
        self._factors = factors
        turn = np.full(len(factors.widths), -1)
        turn[list(plan.cliques)] = np.arange(len(plan.cliques))
        self.slots = np.flatnonzero(turn[factors.slot_variable] >= 0)
        first_slots = np.searchsorted(self.slots, factors.first_slot[list(plan.cliques)]).tolist()
        self._inbox: dict[int, list[tuple[Scope, int]]] = {
            variable: [((variable,), first)]
            for variable, first in zip(plan.cliques, first_slots, strict=True)
        }
        self._size = len(self.slots)
        self._lay_out_rows(turn)
        self._stages = self._lay_out_stages(plan)

    def run(
        self, cost: Floats, fields: Floats, slots: Floats, chances: Floats, deadline: float
    ) -> float:
        """Fill in `slots` and the rows' `chances`. Returns the log of the partition function."""
        known = self._paid.shape[1]
        energies = np.empty(self._size)
        energies[:known] = self._paid.T @ cost[self.rows]
        energies[: len(self.slots)] = fields[self.slots]
        log_total = 0.0
        conditionals = []
        for stage in self._stages:
            if expired(deadline):
                raise OutOfTime
            tables = np.zeros((*stage.shape, len(stage.messages)))
            for inputs in stage.inputs:
                inputs.add_to(tables, energies)
            lowest = tables.min(0)
            with np.errstate(invalid="ignore", divide="ignore"):
                weights = np.subtract(np.where(np.isinf(lowest), 0, lowest), tables, out=tables)
                np.exp(weights, out=weights)
                total = weights.sum(0)
                message = lowest - np.log(total)
            weights /= np.maximum(total, 1)
            conditionals.append(weights)
            energies[stage.message_cells()] = message.reshape(-1, len(stage.messages))
            if len(stage.shape) == 1:
                log_total -= float(message.sum())
        if log_total == -np.inf:
            raise Infeasible

        # Fresh memory is slow, and the energies have served.
        cell_chances = energies
        for stage in reversed(self._stages):
            beliefs = conditionals.pop()
            if len(stage.shape) > 1:
                beliefs *= cell_chances[stage.message_cells()].reshape(beliefs.shape[1:])
            for inputs in stage.inputs:
                inputs.fill(cell_chances, beliefs)
        slots[self.slots] = cell_chances[: len(self.slots)]
        chances[self.rows] = self._paid @ cell_chances[:known]
        return log_total

    def _lay_out_rows(self, turn: Ints) -> None:
        """Rows on the same variables share a table. `_paid` is [rows, cells]."""
        factors = self._factors
        first_piece = starts(factors.spans)
        rows = np.flatnonzero(factors.spans > 1)
        self.rows = rows = rows[turn[factors.piece_variable[first_piece[rows]]] >= 0]
        paying_rows, paid_cells = [], []
        for span in np.unique(factors.spans[rows]):
            own = np.flatnonzero(factors.spans[rows] == span)
            pieces = first_piece[rows[own], None] + np.arange(span)
            by_turn = turn[factors.piece_variable[pieces]].argsort(1)
            pieces = np.take_along_axis(pieces, by_turn, 1)
            scopes, scope_of = distinct_rows(factors.piece_variable[pieces])
            sizes = factors.widths[scopes].prod(1)
            firsts = self._size + starts(sizes)
            self._size += int(sizes.sum())
            for scope, first in zip(scopes.tolist(), firsts.tolist(), strict=True):
                self._inbox[scope[0]].append((tuple(scope), first))

            shapes, shape_of = distinct_rows(factors.widths[scopes])
            for shape, alike in zip(shapes, grouped(shape_of[scope_of], len(shapes)), strict=True):
                totals = np.zeros((len(alike), 1), np.int32)
                for axis, width in enumerate(shape):
                    cells = factors.first_cell[pieces[alike, axis], None] + np.arange(width)
                    totals = totals[:, :, None] + factors.cells[cells][:, None, :]
                    totals = totals.reshape(len(alike), -1)
                row, cell = np.nonzero(factors.outside(rows[own[alike], None], totals))
                paying_rows.append(own[alike[row]])
                paid_cells.append(firsts[scope_of[alike[row]]] + cell)
        entries = np.concatenate(paying_rows), np.concatenate(paid_cells)
        self._paid = sparse.csr_array((np.ones(len(entries[0])), entries), (len(rows), self._size))

    def _lay_out_stages(self, plan: Plan) -> list[_Stage]:
        widths = self._factors.widths.tolist()
        depth = dict.fromkeys(plan.cliques, 0)
        messages: dict[_StageKey, list[int]] = defaultdict(list)
        entries: dict[_StageKey, dict[Scope, list[tuple[int, int]]]] = {}
        for variable, clique in plan.cliques.items():
            shape = tuple(map(widths.__getitem__, clique))
            key = depth[variable], shape, variable if math.prod(shape) > _MOST_BATCHED_CELLS else -1
            by_axes = entries.setdefault(key, {})
            for scope, first in self._inbox.pop(variable):
                axes = tuple(map(clique.index, scope))
                by_axes.setdefault(axes, []).append((len(messages[key]), first))
            messages[key].append(self._size)
            if len(clique) > 1:
                self._inbox[clique[1]].append((clique[1:], self._size))
                depth[clique[1]] = max(depth[clique[1]], depth[variable] + 1)
            self._size += math.prod(shape[1:])
        stages = []
        for key in sorted(messages):
            shape, count = key[1], len(messages[key])
            inputs = [_Inputs(shape, axes, each, count) for axes, each in entries[key].items()]
            stages.append(_Stage(shape, inputs, np.array(messages[key])))
        return stages
