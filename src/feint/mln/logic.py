"""First-order formulas."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, TypeVar, cast

Connective = Literal["^", "v", "=>", "<=>", "*"]
NUMERIC_TYPES = ("float_", "double_", "int_")


@dataclass(frozen=True, slots=True)
class Variable:
    name: str
    type: str = ""


@dataclass(frozen=True, slots=True)
class Constant:
    text: str


@dataclass(frozen=True, slots=True)
class Call:
    """A function or an operator, applied."""

    name: str
    args: tuple["Term", ...]


Term = Variable | Constant | Call


@dataclass(frozen=True, slots=True)
class Atom:
    predicate: str
    args: tuple[Term, ...]


@dataclass(frozen=True, slots=True)
class Test:
    """A condition on constants, such as `x != y`."""

    condition: Call


@dataclass(frozen=True, slots=True)
class Not:
    body: "Formula"


@dataclass(frozen=True, slots=True)
class Joined:
    """With `*`, a template that stands for each of its parts in turn."""

    connective: Connective
    parts: tuple["Formula", ...]


@dataclass(frozen=True, slots=True)
class Exists:
    """`FORALL x f` is kept as `!EXIST x !f`."""

    variable: Variable
    body: "Formula"


Formula = Atom | Test | Not | Joined | Exists
Node = TypeVar("Node", bound=Formula | Term)


def negated(formula: Formula) -> Formula:
    return formula.body if isinstance(formula, Not) else Not(formula)


def joined(connective: Connective, parts: list[Formula]) -> Formula:
    return parts[0] if len(parts) == 1 else Joined(connective, tuple(parts))


def children(node: Formula | Term) -> tuple[Formula | Term, ...]:
    match node:
        case Atom(_, parts) | Call(_, parts) | Joined(_, parts):
            return parts
        case Not(body) | Exists(_, body) | Test(body):
            return (body,)
    return ()


def walk(node: Formula | Term) -> Iterator[Formula | Term]:
    yield node
    for child in children(node):
        yield from walk(child)


def predicates_in(formula: Formula) -> set[str]:
    return {node.predicate for node in walk(formula) if isinstance(node, Atom)}


def free_variables(*nodes: Formula | Term) -> tuple[Variable, ...]:
    """In order of first appearance."""
    found: dict[Variable, None] = {}
    for node in nodes:
        inside = (node,) if isinstance(node, Variable) else free_variables(*children(node))
        bound = node.variable if isinstance(node, Exists) else None
        found |= {variable: None for variable in inside if variable != bound}
    return tuple(found)


def substituted(node: Node, values: Mapping[Term, Term]) -> Node:
    """The node with these terms replaced, except under a quantifier that binds them."""
    result: Formula | Term = node
    match result:
        case Variable() | Constant() | Call() if result in values:
            result = values[result]
        case Atom(name, args) | Call(name, args):
            result = type(result)(name, tuple(substituted(arg, values) for arg in args))
        case Test(condition):
            result = Test(substituted(condition, values))
        case Not(body):
            result = Not(substituted(body, values))
        case Joined(connective, parts):
            result = Joined(connective, tuple(substituted(part, values) for part in parts))
        case Exists(variable, body):
            outer = {term: value for term, value in values.items() if term != variable}
            result = Exists(variable, substituted(body, outer))
    return cast(Node, result)
