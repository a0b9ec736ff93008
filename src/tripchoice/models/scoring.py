"""A model applied to a table: its ranking, and how good that is."""

from typing import Any

import numpy as np
import pandas as pd

from tripchoice.choice.metrics import bootstrap_means, interval, mean_scores, session_scores, tie_keys
from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.base import ChoiceModel, Table


def probabilities_and_ranks(model: ChoiceModel, sets: ChoiceSets) -> tuple[np.ndarray, np.ndarray]:
    """For each row of the table, in its order. Rank 1 is the likeliest offer; tied offers keep their order."""
    log_probabilities = sets.groups.log_softmax(model.utilities(sets))
    ranks = sets.groups.places(tie_keys(log_probabilities))
    return sets.in_table_order(np.exp(log_probabilities)), sets.in_table_order(ranks)


def rank_table(model: ChoiceModel, frame: pd.DataFrame) -> pd.DataFrame:
    """The frame's rows in their order, plus `probability` and `rank`."""
    probability, rank = probabilities_and_ranks(model, model.scoring_layout.sets(frame))
    return frame.assign(probability=probability, rank=rank)


def evaluate(model: ChoiceModel, table: Table) -> dict[str, Any]:
    """NLL, MRR and top-N accuracy with 95% bootstrap intervals, and counts of the sessions."""
    every = model.sets_from(table)
    sets = every.with_choices()
    tops = range(1, min(max(sets.groups.sizes.max(), 15), 50) + 1)
    scores = session_scores(sets, model.utilities(sets), tops)
    means, headline = mean_scores(scores), ["nll", "mrr", "top_1", "top_5", "top_15"]
    ends = interval(bootstrap_means(scores[headline].to_numpy(), sets.mass, sets.people))
    return {
        "model": model.name,
        **every.census(),
        **means[headline].to_dict(),
        "intervals": dict(zip(headline, ends.T.tolist(), strict=True)),
        "top_n": [means[f"top_{top}"] for top in tops],
    }
