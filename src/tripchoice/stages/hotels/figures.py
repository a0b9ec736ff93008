"""The figures of the hotel report, each as SVG."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tripchoice.analysis.drawing import canvas, drawn
from tripchoice.hotels.layout import CLUSTER


@drawn
def priors(shares: pd.DataFrame) -> Figure:
    figure, axes = canvas(10, 2.6)
    axes.bar(shares[CLUSTER], shares["all"], label="All training events", color="#9cc3e0")
    axes.plot(shares[CLUSTER], shares["downsampled"], ".", markersize=4, label="The downsample")
    axes.set(xlabel="Hotel cluster", ylabel="Share of events", xmargin=0.01)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
    figure.legend(loc="outside upper right", ncols=2)
    return figure


@drawn
def energy(curve: pd.DataFrame, kept: int) -> Figure:
    figure, axes = canvas(6, 3)
    axes.plot(curve.components, curve.energy, "o-")
    axes.axvline(kept, linestyle="--", linewidth=1, color="#566473")
    axes.set(xlabel="Components", ylabel="Energy", ylim=(0, 1.03))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure


@drawn
def projection(points: pd.DataFrame, dimensions: int) -> Figure:
    figure = Figure(figsize=(6, 4.4), layout="constrained")
    axes: Any = figure.add_subplot(projection="3d" if dimensions == 3 else None)
    names = ["first", "second", "third"][:dimensions]
    dots = axes.scatter(*(points[name] for name in names), c=points[CLUSTER], s=7, cmap="turbo", linewidths=0)
    axes.set(**{f"{axis}label": f"{name.title()} component" for axis, name in zip("xyz", names, strict=False)})
    figure.colorbar(dots, label="Hotel cluster", shrink=0.7, pad=0.1)
    return figure


@drawn
def sweeps(trials: dict[str, pd.DataFrame]) -> Figure:
    """A panel for each machine: MAP@5 by its first setting, with a line for each combination of the others."""
    figure, panels = canvas(3.5 * len(trials), 3.8, panels=len(trials), squeeze=False, sharey=True)
    for axes, (name, table) in zip(panels[0], trials.items(), strict=True):
        along, *others = table.columns.drop(["top_1", "map_5"])
        for _, line in table.groupby(others) if others else [(None, table)]:
            label = ", ".join(f"{key} {line[key].iloc[0]:g}" for key in others)
            axes.plot(line[along].map("{:g}".format), line.map_5, "o-", label=label)
        axes.set(title=name, xlabel=along)
        if others:
            axes.legend(fontsize=8, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.2))
    panels[0, 0].set_ylabel("Cross-validated MAP@5")
    return figure
