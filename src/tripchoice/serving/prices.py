"""Which prices a served model can take."""

import logging
from collections import Counter
from typing import Any

import numpy as np

from tripchoice.choice.currency import currency_codes
from tripchoice.models.base import ChoiceModel
from tripchoice.ranking.offers import converting_layout
from tripchoice.serving.bodies import Refusal
from tripchoice.serving.settings import ServingSettings

log = logging.getLogger(__name__)


class Prices:
    def __init__(self, model: ChoiceModel, settings: ServingSettings) -> None:
        self.layout = converting_layout(model, settings.rates, settings.currency)
        """The model's, with the server's rates."""
        self.currency = self.layout.priced_in if model.learns_tastes else None
        """What every price must convert into. None if it is unknown, or if the model only compares a search's own."""
        may_be_blank = any(absence.column == self.layout.price for absence in model.absences_)
        may_be_negative = not any(rule.name == "negative_price" for rule in model.offer_rules)
        self.are_required = self.layout.engineered and not may_be_blank and not may_be_negative
        """Whether every offer needs a fare, as one that is on sale has."""
        if model.learns_tastes and self.layout.currency and not self.currency:
            log.warning(
                "The model does not record its currency. Give --currency, so that no other is taken for it."
            )

    def foreign(self, quoted: list[Any], searches: np.ndarray) -> dict[int, str]:
        """The offers whose price cannot be compared with what the model learnt, or with the others of their search.

        Args:
            quoted: Each offer's currency. A blank counts as its search's.
            searches: Each offer's search.

        Returns:
            By the offer's place, what is wrong and the cure.
        """
        if quoted.count(quoted[0]) == len(quoted) and self.currency in (None, quoted[0]):
            return {}
        codes = [
            self.layout.priced_in if code in self.layout.rates else code
            for code in currency_codes(quoted).labels()
        ]
        offers = list(zip(searches.tolist(), codes, strict=True))
        counts = Counter((search, code) for search, code in offers if code)
        commonest = dict(pair for pair, _ in reversed(counts.most_common()))
        whose = "the model's prices are" if self.currency else "the search's other prices are"
        faults = {}
        for at, (search, code) in enumerate(offers):
            wanted = self.currency or commonest.get(search)
            if code and code != wanted:
                cure = f"Convert it, or start the server with --rate {code}=RATE"
                faults[at] = f"the price is in {code}, but {whose} in {wanted}. {cure}"
        return faults

    def refuse_foreign(self, quoted: list[Any], searches: np.ndarray, key: str) -> None:
        """Raise a Refusal that names the field `key` of the first offer that is `foreign`."""
        for at, why in self.foreign(quoted, searches).items():
            raise Refusal(f"offers[{at}].{key}", f"{why}.")
