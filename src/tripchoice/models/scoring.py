"""A model applied to a table: its ranking, and how good that is."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tripchoice.choice.frames import with_columns
from tripchoice.choice.metrics import (
    mean_scores,
    means_and_intervals,
    session_scores,
)
from tripchoice.choice.possible import ranks_of, without_impossible
from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.base import ChoiceModel, Table


def probabilities_and_ranks(model: ChoiceModel, sets: ChoiceSets) -> tuple[np.ndarray, np.ndarray]:
    """For each row of the table, in its order. Rank 1 is the likeliest offer; tied offers keep their order."""
    log_probabilities = model.log_probabilities(model.checked_sets(sets))
    ranks = ranks_of(sets.groups, log_probabilities)
    return sets.in_table_order(np.exp(log_probabilities)), sets.in_table_order(ranks)


def rank_table(model: ChoiceModel, frame: Any, *, rates: Mapping[str, float] | None = None) -> Any:
    """A table's rows in their order, plus `probability` and `rank`.

    Args:
        model: a fitted choice model.
        frame: a pandas, polars or Arrow table with the columns that the model was trained on.
        rates: what one unit of each other currency is worth in the model's.

    Returns:
        A table of the same kind. If it has a `probability` or a `rank` already, that column stays, and ours is called
        `predicted_probability` or `predicted_rank`.

    Raises:
        InputError: the table lacks a column, or is unlike the one that the model learnt from.
    """
    sets = model.scoring_layout.with_rates(rates or {}).sets(frame)
    probability, rank = probabilities_and_ranks(model, sets)
    return with_columns(frame, {"probability": probability, "rank": rank})


def evaluate(model: ChoiceModel, table: Table, *, as_displayed: bool = False) -> dict[str, Any]:
    """How well a model predicts known choices.

    Args:
        model: a fitted choice model.
        table: ChoiceSets, or a table with the columns that the model was trained on.
        as_displayed: whether an offer gains from where it was displayed.

    Returns:
        `nll`, `mrr`, `top_1`, `top_5` and `top_15`, their 95% bootstrap `intervals`, `top_n`, and counts of sessions.

    Raises:
        InputError: the table has no choices, lacks a column, or is unlike the one that the model learnt from.
    """
    every = model.checked_sets(table)
    sets = without_impossible(every, model.offer_rules).with_choices()
    tops = range(1, min(max(sets.groups.sizes.max(), 15), 50) + 1)
    scores = session_scores(sets, model.utilities(sets, as_displayed=as_displayed), tops)
    means = mean_scores(scores)
    return {
        "model": model.name,
        **every.census(),
        **means_and_intervals(scores, ["nll", "mrr", "top_1", "top_5", "top_15"], sets.people),
        "top_n": [means[f"top_{top}"] for top in tops],
    }
