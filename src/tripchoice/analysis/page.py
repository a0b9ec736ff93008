"""A self-contained HTML page of conclusions, text, charts and tables. Everything put on it stays text."""

from base64 import b64encode
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Environment

from tripchoice.analysis.cells import as_cell
from tripchoice.analysis.charts import chart
from tripchoice.analysis.intervals import Estimate
from tripchoice.atomic import write_text

Block = dict[str, Any]


class Section(NamedTuple):
    title: str
    blocks: list[Block]


class Conclusion(NamedTuple):
    """An answer in a few words, under its question and over a sentence or two."""

    question: str
    answer: str
    text: str


class Page:
    """Blocks go into the latest section, or under the title until there is one.

    Args:
        title: of the page.
        subtitle: a line under it.
    """

    def __init__(self, title: str, subtitle: str = "") -> None:
        self.title, self.subtitle = title, subtitle
        self.conclusions: list[Conclusion] = []
        """What the page opens with."""
        self.basis = ""
        """A line on where the conclusions come from."""
        self.cautions: list[str] = []
        """What to beware of, under the conclusions."""
        self.sections = [Section("", [])]
        self.plots: dict[str, str] = {}
        """Each figure as SVG, by name."""
        self._blocks = self.sections[0].blocks

    def section(self, title: str) -> None:
        """Begin a section.

        Args:
            title: its heading.
        """
        self._blocks = []
        self.sections.append(Section(title, self._blocks))

    @contextmanager
    def fold(self, title: str) -> Iterator[None]:
        """Hide the blocks that are added inside `with`, until the reader asks for them.

        Args:
            title: what the reader clicks on.

        Returns:
            A context manager.
        """
        outer, self._blocks = self._blocks, []
        try:
            yield
            if self._blocks:
                outer.append({"kind": "fold", "title": title, "blocks": self._blocks})
        finally:
            self._blocks = outer

    def text(self, text: str) -> None:
        """Add a paragraph.

        Args:
            text: its words.
        """
        self._add("text", text=text)

    def notice(self, text: str) -> None:
        """Add a paragraph that a reader must not miss.

        Args:
            text: its words.
        """
        self._add("notice", text=text)

    def points(self, sentences: Iterable[str]) -> None:
        """Add a list, unless it is empty.

        Args:
            sentences: its items. Repeats are dropped.
        """
        items = list(dict.fromkeys(sentences))
        if items:
            self._add("points", sentences=items)

    def table(
        self, frame: pd.DataFrame, caption: str = "", formats: str | Mapping[str, str] = ""
    ) -> None:
        """Add a table.

        Args:
            frame: its cells. The index labels the rows.
            caption: a line above it.
            formats: a format spec such as `.1%`, for all numbers or by column.
        """
        specs = [
            formats if isinstance(formats, str) else formats.get(name, "") for name in frame.columns
        ]
        rows = [
            (label, [*map(as_cell, values, specs)])
            for label, *values in frame.itertuples(name=None)
        ]
        self._add(
            "table", header=[frame.index.name or "", *frame.columns], rows=rows, caption=caption
        )

    def bars(
        self,
        estimates: Mapping[str, Estimate],
        caption: str,
        spec: str = "",
        strong: Collection[str] = (),
    ) -> None:
        """Add a chart with a bar and an interval for each estimate, unless there is none.

        Args:
            estimates: by label. One that is withheld shows its reason.
            caption: a line above it.
            spec: a format spec for the numbers.
            strong: the labels to stress.
        """
        if estimates:
            self._add("bars", chart=chart(estimates, spec, strong), caption=caption)

    def plot(self, name: str, svg: str, caption: str) -> None:
        """Add a figure, which a pipeline also saves as a file of its own.

        Args:
            name: of that file.
            svg: a picture from `drawing.drawn`.
            caption: a line above it.
        """
        self.plots[name] = svg
        self._add("figure", image=b64encode(svg.encode()).decode(), caption=caption)

    def _add(self, kind: str, **content: Any) -> None:
        self._blocks.append({"kind": kind, **content})

    def html(self) -> str:
        """The whole page.

        Returns:
            HTML that needs no network and runs no script.
        """
        template = files("tripchoice.analysis").joinpath("page.html").read_text(encoding="utf-8")
        return (
            Environment(autoescape=True, trim_blocks=True).from_string(template).render(page=self)
        )

    def save(self, path: str | Path) -> None:
        """Write the page to a file, whole or not at all.

        Args:
            path: of the file.

        Raises:
            InputError: the file cannot be written.
        """
        write_text(path, self.html())
