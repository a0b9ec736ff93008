"""Logits side by side, as a paper prints them."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from tripchoice.atomic import write_text
from tripchoice.errors import InputError
from tripchoice.models.base import ChoiceModel
from tripchoice.models.conversion.conversion import DISSIMILARITY
from tripchoice.models.logit.base import Logit
from tripchoice.models.logit.statistics import as_logit
from tripchoice.remote import as_path
from tripchoice.tables.writing import write_table

_STARS = (0.05, 0.01, 0.001)
_STATISTICS = {
    "log_likelihood": ("Log-likelihood", ",.2f"),
    "null_log_likelihood": ("Null log-likelihood", ",.2f"),
    "rho_squared": ("Rho-squared", ".4f"),
    "aic": ("AIC", ",.1f"),
    "bic": ("BIC", ",.1f"),
    "n_parameters": ("Parameters", ",.0f"),
    "n_sessions": ("Sessions", ",.0f"),
}
_ERRORS = {
    "std_error": "classical",
    "robust_std_error": "robust",
    "clustered_std_error": "clustered",
}
_LEGEND = (
    "Errors in brackets. * p < 0.05, ** p < 0.01, *** p < 0.001, against 0 (a dissimilarity: 1)."
)
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}", "*": "{*}"}
)


class EstimateTable(pd.DataFrame):
    """A column of text for each model, with a row for each parameter and then for each statistic."""

    _metadata: ClassVar[list[str]] = ["numbers", "n_estimates"]
    numbers: pd.DataFrame
    """The same rows unrounded, with columns of estimates, errors and p-values for each model."""
    n_estimates: int

    def __repr__(self) -> str:
        return f"{self.to_string(index_names=False)}\n{_LEGEND}"

    def _rows(self) -> list[list[str]]:
        return [["", *self.columns], *map(list, self.itertuples(name=None))]

    def to_markdown(self) -> str:
        """The table in GitHub's Markdown."""

        def escape(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", text.replace("\n", " "))

        header, *rows = ("| " + " | ".join(map(escape, row)) + " |" for row in self._rows())
        return "\n".join(
            [header, "| --- |" + " ---: |" * self.shape[1], *rows, "", escape(_LEGEND), ""]
        )

    def to_latex(self) -> str:
        """The table as a `tabular`, which needs no package."""

        def escape(text: str) -> str:
            return re.sub(r"^-(?=\d)", "$-$", text.translate(_LATEX))

        header, *rows = (" & ".join(map(escape, row)) + r" \\" for row in self._rows())
        models = self.shape[1]
        legend = rf"\multicolumn{{{models + 1}}}{{l}}{{\footnotesize {escape(_LEGEND)}}}"
        parts = [[rf"\begin{{tabular}}{{l{'r' * models}}}"], [header], rows[: self.n_estimates]]
        parts += [rows[self.n_estimates :], [legend, r"\end{tabular}", ""]]
        return "\n\\hline\n".join("\n".join(part) for part in parts)

    def to_excel(self, path: str | Path) -> None:
        """Write `numbers` as a workbook."""
        write_table(self.numbers.reset_index(), path)

    def save(self, path: str | Path) -> None:
        """Write the table as .txt, .md or .tex, or its `numbers` as .xlsx, .csv or another kind of table."""
        forms = {".txt": lambda: f"{self!r}\n", ".md": self.to_markdown, ".tex": self.to_latex}
        form = forms.get(as_path(path).suffix.lower())
        if form is None:
            self.to_excel(path)
        else:
            write_text(path, form())


def compare_estimates(models: Mapping[str, ChoiceModel]) -> EstimateTable:
    """A table of several logits' estimates, with their standard errors, significance and fit statistics.

    Args:
        models: fitted logits, by the titles of their columns.

    Returns:
        A DataFrame of text. It also has `to_markdown()`, `to_latex()`, `save(path)` and the unrounded `numbers`.

    Raises:
        InputError: there is no model, or one is not a logit.
    """
    if not isinstance(models, Mapping) or not models:
        raise InputError(
            'Give the models by name, as in compare_estimates({"logit": first, "nested": second}).'
        )
    logits = {str(title): as_logit(model) for title, model in models.items()}
    names = [*dict.fromkeys(name for logit in logits.values() for name in logit.summary().index)]
    labels = [label for label, _ in _STATISTICS.values()]
    index = pd.Index([*names, *labels, "Standard errors"], name="parameter")
    texts: dict[str, list[str]] = {}
    numbers: dict[str, Any] = {}
    for title, logit in logits.items():
        summary = _tested(logit).reindex(names)
        statistics = logit.statistics()[[*_STATISTICS]]
        texts[title] = [_cell(logit, row) for row in summary.itertuples()]
        texts[title] += [
            "" if math.isnan(x) else format(x, _STATISTICS[str(key)][1])
            for key, x in statistics.items()
        ]
        texts[title].append(_ERRORS[logit.error_kind_])
        numbers[f"{title}: estimate"] = pd.Series([*summary.estimate, *statistics])
        numbers |= {
            f"{title}: {column}": pd.Series(summary[column].to_numpy())
            for column in ("std_error", "p_value")
        }
    table = EstimateTable(texts, index)
    table.numbers, table.n_estimates = pd.DataFrame(numbers).set_axis(index[:-1]), len(names)
    return table


def _tested(logit: Logit) -> pd.DataFrame:
    """The estimates, the errors that suit the data, and p-values against the value that means no effect."""
    summary = logit.summary()
    beyond_coefficients = np.arange(len(summary)) >= logit.coefficients_.size
    no_effect = np.where(
        beyond_coefficients & summary.index.str.startswith(("dissimilarity", DISSIMILARITY)), 1, 0
    )
    errors = summary[logit.error_kind_]
    z = (summary.estimate - no_effect) / errors
    return summary.assign(std_error=errors, p_value=(z.abs() / math.sqrt(2)).map(math.erfc))


def _cell(logit: Logit, row: Any) -> str:
    if math.isnan(row.estimate):
        return ""
    if math.isnan(row.std_error):
        return f"{row.estimate:.4g} ({logit.notes_.get(row.Index, 'held')})"
    stars = "*" * sum(row.p_value < level for level in _STARS)
    estimate, error = f"{row.estimate:#.4g}".rstrip("."), f"{row.std_error:#.3g}".rstrip(".")
    return f"{estimate}{stars} ({error})"
