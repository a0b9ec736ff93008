"""The figures of the report, each as SVG."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tripchoice.analysis.comparison import TRUTH
from tripchoice.analysis.drawing import COLOURS, canvas, drawn, short

_ORDER = ["ensemble", "boosted", "attention", "pointer", "rf", "lcm", "nested", "mnl", "cheapest", "shortest"]
_OF_THE_PAPER = ("mnl", "rf", "pointer")
_FEWEST_OFFERS = 50  # a band with fewer is mostly noise


def _colours(names: Any) -> dict[str, str]:
    """A family has the same colour in every report."""
    fixed = dict(zip(_ORDER, COLOURS, strict=True)) | {TRUTH: "black"}
    spare = [colour for name, colour in fixed.items() if name not in names and name != TRUTH] or COLOURS
    return {name: fixed.get(name, spare[at % len(spare)]) for at, name in enumerate(names)}


@drawn
def top_n(curves: pd.DataFrame, market: str | None, of_market: pd.DataFrame | None) -> Figure:
    figure, panels = canvas(11, 3.5, panels=2 if of_market is None else 3)
    colours, last = _colours(curves.columns), max(2, int((curves.min(axis=1) < 1 - 1e-9).sum()) + 1)
    for name, colour in colours.items():
        panels[0].plot(curves[name].iloc[:last], color=colour, linewidth=1.2, label=short(name))
        panels[1].plot(curves[name].iloc[: min(last, 5)], color=colour, linewidth=1.2)
    if of_market is not None:
        for name in [name for name in _OF_THE_PAPER if name in colours] or [*colours][:3]:
            panels[2].plot(curves[name].iloc[: min(last, 15)], color=colours[name], linewidth=1.2)
            panels[2].plot(of_market[name].iloc[: min(last, 15)], "--", color=colours[name], linewidth=1.2)
    for axes, title in zip(panels, ["Every N", "The first few", f"Dashed: only {short(market, 16)}"], strict=False):
        axes.set(xlabel="N", title=title)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    panels[0].set_ylabel("Choices within the top N")
    figure.legend(loc="outside right center")
    return figure


@drawn
def classes(selection: pd.DataFrame, chosen: int, others: dict[str, float]) -> Figure:
    """`others` is the top-1 accuracy of models on the test sessions."""
    figure, (accuracy, loss) = canvas(10.5, 3, panels=2)
    colours = _colours(["lcm", *others])
    for axes, metric, label in ((accuracy, "top_1", "Top-1 accuracy"), (loss, "nll", "NLL (lower is better)")):
        axes.plot(selection[metric], "o-", color=colours["lcm"], label="lcm, validation" if axes is loss else None)
        axes.plot(chosen, selection[metric][chosen], "o", markersize=12, fillstyle="none", color="black")
        axes.set(xlabel="Number of classes", ylabel=label, xticks=selection.index)
    for name, value in others.items():
        accuracy.axhline(value, linestyle="--", linewidth=1, color=colours[name], label=f"{short(name)}, test")
    accuracy.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
    figure.legend(loc="outside right center")
    return figure


@drawn
def bars(values: pd.Series, label: str, spec: str) -> Figure:
    figure, axes = canvas(7, 0.7 + 0.26 * len(values))
    drawn_bars = axes.barh(np.arange(len(values)), values, tick_label=[short(name, 44) for name in values.index])
    axes.bar_label(drawn_bars, [format(value, spec) for value in values], padding=3)
    axes.set(xlabel=label, xticks=[], xmargin=0.12)
    axes.grid(False)
    axes.invert_yaxis()
    return figure


@drawn
def calibration(bands: pd.DataFrame) -> Figure:
    figure, axes = canvas(7, 3.8)
    colours = _colours(bands.model.unique())
    bands = bands[bands.offers >= min(_FEWEST_OFFERS, bands.offers.max())]
    for name, rows in bands.groupby("model", sort=False):
        axes.plot(rows.predicted, rows.observed, "o-", markersize=3, color=colours[name], label=short(name))
    axes.axline((0, 0), slope=1, color="black", linestyle=":", linewidth=1)
    axes.set(xlabel="Predicted probability", ylabel="Share chosen", xlim=(0, None), ylim=(0, None))
    figure.legend(loc="outside right center")
    return figure


@drawn
def shares(table: pd.DataFrame, model: str) -> Figure:
    figure, axes = canvas(10.5, 2.9)
    places, labels = np.arange(len(table)), [short(name, 16) for name in table.index]
    axes.bar(places - 0.2, table["observed"], 0.4, color="#8a949e", label="observed")
    axes.bar(places + 0.2, table[model], 0.4, color=COLOURS[0], label=f"predicted by {short(model)}")
    axes.set_xticks(places, labels, rotation=30 if max(map(len, labels)) * len(labels) > 110 else 0)
    axes.set_ylabel("Share of choices")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(False, axis="x")
    axes.legend()
    return figure
