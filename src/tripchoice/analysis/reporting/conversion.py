"""How many searches are booked, whether the models foresee it, and how it responds to fares."""

import pandas as pd

from tripchoice.analysis.cells import with_interval
from tripchoice.analysis.comparison import Comparison
from tripchoice.analysis.elasticities import market_elasticity
from tripchoice.analysis.page import Conclusion, Page
from tripchoice.analysis.words import likely
from tripchoice.choice.roles import role_column
from tripchoice.models.conversion.learning import doubt_about


def add_conversion(page: Page, comparison: Comparison) -> None:
    """The section, if the best model's travellers can book nothing."""
    model = comparison.models[comparison.best]
    if model.conversion_ is None:
        return
    page.section("Who books at all")
    if comparison.conversion:
        _add_scores(page, comparison)
    if role_column(comparison.searches, "price") is None:
        return
    elasticity = market_elasticity(model, comparison.searches)
    doubt = elasticity.reason or doubt_about(model.conversion_)
    if doubt:
        page.text(doubt)
        page.cautions.append(doubt)
        return
    fall = elasticity.per(-100)
    detail = f"By {comparison.best}, {fall.value:.2%} of those who book today{likely(fall, '.2%')} would book nothing."
    page.conclusions.append(
        Conclusion("If every fare rises by 1%", f"{fall.value:.1%} fewer bookings", detail)
    )
    page.text(f"Suppose that every fare rises by 1%. {detail} {model.conversion_.basis}")


def _add_scores(page: Page, comparison: Comparison) -> None:
    scored = comparison.conversion
    first = next(iter(scored.values()))
    low, high = first["intervals"]["observed"]
    page.text(
        f"Of the test searches, {first['observed']:.1%} were booked (likely {low:.1%} to {high:.1%}). A model's gain "
        "is how far its NLL of booking or not lies below that of one rate for all searches."
    )
    # Most families share one model of conversion, and then one row.
    sharing: dict[tuple[object, ...], list[str]] = {}
    for name, figures in scored.items():
        low, high = figures["intervals"]["gain"]
        gain = with_interval(figures["gain"], low, high, "+.3f")
        sharing.setdefault((f"{figures['predicted']:.1%}", gain), []).append(name)
    names = [", ".join(models) for models in sharing.values()] if len(sharing) > 1 else ["all"]
    page.table(pd.DataFrame([*sharing], pd.Index(names, name="model"), ["predicted", "gain"]))
