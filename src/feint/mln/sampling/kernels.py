"""The compiled moves of a chain. Each leaves the tempered distribution unchanged.

A world at a level has the weight exp(-beta * energy - penalty * violations). All compiled code is
in this file, as numba's cache does not notice changes in others. None of it allocates, so numba's
reference counting is off: it would take most of the time.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.random import Generator

from feint.mln.arrays import Floats, Ints, Mask
from feint.mln.sampling.records import Energy, Ladder, Moves, Scratch, State, Symmetries

F = TypeVar("F", bound=Callable[..., Any])

FORBIDDEN = 1e30
"""The penalty for a violation at a level that keeps the hard rules."""
# A group with more legal assignments than this, for each of its atoms, is left as it is.
_ASSIGNMENTS_EACH_ATOM = 4
# As NumPy scalars, these do not make numba compile a function once for each value.
_COMMIT = np.True_
_PEEK = np.False_
_GIVE = np.int64(1)
_TAKE = np.int64(-1)
_HEATING = 1
_COOLING = 2


_njit: Any = numba.njit
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_INNER = _OPTIONS | {"no_cpython_wrapper": True}


def _compiled(function: F) -> F:
    return _njit(cache=True, nogil=True, **_OPTIONS)(function)


def _move(function: F) -> F:
    return _njit(**_INNER)(function)


def _helper(function: F) -> F:
    return _njit(forceinline=True, **_INNER)(function)


@_helper
def _change(energy: Energy, state: State, atom: int, commit: np.bool_) -> tuple[float, float]:
    """What flipping the atom adds to the energy and to the violations."""
    step = -1 if state.world[atom] else 1
    cost = step * state.fields[atom]
    violations = 0.0
    for entry in range(energy.literals.starts[atom], energy.literals.starts[atom + 1]):
        literal = energy.literals.items[entry]
        row = literal >> 1
        old = state.totals[row]
        new = old + (step if literal & 1 else -step)
        least = energy.bounds[row, 0]
        most = energy.bounds[row, 1]
        excess = max(least - new, new - most, 0) - max(least - old, old - most, 0)
        cost += excess * energy.prices[row, 0]
        violations += excess * energy.prices[row, 1]
        if commit:
            state.totals[row] = new
    if commit:
        for entry in range(energy.neighbours.starts[atom], energy.neighbours.starts[atom + 1]):
            state.fields[energy.neighbours.items[entry]] += step * energy.couplings[entry]
        state.world[atom] = step > 0
        state.score[0] += cost
        state.score[1] += violations
    return cost, violations


@_helper
def _try_flips(
    energy: Energy, state: State, level: Floats, flips: Ints, credit: float, random: Generator
) -> bool:
    """Flip these atoms together by Barker's rule, with `credit` taken off the cost."""
    cost = state.score[0]
    violations = state.score[1]
    for is_undoing in range(2):
        for atom in flips:
            _change(energy, state, atom, _COMMIT)
        rise = level[0] * (state.score[0] - cost) + level[1] * (state.score[1] - violations)
        if not is_undoing and random.random() * (1 + math.exp(rise - credit)) < 1:
            return True
    return False


@_move
def _gibbs(
    energy: Energy,
    moves: Moves,
    state: State,
    level: Floats,
    scratch: Scratch,
    random: Generator,
    sums: Floats,
) -> None:
    """Draw each variable given the rest. Any `sums` get the chances of atoms in no group."""
    variables = moves.variables
    weights = scratch.weights
    violations = scratch.violations
    for variable in range(len(variables.starts) - 1):
        atoms = variables.items[variables.starts[variable] : variables.starts[variable + 1]]
        width = len(atoms)
        if width == 1:
            atom = atoms[0]
            cost, broken = _change(energy, state, atom, _PEEK)
            chance = 1 / (1 + math.exp(level[0] * cost + level[1] * broken))
            if len(sums) and not moves.memberships[atom]:
                sums[atom] += 1 - chance if state.world[atom] else chance
            if random.random() < chance:
                _change(energy, state, atom, _COMMIT)
            continue

        for atom in atoms:
            if state.world[atom]:
                _change(energy, state, atom, _COMMIT)
        # The last place is for none of the atoms being true.
        weights[width] = 0.0
        violations[width] = 0.0
        best = width
        for i in range(width):
            cost, broken = _change(energy, state, atoms[i], _PEEK)
            weights[i] = level[0] * cost
            violations[i] = broken
            if weights[i] - weights[best] + level[1] * (broken - violations[best]) < 0:
                best = i
        lowest = weights[best]
        total = 0.0
        for i in range(width + 1):
            rise = weights[i] - lowest + level[1] * (violations[i] - violations[best])
            weights[i] = math.exp(-rise)
            total += weights[i]
        left = random.random() * total
        for i in range(width):
            if len(sums) and not moves.memberships[atoms[i]]:
                sums[atoms[i]] += weights[i] / total
            if 0 <= left < weights[i]:
                _change(energy, state, atoms[i], _COMMIT)
            left -= weights[i]


