"""A model applied to a table: its ranking, and how good that is."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tripchoice.choice.frames import with_columns
from tripchoice.choice.metrics import (
    mean_scores,
    means_and_intervals,
    session_scores,
)
from tripchoice.choice.possible import ranks_of, without_impossible
from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.base import ChoiceModel, Table
from tripchoice.models.conversion.conversion import expit, log_expit


def conversion_column(
    model: ChoiceModel, searches: np.ndarray, probabilities: np.ndarray
) -> dict[str, np.ndarray]:
    """Under `conversion`, the chance that each offer's search is booked. Nothing for a model whose travellers all book.

    Args:
        model: the one that gave the probabilities.
        searches: the number of each offer's search, from 0.
        probabilities: of each offer.
    """
    if model.conversion_ is None:
        return {}
    return {"conversion": np.bincount(searches, probabilities)[searches]}


def ranking_columns(model: ChoiceModel, sets: ChoiceSets) -> dict[str, np.ndarray]:
    """`probability`, `rank` and perhaps `conversion`, for each row of the table, in its order."""
    log_probabilities = model.log_probabilities(model.checked_sets(sets))
    probability = sets.in_table_order(np.exp(log_probabilities))
    rank = sets.in_table_order(ranks_of(sets.groups, log_probabilities))
    columns = {"probability": probability, "rank": rank}
    if model.conversion_ is None:
        return columns
    return columns | conversion_column(model, sets.in_table_order(sets.groups.index), probability)


def rank_table(model: ChoiceModel, frame: Any, *, rates: Mapping[str, float] | None = None) -> Any:
    """A table's rows in their order, plus `probability`, `rank` and, where travellers can book nothing, `conversion`.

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
    return with_columns(frame, ranking_columns(model, sets))


def evaluate(model: ChoiceModel, table: Table, *, as_displayed: bool = False) -> dict[str, Any]:
    """How well a model predicts known choices.

    Args:
        model: a fitted choice model.
        table: ChoiceSets, or a table with the columns that the model was trained on.
        as_displayed: whether an offer gains from where it was displayed.

    Returns:
        `nll`, `mrr`, `ndcg`, `top_1`, `top_5` and `top_15`, their 95% bootstrap `intervals`, `top_n`, and counts of
        sessions. They are of the booked sessions. Where the model and the table both know of unbooked ones,
        `conversion` has the figures of `evaluate_conversion`. Only `ndcg` counts the table's clicks.

    Raises:
        InputError: the table has no choices, lacks a column, or is unlike the one that the model learnt from.
    """
    every = model.checked_sets(table)
    searches = without_impossible(every, model.offer_rules).observed()
    sets = searches.with_choices()
    tops = range(1, min(max(sets.groups.sizes.max(), 15), 50) + 1)
    scores = session_scores(sets, model.utilities(sets, as_displayed=as_displayed), tops)
    means = mean_scores(scores)
    conversion = evaluate_conversion(model, searches)
    return {
        "model": model.name,
        **every.census(),
        **means_and_intervals(
            scores, ["nll", "mrr", "ndcg", "top_1", "top_5", "top_15"], sets.people
        ),
        "top_n": [means[f"top_{top}"] for top in tops],
        **({"conversion": conversion} if conversion else {}),
    }


def conversion_scores(model: ChoiceModel, searches: ChoiceSets) -> pd.DataFrame | None:
    """How well a model says who books.

    Args:
        model: a fitted choice model.
        searches: checked sessions with their outcomes, and without impossible offers.

    Returns:
        A row per session with its `weight`, the share that was `observed` to book, the chance `predicted`, its `nll`,
        and the `gain` in that over the rate of these sessions alone. None unless the model knows of booking nothing,
        and some sessions did.
    """
    if model.conversion_ is None or searches.chosen is None or not searches.unbooked_weight.any():
        return None
    weight, log_odds = searches.search_weight, model.booking_log_odds(searches)
    observed = searches.choice_weight / weight
    nll = -observed * log_expit(log_odds) - (1 - observed) * log_expit(-log_odds)
    rate = np.average(observed, weights=weight).clip(1e-12)
    nll_of_rate = -observed * np.log(rate) - (1 - observed) * np.log1p(-rate)
    scores = {
        "observed": observed,
        "predicted": expit(log_odds),
        "nll": nll,
        "gain": nll_of_rate - nll,
    }
    return pd.DataFrame({"weight": weight} | scores)


def evaluate_conversion(model: ChoiceModel, searches: ChoiceSets) -> dict[str, Any] | None:
    """The means of `conversion_scores`, the number of `searches`, and 95% `intervals`. None where it has none."""
    scores = conversion_scores(model, searches)
    if scores is None:
        return None
    figures = means_and_intervals(scores, ["observed", "predicted", "nll", "gain"], searches.people)
    return {"searches": len(searches), **figures}


def describe_conversion(figures: Mapping[str, Any]) -> str:
    """The result of `evaluate_conversion`, for a terminal."""
    low, high = figures["intervals"]["observed"]
    return (
        f"Conversion in {figures['searches']:,} searches: {figures['observed']:.2%} ({low:.2%} to {high:.2%}), and "
        f"{figures['predicted']:.2%} predicted. NLL {figures['nll']:.4f}, against "
        f"{figures['nll'] + figures['gain']:.4f} for one rate for all."
    )
