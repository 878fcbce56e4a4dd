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
RETURN_PREFIX = "isReturnValueOf"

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
        utility_scale: The same for its utility.
        defines: For a rule that equates a new predicate with a formula, that predicate.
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
    utility_scale: Variable | None = None
    defines: str | None = None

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


@dataclass(frozen=True)
class Training:
    """How learning went.

    Attributes:
        fault: Why the weights may not be the best. They are never worse than the start.
        held_out_losses: For each deviation that cross-validation tried, its loss.
    """

    prior_deviation: float
    fault: str | None = None
    held_out_losses: Mapping[float, float] = field(default_factory=dict)

    @property
    def converged(self) -> bool:
        return self.fault is None

    def __str__(self) -> str:
        text = "converged"
        if self.fault:
            text = f"did not converge: {self.fault}. The weights are the best that were reached"
        if self.held_out_losses:
            losses = ", ".join(f"{d:g}: {loss:.6g}" for d, loss in self.held_out_losses.items())
            text += (
                f"\nThe prior's deviation is {self.prior_deviation:g}. Held-out loss for {losses}"
            )
        return text


@dataclass
class Program:
    """Declarations and rules.

    Attributes:
        domains: The constants of each type that the program declares or mentions, in order.
        agents: In the order that they move.
        databases: Evidence files that it includes.
        files: Every file that it was read from.
        numeric: The predicates that give weights or utilities their numbers, and so are closed.
        training: If `learn` made it, how that went.
    """

    dialect: Dialect
    predicates: dict[str, Predicate] = field(default_factory=dict)
    domains: dict[str, dict[str, None]] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)
    agents: dict[str, Agent] = field(default_factory=dict)
    databases: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    numeric: set[str] = field(default_factory=set)
    training: Training | None = None

    def is_closed(self, name: str) -> bool:
        """Whether it is evidence, whatever is asked."""
        return self.predicates[name].closed or name in self.numeric

    def function_behind(self, name: str) -> str | None:
        """The declared function that this name of Alchemy's makes a predicate of."""
        function = self.predicates.get(name.removeprefix(RETURN_PREFIX))
        is_meant = name not in self.predicates and function and function.is_function
        return function.name if function and is_meant else None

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
