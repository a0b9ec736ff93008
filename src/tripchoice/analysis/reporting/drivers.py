"""What the models' choices turn on: columns, classes of travellers and coefficients."""

import pandas as pd

from tripchoice.analysis import figures
from tripchoice.analysis.comparison import Comparison
from tripchoice.analysis.contributions import importance
from tripchoice.analysis.intervals import Estimate
from tripchoice.analysis.offers import draw_sessions
from tripchoice.analysis.page import Page
from tripchoice.analysis.views import class_profiles, coefficient_table
from tripchoice.analysis.words import column_in_words
from tripchoice.models.families.forest import RandomForest
from tripchoice.models.families.latent_class import LatentClassLogit
from tripchoice.models.logit.base import Logit

_SESSIONS_FOR_IMPORTANCE = 100
_COLUMNS_SHOWN = 8
_RIVALS_OF_CLASSES = 3


def add_drivers(page: Page, comparison: Comparison) -> None:
    best, sets = comparison.best, comparison.sets
    pooled = {name: comparison.models[name].pooled for name in comparison.ranking}
    page.section("What drives the choice")
    sizes = importance(
        comparison.models[best], sets.take(draw_sessions(sets, _SESSIONS_FOR_IMPORTANCE))
    )
    sizes = sizes.rename(lambda column: column_in_words(column, sets.layout))
    page.bars(_largest_shares(sizes), f"Each column's part in how {best} tells offers apart", ".0%")
    for name, model in pooled.items():
        if isinstance(model, RandomForest):
            with page.fold(f"The features that {name} leans on"):
                shares = _largest_shares(model.feature_importance())
                page.bars(
                    shares, "Share of the gain of all splits, derived features included", ".1%"
                )
        if isinstance(model, LatentClassLogit):
            with page.fold(f"The classes of travellers in {name}"):
                _add_classes(page, comparison, name, model)
        if isinstance(model, Logit):
            with page.fold(f"The coefficients of {name}"):
                page.text(
                    "Utility per unit of each term, pooled over markets, with 95% intervals. Where several terms come "
                    "from one column, they make sense only together."
                )
                page.table(coefficient_table(model))


def _largest_shares(sizes: pd.Series) -> dict[str, Estimate]:
    shares = sizes[sizes > 0] / sizes.sum()
    return {str(name): Estimate(share) for name, share in shares.head(_COLUMNS_SHOWN).items()}


def _add_classes(page: Page, comparison: Comparison, name: str, model: LatentClassLogit) -> None:
    page.text(
        "A latent class logit sorts travellers by what their search shows, and gives each class its tastes."
    )
    page.table(
        class_profiles(model, comparison.sets), "Profiles of the classes, on the test sessions"
    )
    if model.selection_:
        shown = dict.fromkeys([*comparison.ranking[:_RIVALS_OF_CLASSES], name])
        top_1 = {rival: comparison.estimate(rival, "top_1").value for rival in shown}
        selection = pd.DataFrame(model.selection_).set_index("classes")
        file = (
            f"classes_{comparison.ranking.index(name) + 1}"
            if "classes" in page.plots
            else "classes"
        )
        svg = figures.classes(selection, model.n_classes_, top_1)
        page.plot(file, svg, "By number of classes. The ring marks the number chosen.")
