"""The picture of profit against price."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tripchoice.analysis.drawing import COLOURS, canvas, drawn, in_percent, legend_below
from tripchoice.analysis.intervals import Estimate


@drawn
def profit_against_price(
    curve: pd.DataFrame, typical: float, gain: Estimate, measure: str
) -> Figure:
    """The change in profit when all fares move together, and that of the fares chosen, at their `typical` change."""
    figure, axes = canvas()
    today = curve.before.iloc[0]
    # A change is no share of a profit that is not above 0.
    unit = today if today > 0 else 1.0
    moves = curve.index.to_numpy() - 1
    axes.axhline(0, color=COLOURS[8], linewidth=0.8)
    axes.plot(moves, curve.change / unit, label="one change for all")
    if curve.low.notna().any():
        low, high = (curve[end].fillna(curve.change) / unit for end in ("low", "high"))
        axes.fill_between(moves, low, high, alpha=0.2, linewidth=0, label="95% interval")
    axes.plot(0, 0, "o", color="#333333", label="today")
    reach = np.nan_to_num([[gain.value - gain.low], [gain.high - gain.value]]) / unit
    axes.errorbar(
        typical, gain.value / unit, reach, fmt="D", color=COLOURS[1], label="the new fares"
    )
    axes.set(xlabel="change in fares", ylabel=f"change in {measure}")
    in_percent(axes.xaxis)
    if today > 0:
        in_percent(axes.yaxis)
    legend_below(figure, axes)
    return figure
