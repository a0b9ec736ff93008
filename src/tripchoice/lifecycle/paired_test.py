"""Two rankers on the same sessions, scored as they would be served: with no display position."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from tripchoice.choice.sets import ChoiceSets
from tripchoice.hotels.models.base import HotelModel
from tripchoice.hotels.scoring import average_precisions
from tripchoice.lifecycle.sessions import clustered_means, session_nll
from tripchoice.models.base import ChoiceModel
from tripchoice.models.protocol import Model
from tripchoice.models.scoring import conversion_scores

_ROUNDING = 1e-9
_READS_UNBOOKED = {"no_purchase": True}


class Metric(NamedTuple):
    key: str
    label: str
    higher_is_better: bool
    unit: str
    """What a session is called."""
    of_utilities: Callable[[ChoiceSets, np.ndarray], np.ndarray]

    def scores(self, model: Model | None, sets: ChoiceSets) -> np.ndarray:
        """A score for each session. No model means an equal chance for every offer."""
        utilities = np.zeros(sets.n_offers) if model is None else model.utilities(sets)
        return self.of_utilities(sets, utilities)

    def merit(self, scores: np.ndarray) -> np.ndarray:
        """The scores, signed so that more is better."""
        return scores if self.higher_is_better else -scores


def _nll(sets: ChoiceSets, utilities: np.ndarray) -> np.ndarray:
    return session_nll(sets, sets.groups.log_softmax(utilities))


NLL = Metric("nll", "NLL", False, "sessions", _nll)
CONVERSION_NLL = NLL._replace(key="conversion_nll", label="NLL of booking or not", unit="searches")
MAP_5 = Metric("map_5", "MAP@5", True, "bookings", average_precisions)


def metric_for(model: Model) -> Metric:
    """A hotel model is there to list five clusters; a choice model's probabilities all count."""
    return MAP_5 if isinstance(model, HotelModel) else NLL


class PairedTest(NamedTuple):
    """The challenger's mean `score`, its rival's, and the 95% interval of its gain."""

    metric: Metric
    sessions: int
    score: float
    rival_score: float
    low: float
    high: float

    @property
    def won(self) -> bool:
        return self.low > _ROUNDING

    @property
    def lost(self) -> bool:
        return self.high < -_ROUNDING

    def sentence(self) -> str:
        direction = "higher" if self.metric.higher_is_better else "lower"
        gain = (self.low + self.high) / 2
        return (
            f"On {self.sessions:,} unseen {self.metric.unit} its {self.metric.label} is {self.score:.3f} against "
            f"{self.rival_score:.3f} ({direction} is better): a gain of {gain + 0:.3f}, "
            f"with a 95% interval of {self.low + 0:.3f} to {self.high + 0:.3f}."
        )

    def figures(self) -> dict[str, Any]:
        """For the registry's history."""
        return {
            "metric": self.metric.key,
            "sessions": self.sessions,
            "score": self.score,
            "rival_score": self.rival_score,
            self.metric.key: self.score,
            f"rival_{self.metric.key}": self.rival_score,
            "interval": [self.low, self.high],
        }


def paired_test(
    metric: Metric,
    sets: ChoiceSets,
    scores: np.ndarray,
    rival_scores: np.ndarray,
    weight: np.ndarray | None = None,
) -> PairedTest:
    """Compare two scores for each session of `sets`, in which the sessions of one person count as one.

    Sessions count by their choices, unless they are given another `weight`.
    """
    weight = sets.choice_weight if weight is None else weight
    gains = clustered_means(metric.merit(scores - rival_scores), weight, sets.people)
    gain = gains.mean.item()
    margin = float(stdtrit(gains.people.item() - 1, 0.975) * gains.error.item())
    score = float(np.average(scores, weights=weight))
    rival_score = float(np.average(rival_scores, weights=weight))
    return PairedTest(metric, len(sets), score, rival_score, gain - margin, gain + margin)


def conversion_test(
    model: Model, sets: ChoiceSets, rival: Model, rival_sets: ChoiceSets
) -> PairedTest | None:
    """Compare how well two models say who books, each on its own reading of the same sessions.

    A rival whose travellers all book is given these sessions' rate. None unless the model knows of booking nothing, and
    some sessions did.
    """
    if not (isinstance(model, ChoiceModel) and isinstance(rival, ChoiceModel)):
        return None
    scores = conversion_scores(model, model.checked_sets(sets)) if model.conversion_ else None
    if scores is None:
        return None
    # Who booked is read as the challenger reads it, whatever the rival's layout.
    outcomes = replace(
        rival.checked_sets(rival_sets),
        layout=rival.layout_.model_copy(update=_READS_UNBOOKED),
        weight=sets.weight,
    )
    rival_scores = conversion_scores(rival, outcomes)
    rival_nll = scores.nll + scores.gain if rival_scores is None else rival_scores.nll
    return paired_test(
        CONVERSION_NLL, sets, scores.nll.to_numpy(), rival_nll.to_numpy(), sets.search_weight
    )
