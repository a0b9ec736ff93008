"""The text of a formula as products of factors. Nothing in it is ever evaluated: formulaic only parses it."""

import ast
import re
from typing import Any

from tripchoice.errors import InputError

MOST_CHARACTERS = 20_000
MOST_PRODUCTS = 3_000
_QUOTED_NAME = re.compile(r"`([^`]*)`")
_PLACEHOLDER = "quoted_column_"


def parse_formula(formula: str) -> list[dict[str, ast.expr]]:
    """The products that a formula adds up, simplest first, each as its factors by their text.

    Raises:
        InputError: the formula is malformed or too large.
    """
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    if len(formula) > MOST_CHARACTERS:
        raise InputError(f"The formula has over {MOST_CHARACTERS:,} characters, the limit.")
    parser = DefaultFormulaParser(
        include_intercept=False, feature_flags=DefaultFormulaParser.FeatureFlags.NONE
    )
    right_side = " ".join(formula.split()).removeprefix("~")
    if "~" in _QUOTED_NAME.sub("", right_side).split("(")[0]:
        raise InputError(
            "The formula has a left side. Give only what follows the ~, as the choice is named elsewhere."
        )
    try:
        if _most_products(parser.get_ast(right_side)) > MOST_PRODUCTS:
            raise InputError(f"The formula expands to over {MOST_PRODUCTS:,} terms, the limit.")
        parsed = parser.get_terms(right_side).root
        products = [_factors(term) for term in parsed]
    except (FormulaicError, SyntaxError, RecursionError, MemoryError) as error:
        cause = str(error).split("\n")[0].rstrip(".")
        raise InputError(f"The formula cannot be read: {cause}.") from None
    if not any(products):
        raise InputError("The formula has no term. Write one like `price + log(duration)`.")
    return sorted(filter(None, products), key=len)


def _most_products(node: Any) -> float:
    """An upper bound on the expansion of a parsed formula, found without expanding it."""
    if not hasattr(node, "operator"):
        return 1
    sizes = [_most_products(argument) for argument in node.args]
    symbol = node.operator.symbol
    if symbol in ("**", "^"):
        power = getattr(node.args[1], "token", "")
        return sizes[0] ** min(int(power), 20) if power.isdecimal() else sizes[0]
    if symbol in (":", "*"):
        return sizes[0] * sizes[1] + (sum(sizes) if symbol == "*" else 0)
    return min(sum(sizes), MOST_PRODUCTS + 1)


def _factors(term: Any) -> dict[str, ast.expr]:
    """An intercept has none, since it cannot bear on a choice."""
    factors: dict[str, ast.expr] = {}
    for factor in term.factors:
        method = factor.eval_method.value
        if method == "lookup":
            factors[factor.expr] = ast.Name(factor.expr)
        elif method == "python":
            factors[factor.expr] = _syntax_tree(factor.expr)
        elif len(term.factors) > 1:
            raise InputError(
                f"The formula multiplies by {factor.expr}. Write that inside I(), as in I(2 * fare)."
            )
    return factors


def _syntax_tree(text: str) -> ast.expr:
    """With the names in backticks as plain names."""
    quoted = _QUOTED_NAME.findall(text)
    plain = _QUOTED_NAME.sub(lambda found: f"{_PLACEHOLDER}{quoted.index(found[1])}", text)
    tree = ast.parse(plain.strip(), mode="eval").body
    names = {f"{_PLACEHOLDER}{number}": name for number, name in enumerate(quoted)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
    return tree
