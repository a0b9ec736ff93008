"""The operations that formulas are made of. An operand is a column's name, a number or another call."""

import numpy as np

from tripchoice.choice.columns import Category, Column, as_category
from tripchoice.choice.operations import Call, Operand, Trait, derive, number, operation
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError

FUNCTIONS: dict[str, np.ufunc] = {
    function.__name__: function
    for function in (
        *(
            np.add,
            np.subtract,
            np.multiply,
            np.divide,
            np.power,
            np.floor_divide,
            np.remainder,
            np.negative,
        ),
        *(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
        *(np.logical_and, np.logical_or, np.logical_not),
        *(np.log, np.log1p, np.log2, np.log10, np.exp, np.sqrt),
        *(np.absolute, np.sin, np.cos, np.tanh, np.floor, np.ceil),
        *(np.minimum, np.maximum),
    )
}


def _column(sets: ChoiceSets, operand: Operand) -> Column:
    if isinstance(operand, tuple):
        return derive(sets, *operand)
    if not isinstance(operand, str):
        return np.full(sets.n_offers, float(operand))
    if operand in sets.features:
        return sets.features[operand]
    return sets.context[operand][sets.groups.index]


@operation()
def amount(sets: ChoiceSets, operand: Operand) -> np.ndarray:
    """The operand as numbers. A category whose levels are all numbers counts as those."""
    column = _column(sets, operand)
    if not isinstance(column, Category):
        return np.asarray(column, dtype=np.float64)
    try:
        return np.array([float(level or "nan") for level in column.levels])[column.codes]
    except ValueError:
        raise InputError(
            f"Column '{operand}' holds text such as '{column.levels[-1]}', but the formula needs numbers."
        ) from None


@operation()
def apply(sets: ChoiceSets, function: str, *operands: Operand) -> np.ndarray:
    """One of `FUNCTIONS`. The result is missing where an operand is, and infinite where it is undefined."""
    inputs = [derive(sets, "amount", operand) for operand in operands]
    with np.errstate(all="ignore"):
        result = FUNCTIONS[function](*inputs).astype(np.float64, copy=False)
    result[np.isnan(result)] = np.inf
    for values in inputs:  # or a comparison would hide it
        result[values == np.inf] = np.inf
    for values in inputs:
        result[np.isnan(values)] = np.nan
    return result


@operation()
def product(sets: ChoiceSets, *operands: Operand) -> np.ndarray:
    """0 where any factor is, so that an indicator can switch off a factor that is blank or undefined there."""
    inputs = np.array([derive(sets, "amount", operand) for operand in operands])
    with np.errstate(all="ignore"):
        return np.where((inputs == 0).any(axis=0), 0.0, inputs.prod(axis=0))


@operation()
def where(sets: ChoiceSets, condition: Operand, then: Operand, otherwise: Operand) -> np.ndarray:
    holds = derive(sets, "amount", condition)
    picked = np.where(holds != 0, derive(sets, "amount", then), derive(sets, "amount", otherwise))
    return np.where(np.isnan(holds), np.nan, picked)


@operation()
def is_missing(sets: ChoiceSets, operand: Operand) -> np.ndarray:
    column = _column(sets, operand)
    return (column.recode([""]) == 0 if isinstance(column, Category) else np.isnan(column)).astype(
        np.float64
    )


@operation(Trait.CATEGORICAL)
def as_levels(sets: ChoiceSets, operand: Operand) -> Category:
    return as_category(_column(sets, operand))


@operation(Trait.NAMES_LEVELS)
def level_number(sets: ChoiceSets, operand: Operand, *levels: str) -> np.ndarray:
    """The place of each value among `levels`, or -1."""
    return derive(sets, "as_levels", operand).recode(levels)


@operation()
def indicator(sets: ChoiceSets, numbered: Call, place: int, share: float) -> np.ndarray:
    """1 for one level of a `level_number`. An unseen level is an average one, and gets the `share` of training."""
    numbers = derive(sets, *numbered)
    return np.where(numbers < 0, share, numbers == place)


@operation()
def spline(
    sets: ChoiceSets, operand: Operand, degree: int, index: int, *knots: float
) -> np.ndarray:
    """One function of a B-spline basis, which goes on in a straight line beyond the outer knots."""
    from scipy.interpolate import BSpline

    padded = [*[knots[0]] * degree, *knots, *[knots[-1]] * degree]
    curve = BSpline(padded, np.eye(len(knots) + degree - 1)[index], degree)
    values = derive(sets, "amount", operand)
    inside = values.clip(knots[0], knots[-1])
    return curve(inside) + curve(inside, nu=1) * (values - inside)


@operation(Trait.READS_RIVALS)
def session_rank(sets: ChoiceSets, operand: Operand) -> np.ndarray:
    """1 + the number of offers with a lower value."""
    values = number(sets, operand)
    return np.where(np.isnan(values), np.nan, 1.0 + sets.groups.lower(values))


@operation(Trait.READS_RIVALS)
def of_session(sets: ChoiceSets, summary: str, operand: Operand) -> np.ndarray:
    """The `min`, `max` or `mean` of the session's offers."""
    summarise = {"min": sets.groups.min, "max": sets.groups.max, "mean": sets.groups.mean}[summary]
    return sets.groups.spread(summarise(derive(sets, "amount", operand)))


@operation(Trait.READS_RIVALS)
def offer_count(sets: ChoiceSets) -> np.ndarray:
    return sets.groups.spread(sets.groups.sizes)


@operation(Trait.VERBATIM | Trait.PASSES_ON)
def defined(sets: ChoiceSets, name: str, operand: Operand) -> np.ndarray:
    """The operand, which is the whole of the term `name`, once it is clear that it has a value for every offer."""
    values = derive(sets, "amount", operand)
    undefined = np.isinf(values)
    if undefined.any():
        session = sets.ids[sets.groups.index[undefined.argmax()]]
        raise InputError(
            f"The term '{name}' has no finite value for {undefined.sum():,} offers, the first in session {session}. "
            "Check for a log of 0, a root of a negative number or a division by 0."
        )
    return values
