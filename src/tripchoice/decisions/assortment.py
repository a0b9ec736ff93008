"""`best_assortment`: the offers to show, and what showing them earns."""

import warnings
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
import pandas as pd
from tqdm import tqdm

from tripchoice.analysis.intervals import Estimate
from tripchoice.analysis.study import Study
from tripchoice.analysis.words import counted
from tripchoice.choice.columns import raw
from tripchoice.choice.frames import as_pandas
from tripchoice.choice.possible import only_offers, without_impossible
from tripchoice.choice.roles import role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.decisions import shortlist as lists
from tripchoice.decisions.amounts import Where, by_row, meeting, money_of
from tripchoice.decisions.structure import count_classes
from tripchoice.decisions.subset_search import first_places
from tripchoice.decisions.totals import Accounts, Side, change_in, change_table, change_text
from tripchoice.errors import DataWarning, InputError
from tripchoice.models.base import ChoiceModel, Table

_OFFERS_AT_ONCE = 12_000  # of one class: each round of the search holds twenty times as many
_MUST_BOOK = (
    "This model's travellers must book something, so no shortlist changes their number. Bookings are counted here "
    "only for those whose first choice is shown."
)


@dataclass(frozen=True)
class Assortment:
    """The offers to show, and what that earns."""

    shown: np.ndarray
    """For each row of the table, in its order: whether to show it."""
    summary: pd.DataFrame
    """`bookings` and, with a value, `value`: `before` with all offers shown, and `after` with the shortlists.

    The `change` has a 95% interval from `low` to `high`.
    """
    rules: pd.DataFrame
    """What is maximised, with the same columns, where `before` shows the `likeliest` or the `cheapest` offers."""
    notes: list[str]
    """What to beware of."""

    def gain_over(self, rule: str) -> Estimate:
        """What the shortlists earn above a rule of thumb.

        Args:
            rule: `likeliest` or `cheapest`.

        Returns:
            The gain, with its 95% interval.
        """
        return change_in(self.rules, rule)

    def text(self) -> str:
        """The result for reading."""
        measure = self.summary.index[-1]
        parts = [
            f"Showing {self.shown.sum():,} of {len(self.shown):,} offers, in place of all of them",
            change_text(self.summary),
            f"\nIn place of a rule of thumb that shows as many, in {measure}",
            change_text(self.rules),
        ]
        return "\n".join([*parts, "", *self.notes]).rstrip()


