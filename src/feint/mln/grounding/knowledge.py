"""What is known of every ground atom. Constants are numbered by type, and atoms by position."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from feint.core.errors import InputError
from feint.mln.arrays import Ints, Mask, lookup, starts
from feint.mln.evidence import FALSE, TRUE, UNKNOWN, Evidence, Facts
from feint.mln.logic import NUMERIC_TYPES, Atom, Constant, Variable
from feint.mln.network import Arguments
from feint.mln.program import Predicate, Program

MOST_ATOMS = 50_000_000


@dataclass(frozen=True, eq=False)
class Table:
    """One predicate's atoms, numbered from `offset`. Those not in `ids` have the default state.

    Attributes:
        ruled_out: The sorted atoms that are false only because another of their block is true.
    """

    predicate: Predicate
    offset: int
    sizes: tuple[int, ...]
    ids: Ints
    states: Ints
    default: int
    ruled_out: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    @property
    def size(self) -> int:
        return math.prod(self.sizes)

    @cached_property
    def strides(self) -> list[int]:
        return [math.prod(self.sizes[i + 1 :]) for i in range(len(self.sizes))]

    @cached_property
    def has_unknowns(self) -> bool:
        return self.default == UNKNOWN or bool((self.states == UNKNOWN).any())

    def codes(self, ids: Ints) -> list[Ints]:
        return [
            (ids - self.offset) // stride % size
            for stride, size in zip(self.strides, self.sizes, strict=True)
        ]

    def holds(self, ids: Ints) -> Mask:
        """Which of these atoms are this predicate's."""
        return (ids >= self.offset) & (ids < self.offset + self.size)

    def state_of(self, ids: Ints) -> Ints:
        place, listed = lookup(ids, self.ids)
        return np.where(listed, np.append(self.states, 0)[place], self.default)

    def grid(self, axes: Iterable[Collection[int]]) -> Ints:
        """The steps in id from varying each axis, where an axis is arguments that move together."""
        axes = list(axes)
        if (count := math.prod(self.sizes[min(axis)] for axis in axes)) > MOST_ATOMS:
            raise InputError(
                f"{self.predicate.name} has {count:,} atoms to list; the limit is {MOST_ATOMS:,}"
            )
        steps = np.zeros(1, np.int64)
        for axis in axes:
            stride = sum(self.strides[i] for i in axis)
            steps = (steps[:, None] + stride * np.arange(self.sizes[min(axis)])).ravel()
        return steps

    def blocks(self) -> Ints:
        """(blocks, values) The atoms of which one is true, for a predicate marked with `!`."""
        inner = self.predicate.exclusive
        outer = self.grid([i] for i in range(len(self.sizes)) if i not in inner)
        return self.offset + outer[:, None] + self.grid([i] for i in inner)

    def block_of(self, ids: Ints) -> Ints:
        """The first atom of each atom's block."""
        codes = self.codes(ids)
        return ids - sum(codes[i] * self.strides[i] for i in self.predicate.exclusive)

    def stating(self, ids: Ints, state: int) -> "Table":
        """With this state for these atoms, whatever they had."""
        merged, first = np.unique(np.concatenate([ids, self.ids]), return_index=True)
        return replace(
            self, ids=merged, states=np.append(np.full(len(ids), state), self.states)[first]
        )

    def closed(self) -> "Table":
        """With every atom false that is not known to be true."""
        true = self.states == TRUE
        return Table(
            self.predicate, self.offset, self.sizes, self.ids[true], self.states[true], FALSE
        )

    def forgotten(self) -> "Table":
        return Table(
            self.predicate, self.offset, self.sizes, self.ids[:0], self.states[:0], UNKNOWN
        )