@_move
def _flip_clusters(
    energy: Energy, moves: Moves, state: State, level: Floats, scratch: Scratch, random: Generator
) -> None:
    """Swendsen-Wang. The bonds account for part of the energy, and the rest decides each flip."""
    variables = moves.variables
    bonds = moves.bonds
    values = scratch.values
    cluster_of = scratch.marks
    queue = scratch.queue
    count = len(variables.starts) - 1
    for variable in range(count):
        cluster_of[variable] = -1
        values[variable] = 0
        for entry in range(variables.starts[variable], variables.starts[variable + 1]):
            if state.world[variables.items[entry]]:
                values[variable] = 1 + entry - variables.starts[variable]

    for root in range(count):
        if cluster_of[root] >= 0:
            continue
        cluster_of[root] = root
        queue[0] = root
        size = 1
        done = 0
        while done < size:
            variable = queue[done]
            done += 1
            for entry in range(bonds.starts[variable], bonds.starts[variable + 1]):
                other = bonds.items[entry]
                strength = level[0] * moves.strengths[entry]
                is_content = (values[other] == values[variable]) == (strength > 0)
                is_free = is_content and cluster_of[other] < 0
                if is_free and random.random() > math.exp(-abs(strength)):
                    cluster_of[other] = root
                    queue[size] = other
                    size += 1
        if size == 1:
            continue

        width = 1 + variables.starts[root + 1] - variables.starts[root]
        shift = 1 + int(random.random() * (width - 1))
        credit = 0.0
        flips = 0
        for variable in queue[:size]:
            old = values[variable]
            new = (old + shift) % width
            for entry in range(bonds.starts[variable], bonds.starts[variable + 1]):
                other = bonds.items[entry]
                if cluster_of[other] != root:
                    lost = int(values[other] == old) - int(values[other] == new)
                    credit += lost * level[0] * moves.strengths[entry]
            for side in range(2):
                value = new if side else old
                if value:
                    scratch.flips[flips] = variables.items[variables.starts[variable] + value - 1]
                    flips += 1
        if _try_flips(energy, state, level, scratch.flips[:flips], credit, random):
            for variable in queue[:size]:
                values[variable] = (values[variable] + shift) % width


