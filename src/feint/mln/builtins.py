"""The functions and comparisons that formulas may use, with their SQL."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["number", "text", "truth", "any"]


@dataclass(frozen=True)
class Builtin:
    sql: str
    takes: tuple[Kind, ...]
    gives: Kind


def _table() -> dict[tuple[str, int], Builtin]:
    table: dict[tuple[str, int], Builtin] = {}

    def add(names: str, sql: str, takes: tuple[Kind, ...], gives: Kind) -> None:
        for name in names.split():
            table[name.lower(), len(takes)] = Builtin(sql.replace("@", name), takes, gives)

    number: tuple[Kind] = ("number",)
    text: tuple[Kind] = ("text",)
    for sign, named in {
        "+": "plus",
        "-": "minus",
        "*": "times",
        "/": "dividedBy",
        "%": "mod",
    }.items():
        add(f"{sign} {named}", f"({{}} {sign} {{}})", number * 2, "number")
    for sign, named in {
        "<": "lessThan",
        "<=": "lessThanEq",
        ">": "greaterThan",
        ">=": "greaterThanEq",
    }.items():
        add(f"{sign} {named}", f"({{}} {sign} {{}})", number * 2, "truth")
    add("= !=", "({} @ {})", ("any", "any"), "truth")
    add("AND OR", "({} @ {})", ("truth", "truth"), "truth")
    add("NOT", "(NOT {})", ("truth",), "truth")
    add("- abs sqrt exp ln ceil floor round trunc sign sin cos tan", "@({})", number, "number")
    add("succ", "({} + 1)", number, "number")
    add("pow", "pow({}, {})", number * 2, "number")
    add("len", "length({})", text, "number")
    add("lower upper trim", "@({})", text, "text")
    add("concat", "({} || {})", text * 2, "text")
    add("substr", "contains({1}, {0})", text * 2, "truth")
    add("contains", "contains({}, {})", text * 2, "truth")
    add("startsWith", "starts_with({}, {})", text * 2, "truth")
    add("endsWith", "ends_with({}, {})", text * 2, "truth")
    return table


BUILTINS = _table()


def builtin(name: str, arity: int) -> Builtin | None:
    return BUILTINS.get((name.lower(), arity))
