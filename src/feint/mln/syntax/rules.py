"""Reading rules. Lines that differ only in constants share one parse, and later one query."""

import math
import re
from dataclasses import dataclass

from feint.mln.dialects import STRING
from feint.mln.logic import (
    NUMERIC_TYPES,
    Atom,
    Call,
    Constant,
    Exists,
    Formula,
    Variable,
    free_variables,
    walk,
)
from feint.mln.program import HARD, UNSET, Count, Instance, Program, Rule
from feint.mln.syntax.grammar import PLACEHOLDER, parse
from feint.mln.syntax.prefixes import Prefix, split_prefix
from feint.mln.syntax.typing import Typer, disjuncts, star_expansions, typed_arguments

ARGUMENT = re.compile(rf'{STRING}|[^\s,()"]+')
_ONE = rf'\s*(?:{STRING}|[^\s,()"]+)\s*'
_STRING_OR_SIMPLE_ATOM = re.compile(rf"{STRING}|(?<![\w'-])([\w'-]+)\s*\(({_ONE}(?:,{_ONE})*)\)")
_COUNT = re.compile(r"\|([^|]*)\|(.*?)(<=|>=|=)\s*(\d+)\s*\.?")
_NAME_AND_COLON = re.compile(r"([^\W\d]\w*)\s*:(?!=)\s*")
_MOST_NESTING = 60


@dataclass(frozen=True)
class _Shape:
    """All of a line but its constants and numbers."""

    agent: str | None
    text: str
    hard: bool
    frozen: bool
    unique: tuple[str, ...]
    scale: str | None
    utility_scale: str | None
    count: tuple[str, str, str] | None


