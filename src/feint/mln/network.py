"""A ground network: all that the solvers see.

Atom a has the literals 2a, that it is false, and 2a + 1, that it is true. A term is a conjunction
of literals with a cost, which a world pays if it makes them all true. So a clause of weight w is
the term of its negated literals, at cost w, and a hard clause is that at infinite cost.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from feint.mln.arrays import Floats, Ints, Mask, grouped, sums

OPEN = -1
_CELLS_AT_ONCE = 2**20
Matrix = Any  # A SciPy CSR array of ones, with a column for each literal.


class Infeasible(Exception):
    """No world keeps the hard rules."""


def matrix(rows: Ints, literals: Ints, height: int, atoms: int) -> Matrix:
    made = sparse.csr_array((np.ones(len(rows), np.float32), (rows, literals)), (height, 2 * atoms))
    made.data[:] = 1
    return made


def entry_rows(lists: Matrix) -> Ints:
    return np.repeat(np.arange(lists.shape[0]), np.diff(lists.indptr))


def literal_truth(world: Mask) -> Floats:
    return np.stack([~world, world], 1).ravel().astype(np.float32)


@dataclass(frozen=True)
class Counts:
    """Hard bounds on how many of each row's literals are true."""

    literals: Matrix
    least: Floats
    most: Floats
    origin: Ints

    def __len__(self) -> int:
        return len(self.least)

    def __getitem__(self, rows: Ints | Mask) -> "Counts":
        return Counts(self.literals[rows], self.least[rows], self.most[rows], self.origin[rows])

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.literals.indptr)

    def excess(self, totals: Floats) -> Floats:
        return np.maximum(np.maximum(self.least - totals, totals - self.most), 0)


@dataclass(frozen=True)
class Arguments:
    """The constants that atoms mention, which suggest moves to the sampler.

    Attributes:
        ids: [atoms] Sorted, and below `span`.
        constants: [atoms, places] Numbered type by type, or -1 past an atom's last argument.
        strides: [atoms, places] What the next constant in that place would add to the id.
        types: [constants] A number for each one's type.
    """

    span: int
    ids: Ints
    constants: Ints
    strides: Ints
    types: Ints

    def __getitem__(self, atoms: Ints) -> "Arguments":
        return replace(
            self, ids=self.ids[atoms], constants=self.constants[atoms], strides=self.strides[atoms]
        )


