"""From a parse tree to a checked, typed formula. Errors are `ValueError`s without a place."""

from itertools import product

from feint.mln.builtins import builtin
from feint.mln.logic import (
    Atom,
    Call,
    Connective,
    Constant,
    Exists,
    Formula,
    Joined,
    Not,
    Term,
    Test,
    Variable,
    free_variables,
    negated,
    substituted,
    walk,
)
from feint.mln.program import RETURN_PREFIX, Program

_MOST_STARS = 12
_CONNECTIVES: dict[str, Connective] = {
    " ^ ": "^",
    " v ": "v",
    " => ": "=>",
    " <=> ": "<=>",
    "|": "*",
}


class Typer:
    """Checks one formula against the declarations, and notes its `+` variables."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.templates: dict[str, None] = {}

    def formula(self, tree: Term) -> Formula:
        formula = self._formula(tree)
        return self._bound(formula, free_variables(formula))[0]

    def _formula(self, tree: Term) -> Formula:
        dialect = self._program.dialect
        match tree:
            case Variable(name) | Constant(name):
                return Atom(self._program.predicate(name, 0).name, ())
            case Call(name, parts) if name in _CONNECTIVES:
                return Joined(_CONNECTIVES[name], tuple(map(self._formula, parts)))
            case Call("!", (body,)):
                return negated(self._formula(body))
            case Call("[]", (body,)):
                return self._formula(body)
            case Call("*", (body,)) if not dialect.clausal:
                return Joined("*", (self._formula(body), negated(self._formula(body))))
            case Call("*", (_, _)):
                raise ValueError("hybrid formulas, with numeric terms, are not supported")
            case Call(" exist " | " forall " as kind, (*names, body)):
                if kind == " forall " and dialect.family != "alchemy":
                    raise ValueError(f"the {dialect.name} dialect has no FORALL")
                flip = negated if kind == " forall " else lambda formula: formula
                inner, variables = self._bound(flip(self._formula(body)), tuple(names))
                for variable in reversed(variables):
                    inner = Exists(variable, inner)
                return flip(inner)
        name, arity = tree.name, len(tree.args)
        if name.startswith(RETURN_PREFIX) and name not in self._program.predicates and arity:
            value = self._term(Call(name.removeprefix(RETURN_PREFIX), tree.args[1:]))
            if function := self._program.function_behind(name):
                return Atom(function, tuple(map(self._term, tree.args)))
            return Test(Call("=", (self._term(tree.args[0]), value)))
        known = builtin(name, arity)
        if name not in self._program.predicates and known and known.gives == "truth":
            return Test(Call(name, tuple(map(self._term, tree.args))))
        if self._program.predicate(name).is_function:
            raise ValueError(f"{name} is a function, but here a predicate is needed")
        return Atom(self._program.predicate(name, arity).name, tuple(map(self._term, tree.args)))

    def _term(self, tree: Term) -> Term:
        match tree:
            case Call("+", (Variable(name),)) if self._program.dialect.family != "rockit":
                self.templates[name] = None
                return Variable(name)
            case Call("[]", _):
                raise ValueError("computed arguments, [expr], are not supported")
            case Call(name, args):
                if name in self._program.predicates:
                    if not self._program.predicates[name].is_function:
                        raise ValueError(
                            f"the predicate {name} stands for a number here; hybrid formulas, "
                            "with numeric terms, are not supported"
                        )
                    self._program.predicate(name, len(args) + 1)
                elif not builtin(name, len(args)):
                    raise ValueError(f"undeclared function {name.strip()} of {len(args)} arguments")
                return Call(name, tuple(map(self._term, args)))
        return tree

    def _bound(self, body: Formula, names: tuple[Term, ...]) -> tuple[Formula, list[Variable]]:
        """Give these untyped variables the types that their places in the body demand."""
        typed: dict[Term, Term] = {}
        for variable in names:
            if not isinstance(variable, Variable):
                raise ValueError("only variables can be quantified")
            types = sorted(
                {kind for term, kind in typed_arguments(self._program, body) if term == variable}
            )
            if len(types) > 1:
                raise ValueError(f"{_shown(variable)} has two types: {' and '.join(types)}")
            typed[variable] = Variable(
                variable.name, (types or [self._type_by_equality(body, variable)])[0]
            )
        return substituted(body, typed), [
            each for each in typed.values() if isinstance(each, Variable)
        ]

    def _type_by_equality(self, body: Formula, variable: Variable) -> str:
        """A variable that is no predicate's argument takes the type of what it is tested with."""
        for node in walk(body):
            if isinstance(node, Test | Call) and variable in (others := free_variables(node)):
                for term, kind in typed_arguments(self._program, body):
                    if term in others or term == node:
                        return kind
        raise ValueError(f"{_shown(variable)} is no predicate's argument, so it has no type")


def typed_arguments(program: Program, formula: Formula) -> list[tuple[Term, str]]:
    """Each argument of a predicate or a declared function, with the type of its place."""
    pairs: list[tuple[Term, str]] = []
    for node in walk(formula):
        if isinstance(node, Atom):
            pairs += zip(node.args, program.predicates[node.predicate].types, strict=True)
        elif isinstance(node, Call) and node.name in program.predicates:
            pairs += zip(node.args, program.predicates[node.name].types[1:], strict=True)
    return pairs


def star_expansions(formula: Formula) -> list[Formula]:
    stars = sum(isinstance(node, Joined) and node.connective == "*" for node in walk(formula))
    if stars > _MOST_STARS:
        raise ValueError(f"it has {stars} * templates; the limit is {_MOST_STARS}")
    match formula:
        case Joined("*", parts):
            return [each for part in parts for each in star_expansions(part)]
        case Joined(connective, parts) if stars:
            return [Joined(connective, each) for each in product(*map(star_expansions, parts))]
        case Not(body) if stars:
            return [negated(each) for each in star_expansions(body)]
        case Exists(variable, body) if stars:
            return [Exists(variable, each) for each in star_expansions(body)]
    return [formula]


def disjuncts(formula: Formula) -> list[Formula]:
    """The literals of a clause, which may be written as an implication."""
    match formula:
        case Joined("v", parts):
            return [each for part in parts for each in disjuncts(part)]
        case Joined("=>", (premise, conclusion)):
            return disjuncts(negated(premise)) + disjuncts(conclusion)
        case Not(Joined("^", parts)):
            return [each for part in parts for each in disjuncts(negated(part))]
        case Atom() | Test() | Not(Atom() | Test()):
            return [formula]
    raise ValueError("this must be a clause: literals joined by v")


def _shown(variable: Variable) -> str:
    return f"the variable {variable.name}"
