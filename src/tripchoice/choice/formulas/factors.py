"""The factors of a formula: a number, a category, or a curve with a column for each of its pieces."""

import ast
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from pydantic import Field, FiniteFloat

from tripchoice.choice.columns import Category, level_key
from tripchoice.choice.formulas.arithmetic import (
    EXPANDING,
    as_operand,
    columns_in,
    function_name,
    literal,
)
from tripchoice.choice.operations import Operand, derive
from tripchoice.choice.sets import ChoiceSets
from tripchoice.config import Settings
from tripchoice.errors import InputError, suggest

_MOST_PIECES = 50


class _CategoryOptions(Settings):
    reference: str | int | float | None = None


class _CurveOptions(Settings):
    knots: list[FiniteFloat] | None = Field(default=None, max_length=_MOST_PIECES)
    df: int | None = Field(default=None, ge=1, le=_MOST_PIECES)
    """The number of columns, with the knots at quantiles of the training data."""
    degree: Literal[1, 2, 3] = 3


class Factor:
    """One factor as it is written. Making it checks everything that needs no data."""

    def __init__(self, text: str, node: ast.expr) -> None:
        self.text, self.sources = text, columns_in(node)
        self.function = function_name(node) if function_name(node) in EXPANDING else None
        self.category, self.curve = _CategoryOptions(), _CurveOptions()
        if not (self.function and isinstance(node, ast.Call)):
            self.operand, self.label = as_operand(node), text
            return
        if not 1 <= len(node.args) <= 2:
            raise InputError(
                f"In the formula, {text} needs a column, and then its options by name."
            )
        inner = node.args[0]
        self.operand = as_operand(inner)
        self.label = inner.id if isinstance(inner, ast.Name) else ast.unparse(inner)
        options: dict[Any, Any] = {keyword.arg: literal(keyword.value) for keyword in node.keywords}
        if self.function == "C":
            options |= {"reference": _reference(node.args[1])} if node.args[1:] else {}
            self.category = _CategoryOptions.parse(options, text)
        else:
            options |= {"knots": literal(node.args[1])} if node.args[1:] else {}
            self.curve = _CurveOptions.parse(options, text)

    def is_category(self, sets: ChoiceSets) -> bool:
        if self.function or not isinstance(self.operand, str):
            return self.function == "C"
        return self.operand == self.text and isinstance(
            (sets.context | sets.features)[self.operand], Category
        )

    def varies(self, sets: ChoiceSets) -> bool:
        """Whether it differs between the offers of some session."""
        if self.is_category(sets):
            values = derive(sets, "as_levels", self.operand).codes
        else:
            values = derive(sets, "amount", self.operand)
        return bool(sets.groups.varies(values).any())

    def columns(self, sets: ChoiceSets) -> dict[str, Operand]:
        """Its columns by name. Those of a category start with the reference level."""
        if self.is_category(sets):
            return self._indicators(sets)
        if self.function == "bs":
            return self._splines(sets)
        if self.function == "piecewise":
            return self._pieces(sets)
        return {self.text: self.operand}

    def _indicators(self, sets: ChoiceSets) -> dict[str, Operand]:
        column: Category = derive(sets, "as_levels", self.operand)
        shares = {
            level: count / len(column)
            for level, count in zip(column.levels, column.counts().tolist(), strict=True)
            if count
        }
        levels = list(shares)
        if self.category.reference is not None:
            reference = level_key(str(self.category.reference))
            if reference not in map(level_key, levels):
                raise InputError(
                    f"In the formula, {self.text} has no such level. {suggest(reference, levels)}"
                )
            levels.sort(key=lambda level: level_key(level) != reference)
        numbered = ("level_number", self.operand, *levels)
        return {
            f"{self.label}={level or '(missing)'}": ("indicator", numbered, place, shares[level])
            for place, level in enumerate(levels)
        }

    def _knots(self, sets: ChoiceSets, inner: int) -> list[float]:
        """The lowest value in training, the inner knots, and the highest value."""
        values = derive(sets, "defined", self.text, self.operand)
        values = values[~np.isnan(values)]
        if not len(values) or values.min() == values.max():
            raise InputError(f"In the formula, {self.text} needs a column that has several values.")
        if self.curve.knots is None:
            return np.unique(np.quantile(values, np.linspace(0, 1, max(inner, 0) + 2))).tolist()
        knots = sorted(set(self.curve.knots))
        if knots and not values.min() < knots[0] <= knots[-1] < values.max():
            span = f"{values.min():g} and {values.max():g}"
            raise InputError(
                f"In the formula, the knots of {self.text} must lie between {span}, as the data does."
            )
        return [float(values.min()), *knots, float(values.max())]

    def _splines(self, sets: ChoiceSets) -> dict[str, Operand]:
        """The first function of the basis is left out, since they all sum to 1."""
        degree = self.curve.degree
        knots = self._knots(sets, (self.curve.df or degree) - degree)
        indices = range(1, len(knots) + degree - 1)
        return {
            f"bs({self.label})[{index}]": ("spline", self.operand, degree, index, *knots)
            for index in indices
        }

    def _pieces(self, sets: ChoiceSets) -> dict[str, Operand]:
        """Each coefficient is the slope between two knots."""
        inner = self._knots(sets, (self.curve.df or 3) - 1)[1:-1]
        pieces: dict[str, Operand] = {}
        for low, high in pairwise([-np.inf, *inner, np.inf]):
            piece = self.operand if high == np.inf else ("apply", "minimum", self.operand, high)
            if low > -np.inf:
                piece = ("apply", "subtract", ("apply", "maximum", piece, low), low)
            pieces[f"{self.label}[{low:g} to {high:g}]"] = piece
        return pieces


def _reference(node: ast.expr) -> Any:
    """From the second argument of C: a level, `Treatment(level)` or `contr.treatment(base=level)`."""
    if isinstance(node, ast.Call) and function_name(node) in ("Treatment", "treatment"):
        given = [*node.args, *(keyword.value for keyword in node.keywords)]
        return literal(given[0]) if given else None
    return literal(node)
