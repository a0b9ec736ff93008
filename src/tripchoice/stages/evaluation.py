"""What the `evaluate` stage of either pipeline reads and writes."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from tripchoice.analysis.page import Page
from tripchoice.atomic import atomic_path, write_json, write_text
from tripchoice.errors import InputError
from tripchoice.models.params import PipelineParams
from tripchoice.models.plugins import import_plugins
from tripchoice.stages.common import EVALUATION, MODELS, TRAINING
from tripchoice.tables import write_table


def trained_models(params: PipelineParams) -> tuple[dict[str, Path], list[str]]:
    """The file of each model that applies to this data, and a sentence on each of the others."""
    import_plugins(params.plugins or [])
    files, left_out = {}, []
    for name in params.models:
        path = TRAINING / f"{name}.json"
        record = read_json(path) if path.exists() else {}
        if "left_out" in record:
            left_out.append(record["left_out"])
        else:
            files[name] = MODELS / f"{name}.model"
    if not files:
        raise InputError(f"No model applies to this data. {' '.join(left_out)}")
    return files, left_out


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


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