@_helper
def _image(symmetries: Symmetries, atom: int, first: int, second: int) -> int:
    """The atom with two constants swapped, or itself if the network has no such atom."""
    ids = symmetries.ids
    wanted = ids[atom]
    for place in range(symmetries.constants.shape[1]):
        constant = symmetries.constants[atom, place]
        direction = int(constant == first) - int(constant == second)
        wanted += direction * (second - first) * symmetries.strides[atom, place]
    # Ids are distinct and sorted, so the image is no further away than its id is.
    low = max(min(atom, atom + wanted - ids[atom]), 0)
    high = min(max(atom, atom + wanted - ids[atom]), len(ids) - 1)
    while low < high and ids[low] != wanted and ids[high] != wanted:
        middle = (low + high) // 2
        if ids[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low if ids[low] == wanted else high if ids[high] == wanted else atom


@_move
def _exchange(
    energy: Energy, moves: Moves, state: State, level: Floats, scratch: Scratch, random: Generator
) -> None:
    """Let two constants trade places, and then rival atoms trade values."""
    symmetries = moves.symmetries
    flips = scratch.flips
    for are_atoms in range(2):
        lists = moves.rivals if are_atoms else symmetries.draws
        for number in range(len(lists.starts) - 1):
            choices = lists.items[lists.starts[number] : lists.starts[number + 1]]
            for _ in range(len(choices) if are_atoms else (len(choices) + 1) // 2):
                first = choices[int(random.random() * len(choices))]
                second = choices[int(random.random() * len(choices))]
                size = 0
                if are_atoms:
                    flips[0] = first
                    flips[1] = second
                    size = 2 * int(state.world[first] != state.world[second])
                else:
                    size = _swapped_atoms(symmetries, state.world, first, second, flips)
                moved = size > 0 and _try_flips(energy, state, level, flips[:size], 0.0, random)
                if moved and are_atoms:
                    moves.rival_tallies[number] += 1


@_helper
def _swapped_atoms(
    symmetries: Symmetries, world: Mask, first: int, second: int, flips: Ints
) -> int:
    """List the atoms whose values change when two constants trade places. Returns how many."""
    size = 0
    for entry in range(symmetries.atoms.starts[first], symmetries.atoms.starts[first + 1]):
        atom = symmetries.atoms.items[entry]
        image = _image(symmetries, atom, first, second)
        is_repeat = False
        for place in range(symmetries.constants.shape[1]):
            is_repeat |= image < atom and symmetries.constants[image, place] == first
        if world[atom] != world[image] and not is_repeat:
            flips[size] = atom
            flips[size + 1] = image
            size += 2
    return size


@_move
def _eject(
    energy: Energy, moves: Moves, state: State, level: Floats, scratch: Scratch, random: Generator
) -> None:
    """A variable takes a new value, the one that this displaces takes another, and so on.

    That walks along the alternating cycles of a matching. The same walk backwards undoes it.
    """
    variables = moves.variables
    exclusions = moves.exclusions
    conflicts = exclusions.conflicts
    world = state.world
    path = scratch.flips
    variable = exclusions.pivots[int(random.random() * len(exclusions.pivots))]
    length = 0
    credit = 0.0
    displaced = 1
    while displaced == 1 and length + 2 <= len(path):
        old_cost = new_cost = exclusions.none_costs[variable]
        total = math.exp(-level[0] * new_cost) if new_cost < math.inf else 0.0
        chosen = -1
        for entry in range(variables.starts[variable], variables.starts[variable + 1]):
            atom = variables.items[entry]
            if world[atom]:
                old_cost = exclusions.costs[atom]
                world[atom] = False
                path[length] = atom
                length += 1
            weight = math.exp(-level[0] * exclusions.costs[atom])
            total += weight
            if random.random() * total < weight:
                chosen = atom
        displaced = 0
        if chosen >= 0:
            new_cost = exclusions.costs[chosen]
            world[chosen] = True
            path[length] = chosen
            length += 1
            for entry in range(conflicts.starts[chosen], conflicts.starts[chosen + 1]):
                if world[conflicts.items[entry]]:
                    displaced += 1
                    variable = exclusions.variable_of[conflicts.items[entry]]
        credit += level[0] * (new_cost - old_cost)

    for i in range(length):
        scratch.marks[path[i]] = world[path[i]]
    for i in range(length):
        world[path[i]] = not world[path[i]]
    size = 0
    for i in range(length):
        if scratch.marks[path[i]] != world[path[i]]:
            scratch.marks[path[i]] = world[path[i]]
            scratch.queue[size] = path[i]
            size += 1
    if size and not displaced:
        _try_flips(energy, state, level, scratch.queue[:size], credit, random)


@_helper
def _free_group(energy: Energy, atoms: Ints, state: State, scratch: Scratch) -> bool:
    """Prepare to assign these atoms afresh. Returns False if one of their strict rows is broken.

    `scratch.room` gets how many of the atoms' literals each row can take as false and as true, and
    `scratch.live` each atom's literals in the rows that could run out of room.
    """
    literals = energy.literals
    room = scratch.room
    for atom in atoms:
        for entry in range(literals.starts[atom], energy.strict_ends[atom]):
            row = literals.items[entry] >> 1
            room[row, 0] = state.totals[row] - energy.bounds[row, 0]
            room[row, 1] = energy.bounds[row, 1] - state.totals[row]
            room[row, 2] = 0
            if room[row, 0] < 0 or room[row, 1] < 0:
                return False
    for atom in atoms:
        for entry in range(literals.starts[atom], energy.strict_ends[atom]):
            literal = literals.items[entry]
            room[literal >> 1, int((literal & 1) == state.world[atom])] += 1
            room[literal >> 1, 2] += 1
    live = scratch.live
    size = 0
    for i in range(len(atoms)):
        for entry in range(literals.starts[atoms[i]], energy.strict_ends[atoms[i]]):
            row = literals.items[entry] >> 1
            live.items[size] = literals.items[entry]
            size += min(room[row, 0], room[row, 1]) < room[row, 2]
        live.starts[i + 1] = size
    return True


@_helper
def _fits(scratch: Scratch, depth: int, value: int) -> bool:
    for entry in range(scratch.live.starts[depth], scratch.live.starts[depth + 1]):
        literal = scratch.live.items[entry]
        if not scratch.room[literal >> 1, int((literal & 1) == value)]:
            return False
    return True


@_helper
def _add_room(scratch: Scratch, depth: int, value: int, step: np.int64) -> None:
    for entry in range(scratch.live.starts[depth], scratch.live.starts[depth + 1]):
        literal = scratch.live.items[entry]
        scratch.room[literal >> 1, int((literal & 1) == value)] += step


@_move
def _redraw_group(
    energy: Energy, atoms: Ints, state: State, level: Floats, scratch: Scratch, random: Generator
) -> int:
    """Draw these atoms together, among all assignments that keep their strict rows.

    Returns how many there are, or -1 if too many to list. That does not depend on the atoms' own
    values, so leaving them as they are is then fair. If there are some, `scratch.weights` gets each
    atom's chance.
    """
    if not _free_group(energy, atoms, state, scratch):
        return 0
    size = len(atoms)
    values = scratch.values
    original = scratch.marks
    chosen = scratch.queue
    for i in range(size):
        original[i] = state.world[atoms[i]]
        scratch.weights[i] = 0.0

    # A depth-first search. Each assignment replaces the choice by its share of the weight so far.
    log_total = -math.inf
    assignments = 0
    steps = 0
    most = _ASSIGNMENTS_EACH_ATOM * size
    depth = 0
    values[0] = -1
    while depth >= 0 and assignments <= most and steps <= most * size:
        values[depth] += 1
        if depth == size:
            for i in range(size):
                if state.world[atoms[i]] != values[i]:
                    _change(energy, state, atoms[i], _COMMIT)
            log_weight = -level[0] * state.score[0]
            log_total = np.logaddexp(log_total, log_weight)
            share = math.exp(log_weight - log_total)
            is_chosen = random.random() < share
            for i in range(size):
                scratch.weights[i] += share * (values[i] - scratch.weights[i])
                if is_chosen:
                    chosen[i] = values[i]
            assignments += 1
        if depth == size or values[depth] > 1:
            depth -= 1
            if depth >= 0:
                _add_room(scratch, depth, values[depth], _GIVE)
        elif _fits(scratch, depth, values[depth]):
            _add_room(scratch, depth, values[depth], _TAKE)
            steps += 1
            depth += 1
            values[depth] = -1

    for i in range(size):
        if state.world[atoms[i]] != (chosen[i] if depth < 0 else original[i]):
            _change(energy, state, atoms[i], _COMMIT)
    return assignments if depth < 0 else -1


@_helper
def _swap_levels(ladder: Ladder, scores: Floats, chain: int, random: Generator) -> None:
    """Even and odd pairs take turns, which keeps replicas moving one way (Syed et al. 2022)."""
    replicas = ladder.replicas[chain]
    for cold in range(ladder.counters[0] % 2, len(replicas) - 1, 2):
        lower = replicas[cold]
        upper = replicas[cold + 1]
        rise = 0.0
        for part in range(2):
            difference = ladder.levels[cold, part] - ladder.levels[cold + 1, part]
            rise += difference * (scores[upper, part] - scores[lower, part])
        chance = math.exp(-max(rise, 0.0))
        ladder.rejections[cold] += 1 - chance
        if random.random() < chance:
            replicas[cold] = upper
            replicas[cold + 1] = lower
    hottest = replicas[len(replicas) - 1]
    if ladder.heading[hottest] == _HEATING:
        ladder.heading[hottest] = _COOLING
    ladder.counters[1] += ladder.heading[replicas[0]] == _COOLING
    ladder.heading[replicas[0]] = _HEATING


@_compiled
def advance(
    energy: Energy,
    moves: Moves,
    states: State,
    ladder: Ladder,
    scratch: Scratch,
    random: Generator,
    sums: Floats,
    worlds: Mask,
) -> None:
    """Make a sweep for each of the `worlds`, which receive level 0's.

    Args:
        sums: [chains, atoms] Receives the atoms' conditional probabilities at level 0.
        worlds: [sweeps, chains, atoms]
    """
    chains, levels = ladder.replicas.shape
    groups = moves.groups
    for sweep in range(len(worlds)):
        for chain in range(chains):
            for place in range(levels):
                r = ladder.replicas[chain, place]
                state = State(states.world[r], states.fields[r], states.totals[r], states.score[r])
                level = ladder.levels[place]
                own_sums = sums[chain, : 0 if place else sums.shape[1]]
                if len(moves.strengths):
                    _flip_clusters(energy, moves, state, level, scratch, random)
                _exchange(energy, moves, state, level, scratch, random)
                if level[1] == FORBIDDEN and not state.score[1]:
                    for _ in range(len(moves.exclusions.pivots)):
                        _eject(energy, moves, state, level, scratch, random)
                for group in range(len(groups.starts) - 1):
                    atoms = groups.items[groups.starts[group] : groups.starts[group + 1]]
                    assignments = _redraw_group(energy, atoms, state, level, scratch, random)
                    moves.group_tallies[group, 0] += assignments < 0
                    moves.group_tallies[group, 1] += assignments > 1
                    for i in range(len(atoms) if len(own_sums) else 0):
                        chance = scratch.weights[i] if assignments > 0 else state.world[atoms[i]]
                        own_sums[atoms[i]] += chance / moves.memberships[atoms[i]]
                _gibbs(energy, moves, state, level, scratch, random, own_sums)
            _swap_levels(ladder, states.score, chain, random)
            for atom in range(worlds.shape[2]):
                worlds[sweep, chain, atom] = states.world[ladder.replicas[chain, 0], atom]
        ladder.counters[0] += 1
