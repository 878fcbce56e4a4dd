"""The query that finds a pattern's groundings.

Relations hold only numbers, and names reach DuckDB only as data or as escaped literals.
"""

import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import duckdb
import numpy as np

from feint.mln.builtins import Kind, builtin
from feint.mln.deadlines import cancelled_by
from feint.mln.evidence import FALSE, TRUE, UNKNOWN
from feint.mln.grounding.knowledge import Knowledge, Table, number
from feint.mln.grounding.normal import Literal, Pattern
from feint.mln.logic import NUMERIC_TYPES, Atom, Call, Constant, Term, Test, Variable

Columns = dict[str, Any]


class Database:
    """An embedded DuckDB that reads NumPy arrays in place, and can reach no file."""

    def __init__(self) -> None:
        self._connection = duckdb.connect(config={"enable_external_access": False})
        self._connection.execute("SET enable_progress_bar = false")
        self._names: dict[Hashable, str] = {}

    def relation(self, key: Hashable, columns: Callable[[], Columns]) -> str:
        """The name of the relation with this key, which is made on first use."""
        if key not in self._names:
            self._names[key] = f"t{len(self._names)}"
            self._connection.register(self._names[key], columns())
        return self._names[key]

    def emptied(self) -> "Database":
        """Connecting takes longer than a small grounding, so a connection can be used again."""
        self._names.clear()
        return self

    def columns(self, sql: str) -> Columns:
        with cancelled_by(self._connection.interrupt):
            return self._connection.execute(sql).fetchnumpy()


