"""Whether a fit should learn from clicks at all. A shrunk logit decides it once, for any family."""

import logging
import warnings
from dataclasses import replace

from tripchoice.choice.clicks import Clicks
from tripchoice.choice.roles import with_sorted_columns
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.errors import FitError, FitWarning
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.problem import Problem
from tripchoice.models.parallel import single_threaded_blas
from tripchoice.models.planning import plan_terms, usual_depth

log = logging.getLogger(__name__)

_MOST_SESSIONS = 8_000


def worthwhile_clicks(
    searches: ChoiceSets, clicked: ChoiceSets, formula: str | None
) -> Clicks | None:
    """The clicks with their worth, or None if they are noise or follow other tastes than the bookings.

    Args:
        searches: the training sessions.
        clicked: from `click_sets`, prepared as those are.
        formula: the model's, if it has one.
    """
    if searches.groups.is_large:
        log.info("There are so many training sessions that `clicks` is not used")
        return None
    booked = searches.with_choices()
    clicks = Clicks(with_sorted_columns(clicked).canonical(), booked.ids)
    sample = replace(thin(booked, _MOST_SESSIONS), clicked=clicks)
    depth = usual_depth(sample) if sample.layout.engineered else "given"
    terms = plan_terms(booked, None, formula) if formula else plan_terms(sample, depth)
    design = LinearDesign.for_offers(sample, terms, shrunk=True)
    with single_threaded_blas(), warnings.catch_warnings(action="ignore", category=FitWarning):
        try:
            guide = Problem(sample, design, "auto").clicks
        except FitError:  # the model's own fit will say what is wrong
            return None
    if guide is None:
        log.info("Clicks say nothing more of what is booked here, so `clicks` is not used")
        return None
    log.info(
        "Learning from clicks in %s sessions, at %.0f%%", f"{len(clicked):,}", 100 * guide.worth
    )
    return replace(clicks, worth=guide.worth, scale=guide.scale)
