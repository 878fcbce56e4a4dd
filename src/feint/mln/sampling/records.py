"""The arrays that the kernels work on, grouped as the named tuples that numba can take."""

from typing import NamedTuple

from feint.mln.arrays import Floats, Ints, Mask


class Lists(NamedTuple):
    """List i is `items[starts[i]:starts[i + 1]]`."""

    starts: Ints
    items: Ints


class Energy(NamedTuple):
    """Pairs of atoms with a cost on their product, and rows that count true literals.

    Attributes:
        neighbours, couplings: For each atom, the others that it is paired with, and those costs.
        literals: For each atom, 2 * row + sign of each of its literals. Strict rows come first.
        strict_ends: [atoms] Where those end. A strict row is hard, or nearly so.
        bounds: [rows, 2] The least and the most true literals that a row takes for free.
        prices: [rows, 2] The energy and the violations, for each literal beyond them.
    """

    neighbours: Lists
    couplings: Floats
    literals: Lists
    strict_ends: Ints
    bounds: Ints
    prices: Floats


class State(NamedTuple):
    """One replica, or with a leading axis, all.

    Attributes:
        fields: [atoms] What each atom's being true costs, by itself and in pairs.
        totals: [rows] The true literals.
        score: [2] The energy and the violations.
    """

    world: Mask
    fields: Floats
    totals: Ints
    score: Floats


class Symmetries(NamedTuple):
    """What swapping two constants does to the atoms. See `feint.mln.network.Arguments`.

    Attributes:
        atoms: For each constant, those that mention it.
        draws: The constants of each type, from which the two are drawn.
    """

    ids: Ints
    constants: Ints
    strides: Ints
    atoms: Lists
    draws: Lists


class Exclusions(NamedTuple):
    """
    Attributes:
        conflicts: For each atom, those of other variables that cannot be true with it.
        pivots: The variables that have such atoms.
        variable_of: [atoms]
        costs: [atoms] What guides the choice of each. The least in a variable is 0.
        none_costs: [variables] The same for none of its atoms.
    """

    conflicts: Lists
    pivots: Ints
    variable_of: Ints
    costs: Floats
    none_costs: Floats


class Moves(NamedTuple):
    """
    Attributes:
        variables: The atoms of each, of which at most one is true.
        bonds, strengths: For each variable, those that it likes to equal or, if negative, not to.
        rivals: Atoms that compete to be true: those of a count, or a pair that strongly repels.
        groups: Atoms that strict rows tie together.
        memberships: [atoms] How many groups each is in.
        group_tallies: [groups, 2] How often each had too many assignments to list, and a choice.
        rival_tallies: [rivals] How often two of them traded values.
    """

    variables: Lists
    bonds: Lists
    strengths: Floats
    rivals: Lists
    groups: Lists
    memberships: Ints
    group_tallies: Ints
    rival_tallies: Ints
    symmetries: Symmetries
    exclusions: Exclusions


class Scratch(NamedTuple):
    """Room to work in. `room` is [rows, 3], and the flat arrays hold at least [atoms + 1]."""

    flips: Ints
    queue: Ints
    values: Ints
    marks: Ints
    weights: Floats
    violations: Floats
    room: Ints
    live: Lists


class Ladder(NamedTuple):
    """Level 0 has the network's own distribution, and the last is the hottest.

    Attributes:
        levels: [levels, 2] Beta and the penalty.
        replicas: [chains, levels] Which replica is where.
        heading: [replicas] Which end each is bound for, or 0 until it has been at level 0.
        rejections: [levels - 1] The summed chances that swaps with the next level failed.
        counters: [2] The sweeps, and the round trips from the cold end to the hot one and back.
    """

    levels: Floats
    replicas: Ints
    heading: Ints
    rejections: Floats
    counters: Ints
