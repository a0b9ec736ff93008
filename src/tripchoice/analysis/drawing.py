"""Figures in one style, as SVG text that is the same from run to run."""

import io
import re
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
from matplotlib.figure import Figure

Arguments = ParamSpec("Arguments")

COLOURS = ["#0b62a4", "#e07b00", "#1b9e77", "#c8336b", "#7557b8", "#56b4e9", "#8c5a2b", "#b8a400", "#8a949e", "#bcc4cc"]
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
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def canvas(width: float = 7, height: float = 3.4, panels: int = 1, **shared: Any) -> tuple[Figure, Any]:
    """A figure, and its axes or a row of them."""
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(1, panels, **shared)


def drawn(draw: Callable[Arguments, Figure]) -> Callable[Arguments, str]:
    """Decorates a function that makes a Figure, so that it draws in the house style and returns SVG."""

    @wraps(draw)
    def as_svg(*args: Arguments.args, **kwargs: Arguments.kwargs) -> str:
        svg = io.StringIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            draw(*args, **kwargs).savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        return _NOT_XML.sub("", svg.getvalue())

    return as_svg


def short(label: object, most: int = 32) -> str:
    """A user's text, cut so that it cannot crowd out the plot."""
    text = " ".join(str(label).split())
    return text if len(text) <= most else f"{text[: most - 1]}…"
