"""The report's figures that have axes, each as SVG."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tripchoice.analysis.comparison import TRUTH
from tripchoice.analysis.drawing import COLOURS, canvas, drawn, in_percent, legend_below, short

_FEWEST_OFFERS = 50  # a band with fewer is mostly noise


def colours_of(names: Iterable[str]) -> dict[str, str]:
    """A colour for each model by its place, so give the same order for every figure."""
    return {
        name: "black" if name == TRUTH else COLOURS[at % len(COLOURS)]
        for at, name in enumerate(names)
    }


@drawn
def top_n(curves: pd.DataFrame, colours: dict[str, str]) -> Figure:
    """`curves` has a column for each model. Those without a colour are left out."""
    figure, axes = canvas()
    unfinished = int((curves.min(axis=1) < 1 - 1e-9).sum())
    for name, colour in colours.items():
        axes.plot(
            curves[name].iloc[: max(2, unfinished + 1)],
            color=colour,
            linewidth=1.2,
            label=short(name, 20),
        )
    axes.set(xlabel="N")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    in_percent(axes.yaxis)
    legend_below(figure, axes)
    return figure


@drawn
def classes(selection: pd.DataFrame, chosen: int, others: dict[str, float]) -> Figure:
    """`others` is the top-1 accuracy of models on the test sessions."""
    figure, (loss, accuracy) = canvas(3.6, panels=2, sharex=True)
    for axes, metric, label in ((loss, "nll", "NLL"), (accuracy, "top_1", "Top-1")):
        axes.plot(selection[metric], "o-", color="#566473", label="on validation data")
        axes.plot(
            chosen, selection[metric][chosen], "o", markersize=12, fillstyle="none", color="black"
        )
        axes.set(ylabel=label, xticks=selection.index, ymargin=0.15)
    for name, colour in colours_of(others).items():
        accuracy.axhline(
            others[name],
            linestyle="--",
            linewidth=1,
            color=colour,
            label=f"{short(name, 14)}, test",
        )
    accuracy.set_xlabel("Number of classes")
    in_percent(accuracy.yaxis)
    legend_below(figure, accuracy)
    return figure


@drawn
def calibration(bands: pd.DataFrame, colours: dict[str, str]) -> Figure:
    """Models without a colour are left out."""
    figure, axes = canvas()
    bands = bands[bands.offers >= min(_FEWEST_OFFERS, bands.offers.max())]
    for name, colour in colours.items():
        rows = bands[bands.model == name]
        if len(rows):
            axes.plot(
                rows.predicted,
                rows.observed,
                "o-",
                markersize=3,
                color=colour,
                label=short(name, 20),
            )
    axes.axline((0, 0), slope=1, color="black", linestyle=":", linewidth=1)
    axes.set(xlabel="Predicted probability", ylabel="Share chosen", xlim=(0, None), ylim=(0, None))
    in_percent(axes.xaxis)
    in_percent(axes.yaxis)
    legend_below(figure, axes)
    return figure


@drawn
def shares(table: pd.DataFrame, model: str) -> Figure:
    figure, axes = canvas(0.6 + 0.28 * len(table))
    places = np.arange(len(table))
    axes.barh(places - 0.2, table["observed"], 0.4, color="#8a949e", label="observed")
    axes.barh(
        places + 0.2, table[model], 0.4, color=COLOURS[0], label=f"predicted by {short(model, 12)}"
    )
    axes.set_yticks(places, [short(name, 16) for name in table.index])
    in_percent(axes.xaxis)
    axes.grid(False, axis="y")
    axes.invert_yaxis()
    legend_below(figure, axes)
    return figure
