"""What the `evaluate` stage of either pipeline writes."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from tripchoice.analysis.page import Page
from tripchoice.atomic import atomic_path, write_json, write_text
from tripchoice.stages.common import EVALUATION
from tripchoice.tables import write_table


def write_evaluation(
    report: Page,
    metrics: Mapping[str, Any],
    paragraphs: Sequence[str],
    tables: Mapping[str, pd.DataFrame],
) -> None:
    """The report and its figures, the metrics, the comparison as text, and tables for plots: all of them or none."""
    with atomic_path(EVALUATION) as folder:
        write_json(folder / "metrics.json", metrics)
        write_text(folder / "comparison.txt", "\n\n".join(paragraphs) + "\n")
        report.save(folder / "report.html")
        for name, svg in report.plots.items():
            write_text(folder / "figures" / f"{name}.svg", svg)
        for name, table in tables.items():
            write_table(table.round(6), folder / "tables" / f"{name}.csv")
