"""Ranking the offers in a file, a folder or a glob."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path

import pyarrow as pa

from tripchoice.atomic import scratch_folder
from tripchoice.errors import InputError, naming_file, warn_of_data
from tripchoice.flights.logs.amadeus import holds_responses
from tripchoice.flights.logs.layouts import COLUMNS, find_layout
from tripchoice.models.base import ChoiceModel
from tripchoice.outputs import guard_output
from tripchoice.ranking.blocks import (
    Block,
    NotStreamableError,
    Scored,
    score_at_once,
    score_here,
    score_on_disk,
    score_streaming,
)
from tripchoice.ranking.cells import Columns, free_name
from tripchoice.ranking.logs import SearchLog
from tripchoice.ranking.offers import is_search_log, reads_our_sessions
from tripchoice.ranking.on_spark import as_saved, score_on_spark
from tripchoice.ranking.responses import Responses
from tripchoice.ranking.sessions import SessionTable
from tripchoice.ranking.sources import Request
from tripchoice.remote import as_path
from tripchoice.spark.settings import SparkSettings, open_spark
from tripchoice.tables import table_columns
from tripchoice.tables.files import FORMATS, extension_of, find_files
from tripchoice.tables.writing import check_output, keeps_types, write_table


def rank_file(
    model: ChoiceModel,
    offers: str | Path,
    out: str | Path,
    *,
    rates: Mapping[str, float] | None = None,
    currency: str | None = None,
    encoding: str | None = None,
    search_layout: str | None = None,
    date_order: str | None = None,
    spark: SparkSettings | None = None,
) -> None:
    """Write the input's rows as they are and in their order, plus `probability` and `rank`, in bounded memory.

    The rows of a search log also get `rejected`, which says why an offer could not be ranked. Where the model's
    travellers can book nothing, every row gets its search's `conversion`.

    Args:
        model: A fitted choice model.
        offers: A file, folder or glob of sessions with the model's columns, of a search log, or of Amadeus responses.
        out: Its extension picks the format.
        rates: What one unit of each other currency is worth in the model's.
        currency: That of a model which does not record its own.
        encoding: That of text files which are not in Unicode.
        search_layout: For a search log: `standard`, `amadeus` or a YAML file. By default the content tells.
        date_order: For a search log: `day-first` or `month-first`.
        spark: The Spark whose executors are to score, in place of this process.

    Raises:
        InputError: The input cannot be read or ranked, or `out` would harm it.
    """
    out = as_path(out)
    guard_output(out, tables=[offers], files=[search_layout])
    check_output(out)
    from_text = all(FORMATS.get(extension_of(file)) != "parquet" for file in find_files(offers))
    adds_types = from_text and keeps_types(out)
    model = as_saved(model) if spark else model
    source = _open(
        Request(model, offers, rates, currency, encoding, search_layout, date_order, adds_types)
    )

    def new_columns() -> Columns:
        return Columns(infer=adds_types, text=source.parsed_columns, unique=keeps_types(out))

    def write_by_way_of_disk(score: Callable[[Iterator[Block], Path], Iterator[Scored]]) -> None:
        columns = new_columns()
        blocks = _shown_to(columns, _with_rows(source.blocks()))
        with scratch_folder(out.parent, out.name) as scratch:
            write_table(_output_rows(score(blocks, scratch), columns), out)

    if isinstance(source, SessionTable) and source.has_history:
        with naming_file(offers):
            write_by_way_of_disk(partial(score_at_once, source.score_all))
        return
    with open_spark(spark) if spark else nullcontext() as session, naming_file(offers):
        scorer = partial(score_on_spark, session) if spark else score_here
        score = partial(scorer, source.score)
        try:
            with closing(score_streaming(_with_rows(source.blocks()), score)) as scored:
                write_table(_output_rows(scored, new_columns()), out)
        except NotStreamableError:
            write_by_way_of_disk(partial(score_on_disk, score))


def _open(request: Request) -> SessionTable | SearchLog | Responses:
    """The input's reader. Each has `blocks` of rows, can `score` them, and types its `parsed_columns` itself."""
    layout = request.model.scoring_layout
    if request.search_layout:
        are_responses = find_layout(request.search_layout, "searches").row_per == "response"
    else:
        are_responses = holds_responses(find_files(request.path)[0])
    if not (request.search_layout or are_responses):
        header = table_columns(
            request.path, [*layout.columns, *COLUMNS["searches"]], encoding=request.encoding
        )
        if not is_search_log(request.model, header):
            return SessionTable(request)
    if not reads_our_sessions(layout):
        raise InputError(
            f"{request.path} is a search log, but the model was not trained on sessions from `tripchoice match`. "
            "Give a table with the model's own columns."
        )
    return Responses(request) if are_responses else SearchLog(request)


def _with_rows(blocks: Iterator[Block]) -> Iterator[Block]:
    is_empty = True
    for block in filter(len, blocks):
        is_empty = False
        yield block
    if is_empty:
        raise InputError("There are no offers to rank. Check the export.")


def _shown_to(columns: Columns, blocks: Iterator[Block]) -> Iterator[Block]:
    for block in blocks:
        columns.learn(block.given)
        yield block


def _output_rows(scored: Iterator[Scored], columns: Columns) -> Iterator[pa.Table]:
    names: list[str] = []
    for given, scores in _counting_rejects(scored):
        changed = columns.learn(given)
        if not names:
            names = [
                *columns.names,
                *(free_name(name, columns.names) for name in scores.column_names),
            ]
        elif changed:
            raise NotStreamableError
        yield pa.table([*columns.conform(given), *scores.columns], names)


def _counting_rejects(scored: Iterator[Scored]) -> Iterator[Scored]:
    rows = 0
    reasons: Counter[str] = Counter()
    for given, scores in scored:
        rows += len(scores)
        if "rejected" in scores.column_names:
            reasons.update(scores["rejected"].drop_null().to_pylist())
        yield given, scores
    if not reasons:
        return
    reason, count = reasons.most_common(1)[0]
    if reasons.total() == rows:
        raise InputError(
            f"No offer can be ranked. In {count:,} of them {reason}. Correct the log or its layout."
        )
    warn_of_data(
        f"{reasons.total():,} of {rows:,} offers are rejected, and get probability 0. "
        f"In {count:,} of them {reason}."
    )
