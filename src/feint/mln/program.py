"""A typed Markov logic program, whichever dialect it came from."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from feint.core.errors import InputError
from feint.mln.dialects import Dialect
from feint.mln.logic import Formula, Variable

HARD, UNSET = math.inf, math.nan
MOST_EXPANSIONS = 5_000_000

Domains = Mapping[str, Sequence[str]]
Weight = float | Callable[[Domains], float]


@dataclass(frozen=True)
class Predicate:
    """A function is kept as a closed predicate whose first argument is the result.

    Attributes:
        exclusive: Arguments that take one value for each choice of the others.
        optional: Whether they may also take none.
    """

    name: str
    types: tuple[str, ...]
    closed: bool = False
    exclusive: tuple[int, ...] = ()
    optional: bool = False
    is_function: bool = False


@dataclass(frozen=True)
class Count:
    """Bounds on how many of a clause's literals are true, over all values of some variables."""

    variables: tuple[Variable, ...]
    least: int
    most: float


@dataclass(frozen=True, slots=True)
class Instance:
    """One line of a program: a rule's parameters filled in, and a weight."""

    constants: tuple[str, ...]
    weight: Weight
    place: str
    utility: float = 0.0


@dataclass(eq=False)
class Rule:
    """Formulas that differ only in their constants, and so are ground by one query.

    Attributes:
        parameters: The variables of `formula` that each instance sets.
        templates: Variables marked `+`, each value of which has its own weight.
        unique: Templates whose values are taken in one order only.
        whole: Whether the formula is one feature, or is split into clauses as Alchemy does.
        scale: A numeric variable by which each grounding's weight is multiplied.
    """

    formula: Formula
    parameters: tuple[Variable, ...] = ()
    instances: list[Instance] = field(default_factory=list)
    templates: tuple[Variable, ...] = ()
    unique: tuple[Variable, ...] = ()
    whole: bool = True
    frozen: bool = False
    scale: Variable | None = None
    count: Count | None = None

    @property
    def hard(self) -> bool:
        return self.instances[0].weight == HARD

    @property
    def place(self) -> str:
        return self.instances[0].place

    def expanded(self, domains: Domains) -> "Rule":
        """With an instance for each value of the templates, and with weights that are numbers."""
        choices = [domains[variable.type] for variable in self.templates]
        if (size := len(self.instances) * math.prod(map(len, choices))) > MOST_EXPANSIONS:
            raise InputError(
                f"{self.place}: the + variables make {size:,} formulas; "
                f"the limit is {MOST_EXPANSIONS:,}"
            )
        ordered = [self.templates.index(variable) for variable in self.unique]
        fillings = [
            values
            for values in product(*choices)
            if [values[i] for i in ordered] == sorted(values[i] for i in ordered)
        ]
        instances = [
            Instance(each.constants + values, weight, each.place, each.utility)
            for each in self.instances
            for weight in [each.weight(domains) if callable(each.weight) else each.weight]
            for values in fillings
        ]
        parameters = self.parameters + self.templates
        return replace(self, parameters=parameters, instances=instances, templates=(), unique=())


@dataclass(frozen=True)
class Agent:
    """A player of a game. The weights of its rules are its utilities."""

    controls: tuple[str, ...]
    place: str
    rules: list[Rule] = field(default_factory=list)


@dataclass
class Program:
    """Declarations and rules.

    Attributes:
        domains: The constants of each type that the program declares or mentions, in order.
        agents: In the order that they move.
        databases: Evidence files that it includes.
        files: Every file that it was read from.
    """

    dialect: Dialect
    predicates: dict[str, Predicate] = field(default_factory=dict)
    domains: dict[str, dict[str, None]] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)
    agents: dict[str, Agent] = field(default_factory=dict)
    databases: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)

    def predicate(self, name: str, arity: int | None = None) -> Predicate:
        """Raises `ValueError`, to which the caller adds the place."""
        if name not in self.predicates:
            alike = [other for other in self.predicates if other.lower() == name.lower()]
            hint = f"; did you mean {alike[0]}?" if alike else ""
            raise ValueError(f"undeclared predicate {name}{hint}")
        predicate = self.predicates[name]
        if arity is not None and arity != len(predicate.types):
            takes, given = (
                len(predicate.types) - predicate.is_function,
                arity - predicate.is_function,
            )
            raise ValueError(f"wrong arity: {name} takes {takes} arguments, not {given}")
        return predicate
