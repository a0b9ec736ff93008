"""Whether markets need models of their own, and how well each large one is predicted."""

from tripchoice.analysis import figures
from tripchoice.analysis.cells import interval_grid
from tripchoice.analysis.comparison import Comparison
from tripchoice.analysis.intervals import Estimate
from tripchoice.analysis.page import Page
from tripchoice.analysis.reporting.accuracy import as_ratio, leading_colours
from tripchoice.analysis.words import counted, listed
from tripchoice.models.families.segmented import Segmented

_MARKETS_SHOWN = 10
_FEWEST_SESSIONS = 20
_BETTER = "Models by market predict better than one for all markets, with {}."
_ALIKE = "With {}, the test cannot tell models by market from one for all markets."
_WORSE = "With {}, models by market predict worse than one for all markets. Train without them."
_UNUSED = "With {}, training found no difference between markets that held up, so one model serves them all."


def add_markets(page: Page, comparison: Comparison) -> None:
    page.section("Markets")
    gain = comparison.market_gain()
    verdicts: dict[str, list[str]] = {}
    for name in comparison.ranking:
        model = comparison.models[name]
        if isinstance(model, Segmented):
            verdicts.setdefault(
                _verdict(model, Estimate(*gain.loc[name, "nll_change"])), []
            ).append(name)
    for verdict, names in verdicts.items():
        page.text(verdict.format(listed(names)))
    if _WORSE in verdicts:
        page.cautions.append(_WORSE.format(listed(verdicts[_WORSE])))
    used = [name for verdict, names in verdicts.items() if verdict != _UNUSED for name in names]
    _add_largest(page, comparison)
    if used:
        specs = {
            "pooled_nll": ".3f",
            "nll_change": "+z.4f",
            "pooled_top_1": ".1%",
            "top_1_change": "+z.1%",
        }
        table = interval_grid(gain.reset_index(), "model", "metric", specs).loc[used]
        table.columns = ["pooled NLL", "change by market", "pooled top-1", "change by market"]
        with page.fold("Models by market against pooled ones"):
            changes = {name: as_ratio(Estimate(*gain.loc[name, "nll_change"]), -1) for name in used}
            page.bars(changes, "Probability given to the choice, against the pooled model", "+.1%")
            page.table(table, "Paired changes. A lower NLL is better.")


def _verdict(model: Segmented, nll_change: Estimate) -> str:
    if not model.deviations_.any():
        return _UNUSED
    if nll_change.high < 0:
        return _BETTER
    return _WORSE if nll_change.low > 0 else _ALIKE


def _add_largest(page: Page, comparison: Comparison) -> None:
    sizes = comparison.sets.market_sizes()
    shown = sizes[sizes >= _FEWEST_SESSIONS].head(_MARKETS_SHOWN)
    enough = f"{_FEWEST_SESSIONS} test sessions"
    if shown.empty:
        page.text(
            f"The test covers {counted(len(sizes), 'market')}. None has the {enough} needed to judge it alone."
        )
        return
    page.text(
        f"The test covers {counted(len(sizes), 'market')}. Here are the largest, of those with {enough} or more."
    )
    scores = comparison.by_market[comparison.by_market.market.isin(shown.index)]
    of_best = scores[(scores.model == comparison.best) & (scores.metric == "top_1")]
    bars = {
        f"{row['market']}, {row['sessions']:,} sessions": Estimate(
            row["value"], row["low"], row["high"]
        )
        for row in of_best.to_dict("records")
    }
    page.bars(bars, f"How often the first offer of {comparison.best} was chosen", ".0%")
    with page.fold("Every model, by market"):
        for metric, label, spec in (("top_1", "Top-1 accuracy", ".0%"), ("nll", "NLL", ".2f")):
            table = interval_grid(scores[scores.metric == metric], "market", "model", spec)
            page.table(table[comparison.ranking], label)
        largest = shown.index[0]
        curves = figures.top_n(comparison.top_n(largest), leading_colours(comparison))
        page.plot(
            "top_n_market", curves, f"Share of choices among the first N offers, in {largest}"
        )
