"""A factor's syntax tree as a call of our own operations. Whatever is not listed here is refused."""

import ast
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from tripchoice.choice.operations import Call, Operand
from tripchoice.errors import InputError, suggest

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.USub: "negative",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.And: "logical_and",
    ast.BitAnd: "logical_and",
    ast.Or: "logical_or",
    ast.BitOr: "logical_or",
    ast.Not: "logical_not",
    ast.Invert: "logical_not",
}
_PLAIN = ("log", "log1p", "log2", "log10", "exp", "sqrt", "sin", "cos", "tanh", "floor", "ceil")
_FUNCTIONS: dict[str, Callable[..., Operand]] = {
    **{name: lambda x, *, name=name: ("apply", name, x) for name in _PLAIN},
    "I": lambda x: x,
    "abs": lambda x: ("apply", "absolute", x),
    "minimum": lambda x, y: ("apply", "minimum", x, y),
    "maximum": lambda x, y: ("apply", "maximum", x, y),
    "clip": lambda x, low, high: ("apply", "minimum", ("apply", "maximum", x, low), high),
    "where": lambda condition, x, y: ("where", condition, x, y),
    "missing": lambda x: ("is_missing", x),
    "rank": lambda x: ("session_rank", ("amount", x)),
    "is_min": lambda x: ("is_min", ("amount", x)),
    "above_min": lambda x: ("apply", "subtract", x, ("of_session", "min", x)),
    "above_mean": lambda x: ("apply", "subtract", x, ("of_session", "mean", x)),
    "over_min": lambda x: ("apply", "divide", x, ("of_session", "min", x)),
    "session_min": lambda x: ("of_session", "min", x),
    "session_max": lambda x: ("of_session", "max", x),
    "session_mean": lambda x: ("of_session", "mean", x),
    "offers": lambda: ("offer_count",),
}
EXPANDING = ("C", "bs", "piecewise")
"""The functions that give several columns, and so cannot be inside another."""


def function_name(node: ast.expr) -> str | None:
    """The name of the function that a node calls. `np.log` is `log`."""
    if not isinstance(node, ast.Call):
        return None
    called = node.func
    if (
        isinstance(called, ast.Attribute)
        and isinstance(called.value, ast.Name)
        and called.value.id in ("np", "contr")
    ):
        return called.attr
    return called.id if isinstance(called, ast.Name) else None


def as_operand(node: ast.expr) -> Operand:
    """A column's name, a number or a call.

    Raises:
        InputError: the node is anything but columns, numbers, operators and the listed functions.
    """
    match node:
        case ast.Name(id=name):
            return name
        case ast.Constant(value=int() | float() as value) if abs(value) < 1e300:
            return float(value)
        case ast.UnaryOp(op=ast.UAdd(), operand=inner):
            return as_operand(inner)
        case ast.UnaryOp(op=operator, operand=inner):
            return _apply(operator, as_operand(inner))
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
            return _apply(operator, as_operand(left), as_operand(right))
        case ast.BoolOp(op=operator, values=values):
            return _fold(operator, [as_operand(value) for value in values])
        case ast.Compare(left=left, ops=operators, comparators=others):
            pairs = zip([left, *others], operators, others, strict=False)
            return _fold(ast.And(), [_comparison(*pair) for pair in pairs])
        case ast.Call(keywords=[]) if function_name(node):
            return _function(node)
    raise _not_allowed(node)


def literal(node: ast.expr) -> Any:
    """Text, a number or a list of those, as written."""
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise _not_allowed(node) from None


def _not_allowed(node: ast.expr) -> InputError:
    return InputError(
        f"The formula cannot use `{ast.unparse(node)[:80]}`. It may have columns, numbers, arithmetic, comparisons, "
        f"and the functions {', '.join([*EXPANDING, *_FUNCTIONS])}."
    )


def _apply(operator: ast.AST, *operands: Operand) -> Call:
    return ("apply", _OPERATORS[type(operator)], *operands)


def _fold(operator: ast.AST, operands: list[Operand]) -> Operand:
    return reduce(partial(_apply, operator), operands)


def _comparison(left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Operand:
    if _is_text(left) and not _is_text(right):
        left, right = right, left
    if (
        isinstance(operator, ast.In | ast.NotIn)
        and isinstance(right, ast.List | ast.Tuple | ast.Set)
        and right.elts
    ):
        levels = [str(literal(item)) for item in right.elts]
    elif isinstance(operator, ast.Eq | ast.NotEq) and _is_text(right):
        levels = [literal(right)]
    elif type(operator) in _OPERATORS:
        return _apply(operator, as_operand(left), as_operand(right))
    else:
        raise _not_allowed(ast.Compare(left, [operator], [right]))
    test = "greater_equal" if isinstance(operator, ast.In | ast.Eq) else "less"
    return ("apply", test, ("level_number", as_operand(left), *levels), 0.0)


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _function(node: ast.Call) -> Operand:
    name = str(function_name(node))
    if name in EXPANDING:
        raise InputError(
            f"The formula has {name}() inside another expression. Multiply by it with `:` instead."
        )
    if name not in _FUNCTIONS:
        raise InputError(
            f"The formula cannot use the function '{name}'. {suggest(name, [*EXPANDING, *_FUNCTIONS])}"
        )
    function = _FUNCTIONS[name]
    if len(node.args) != function.__code__.co_argcount:
        raise InputError(
            f"In the formula, {name}() takes {function.__code__.co_argcount} arguments."
        )
    return function(*map(as_operand, node.args))


def columns_in(node: ast.AST) -> list[str]:
    """The columns that a syntax tree names, from left to right."""
    if isinstance(node, ast.Name):
        return [node.id]
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call):
        children.remove(node.func)
    return list(dict.fromkeys(name for child in children for name in columns_in(child)))
