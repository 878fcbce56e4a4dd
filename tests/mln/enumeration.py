"""Random small programs, and their meaning by listing every world. It shares no code with feint.

A formula is a tuple: ("atom", name, args), ("=", a, b), ("!", f), (connective, f, g), or
(quantifier, variable, f).
"""

import math
from dataclasses import dataclass
from itertools import product

from hypothesis import strategies as st

CONSTANTS, VARIABLES = ("A", "B"), ("x", "y")
ARITY = {"P": 1, "Q": 1, "R": 2, "E": 2}
ATOMS = [(name, args) for name, arity in ARITY.items() for args in product(CONSTANTS, repeat=arity)]
DIALECTS = ["alchemy", "tuffy", "rockit", "pracmln", "prac"]


@dataclass
class Case:
    """`E` is closed. A weight of `None` is hard, and `counts` bound `R(x, y)` over y."""

    dialect: str
    rules: list
    evidence: dict
    exclusive: bool
    counts: list

    def term(self, name):
        if name in CONSTANTS:
            return f'"{name}"' if self.dialect == "rockit" else name
        return "?" * (self.dialect == "prac") + name

    def text(self, formula, top=False):
        kind, *parts = formula
        clausal = self.dialect in ("tuffy", "rockit")
        if kind == "atom":
            return f"{parts[0]}({', '.join(map(self.term, parts[1]))})"
        if kind == "!":
            return "!" + self.text(parts[0])
        if kind == "=":
            text = " = ".join(map(self.term, parts))
        elif kind in ("EXIST", "FORALL"):
            body = self.text(parts[1], True)
            text = f"{kind} {self.term(parts[0])} " + (body if clausal else f"({body})")
        else:
            text = f" {kind} ".join(map(self.text, parts))
        return text if top or clausal else f"({text})"

    @property
    def program(self):
        clausal = self.dialect in ("tuffy", "rockit")
        lines = ["P(t)", "Q(t)", f"R(t, t{'!' * self.exclusive})", "*" * clausal + "E(t, t)"]
        lines += ["*All(t)"] if clausal else ["t = {A, B}"]
        for weight, formula in self.rules:
            text = self.text(formula, top=True)
            if weight is not None and self.dialect == "alchemy":
                text = f"[{text}]"
            lines.append(f"{text}." if weight is None else f"{weight} {text}")
        lines += [f"|y| R(x, y) {relation} {bound}" for relation, bound in self.counts]
        return "\n".join(lines)

    @property
    def database(self):
        lines = [
            f"{'!' * (not truth)}{n}({', '.join(a)})" for (n, a), truth in self.evidence.items()
        ]
        return "\n".join(lines + ["All(A)", "All(B)"] * (self.dialect in ("tuffy", "rockit")))

    def penalty(self, world):
        totals = [sum(world["R", (x, y)] for y in CONSTANTS) for x in CONSTANTS]
        bounds = self.counts + [("<=", 1), (">=", 1)] * self.exclusive
        if any(n > bound if way == "<=" else n < bound for way, bound in bounds for n in totals):
            return math.inf
        penalty = 0
        for weight, formula in self.rules:
            if false := false_groundings(formula, world):
                penalty += math.inf if weight is None else weight * false
        return penalty

    def worlds(self):
        known = {atom: False for atom in ATOMS if atom[0] == "E"} | self.evidence
        unknown = [atom for atom in ATOMS if atom not in known]
        for values in product([False, True], repeat=len(unknown)):
            world = known | dict(zip(unknown, values, strict=True))
            yield world, self.penalty(world)


def free(formula):
    kind, *parts = formula
    if kind in ("atom", "="):
        return set(parts[1] if kind == "atom" else parts) - set(CONSTANTS)
    if kind in ("EXIST", "FORALL"):
        return free(parts[1]) - {parts[0]}
    return set().union(*map(free, parts))


def holds(formula, world, binding):
    kind, *parts = formula
    if kind == "atom":
        return world[parts[0], tuple(binding.get(arg, arg) for arg in parts[1])]
    if kind == "=":
        return binding.get(parts[0], parts[0]) == binding.get(parts[1], parts[1])
    if kind in ("EXIST", "FORALL"):
        each = (holds(parts[1], world, binding | {parts[0]: c}) for c in CONSTANTS)
        return any(each) if kind == "EXIST" else all(each)
    a, b = (holds(part, world, binding) for part in (parts[0], parts[-1]))
    return {"!": not a, "^": a and b, "v": a or b, "=>": b or not a, "<=>": a == b}[kind]


def false_groundings(formula, world):
    names = sorted(free(formula))
    bindings = (
        dict(zip(names, each, strict=True)) for each in product(CONSTANTS, repeat=len(names))
    )
    return sum(not holds(formula, world, binding) for binding in bindings)


def _atom(draw):
    name = draw(st.sampled_from("PQRRE"))
    terms = st.sampled_from([*VARIABLES, *VARIABLES, *CONSTANTS])
    atom = ("atom", name, tuple(draw(terms) for _ in range(ARITY[name])))
    return ("!", atom) if draw(st.booleans()) else atom


def _formula(draw, dialect, depth):
    clausal = dialect in ("tuffy", "rockit")
    if not depth or not draw(st.integers(0, 4)):
        return _atom(draw)
    kind = "v" if clausal else draw(st.sampled_from(["^", "v", "=>", "<=>"]))
    formula = (kind, _formula(draw, dialect, depth - 1), _formula(draw, dialect, depth - 1))
    if dialect != "rockit" and free(formula) == {"x", "y"} and not draw(st.integers(0, 3)):
        formula = ("v", formula, ("=", "x", "y"))
    may_quantify = dialect != "rockit" and (depth == 2 or not clausal) and free(formula)
    if may_quantify and not draw(st.integers(0, 2)):
        quantifier = draw(st.sampled_from(["EXIST", "FORALL"][: 1 + (dialect == "alchemy")]))
        formula = (quantifier, draw(st.sampled_from(sorted(free(formula)))), formula)
    return ("!", formula) if not clausal and not draw(st.integers(0, 4)) else formula


@st.composite
def cases(draw, dialect):
    weights = st.sampled_from([None, -2.5, -1.0, -0.3, 0.4, 0.7, 1.0, 1.5, 10.0])
    rules = [(draw(weights), _formula(draw, dialect, 2)) for _ in range(draw(st.integers(1, 5)))]
    exclusive = dialect != "rockit" and not draw(st.integers(0, 2))
    atoms = [atom for atom in ATOMS if not (exclusive and atom[0] == "R" and atom[1][1] == "B")]
    evidence = draw(st.dictionaries(st.sampled_from(atoms), st.booleans(), max_size=5))
    bounds = st.tuples(st.sampled_from(["<=", ">="]), st.integers(0, 3))
    counts = draw(st.lists(bounds, max_size=dialect in ("rockit", "alchemy")))
    return Case(dialect, rules, evidence, exclusive, counts)
