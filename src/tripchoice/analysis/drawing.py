"""Figures in one style, as SVG text that is the same from run to run."""

import io
import math
import re
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

Arguments = ParamSpec("Arguments")

COLOURS = [
    "#0b62a4",
    "#e07b00",
    "#1b9e77",
    "#c8336b",
    "#7557b8",
    "#56b4e9",
    "#8c5a2b",
    "#b8a400",
    "#8a949e",
    "#bcc4cc",
]
_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": matplotlib.cycler(color=COLOURS),  # type: ignore[attr-defined]
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a949e",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "grid.color": "#e8edf1",
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the reader's browser has the fonts for any script
    "svg.hashsalt": "tripchoice",
    "text.parse_math": False,
}
_WIDTH, _LEGEND_ROW = 3.7, 0.2  # inches
_SHORT_LABEL = 11
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def canvas(height: float = 2.7, panels: int = 1, **shared: Any) -> tuple[Figure, Any]:
    """A figure as wide as a phone, so that no page shrinks its text, and its axes or a column of them."""
    figure = Figure(figsize=(_WIDTH, height), layout="constrained")
    return figure, figure.subplots(panels, 1, **shared)


def in_percent(axis: Axis) -> None:
    """Label a few round shares on an axis."""
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def legend_below(figure: Figure, axes: Axes) -> None:
    """Name what some axes show, in rows that the figure grows to hold."""
    handles, labels = axes.get_legend_handles_labels()
    columns = 3 if len(labels) > 4 and max(map(len, labels)) <= _SHORT_LABEL else 2
    figure.legend(
        handles,
        labels,
        loc="outside lower center",
        ncols=columns,
        handlelength=1.2,
        columnspacing=1,
    )
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW * math.ceil(len(labels) / columns))


def drawn(draw: Callable[Arguments, Figure]) -> Callable[Arguments, str]:
    """Decorates a function that makes a Figure, so that it draws in the house style and returns SVG."""

    @wraps(draw)
    def as_svg(*args: Arguments.args, **kwargs: Arguments.kwargs) -> str:
        svg = io.StringIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            draw(*args, **kwargs).savefig(
                svg, format="svg", metadata={"Date": None, "Creator": None}
            )
        return _NOT_XML.sub("", svg.getvalue())

    return as_svg


def short(label: object, most: int = 32) -> str:
    """A user's text, cut so that it cannot crowd out the plot."""
    text = " ".join(str(label).split())
    return text if len(text) <= most else f"{text[: most - 1]}…"