def best_assortment(
    model: ChoiceModel,
    table: Table,
    *,
    size: int = 15,
    value: str | None = None,
    outside: Where | None = None,
    dissimilarity: float | None = None,
) -> Assortment:
    """Which offers of each session to show, for the most bookings or the most value.

    Args:
        model: of any family.
        table: the offers that could be shown.
        size: the most offers to show in a session.
        value: the column that says what a booking of each offer earns, such as a commission. Without it, bookings are
            maximised.
        outside: conditions, as in a scenario's `where`, for the rows that stay available whatever is shown, take no
            place and earn nothing. By default they are the rows whose price is 0, if every session has one.
        dissimilarity: how distinct the offers of one carrier that leave together are, from near 0 for one and the
            same offer to 1 for unrelated ones. By default it is the model's, or 0.7 for one that has learnt none.

    Returns:
        What to show, and a summary of before and after.

    Raises:
        UnanswerableError: a value is to be maximised with a model whose travellers must book.
        InputError: an argument is out of range, or a column is missing.
    """
    if not isinstance(size, Integral) or size < 1:
        raise InputError(f"size is {size!r}, but it is the most offers to show, such as 15.")
    if dissimilarity is not None and not 0 < dissimilarity <= 1:
        raise InputError(f"dissimilarity is {dissimilarity}, but it lies above 0 and is at most 1.")
    table = as_pandas(table)
    every = model.checked_sets(table)
    if not len(every):
        raise InputError("The table has no sessions.")
    possible = without_impossible(replace(every, chosen=None), model.offer_rules)
    sets = model.sets_from(possible).undisplayed()
    stays = (
        lists.outside_rows(model, sets)
        if outside is None
        else meeting(sets, table, outside, "outside")
    )
    if dissimilarity is not None and not lists.takes_dissimilarity(model, sets, stays):
        raise InputError(
            "dissimilarity needs a carrier and a departure in the layout, and a model without nests or a form of its "
            "own. Leave it out, or train a nested logit on the column that tells near-duplicates."
        )
    values = None if value is None else _values(sets, table, value, stays)
    probabilities = model.probabilities(sets)

    shown = np.zeros(sets.n_offers, dtype=bool)
    offers_at_once = _OFFERS_AT_ONCE // count_classes(model, sets, lists.MOST_DRAWS)
    spans = sets.groups.spans(max(offers_at_once, 1))
    for start, stop in tqdm(spans, "Shortlists", delay=2, disable=None, leave=False):
        rows = slice(sets.offsets[start], sets.offsets[stop])
        shown[rows] = lists.shortlist(
            model,
            sets.span(start, stop),
            probabilities[rows],
            size,
            None if values is None else values[rows],
            stays[rows],
            dissimilarity,
        )

    earnings = _Earnings(Study(model, every), sets, values, stays)
    ours = earnings.of(shown)
    summary = change_table(earnings.of(np.ones_like(shown)), ours, earnings.measures)
    rules = {
        name: change_table(earnings.of(mask), ours, earnings.measures).iloc[-1]
        for name, mask in _rules_of_thumb(sets, probabilities, ~stays, size).items()
    }
    notes = [_MUST_BOOK] if earnings.must_book else []
    if outside is None and stays.any():
        notes.append(
            "The rows whose price is 0 are taken for booking nothing: they stay, and take no place."
        )
    if dissimilarity is None and lists.assumes_sharing(model, sets):
        notes.append(
            "This model has not learnt how far near-duplicates share their demand, so the choice assumes a "
            f"dissimilarity of {lists.USUAL_DISSIMILARITY}. The figures are the model's own, which counts each in full."
        )
    shown = by_row(table, every.n_offers, sets, shown, False)
    return Assortment(shown, summary, pd.DataFrame(rules).T.rename_axis("rule"), notes)


def _values(sets: ChoiceSets, table: Table, column: str, outside: np.ndarray) -> np.ndarray:
    values = money_of(sets, table, column, "value")
    blanks = np.count_nonzero(np.isnan(values) & ~outside)
    if blanks:
        message = f"'{column}' is blank for {counted(int(blanks), 'offer')}, which are taken to earn nothing."
        warnings.warn(message, DataWarning, stacklevel=3)
    return np.nan_to_num(values)


def _rules_of_thumb(
    sets: ChoiceSets, probabilities: np.ndarray, free: np.ndarray, size: int
) -> dict[str, np.ndarray]:
    scores = {"likeliest": probabilities}
    price = role_column(sets, "price")
    if price is not None:
        scores["cheapest"] = -np.nan_to_num(raw(sets.features[price]), nan=np.inf)
    return {name: first_places(sets.groups, score, free, size) for name, score in scores.items()}


class _Earnings:
    """The model's totals for any choice of offers, each scored afresh as a traveller would see it.

    Values and masks are of `sets`. The study may count fewer sessions than those.
    """

    def __init__(
        self, study: Study, sets: ChoiceSets, values: np.ndarray | None, outside: np.ndarray
    ) -> None:
        self.sets, self.accounts = study.sets, Accounts(study)
        self.counted = pd.Index(sets.rows).get_indexer(study.sets.rows)
        self.must_book = study.model.conversion_ is None and not outside.any()
        self.measures = ["bookings"] if values is None else ["bookings", "value"]
        amounts = [~outside * 1.0] if values is None else [~outside, ~outside * values]
        self.amounts = np.array(amounts)[:, self.counted]

    def of(self, shown: np.ndarray) -> Side:
        shown = shown[self.counted]
        if self.must_book or shown.all() or not shown.any():
            return self.accounts.side(self.sets, self.amounts * shown)
        return self.accounts.side(only_offers(self.sets, shown), self.amounts[:, shown])
