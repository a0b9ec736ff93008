"""The figures of the hotel report, each as SVG."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tripchoice.analysis.drawing import canvas, drawn, in_percent, legend_below, short
from tripchoice.hotels.layout import CLUSTER


@drawn
def priors(shares: pd.DataFrame) -> Figure:
    figure, axes = canvas(2.4)
    axes.bar(shares[CLUSTER], shares["all"], width=1, label="All training events", color="#9cc3e0")
    axes.plot(shares[CLUSTER], shares["downsampled"], ".", markersize=2.5, label="The downsample")
    axes.set(xlabel="Hotel cluster", ylabel="Share of events", xmargin=0.01)
    in_percent(axes.yaxis)
    legend_below(figure, axes)
    return figure


@drawn
def energy(curve: pd.DataFrame, kept: int) -> Figure:
    figure, axes = canvas(2.6)
    axes.plot(curve.components, curve.energy, "o-")
    axes.axvline(kept, linestyle="--", linewidth=1, color="#566473")
    axes.set(xlabel="Components", ylabel="Energy", ylim=(0, 1.03))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    in_percent(axes.yaxis)
    return figure


@drawn
def projection(points: pd.DataFrame, dimensions: int) -> Figure:
    figure, axes = canvas(3.7, subplot_kw={"projection": "3d" if dimensions == 3 else None})
    names = ["first", "second", "third"][:dimensions]
    dots = axes.scatter(
        *(points[name] for name in names), c=points[CLUSTER], s=5, cmap="turbo", linewidths=0
    )
    axes.set(**{f"{axis}label": name.title() for axis, name in zip("xyz", names, strict=False)})
    if dimensions == 3:
        axes.set_box_aspect(None, zoom=0.85)
        axes.locator_params(nbins=4)
    figure.colorbar(dots, label="Hotel cluster", location="bottom", shrink=0.7)
    return figure


@drawn
def sweeps(trials: dict[str, pd.DataFrame]) -> Figure:
    """A panel for each machine: MAP@5 by its first setting, with a line for each combination of the others."""
    figure, panels = canvas(2.1 * len(trials), panels=len(trials), squeeze=False, sharey=True)
    for axes, (name, table) in zip(panels[:, 0], trials.items(), strict=True):
        along, *others = table.columns.drop(["top_1", "map_5"])
        for _, line in table.groupby(others) if others else [(None, table)]:
            label = ", ".join(f"{key} {line[key].iloc[0]:g}" for key in others)
            axes.plot(line[along].map("{:g}".format), line.map_5, "o-", label=label)
        axes.set(title=short(name), xlabel=along)
        if others:
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1)
    return figure
