"""Writing formulas and programs, so that they read back the same."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from feint.core.files import write_atomically
from feint.mln.dialects import Dialect
from feint.mln.logic import (
    Atom,
    Call,
    Constant,
    Exists,
    Formula,
    Joined,
    Not,
    Term,
    Test,
    Variable,
    substituted,
)
from feint.mln.program import HARD, RETURN_PREFIX, Instance, Predicate, Program, Rule
from feint.mln.syntax.source import PathName
from feint.mln.syntax.typing import disjuncts

FORMAT_VERSION = 1
_SMALL_WEIGHT = 1e-3


def formula_text(node: Formula | Term, dialect: Dialect, nested: bool = False) -> str:
    def shown(part: Formula | Term, nested: bool = True) -> str:
        return formula_text(part, dialect, nested)

    match node:
        case Variable(name):
            return name
        case Constant(text):
            return dialect.write(text)
        case Call(name, (left, right)) if not name[0].isalpha() or name in ("AND", "OR"):
            name = "=/=" if name == "!=" and dialect.name == "prac" else name
            text = f"{shown(left)} {name} {shown(right)}"
        case Atom(name, args) | Call(name, args):
            return f"{name}({', '.join(shown(arg, False) for arg in args)})" if args else name
        case Test(condition):
            return (
                f"[{shown(condition, False)}]"
                if dialect.family == "tuffy"
                else shown(condition, nested)
            )
        case Not(body):
            return f"!{shown(body)}"
        case Exists(variable, body):
            inner = shown(body, False)
            text = f"EXIST {variable.name} " + (inner if dialect.clausal else f"({inner})")
        case Joined(connective, parts):
            if dialect.clausal:
                return " v ".join(map(shown, disjuncts(node)))
            text = f" {connective} ".join(map(shown, parts))
    return f"({text})" if nested else text


def instance_text(rule: Rule, instance: Instance, dialect: Dialect) -> str:
    """The formula of one line, without its weight."""
    values: dict[Term, Term] = {v: Variable(f"+{v.name}") for v in rule.templates}
    values |= zip(rule.parameters, map(Constant, instance.constants), strict=True)
    text = formula_text(substituted(rule.formula, values), dialect)
    if not (count := rule.count):
        return text
    relation = "=" if count.least == count.most else ">=" if count.least else "<="
    bound = count.least if count.least or count.most == HARD else int(count.most)
    relation = ">=" if count.most == HARD else relation
    return f"|{', '.join(v.name for v in count.variables)}| {text} {relation} {bound}"


def program_text(program: Program) -> str:
    dialect, lines = (
        program.dialect,
        [f"// feint program, format {FORMAT_VERSION}, dialect {program.dialect.name}"],
    )
    if not dialect.clausal:
        lines += [
            f"{kind} = {{{', '.join(names)}}}" for kind, names in program.domains.items() if names
        ]
    lines += ["", *map(_declaration, program.predicates.values()), ""]
    for rule in program.rules:
        lines += _rule_lines(rule, program)
    for name, agent in program.agents.items():
        lines.append(f"agent {name} controls {', '.join(agent.controls)}")
        lines += [f"{name}: {line}" for rule in agent.rules for line in _rule_lines(rule, program)]
    return "\n".join(lines) + "\n"


def write_program(program: Program, path: PathName) -> None:
    write_atomically(Path(path), program_text(program))


def _declaration(predicate: Predicate) -> str:
    if predicate.is_function:
        return f"{predicate.types[0]} {predicate.name}({', '.join(predicate.types[1:])})"
    mark = "?" if predicate.optional else "!"
    types = (kind + mark * (i in predicate.exclusive) for i, kind in enumerate(predicate.types))
    return f"{'*' * predicate.closed}{predicate.name}({', '.join(types)})"


def _rule_lines(rule: Rule, program: Program) -> Iterator[str]:
    dialect = program.dialect
    # A function's value is tested through a predicate that Alchemy names after it.
    rule = replace(rule, formula=_with_functions_named(rule.formula, program))
    for instance in rule.instances:
        text = instance_text(rule, instance, dialect)
        if rule.count or rule.hard:
            yield text + "." * (not rule.count)
            continue
        prefix = _weight_text(rule, instance, dialect)
        if instance.utility:
            prefix += f":{instance.utility!r}"
            prefix += f"*{rule.utility_scale.name}" if rule.utility_scale else ""
        if rule.utility_scale if instance.utility else rule.scale:
            prefix += ":"
        keep_whole = rule.whole and dialect.family == "alchemy"
        yield f"{prefix}  [{text}]" if keep_whole else f"{prefix}  {text}"


def _weight_text(rule: Rule, instance: Instance, dialect: Dialect) -> str:
    assert not callable(instance.weight)
    if rule.scale and rule.frozen and abs(instance.weight) == 1:
        return "-" * (instance.weight < 0) + rule.scale.name
    # RockIt reads no exponents. A small weight keeps its digits, as its count may be large.
    is_small = abs(instance.weight) < _SMALL_WEIGHT
    text = np.format_float_positional(instance.weight + 0.0, 9, fractional=not is_small, trim="0")
    if rule.frozen:
        frozen = {"alchemy": "{}.", "tuffy": "@{}", "pracmln": "#fixweight\n{}"}
        text = frozen.get(dialect.family, "{}").format(text)
    return f"{text}*{rule.scale.name}" if rule.scale else text


def _with_functions_named(formula: Formula, program: Program) -> Formula:
    match formula:
        case Atom(name, args) if program.predicates[name].is_function:
            return Atom(RETURN_PREFIX + name, args)
        case Not(body) | Exists(_, body):
            return replace(formula, body=_with_functions_named(body, program))
        case Joined(connective, parts):
            return Joined(connective, tuple(_with_functions_named(part, program) for part in parts))
    return formula