class RuleReader:
    """Adds rules to a program. Errors are `ValueError`s without a place."""

    def __init__(self, program: Program) -> None:
        self._program, self._dialect = program, program.dialect
        self._known: dict[_Shape, list[Rule]] = {}
        # pracmln sets these on lines of their own.
        self.names: dict[str, str] = {}
        self.next_frozen = False
        self.next_unique: tuple[str, ...] = ()

    def read(self, line: str, place: str) -> None:
        agent = None
        found = _NAME_AND_COLON.match(line)
        if found and found[1] in self._program.agents and not self._dialect.clausal:
            agent, line = found[1], line[found.end() :]
        elif found and not (self._dialect.clausal or self._dialect.variable.fullmatch(found[1])):
            raise ValueError(_unknown_agent(found[1]))
        count = None
        if found := _COUNT.fullmatch(line):
            prefix, line, count = Prefix(HARD), found[2], (found[1], found[3], found[4])
        else:
            prefix, line = split_prefix(line, self._program, self.names)
        weight, utility = prefix.weight, prefix.utility
        if line.endswith("."):
            if weight is not UNSET:
                raise ValueError("a rule has a weight or a final period, but not both")
            line, weight = line[:-1], HARD
        text, constants = self._without_constants(line)
        frozen = self.next_frozen or prefix.frozen
        scales = prefix.scale, prefix.utility_scale
        shape = _Shape(agent, text, weight == HARD, frozen, self.next_unique, *scales, count)
        self.next_frozen, self.next_unique = False, ()
        if shape not in self._known:
            self._known[shape] = self._rules(shape, len(constants))
            (self._program.agents[agent] if agent else self._program).rules.extend(
                self._known[shape]
            )
        if agent and (weight is UNSET or weight == HARD or utility):
            raise ValueError(
                "an agent's rule has one number, its utility; hard rules belong to no agent"
            )
        if weight is UNSET and self._dialect.family != "alchemy":
            raise ValueError("this rule has neither a weight nor a final period")
        for rule in self._known[shape]:
            rule.instances.append(Instance(constants, weight, place, utility))

    def _without_constants(self, line: str) -> tuple[str, tuple[str, ...]]:
        numbers: dict[tuple[str, str], int] = {}

        def replaced(found: re.Match[str]) -> str:
            predicate = self._program.predicates.get(found[1])
            args = ARGUMENT.findall(found[2] or "")
            if predicate is None or predicate.is_function or len(args) != len(predicate.types):
                return found[0]
            for i, (token, kind) in enumerate(zip(args, predicate.types, strict=True)):
                if self._dialect.is_constant(token):
                    constant = self._dialect.read(token)
                    self._program.domains[kind][constant] = None
                    args[i] = f"{PLACEHOLDER}{numbers.setdefault((kind, constant), len(numbers))}"
            return f"{found[1]}({','.join(args)})"

        return _STRING_OR_SIMPLE_ATOM.sub(replaced, line), tuple(text for _, text in numbers)

    def _rules(self, shape: _Shape, constants: int) -> list[Rule]:
        typer, tree = Typer(self._program), checked_parse(shape.text, self._program)
        formula = typer.formula(tree)
        free = {variable.name: variable for variable in free_variables(formula)}

        def variables(names: object, role: str) -> tuple[Variable, ...]:
            listed = re.findall(r"[^\s,+]+", names) if isinstance(names, str) else names
            assert isinstance(listed, list | tuple | dict)
            if missing := [name for name in listed if name not in free]:
                raise ValueError(f"{missing[0]} is {role}, but it is not a free variable here")
            return tuple(free[name] for name in listed)

        for term, kind in typed_arguments(self._program, formula):
            if isinstance(term, Constant):
                self._program.domains[kind][term.text] = None
        count = None
        if shape.count:
            names, relation, bound = shape.count
            least, most = (
                (0 if relation == "<=" else int(bound)),
                (math.inf if relation == ">=" else int(bound)),
            )
            count = Count(variables(names, "counted"), least, most)
        if count or self._dialect.clausal:
            body = formula
            while isinstance(body, Exists) and self._dialect.family == "tuffy" and not count:
                body = body.body
            disjuncts(body)
        scale, utility_scale = (
            self._scale(name, free, formula) for name in (shape.scale, shape.utility_scale)
        )
        if set(shape.unique) - set(typer.templates):
            raise ValueError("#unique names a variable that has no + here")
        return [
            Rule(
                formula=each,
                parameters=tuple(free[f"{PLACEHOLDER}{i}"] for i in range(constants)),
                templates=variables(typer.templates, "marked with +"),
                unique=variables(shape.unique, "unique"),
                whole=self._dialect.family != "alchemy"
                or scale is not None
                or (isinstance(tree, Call) and tree.name == "[]"),
                frozen=shape.frozen,
                utility_scale=utility_scale,
                scale=scale,
                count=count,
            )
            for each in star_expansions(formula)
        ]

    def _scale(
        self, name: str | None, free: dict[str, Variable], formula: Formula
    ) -> Variable | None:
        """The variable that gives each grounding its number. Its predicates are then evidence."""
        if name is None:
            return None
        if name not in free:
            hint = "" if self._dialect.clausal else f". If it is an agent: {_unknown_agent(name)}"
            raise ValueError(f"{name} is the weight, but it is not a free variable here{hint}")
        if free[name].type not in NUMERIC_TYPES:
            raise ValueError(f"the weight {name} must be an argument of type float_")
        if not self._dialect.clausal:
            self._program.numeric.update(
                node.predicate
                for node in walk(formula)
                if isinstance(node, Atom) and free[name] in node.args
            )
        return free[name]


def _unknown_agent(name: str) -> str:
    return f"unknown agent {name}; declare it first, with `agent {name} controls ...`"


def checked_parse(text: str, program: Program) -> Call | Variable | Constant:
    depth = 0
    for bracket in re.findall(r"[()\[\]]", re.sub(STRING, "", text)):
        if (depth := depth + (1 if bracket in "([" else -1)) > _MOST_NESTING:
            raise ValueError(f"brackets are nested past the limit of {_MOST_NESTING}")
    return parse(text, program.dialect)
