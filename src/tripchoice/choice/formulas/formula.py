"""A formula, and the terms that it gives on some training data."""

import math
from itertools import combinations, product

from tripchoice.choice.columns import level_key
from tripchoice.choice.formulas.factors import Factor
from tripchoice.choice.formulas.parsing import MOST_PRODUCTS, parse_formula
from tripchoice.choice.operations import Call, Operand, derive
from tripchoice.choice.roles import role_column
from tripchoice.choice.room import WIDE, require_room
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.terms import Term
from tripchoice.errors import InputError, suggest


class Formula:
    """A sum of products of factors, in Wilkinson's notation.

    Args:
        text: such as `C(alt) + sqrt(fare):purpose`.

    Raises:
        InputError: the text is malformed, or has anything but columns, numbers, operators and our functions.
    """

    def __init__(self, text: str) -> None:
        try:
            self.products = [
                [Factor(*item) for item in factors.items()] for factors in parse_formula(text)
            ]
        except RecursionError:
            raise InputError("The formula is nested too deeply.") from None

    @property
    def columns(self) -> list[str]:
        """The columns that it names."""
        return _sources([factor for factors in self.products for factor in factors])

    def terms(self, sets: ChoiceSets) -> list[Term]:
        """A term for each column of each product, with the levels and knots of these sets.

        Raises:
            InputError: a column or a level is not in the sets, or a term has too many columns for the memory.
        """
        known = [*sets.features, *sets.context]
        for name in self.columns:
            if name not in known:
                raise InputError(
                    f"The formula names '{name}', which is no feature, label or context column. {suggest(name, known)}"
                )
        coder = _Coder(sets, self.products)
        terms = [term for factors in self.products for term in coder.terms(factors)]
        for term in terms:
            _require_levels(term, sets)
        return terms


class _Coder:
    """Gives a category all its levels, unless their sum is something that the model has or that no choice can show."""

    def __init__(self, sets: ChoiceSets, products: list[list[Factor]]) -> None:
        self.sets, self.price = sets, role_column(sets, "price")
        factors = {factor.text: factor for factors in products for factor in factors}
        self.varying = {text for text, factor in factors.items() if factor.varies(sets)}
        self.categories = {text for text, factor in factors.items() if factor.is_category(sets)}
        self.columns = {text: factor.columns(sets) for text, factor in factors.items()}
        self.written = [frozenset(factor.text for factor in factors) for factors in products]
        self.spanned: set[frozenset[str]] = set()

    def _is_spanned(self, texts: frozenset[str]) -> bool:
        return texts in self.spanned or not texts & self.varying

    def terms(self, factors: list[Factor]) -> list[Term]:
        texts = frozenset(factor.text for factor in factors)
        reduced = {text for text in texts & self.categories if self._is_spanned(texts - {text})}
        whole = (texts & self.categories) - reduced
        cells_sum_to_known = bool(whole) and self._is_spanned(texts - whole)
        for size in range(len(whole) + 1):
            self.spanned.update(texts.difference(summed) for summed in combinations(whole, size))
        only = factors[0]
        if len(factors) == 1 and reduced and only.category.reference is None:
            return [self._term(only.label, ("as_levels", only.operand), factors)]
        choices = [
            list(self.columns[factor.text].items())[factor.text in reduced :] for factor in factors
        ]
        width, written = math.prod(map(len, choices)), ":".join(sorted(texts))
        if width > MOST_PRODUCTS:
            raise InputError(
                f"The formula's term {written} has over {MOST_PRODUCTS:,} columns, the limit."
            )
        if width > WIDE:  # each column is kept as an indicator, as a product and in the design
            require_room([written] * width, self.sets, copies=3)
        cells = list(product(*choices))[cells_sum_to_known:]
        return [self._number(dict(cell), factors) for cell in cells]

    def _number(self, columns: dict[str, Operand], factors: list[Factor]) -> Term:
        name = ":".join(columns)
        operands = list(columns.values())
        return self._term(
            name,
            ("defined", name, operands[0] if len(operands) == 1 else ("product", *operands)),
            factors,
        )

    def _term(self, name: str, call: Call, factors: list[Factor]) -> Term:
        texts = frozenset(factor.text for factor in factors)
        sources = _sources(factors)
        # `income * C(alt)` brings `income`, which trees can use and a logit cannot.
        is_idle_margin = not texts & self.varying and any(texts < other for other in self.written)
        return Term(
            name=name,
            call=call,
            sources=tuple(sources),
            trend=-1 if name == self.price else 0,
            linear=not is_idle_margin,
            context=bool(sources) and not any(source in self.sets.features for source in sources),
            main=len(factors) == 1,
        )


def _sources(factors: list[Factor]) -> list[str]:
    return list(dict.fromkeys(source for factor in factors for source in factor.sources))


def _require_levels(term: Term, sets: ChoiceSets) -> None:
    """A mistyped level would make a term 0 everywhere."""
    for column, levels in term.named_levels():
        present = derive(sets, "as_levels", column).levels
        keys = set(map(level_key, present))
        for level in levels:
            if level_key(level) not in keys:
                raise InputError(
                    f"The formula names '{level}', which '{column}' never is. {suggest(level, present)}"
                )
