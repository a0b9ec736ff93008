"""What the commands that put a question to a model share: `explain`, `what-if`, `price` and `shortlist`."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from tripchoice.cli.options import option, parse_rates

if TYPE_CHECKING:
    import pandas as pd

    from tripchoice.choice.sets import Layout
    from tripchoice.models.base import ChoiceModel

Currency = Annotated[
    str | None, option("Where there are several.  [default: the commonest]", "CODE")
]


def guard_table(out: str | None, sessions: str, *files: str) -> None:
    """Refuse an output that would harm an input, or whose name tells no format of tables."""
    from tripchoice.outputs import guard_output
    from tripchoice.tables import check_output

    if out:
        guard_output(out, tables=[sessions], files=files)
        check_output(out)


def load_for_tables(path: str, rates: list[str] | None, encoding: str | None) -> "ChoiceModel":
    """The model, set to read tables in this encoding and to convert their prices."""
    from tripchoice.models.base import ChoiceModel

    model = ChoiceModel.load(path)
    model.layout_ = model.layout_.with_rates(parse_rates(rates)).model_copy(
        update={"encoding": encoding}
    )
    return model


def read_offers(
    sessions: str, layout: "Layout", also: Sequence[str | None], inferred: Sequence[str] = ()
) -> "pd.DataFrame":
    """Columns that the model does not use are read as text, as a scenario's values are, unless they are `inferred`."""
    from tripchoice.choice.files import read_sessions

    others = [name for name in also if name and name not in layout.columns]
    as_text = layout.model_copy(update={"categorical": (*layout.categorical, *others)})
    return read_sessions(sessions, as_text, [*others, *inferred], spill=False)


def records(frame: "pd.DataFrame") -> Any:
    """Missing and unbounded values become null."""
    return json.loads(frame.to_json(orient="records"))


def tables_as_json(tables: Mapping[str, "pd.DataFrame | None"], **others: Any) -> str:
    """The tables that there are, each with its index, and then the other values."""
    listed = {
        name: records(table.reset_index()) for name, table in tables.items() if table is not None
    }
    return json.dumps(listed | others, indent=2)