@dataclass(frozen=True)
class Network:
    """`origin` numbers the line of the program that each term or count came from."""

    terms: Matrix
    cost: Floats
    origin: Ints
    counts: Counts
    arguments: Arguments | None = None

    @property
    def atoms(self) -> int:
        return self.terms.shape[1] // 2

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.terms.indptr)

    @cached_property
    def hard(self) -> Mask:
        return np.isinf(self.cost)

    def holding(self, world: Mask) -> Mask:
        """Which terms the world makes true."""
        return self.terms @ literal_truth(~world) == 0

    def totals(self, worlds: Mask, gains: Matrix) -> Floats:
        """[worlds, atoms], [columns, terms] -> [worlds, columns] What the true terms gain."""
        at_once = max(_CELLS_AT_ONCE // max(len(self.cost), 2 * self.atoms, 1), 1)
        totals = np.empty((len(worlds), gains.shape[0]))
        for first in range(0, len(worlds), at_once):
            values = worlds[first : first + at_once].T
            falsity = np.stack([values, ~values], 1).reshape(2 * self.atoms, values.shape[1])
            holding = self.terms @ falsity.astype(np.float32) == 0
            totals[first : first + at_once] = (gains @ holding.astype(float)).T
        return totals

    def penalty(self, world: Mask) -> float:
        """Infinite if the world breaks a hard rule."""
        if self.counts.excess(self.counts.literals @ literal_truth(world)).any():
            return np.inf
        return float(self.cost[self.holding(world)].sum(dtype=np.longdouble))

    def keeping(self, terms: Ints | Mask, counts: Ints | Mask | None = None) -> "Network":
        kept = self.counts if counts is None else self.counts[counts]
        if terms.dtype == bool and terms.all():
            return replace(self, counts=kept)
        return Network(
            self.terms[terms], self.cost[terms], self.origin[terms], kept, self.arguments
        )

    def on(self, atoms: Ints) -> "Network":
        """With only these atoms, numbered anew. The literals of the others are struck out."""
        literals = (2 * atoms[:, None] + [0, 1]).ravel()
        counts = replace(self.counts, literals=self.counts.literals[:, literals])
        arguments = self.arguments and self.arguments[atoms]
        return replace(self, terms=self.terms[:, literals], counts=counts, arguments=arguments)

    def restricted(self, atoms: Mask) -> "Network":
        """The network on these atoms, which make up whole components."""
        own = np.repeat(atoms, 2).astype(np.float32)
        rows = self.terms @ own > 0, self.counts.literals @ own > 0
        return self.keeping(*rows).on(np.flatnonzero(atoms))

    def within(self, places: Ints, atoms: int) -> "Network":
        """The same network among this many atoms, where each of its own has the given place."""
        counts = replace(self.counts, literals=_renumbered(self.counts.literals, places, atoms))
        return Network(_renumbered(self.terms, places, atoms), self.cost, self.origin, counts)

    def joined(self, other: "Network") -> "Network":
        """Both networks' terms and counts, on the same atoms."""
        return replace(_combined([self, other], sparse.vstack), arguments=self.arguments)

    def given(self, values: Ints) -> "Network":
        """The network on the `OPEN` atoms. A term that the others make true stays, empty."""
        true = np.stack([values == 0, values == 1], 1).astype(np.float32)
        met = self.counts.literals @ true.ravel()
        counts = replace(self.counts, least=self.counts.least - met, most=self.counts.most - met)
        alive = self.terms @ true[:, ::-1].ravel() == 0
        rest = replace(self, counts=counts).keeping(alive).on(np.flatnonzero(values == OPEN))
        counts = rest.counts
        impossible = (counts.most < np.maximum(counts.least, 0)) | (counts.least > counts.sizes)
        if (rest.hard & (rest.sizes == 0)).any() or impossible.any():
            raise Infeasible
        return replace(rest, counts=counts[(counts.least > 0) | (counts.most < counts.sizes)])

    def quadratic(self) -> tuple[float, Floats, Matrix]:
        """The soft terms of at most two literals, as a polynomial in the atoms.

        Returns the constant, the [atoms] factor of each, and the [atoms, atoms] upper triangle of
        the factors of their products.
        """
        size, soft, cost = self.atoms, ~self.hard, self.cost
        first = self.terms.indptr[:-1]
        single, double = soft & (self.sizes == 1), soft & (self.sizes == 2)
        # A literal is base + slope * atom.
        atom, sign = np.divmod(self.terms.indices[first[single]], 2)
        constant = cost[soft & (self.sizes == 0)].sum() + cost[single] @ (1 - sign)
        linear = sums(atom, cost[single] * (2 * sign - 1), size)
        a, a_sign = np.divmod(self.terms.indices[first[double]], 2)
        b, b_sign = np.divmod(self.terms.indices[first[double] + 1], 2)
        a_slope, b_slope, both = 2 * a_sign - 1, 2 * b_sign - 1, cost[double]
        constant += both @ ((1 - a_sign) * (1 - b_sign))
        linear += sums(a, both * a_slope * (1 - b_sign), size)
        linear += sums(b, both * b_slope * (1 - a_sign), size)
        ends = np.minimum(a, b), np.maximum(a, b)
        pairs = sparse.csr_array((both * a_slope * b_slope, ends), (size, size))
        return float(constant), linear, pairs

    def merged(self) -> "Network":
        """The same penalties, with one term for the constant, each atom and each pair of atoms.

        An atom's term is on its being true. A pair's has a positive cost. Origins are lost.
        """
        constant, linear, pairs = self.quadratic()
        real = np.abs(pairs.data) > 1e-12
        a, b, both = entry_rows(pairs)[real], pairs.indices[real], pairs.data[real]
        linear += sums(a, np.minimum(both, 0), self.atoms)

        units = np.flatnonzero(np.abs(linear) > 1e-12)
        literals = np.concatenate(
            [2 * units + 1, np.stack([2 * a + 1, 2 * b + (both > 0)], 1).ravel()]
        )
        bounds = np.concatenate(
            [[0], np.arange(len(units) + 1), len(units) + 2 * np.arange(1, len(a) + 1)]
        )
        short = sparse.csr_array(
            (np.ones(len(literals), np.float32), literals, bounds),
            (len(bounds) - 1, 2 * self.atoms),
        )
        others = self.hard | (self.sizes > 2)
        terms = sparse.vstack([short, self.terms[others]], "csr")
        cost = np.concatenate([[constant], linear[units], np.abs(both), self.cost[others]])
        return Network(terms, cost, np.zeros(len(cost), int), self.counts, self.arguments)

    def components(self) -> Ints:
        """A label for each atom, equal where terms or counts connect them."""
        lists = sparse.vstack([self.terms, self.counts.literals], "csr")
        atoms = lists.indices // 2
        firsts = atoms[lists.indptr[entry_rows(lists)]]
        links = sparse.coo_array(
            (np.ones(len(atoms), bool), (firsts, atoms)), (self.atoms, self.atoms)
        )
        return connected_components(links, directed=False)[1]

    def parts(self, labels: Ints) -> list[tuple[Ints, Ints, "Network"]]:
        """For each label: its atoms, its terms, and their network. Empty terms are in none."""
        count = int(labels.max(initial=-1)) + 1
        order, ordered = np.argsort(labels, kind="stable"), np.sort(labels)
        place = np.empty_like(order)
        place[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered)

        def rows_by_label(lists: Matrix) -> list[Ints]:
            rows = np.flatnonzero(np.diff(lists.indptr))
            return [
                rows[each]
                for each in grouped(labels[lists.indices[lists.indptr[rows]] // 2], count)
            ]

        found = []
        groups = (
            grouped(labels, count),
            rows_by_label(self.terms),
            rows_by_label(self.counts.literals),
        )
        for atoms, terms, counts in zip(*groups, strict=True):
            part = self.keeping(terms, counts).within(place, len(atoms))
            arguments = self.arguments and self.arguments[atoms]
            found.append((atoms, terms, replace(part, arguments=arguments)))
        return found


def side_by_side(networks: Sequence[Network]) -> Network:
    """One network of independent ones, whose atoms follow each other."""
    whole = _combined(networks, sparse.block_diag)
    parts = [network.arguments for network in networks if network.arguments]
    if len(parts) < len(networks) or sum(part.span for part in parts) >= 2**62:
        return whole
    first_ids = np.cumsum([0, *(part.span for part in parts)])
    first_constants = np.cumsum([0, *(len(part.types) for part in parts)])
    places = max(part.constants.shape[1] for part in parts)
    ids, constants, strides, types = [], [], [], []
    for part, first_id, first in zip(parts, first_ids, first_constants, strict=False):
        padding = (0, 0), (0, places - part.constants.shape[1])
        shifted = np.where(part.constants < 0, -1, part.constants + first)
        ids.append(part.ids + first_id)
        constants.append(np.pad(shifted, padding, constant_values=-1))
        strides.append(np.pad(part.strides, padding))
        types.append(part.types + first)
    columns = (np.concatenate(each) for each in (ids, constants, strides, types))
    arguments = Arguments(int(first_ids[-1]), *columns)
    return replace(whole, arguments=arguments)


def _renumbered(lists: Matrix, places: Ints, atoms: int) -> Matrix:
    literals = 2 * places[lists.indices // 2] + lists.indices % 2
    return sparse.csr_array((lists.data, literals, lists.indptr), (lists.shape[0], 2 * atoms))


def _combined(networks: Sequence[Network], stack: Callable[..., Matrix]) -> Network:
    counts = [network.counts for network in networks]
    return Network(
        stack([network.terms for network in networks], "csr"),
        np.concatenate([network.cost for network in networks]),
        np.concatenate([network.origin for network in networks]),
        Counts(
            stack([each.literals for each in counts], "csr"),
            *(
                np.concatenate([getattr(each, name) for each in counts])
                for name in ("least", "most", "origin")
            ),
        ),
    )
