"""Grounding rules into a network, at once or as worlds violate them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from feint.core.errors import InputError
from feint.mln.arrays import Floats, Ints, Mask, numbered, row_order
from feint.mln.deadlines import report
from feint.mln.evidence import TRUE, UNKNOWN
from feint.mln.grounding.knowledge import Knowledge
from feint.mln.grounding.normal import Literal, Normaliser, Pattern
from feint.mln.grounding.sql import Database, Query
from feint.mln.logic import Atom, Not, Test, free_variables, predicates_in
from feint.mln.network import Counts, Network, entry_rows, matrix
from feint.mln.program import Rule
from feint.mln.solvers.scaling import LARGEST_COST
from feint.mln.syntax.printing import instance_text
from feint.mln.syntax.typing import disjuncts

MOST_LITERALS = 60_000_000
MOST_BINDINGS = 5e9
# Past these sizes a rule is ground only where a world violates it. Hard rules rarely bind.
LAZY_HARD, LAZY_SOFT = 20_000, 500_000
_VIOLATIONS_AT_ONCE = 1_000_000
_COUNTABLE = 10
_MOST_COST = 1e150


@dataclass(frozen=True)
class _Lists:
    """Rows of literals, each 2 * id + sign or else negative, with a cost or with two bounds."""

    rows: Ints
    literals: Ints
    origin: Ints
    values: Floats

    @classmethod
    def of(cls, table: Ints, origin: Ints, values: Floats) -> "_Lists":
        places = np.flatnonzero(table >= 0)
        return cls(places // max(table.shape[1], 1), table.ravel()[places], origin, values)


class Grounder:
    """Grounds expanded rules.

    Origins number the rules' instances in order. Then come the predicates, each for its `!` mark or
    its definition.

    Args:
        lazy: Whether large rules may wait for `add_violated`.
        by_instance: Whether each term keeps to one instance and omits its weight, for learning.
        about: If given, rules that mention none of these predicates are left out.
    """

    def __init__(
        self,
        knowledge: Knowledge,
        rules: Sequence[Rule],
        *,
        lazy: bool = False,
        by_instance: bool = False,
        database: Database | None = None,
        about: Collection[str] | None = None,
    ) -> None:
        self._knowledge, self._by_instance = knowledge, by_instance
        self._database, self._rules = database or Database(), list(rules)
        self._terms: list[_Lists] = []
        self._counts: list[_Lists] = []
        self._waiting: list[tuple[Pattern, int, set[bytes]]] = []
        self._defining_rule: dict[int, int] = {}
        self._firsts = np.cumsum([0, *(len(rule.instances) for rule in rules)])

        normaliser, queries = Normaliser(knowledge.predicates, knowledge.domains), []
        for rule, first in zip(rules, self._firsts, strict=False):
            if about is not None and predicates_in(rule.formula).isdisjoint(about):
                continue
            report("grounding")
            if rule.count and rule.instances:
                self._add_count(rule, first)
            elif any(each.weight for each in rule.instances) or (by_instance and rule.instances):
                for pattern in list(normaliser.patterns(rule)):
                    query = Query(self._database, knowledge, pattern)
                    origin = self._origin(pattern, first)
                    size = query.size()
                    if lazy and self._can_wait(pattern, query, size):
                        self._waiting.append((pattern, origin, set()))
                    elif size:
                        self._check_fits(pattern, query, size)
                        queries.append((pattern, origin, query))
        for pattern, first, query in queries:
            self._terms.append(_Lists.of(*self._ground(pattern, first, query)))
        self._add_blocks()

    @property
    def is_lazy(self) -> bool:
        return bool(self._waiting)

    def network(self) -> tuple[Ints, Network]:
        """The ids of the atoms that anything mentions, and the network on them."""
        none = _Lists.of(np.zeros((0, 0), np.int64), np.zeros(0, np.int64), np.zeros(0))
        terms = _stacked([none, *self._terms])
        counts = _stacked([replace(none, values=np.zeros((0, 2))), *self._counts])
        ids, atoms = numbered(np.append(terms.literals, counts.literals) >> 1)
        own, counted = np.split(2 * atoms, [len(terms.literals)])
        lists = matrix(terms.rows, own + (terms.literals & 1), len(terms.origin), len(ids))
        bounded = matrix(counts.rows, counted + counts.literals % 2, len(counts.origin), len(ids))
        network = Network(
            lists,
            terms.values,
            terms.origin,
            Counts(bounded, counts.values[:, 0], counts.values[:, 1], counts.origin),
        )
        rows, possible = entry_rows(lists), terms.values != 0
        possible[rows[1:][(np.diff(lists.indices // 2) == 0) & (np.diff(rows) == 0)]] = False
        return ids, network.keeping(possible)

    def add_violated(self, true_ids: Ints) -> tuple[int, float]:
        """Ground what waits where this world pays for it. Returns the new terms and their cost."""
        tables = {}
        for name, table in self._knowledge.tables.items():
            if table.has_unknowns:
                own = true_ids[table.holds(true_ids)]
                tables[name] = table.closed().stating(own, TRUE)
        now, count, cost = self._knowledge.with_tables(tables), 0, 0.0
        for pattern, first, seen in self._waiting:
            query = Query(self._database, self._knowledge, pattern, now)
            literals, origin, costs = self._ground(
                pattern, first, query, _VIOLATIONS_AT_ONCE + len(seen)
            )
            if len(costs) == _VIOLATIONS_AT_ONCE + len(seen):
                cost = np.inf  # There are more, so what this world costs is not known.
            keys = np.ascontiguousarray(literals).view(f"V{8 * literals.shape[1]}").ravel().tolist()
            new = np.fromiter((key not in seen for key in keys), bool, len(keys))
            seen.update(keys)
            self._terms.append(_Lists.of(literals[new], origin[new], costs[new]))
            count, cost = count + int(new.sum()), cost + float(costs[new].sum())
        return count, cost

    def heads(self, ids: Ints, network: Network) -> Ints:
        """[terms] The atom that each defines, or -1."""
        heads = np.full(len(network.cost), -1)
        tables = list(self._knowledge.tables.values())
        for origin in self._defining_rule:
            rows = np.flatnonzero(network.origin == origin)
            terms = network.terms[rows]
            atoms = terms.indices // 2
            own = tables[origin - self._firsts[-1]].holds(ids[atoms])
            heads[rows[entry_rows(terms)[own]]] = atoms[own]
        return heads

    def describe(self, origin: int) -> str:
        origin = self._defining_rule.get(origin, origin)
        if origin >= self._firsts[-1]:
            name = list(self._knowledge.tables)[origin - self._firsts[-1]]
            return f"the declaration of {name}, which takes one value"
        number = int(np.searchsorted(self._firsts, origin, "right")) - 1
        rule = self._rules[number]
        instance = rule.instances[origin - self._firsts[number]]
        return f"{instance.place}: {instance_text(rule, instance, self._knowledge.dialect)}"

    def _origin(self, pattern: Pattern, first: int) -> int:
        """That of the first instance of the pattern, which comes from the rule at `first`."""
        if pattern.rule.defines is None:
            return first
        origin = int(self._firsts[-1]) + list(self._knowledge.tables).index(pattern.rule.defines)
        self._defining_rule[origin] = first
        return origin

    def _can_wait(self, pattern: Pattern, query: Query, size: float) -> bool:
        """Terms may be left out only if they never pay, and an empty world escapes them."""
        rule = pattern.rule
        costs = (
            pattern.factor * each.weight >= 0
            for each in rule.instances
            if not callable(each.weight)
        )
        most = LAZY_HARD if rule.hard else LAZY_SOFT
        return (
            size > most
            and len(query.open) > 1
            and any(literal.positive for literal, _ in query.open)
            and not (query.spread or rule.scale)
            and all(costs)
            # The evidence may settle most groundings, and a few can be counted quickly.
            and (size > _COUNTABLE * most or query.count() > most)
        )

    def _check_fits(self, pattern: Pattern, query: Query, size: float) -> None:
        distinct, width = float(len(pattern.rule.instances) if self._by_instance else 1), 0
        for literal, _ in query.open + query.spread:
            assert isinstance(literal.atom, Atom)
            table = self._knowledge.table(literal.atom.predicate)
            distinct *= 1 + (table.size if table.default == UNKNOWN else len(table.ids))
            width += int(np.prod([len(self._knowledge.domains[v.type]) for v in literal.every]))
        if size > MOST_BINDINGS or min(size, distinct) * width > MOST_LITERALS:
            rule = pattern.rule
            raise InputError(
                f"{rule.place}: {instance_text(rule, rule.instances[0], self._knowledge.dialect)} "
                f"has about {size:.1e} groundings, which cannot fit. Close a predicate, or give "
                "the formula a closed one that narrows it"
            )

    def _ground(
        self, pattern: Pattern, first: int, query: Query, limit: int | None = None
    ) -> tuple[Ints, Ints, Floats]:
        """A table of literals, with each row's origin and cost. Equal rows are added up."""
        report("grounding", pattern.rule.place)
        instance = "r.instance" if self._by_instance else "min(r.instance)"
        weight = query.scale if self._by_instance else f"r.weight * {query.scale}"
        atoms_sql = [sql for _, sql in query.open + query.spread]
        # The last column keeps huge weights from swallowing the others in a sum.
        found = query.select(
            [*atoms_sql, instance, f"sum({weight})::DOUBLE", f"abs({weight}) > {LARGEST_COST}"],
            "GROUP BY ALL HAVING count(*) > 0" + (f" ORDER BY ALL LIMIT {limit}" if limit else ""),
        )
        *ids, origin, cost, is_huge = (np.asarray(column) for column in found.values())
        # DuckDB's order varies from run to run, and it is slower to sort.
        order = row_order([*ids, origin, is_huge.astype(int)])
        *ids, origin, cost = (column[order] for column in [*ids, origin, cost])
        cost = cost * pattern.factor * query.multiplicity
        if not (np.abs(cost) < _MOST_COST).all():
            raise InputError(
                f"{pattern.rule.place}: its weights add up to more than {_MOST_COST:g}"
            )
        columns: list[Ints] = [np.zeros((len(cost), 0), np.int64)]
        alive = cost != 0
        for (literal, _), column in zip(query.open + query.spread, ids, strict=True):
            atoms: Ints = column.astype(np.int64)[:, None]
            if literal.every:
                atoms, possible = self._spread(literal, atoms)
                alive &= possible
            columns.append(2 * atoms + literal.positive)
        cost = np.full(len(cost), np.inf) if pattern.rule.hard else cost
        return np.hstack(columns).compress(alive, 0), first + origin[alive], cost[alive]

    def _spread(self, literal: Literal, firsts: Ints) -> tuple[Ints, Mask]:
        """The unknown atoms for every value, and the rows in which no known one is against it."""
        assert isinstance(literal.atom, Atom)
        table, args = self._knowledge.table(literal.atom.predicate), literal.atom.args
        atoms = firsts + table.grid(
            [i for i, arg in enumerate(args) if arg == v] for v in literal.every
        )
        states = table.state_of(atoms)
        return np.where(states == UNKNOWN, atoms, -1), (states != 1 - literal.positive).all(1)

    def _add_count(self, rule: Rule, first: int) -> None:
        """Closed literals select groundings, and the others are counted."""
        assert rule.count is not None
        knowledge, selectors, counted = self._knowledge, [], []
        for part in disjuncts(rule.formula):
            atom, positive = (part.body, False) if isinstance(part, Not) else (part, True)
            assert isinstance(atom, Atom | Test)
            closed = isinstance(atom, Test) or knowledge.predicates[atom.predicate].closed
            if closed or not (positive or knowledge.dialect.clausal):
                selectors.append(Literal(atom, not positive))
            else:
                counted.append(Literal(atom, positive))
        pattern = Pattern(rule, tuple(selectors), (), 1.0)
        query = Query(self._database, knowledge, pattern)
        if query.open or not counted:
            raise InputError(
                f"{rule.place}: a count needs closed atoms to select and open ones to count"
            )
        keys = [v for v in free_variables(rule.formula) if v not in rule.count.variables]
        columns = ["r.instance", *map(query.code, keys), *map(query.id, counted)]
        query.open = [(literal, "") for literal in counted]
        self._check_fits(pattern, query, query.size())
        found = np.stack(
            [np.asarray(c, np.int64) for c in query.select(columns, "GROUP BY ALL").values()], 1
        )
        groups, rows = np.unique(found[:, : 1 + len(keys)], axis=0, return_inverse=True)
        entries = []
        for literal, ids in zip(counted, found[:, 1 + len(keys) :].T, strict=True):
            assert isinstance(literal.atom, Atom)
            states = knowledge.table(literal.atom.predicate).state_of(ids)
            entries.append(np.stack([rows.ravel(), 2 * ids + literal.positive, states], 1))
        rows, literals, states = np.unique(np.vstack(entries), axis=0).T
        self._add_bounds(
            rows,
            literals,
            states,
            first + groups[:, 0],
            (rule.count.least, rule.count.most),
        )

    def _add_blocks(self) -> None:
        for number, table in enumerate(self._knowledge.tables.values()):
            if table.predicate.exclusive and table.has_unknowns:
                blocks = table.blocks()
                states, origin = table.state_of(blocks), self._firsts[-1] + number
                wanted = (states == UNKNOWN).any(1) | (table.default == UNKNOWN)
                blocks, states = blocks[wanted], states[wanted]
                rows = np.repeat(np.arange(len(blocks)), blocks.shape[1])
                bounds = 1 - table.predicate.optional, 1
                self._add_bounds(
                    rows,
                    2 * blocks.ravel() + 1,
                    states.ravel(),
                    np.full(len(blocks), origin),
                    bounds,
                )

    def _add_bounds(
        self, rows: Ints, literals: Ints, states: Ints, origin: Ints, bounds: tuple[float, float]
    ) -> None:
        met = np.bincount(rows[states == literals % 2], minlength=len(origin))
        unknown = states == UNKNOWN
        self._counts.append(
            _Lists(rows[unknown], literals[unknown], origin, np.array(bounds, float) - met[:, None])
        )


def _stacked(parts: list[_Lists]) -> _Lists:
    firsts = np.cumsum([0, *(len(part.origin) for part in parts)])
    return _Lists(
        np.concatenate([part.rows + first for part, first in zip(parts, firsts, strict=False)]),
        np.concatenate([part.literals for part in parts]),
        np.concatenate([part.origin for part in parts]),
        np.concatenate([part.values for part in parts]),
    )
