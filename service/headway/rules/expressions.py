"""Arithmetic that a chain file spells out, such as `(f - 32) / 1.8`, compiled into plain calls."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from headway.model.errors import Invalid
from headway.rules.problems import closest

Number = int | float
Expression = Callable[[Mapping[str, Number]], Number]
"""Raises `ArithmeticError` or `ValueError` where there is no result."""

CONSTANTS = {"pi": math.pi, "e": math.e}
_ONE = "acos asin atan cbrt ceil cos cosh degrees exp expm1 floor log log10 log1p log2 radians"
FUNCTIONS: dict[str, tuple[Callable[..., Number], int | None]] = {
    **{name: (getattr(math, name), 1) for name in f"{_ONE} sin sinh sqrt tan tanh trunc".split()},
    **{name: (getattr(math, name), 2) for name in ("atan2", "hypot", "pow")},
    "abs": (abs, 1),
    "sign": (lambda x: (x > 0) - (x < 0), 1),
    "round": (lambda x: int(math.copysign(math.floor(abs(x) + 0.5), x)), 1),
    "min": (min, None),
    "max": (max, None),
}
"""Each with its number of arguments; None is two or more."""

# Powers are taken in floats, as a power of integers has no bound on its size or time.
_OPERATORS: dict[type, Callable[[Any, Any], Number]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: math.fmod,
    ast.Pow: math.pow,
}


def compile_expression(source: str, field: str) -> tuple[Expression, set[str]]:
    """The expression and the names that it reads. `a.b` is one name, and `^` is a power."""
    names: set[str] = set()
    try:
        tree = ast.parse(" ".join(source.replace("^", "**").split()), mode="eval")
        return _compile(tree.body, names), names
    except (SyntaxError, ValueError) as error:
        raise Invalid(f"{field}: {getattr(error, 'msg', error)}") from None
    except (RecursionError, MemoryError):  # The second is how the parser says so.
        raise Invalid(f"{field}: is nested too deeply") from None


def _compile(node: ast.expr, names: set[str]) -> Expression:
    match node:
        case ast.Constant(int() | float() as number) if type(number) is not bool:
            return lambda values: number
        case ast.Name() | ast.Attribute() if (
            (name := ast.unparse(node)).replace(".", "_").isidentifier()
        ):
            names.add(name)
            return operator.itemgetter(name)
        case ast.UnaryOp(ast.UAdd(), operand):
            return _compile(operand, names)
        case ast.UnaryOp(ast.USub(), operand):
            inner = _compile(operand, names)
            return lambda values: -inner(values)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            apply, one, other = _OPERATORS[type(op)], _compile(left, names), _compile(right, names)
            return lambda values: apply(one(values), other(values))
        case ast.Call(ast.Name(name), arguments, []):
            function = _function(name, len(arguments))
            parts = [_compile(argument, names) for argument in arguments]
            return lambda values: function(*[part(values) for part in parts])
    raise ValueError(f"{ast.unparse(node)!r} is not arithmetic")


def _function(name: str, given: int) -> Callable[..., Number]:
    if name not in FUNCTIONS:
        meant = closest(name, FUNCTIONS)
        raise ValueError(f"there is no function {name!r}" + (f"; try {meant!r}" if meant else ""))
    function, taken = FUNCTIONS[name]
    if given != taken if taken else given < 2:
        raise ValueError(f"{name} takes {taken or 'two or more'} in its brackets, not {given}")
    return function
