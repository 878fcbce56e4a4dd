"""pracmln's computed weights. They are read as arithmetic, and never run as code."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping

from feint.mln.dialects import NUMBER
from feint.mln.program import Domains, Weight

_LONGEST = 2000
_OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., float]] = {
    "log": math.log,
    "logx": lambda value: math.log(value) if value else -100.0,
    "log10": math.log10,
    "exp": math.exp,
    "sqrt": math.sqrt,
    "abs": abs,
    "float": float,
    "int": lambda value: float(int(value)),
    "pow": math.pow,
    "min": min,
    "max": max,
}


def with_names_filled(text: str, names: Mapping[str, str]) -> str:
    def filled(found: re.Match[str]) -> str:
        if found[0] not in names:
            raise ValueError(f"{found[0]} has not been set")
        return f"({names[found[0]]})"

    if len(text := re.sub(r"\$\w+", filled, text)) > _LONGEST:
        raise ValueError(f"a weight is longer than the limit of {_LONGEST} characters")
    return text


def weight(text: str) -> Weight:
    """A number, or a function of the domains if it uses their sizes."""

    def evaluated(domains: Domains) -> float:
        try:
            value = (
                float(text)
                if re.fullmatch(NUMBER, text)
                else _value(ast.parse(text, mode="eval").body, domains)
            )
        except (SyntaxError, ArithmeticError, TypeError, KeyError, ValueError) as error:
            raise ValueError(f"the weight {text} is not plain arithmetic ({error})") from error
        if not math.isfinite(value):
            raise ValueError(f"the weight {text} is not finite; end a hard rule with a period")
        return value

    return evaluated if "domSize" in text else evaluated({})


def _value(node: ast.expr, domains: Domains) -> float:
    match node:
        case ast.Constant(int(number) | float(number)):
            return float(number)
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(operand, domains))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(left, domains), _value(right, domains))
        case ast.Call(ast.Name("domSize"), [ast.Name(name) | ast.Constant(str(name))], []):
            return float(len(domains[name]))
        case ast.Call(ast.Name(name), args, []) if name in _FUNCTIONS:
            return _FUNCTIONS[name](*(_value(arg, domains) for arg in args))
    raise ValueError(f"it uses {ast.unparse(node)}")
