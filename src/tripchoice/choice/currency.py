"""The currency of prices. A model learns what one currency's amounts mean, and can score no other."""

from typing import Any

import numpy as np

from tripchoice.choice.columns import Category, as_category
from tripchoice.choice.schema import Schema
from tripchoice.choice.within import Groups
from tripchoice.errors import CurrencyError, examples

_WHERE_RATES_GO = "as `rates` in the layout, or as --rate"


def currency_codes(values: Any) -> Category:
    """A column of currencies as upper-case codes."""
    given = as_category(values)
    return Category.from_labels(given.codes, [level.upper() for level in given.levels])


def session_currencies(
    quoted: Category, layout: Schema, groups: Groups, ids: np.ndarray
) -> tuple[Category, np.ndarray | None]:
    """Each session's currency once the layout's rates are applied, and what each offer's price is multiplied by.

    An offer with no currency has its session's.

    Args:
        quoted: the currency of each offer, with the offers of a session together.
        layout: with `rates` into `priced_in`.
        groups: the sessions.
        ids: of the sessions.

    Returns:
        The currencies, blank where unknown, and the factors, or None where no price changes.

    Raises:
        CurrencyError: a session is still in several currencies.
    """
    codes = quoted.codes
    if len(quoted.levels) > 1 and quoted.levels[0] == "":
        codes = np.where(codes == 0, groups.spread(groups.max(codes)), codes)
    rates = {
        code: rate
        for code, rate in layout.rates.items()
        if code in quoted.levels and code != layout.priced_in
    }
    converted = [str(layout.priced_in) if level in rates else level for level in quoted.levels]
    currency = Category.from_labels(codes, converted)
    if len(currency.levels) > 1:
        mixed = groups.varies(currency.codes)
        if mixed.any():
            raise CurrencyError(
                f"The offers of session {examples(ids[mixed])} are priced in several currencies, so they cannot be "
                f"compared. Convert them, or give what each is worth {_WHERE_RATES_GO}."
            )
    factors = np.array([rates.get(level, 1.0) for level in quoted.levels])[codes] if rates else None
    return currency[groups.starts], factors


def currencies_in(currency: Category | None) -> list[str]:
    """The currencies that some session has, the commonest first."""
    if currency is None:
        return []
    counts = currency.counts()
    present = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return [currency.levels[code] for code in present if currency.levels[code]]


def require_currency(currency: Category | None, wanted: str | None) -> None:
    """Refuse sessions in another currency than the one `wanted`, if one is.

    Raises:
        CurrencyError: with the rate that would cure it.
    """
    if wanted is None or currency is None or currency.levels == [wanted]:
        return
    others = [code for code in currencies_in(currency) if code != wanted]
    if others:
        raise CurrencyError(
            f"Some prices are in {examples(others)}, but the model's are in {wanted}. Convert them, or give what one "
            f"{others[0]} is worth in {wanted} {_WHERE_RATES_GO} {others[0]}=RATE."
        )