class Query:
    """The bindings under which no literal of a pattern is known to be false.

    Attributes:
        open: For each literal that may be unknown, SQL for its atom's id, or -1 where it holds.
        spread: The same for literals over `every` value, giving the id at the first values.
        multiplicity: The bindings of variables that nothing mentions, which are left out.
    """

    def __init__(
        self,
        database: Database,
        knowledge: Knowledge,
        pattern: Pattern,
        now: Knowledge | None = None,
    ) -> None:
        """With `now`, a complete world, keep only the bindings that it makes true."""
        self._database, self._knowledge, self._pattern = database, knowledge, pattern
        self._bound: dict[Term, str] = {}
        # Each relation with the variables that it binds, its size and its conditions.
        self._inner: list[tuple[str, set[Variable], int, list[str]]] = []
        self._domains: list[str] = []
        self._outer: list[str] = []
        self._where: list[str] = []
        self.open: list[tuple[Literal, str]] = []
        self.spread: list[tuple[Literal, str]] = []
        self._join_instances()

        atoms = [
            (each, knowledge.table(each.atom.predicate))
            for each in pattern.literals
            if isinstance(each.atom, Atom)
        ]
        current = [
            (each, now.table(table.predicate.name))
            for each, table in atoms
            if now and table.has_unknowns
        ]
        rest = []
        for literal, table in atoms + current:
            if literal.positive and table.default == FALSE and not literal.every:
                self._join(literal, table)
            else:
                rest.append((literal, table))
        for literal, table in rest:
            self._restrict(literal, table)
        for literal in pattern.literals:
            if isinstance(literal.atom, Test):
                test = f"coalesce({self._value(literal.atom.condition, 'truth')}, false)"
                guard = literal.positive and self._is_equality(literal.atom.condition)
                self._where.append(
                    self._value(literal.atom.condition, "truth")
                    if guard
                    else test
                    if literal.positive
                    else f"NOT {test}"
                )
        scale = pattern.rule.scale
        self.scale = self._value(scale, "number") if scale else "1"

    @property
    def multiplicity(self) -> int:
        return self._bindings(v for v in self._pattern.variables if v not in self._bound)

    def select(self, columns: Iterable[str], ending: str = "") -> Columns:
        """The columns come back as c0, c1 and so on."""
        named = ", ".join(f"{column} AS c{i}" for i, column in enumerate(columns))
        sources = " CROSS JOIN ".join([*(each[0] for each in self._inner), *self._domains])
        conditions = [condition for each in self._inner for condition in each[3]] + self._where
        return self._database.columns(
            f"SELECT {named} FROM {sources} {' '.join(self._outer)} "
            f"WHERE {' AND '.join(conditions) or 'true'} {ending}"
        )

    def count(self) -> int:
        """The bindings that the evidence does not rule out."""
        return int(self.select(["count(*)"])["c0"][0])

    def size(self) -> float:
        """A bound on the bindings that the query visits, found without visiting them all."""
        joined = {variable for each in self._inner for variable in each[1]}
        free = [v for v in self._bound if isinstance(v, Variable) and v not in joined]
        size = float(self._bindings(v for v in free if not v.name.startswith("§")))
        if size * math.prod(each[2] for each in self._inner) < 10_000:
            return size * math.prod(each[2] for each in self._inner)
        for group in self._connected():
            if len(group) == 1 and not group[0][3]:
                size *= group[0][2]
                continue
            conditions = " AND ".join(condition for each in group for condition in each[3])
            sources = ", ".join(each[0] for each in group)
            sql = f"SELECT count(*) AS n FROM {sources} WHERE {conditions}"
            size *= float(self._database.columns(sql)["n"][0])
        return size

    def code(self, term: Term, kind: str = "") -> str:
        """SQL for a constant's number within its type. An unbound variable takes every one."""
        if isinstance(term, Constant):
            return str(self._knowledge.encode(kind, [term.text])[0])
        assert isinstance(term, Variable)
        if term not in self._bound:
            alias = f"d{len(self._domains)}"
            self._domains.append(f"range({len(self._knowledge.domains[term.type])}) {alias}(code)")
            self._bound[term] = f"{alias}.code"
        return self._bound[term]

    def id(self, literal: Literal) -> str:
        assert isinstance(literal.atom, Atom)
        table = self._knowledge.table(literal.atom.predicate)
        places = zip(literal.atom.args, table.predicate.types, table.strides, strict=True)
        steps = (
            f" + {self.code(arg, kind)} * {stride}::BIGINT"
            for arg, kind, stride in places
            if arg not in literal.every
        )
        return f"({table.offset}::BIGINT{''.join(steps)})"

    def _bindings(self, variables: Iterable[Variable]) -> int:
        return math.prod(len(self._knowledge.domains[variable.type]) for variable in variables)

    def _connected(self) -> list[list[tuple[str, set[Variable], int, list[str]]]]:
        groups: list[list[tuple[str, set[Variable], int, list[str]]]] = []
        for item in self._inner:
            met = [group for group in groups if any(item[1] & other[1] for other in group)]
            groups = [group for group in groups if group not in met]
            groups.append([*(other for group in met for other in group), item])
        return groups

    def _join_instances(self) -> None:
        rule, knowledge = self._pattern.rule, self._knowledge

        def columns() -> Columns:
            weights = [1.0 if rule.hard else each.weight for each in rule.instances]
            made = {"instance": np.arange(len(weights)), "weight": np.array(weights, float)}
            for i, variable in enumerate(rule.parameters):
                made[f"a{i}"] = knowledge.encode(
                    variable.type, [each.constants[i] for each in rule.instances]
                )
            return made

        name = self._database.relation((rule, knowledge.numbering), columns)
        self._inner.append((f"{name} r", set(rule.parameters), len(rule.instances), []))
        self._bound |= {variable: f"r.a{i}" for i, variable in enumerate(rule.parameters)}

    def _rows(self, table: Table) -> tuple[str, int]:
        """The relation of the atoms whose state is not the default, and its size."""
        keep = table.states != table.default

        def columns() -> Columns:
            codes = {f"a{i}": each for i, each in enumerate(table.codes(table.ids[keep]))}
            return {"id": table.ids[keep], "state": table.states[keep].astype(np.int8), **codes}

        return self._database.relation(table, columns), int(keep.sum())

    def _join(self, literal: Literal, table: Table) -> None:
        """A literal that is false without a row in the table."""
        assert isinstance(literal.atom, Atom)
        alias, (name, size), conditions = f"j{len(self._inner)}", self._rows(table), []
        for i, (arg, kind) in enumerate(zip(literal.atom.args, table.predicate.types, strict=True)):
            if isinstance(arg, Variable) and arg not in self._bound:
                self._bound[arg] = f"{alias}.a{i}"
            else:
                conditions.append(f"{alias}.a{i} = {self.code(arg, kind)}")
        variables = {arg for arg in literal.atom.args if isinstance(arg, Variable)}
        self._inner.append((f"{name} {alias}", variables, size, conditions))
        if table.has_unknowns:
            self.open.append((literal, f"if({alias}.state = {UNKNOWN}, {alias}.id, -1)"))

    def _restrict(self, literal: Literal, table: Table) -> None:
        """A literal that may hold without a row in the table."""
        assert isinstance(literal.atom, Atom)
        name, size = self._rows(table)
        if not literal.positive and not table.has_unknowns:
            args, matches = literal.atom.args, ["true"]
            for i, (arg, kind) in enumerate(zip(args, table.predicate.types, strict=True)):
                value = f"n.a{args.index(arg)}" if arg in literal.every else self.code(arg, kind)
                matches.append(f"n.a{i} = {value}")
            self._where.append(f"NOT EXISTS (FROM {name} n WHERE {' AND '.join(matches)})")
        elif literal.every:
            self.spread.append((literal, self.id(literal)))
        elif not size:
            self.open.append((literal, self.id(literal)))
        else:
            alias, atom = f"o{len(self._outer)}", self.id(literal)
            state = f"coalesce({alias}.state, {table.default})"
            self._outer.append(f"LEFT JOIN {name} {alias} ON {alias}.id = {atom}")
            self._where.append(f"{state} <> {FALSE if literal.positive else TRUE}")
            self.open.append((literal, f"if({state} = {UNKNOWN}, {atom}, -1)"))

    @staticmethod
    def _is_equality(condition: Call) -> bool:
        """DuckDB makes a hash join of a bare equality."""
        return condition.name == "="

    def _value(self, term: Term, kind: Kind) -> str:
        if isinstance(term, Constant):
            if kind != "number":
                return "'" + term.text.replace("'", "''") + "'"
            return "NULL" if math.isnan(number(term.text)) else f"'{number(term.text)!r}'::DOUBLE"
        if isinstance(term, Variable):
            return self._spelling(term, kind)
        known = builtin(term.name, len(term.args))
        assert known is not None
        kinds = known.takes
        if kinds[0] == "any":
            left, right = term.args
            if any(map(_is_numeric, term.args)):
                kinds = ("number", "number")
            elif (
                isinstance(left, Variable)
                and isinstance(right, Variable)
                and left.type == right.type
            ):
                return known.sql.format(self.code(left), self.code(right))
        sql = known.sql.format(*map(self._value, term.args, kinds))
        if "number" not in (kind, known.gives):
            return sql
        # DuckDB sorts NaN above every number. NULL makes every comparison fail, as it should.
        return f"list_filter([try(({sql})::DOUBLE)], lambda x: isfinite(x))[1]"

    def _spelling(self, variable: Variable, kind: Kind) -> str:
        """SQL for a variable's constant itself, as a number or as text."""
        constants, code = self._knowledge.domains[variable.type], self.code(variable)
        as_number = kind == "number"

        def columns() -> Columns:
            values = (
                np.array([*map(number, constants)], float)
                if as_number
                else np.array(constants, str)
            )
            return {"code": np.arange(len(constants)), "value": values}

        name = self._database.relation(
            (self._knowledge.numbering, variable.type, as_number), columns
        )
        alias = f"s{len(self._domains)}"
        self._domains.append(f"{name} {alias}")
        self._where.append(f"{alias}.code = {code}")
        return f"nullif({alias}.value, 'nan')" if as_number else f"{alias}.value::VARCHAR"


def _is_numeric(term: Term) -> bool:
    if isinstance(term, Call):
        known = builtin(term.name, len(term.args))
        return known is not None and known.gives == "number"
    return isinstance(term, Variable) and term.type in NUMERIC_TYPES
