"""A self-contained HTML page of text, tables and figures. Everything put on it stays text."""

from base64 import b64encode
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Environment

from tripchoice.analysis.cells import as_cell
from tripchoice.atomic import write_text


class Section(NamedTuple):
    title: str
    blocks: list[dict[str, Any]]


class Page:
    """Blocks go into the latest section, or under the title until there is one."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self.title, self.subtitle, self.sections = title, subtitle, [Section("", [])]
        self.plots: dict[str, str] = {}
        """Each named figure as SVG."""

    def section(self, title: str) -> None:
        self.sections.append(Section(title, []))

    def text(self, text: str) -> None:
        self._add("text", text=text)

    def notice(self, text: str) -> None:
        """Text that a reader must not miss."""
        self._add("notice", text=text)

    def table(
        self, frame: pd.DataFrame, caption: str = "", formats: str | Mapping[str, str] = "", *, folded: bool = False
    ) -> None:
        """The index labels the rows. `formats` is a format spec such as `.1%`, for all numbers or by column."""
        specs = [formats if isinstance(formats, str) else formats.get(name, "") for name in frame.columns]
        rows = [(label, [*map(as_cell, values, specs)]) for label, *values in frame.itertuples(name=None)]
        self._add("table", header=[frame.index.name or "", *frame.columns], rows=rows, caption=caption, folded=folded)

    def figure(self, svg: str, caption: str) -> None:
        """A picture from `drawing.drawn`."""
        self._add("figure", image=b64encode(svg.encode()).decode(), caption=caption)

    def plot(self, name: str, svg: str, caption: str) -> None:
        """A figure that a pipeline also saves as a file of its own."""
        self.plots[name] = svg
        self.figure(svg, caption)

    def _add(self, kind: str, **content: Any) -> None:
        self.sections[-1].blocks.append({"kind": kind, **content})

    def html(self) -> str:
        template = files("tripchoice.analysis").joinpath("page.html").read_text(encoding="utf-8")
        return Environment(autoescape=True, trim_blocks=True).from_string(template).render(page=self)

    def save(self, path: str | Path) -> None:
        write_text(path, self.html())