class Knowledge:
    """The domains and a table for each predicate.

    Args:
        closed: The predicates whose atoms are false unless the evidence says otherwise.
        constants: Further constants, each with its type.
    """

    def __init__(
        self,
        program: Program,
        evidence: Evidence,
        closed: Collection[str],
        constants: Iterable[tuple[str, str]] = (),
    ) -> None:
        self.dialect, self.predicates = program.dialect, dict(program.predicates)
        seen = {kind: dict(names) for kind, names in program.domains.items()}
        listed: list[tuple[str, Iterable[str]]] = list(evidence.domains.items())
        for facts in evidence.facts:
            listed += zip(self.predicates[facts.predicate].types, facts.columns, strict=True)
        for rule in evidence.rules:
            listed += [
                (v.type, [each.constants[i] for each in rule.instances])
                for i, v in enumerate(rule.parameters)
            ]
        for kind, names in [*listed, *((kind, [name]) for name, kind in constants)]:
            seen.setdefault(kind, {}).update(dict.fromkeys(names))
        self.domains = {kind: list(names) for kind, names in seen.items()}
        self._codes = {
            kind: dict(zip(names, range(len(names)), strict=True)) for kind, names in seen.items()
        }
        self.numbering = object()  # Shared by every copy that numbers the constants alike.
        self.tables: dict[str, Table] = {}
        for name in self.predicates:
            table = replace(self.table(name), default=FALSE if name in closed else UNKNOWN)
            self.tables[name] = self._filled(
                table, [f for f in evidence.facts if f.predicate == name]
            )

    def table(self, name: str) -> Table:
        """A predicate that was defined after the evidence was read gets an empty, open table."""
        if name not in self.tables:
            predicate, none = self.predicates[name], np.zeros(0, np.int64)
            sizes = tuple(len(self.domains[kind]) for kind in predicate.types)
            offset = sum(table.size for table in self.tables.values())
            if offset + math.prod(sizes) >= 2**61:
                raise InputError(f"{name} has {math.prod(sizes):.1e} atoms, too many to number")
            self.tables[name] = Table(predicate, offset, sizes, none, none, UNKNOWN)
        return self.tables[name]

    def with_tables(self, tables: Mapping[str, Table]) -> "Knowledge":
        other = object.__new__(Knowledge)
        other.__dict__ = self.__dict__ | {"tables": self.tables | dict(tables)}
        other.predicates = dict(self.predicates)
        return other

    def encode(self, kind: str, constants: Sequence[str]) -> Ints:
        return np.fromiter(map(self._codes[kind].__getitem__, constants), np.int64, len(constants))

    def constants(self, table: Table, ids: Ints) -> list[list[str]]:
        """The arguments of these atoms, one list for each."""
        pairs = zip(table.predicate.types, table.codes(ids), strict=True)
        return [list(map(self.domains[kind].__getitem__, codes.tolist())) for kind, codes in pairs]

    def is_ruled_out(self, ids: Ints) -> Mask:
        return np.isin(ids, np.concatenate([ids[:0], *(t.ruled_out for t in self.tables.values())]))

    def arguments(self, ids: Ints) -> Arguments:
        """Of these sorted atoms."""
        sizes = [len(names) for names in self.domains.values()]
        firsts = dict(zip(self.domains, starts(np.array(sizes, np.int64)), strict=True))
        places = max((len(table.sizes) for table in self.tables.values()), default=0)
        constants = np.full((len(ids), places), -1)
        strides = np.zeros((len(ids), places), np.int64)
        for table in self.tables.values():
            own = table.holds(ids)
            for place, codes in enumerate(table.codes(ids[own]) if own.any() else ()):
                constants[own, place] = firsts[table.predicate.types[place]] + codes
                strides[own, place] = table.strides[place]
        types = np.repeat(np.array([*firsts.values()], np.int64), sizes)
        span = sum(table.size for table in self.tables.values())
        return Arguments(span, ids, constants, strides, types)

    def matching(self, atom: Atom) -> Ints:
        """The ids of an atom's groundings."""
        table, axes = self.table(atom.predicate), dict[Variable, list[int]]()
        first = table.offset
        for i, (arg, kind) in enumerate(zip(atom.args, table.predicate.types, strict=True)):
            if isinstance(arg, Constant):
                first += self._codes[kind][arg.text] * table.strides[i]
            elif isinstance(arg, Variable):
                axes.setdefault(arg, []).append(i)
        return first + table.grid(axes.values())

    def _filled(self, table: Table, parts: list[Facts]) -> Table:
        if not parts:
            return table
        predicate = table.predicate
        ids = np.full(sum(len(part.states) for part in parts), table.offset)
        for i, kind in enumerate(predicate.types):
            ids += table.strides[i] * np.concatenate(
                [self.encode(kind, p.columns[i]) for p in parts]
            )
        states = np.concatenate([part.states for part in parts])
        _check_numbers(predicate, parts)

        def refuse(keys: Ints, values: Ints, rows: Ints, why: str) -> None:
            """Raise if two of these rows share a key and differ in value."""
            rows = rows[np.argsort(keys[rows], kind="stable")]
            clash = np.flatnonzero((np.diff(keys[rows]) == 0) & (np.diff(values[rows]) != 0))
            if len(clash):
                places = [f"{part.source}:{line}" for part in parts for line in part.lines]
                first, second = rows[clash[0] : clash[0] + 2]
                args = ", ".join(column[0] for column in self.constants(table, ids[[second]]))
                raise InputError(
                    f"{places[second]}: contradictory evidence: {predicate.name}({args}) {why} "
                    f"{places[first]}"
                )

        refuse(ids, states, np.arange(len(ids)), "has another truth value at")
        true = np.flatnonzero(states == TRUE)
        if predicate.exclusive:
            refuse(table.block_of(ids), ids, true, "takes one value, and has another at")
        unique, first = np.unique(ids, return_index=True)
        table = replace(table, ids=unique, states=states[first])
        if predicate.exclusive and table.has_unknowns:
            siblings = table.block_of(ids[true])[:, None] + table.grid(
                [i] for i in predicate.exclusive
            )
            ruled_out = np.setdiff1d(siblings, ids[states != UNKNOWN])
            table = replace(table.stating(ruled_out, FALSE), ruled_out=ruled_out)
        return table


def number(constant: str) -> float:
    """NaN unless it is a finite one."""
    try:
        value = float(constant)
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan


def _check_numbers(predicate: Predicate, parts: list[Facts]) -> None:
    for part in parts:
        for kind, column in zip(predicate.types, part.columns, strict=True):
            for line, text in zip(
                part.lines, column if kind in NUMERIC_TYPES else (), strict=False
            ):
                if not math.isfinite(number(text)):
                    raise InputError(
                        f"{part.source}:{line}: {text!r} is not a number, as {kind} needs"
                    )
