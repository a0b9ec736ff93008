"""`tripchoice price` and `shortlist`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tripchoice.cli.options import Encoding, Json, Model, Rates, Sessions, option
from tripchoice.cli.plugins import Plugins
from tripchoice.cli.questions import (
    Currency,
    guard_table,
    load_for_tables,
    read_offers,
    tables_as_json,
)
from tripchoice.errors import InputError, naming_file

if TYPE_CHECKING:
    import pandas as pd

    from tripchoice.models.base import ChoiceModel

app = typer.Typer()


def _conditions(name: str, given: Sequence[str] | None) -> dict[str, Any] | None:
    """A scenario's `where`, from `carrier=AF,KL` and `departure=06:00..09:00`."""
    where: dict[str, Any] = {}
    for condition in given or ():
        column, equals, values = condition.partition("=")
        if not (column and equals) or column in where:
            raise InputError(
                f"{name} got '{condition}'. Name each column once, as in carrier=AF,KL or price=100..300."
            )
        least, dots, most = values.partition("..")
        where[column] = {"min": least or None, "max": most or None} if dots else values.split(",")
    return where or None


def _column_or_number(given: str | None) -> str | float | None:
    try:
        return given and float(given)
    except ValueError:
        return given


def _bounds(given: str | None) -> tuple[float, float] | None:
    if given is None:
        return None
    try:
        least, most = map(float, given.split(","))
    except ValueError:
        raise InputError(
            f"--bounds got '{given}'. Give two multiples of today's fare, as 0.8,1.2."
        ) from None
    return least, most


def _read(
    model: "ChoiceModel",
    sessions: str,
    text: Sequence[str | None],
    amounts: Sequence[Any],
    out: str | None,
) -> "pd.DataFrame":
    """The columns that the question needs and, for an output, all the others in their order."""
    from tripchoice.tables import table_columns

    every = table_columns(sessions, encoding=model.layout_.encoding) if out else []
    named = [name for name in amounts if isinstance(name, str)]
    frame = read_offers(sessions, model.layout_, text, inferred=[*named, *every])
    return frame[
        sorted(frame.columns, key=lambda name: every.index(name) if name in every else len(every))
    ]


def _write(frame: "pd.DataFrame", columns: dict[str, Any], out: str | None) -> None:
    from tripchoice.choice.frames import with_columns
    from tripchoice.tables import write_table

    if out:
        write_table(with_columns(frame, columns), out)


@app.command()
def price(
    model: Model,
    sessions: Sessions,
    where: Annotated[
        list[str] | None,
        option(
            "The offers to price, as carrier=AF,KL or price=100..300. May be repeated.",
            "COL=VALUES",
        ),
    ] = None,
    cost: Annotated[
        str | None,
        option("Of one more passenger: a column or a number. Without it, revenue is maximised."),
    ] = None,
    per: Annotated[
        Literal["offer", "market", "all"], typer.Option(help="What shares one percentage.")
    ] = "offer",
    bounds: Annotated[
        str | None,
        option(
            "Multiples of today's fare, as 0.8,1.2.  [default: what the data supports]", "LOW,HIGH"
        ),
    ] = None,
    seats: Annotated[str | None, option("The seats that are left: a column or a number.")] = None,
    flight: Annotated[
        str | None, option("The columns that tell which offers share seats.", "A,B")
    ] = None,
    equilibrium: Annotated[
        bool,
        typer.Option("--equilibrium", help="Find where fares settle if every seller responds."),
    ] = False,
    owner: Annotated[
        str | None, option("For that, who sells each offer.  [default: the carrier]")
    ] = None,
    currency: Currency = None,
    out: Annotated[str | None, option("Write the table here, with `new_price`.", "FILE")] = None,
    picture: Annotated[
        str | None, option("Draw profit against price here, as SVG.", "FILE")
    ] = None,
    as_json: Json = False,
    rate: Rates = None,
    encoding: Encoding = None,
    plugin: Plugins = None,
) -> None:
    """The fares that earn a seller most, or those at which all sellers settle."""
    from tripchoice.decisions.pricing import equilibrium_prices, optimise_prices
    from tripchoice.decisions.result import check_picture_name
    from tripchoice.outputs import guard_output

    is_equilibrium = equilibrium or owner is not None
    if is_equilibrium and (seats or flight or per != "offer"):
        raise InputError(
            "An equilibrium sets each offer's fare, without limits on seats. Leave out --per and --seats."
        )
    guard_table(out, sessions, model)
    if picture:
        guard_output(picture, tables=[sessions], files=[model])
        check_picture_name(picture)
    conditions = _conditions("--where", where)
    flights = flight.split(",") if flight else []
    costs, limits = _column_or_number(cost), _column_or_number(seats)
    shared: dict[str, Any] = {
        "where": conditions,
        "cost": costs,
        "bounds": _bounds(bounds),
        "currency": currency,
    }
    loaded = load_for_tables(model, rate, encoding)
    frame = _read(loaded, sessions, [*(conditions or ()), *flights, owner], [costs, limits], out)
    with naming_file(sessions):
        if is_equilibrium:
            answer = equilibrium_prices(loaded, frame, owner=owner, **shared)
        else:
            answer = optimise_prices(loaded, frame, per=per, seats=limits, flight=flights, **shared)
    _write(frame, {"new_price": answer.prices}, out)
    if picture:
        answer.save_picture(picture)
    tables = {"summary": answer.summary, "by_market": answer.by_market, "by_owner": answer.by_owner}
    typer.echo(
        tables_as_json(tables, currency=answer.currency, notes=answer.notes)
        if as_json
        else answer.text()
    )


@app.command()
def shortlist(
    model: Model,
    sessions: Sessions,
    size: Annotated[int, typer.Option(help="The most offers to show in a session.", min=1)] = 15,
    value: Annotated[
        str | None,
        option("What a booking earns, such as a commission. Without it, bookings are maximised."),
    ] = None,
    outside: Annotated[
        list[str] | None,
        option(
            "Rows that stay whatever is shown, and earn nothing, as mode=car. May be repeated.",
            "COL=VALUES",
        ),
    ] = None,
    dissimilarity: Annotated[
        float | None,
        option(
            "How distinct near-duplicates are, up to 1.  [default: the model's, or 0.7]", "NUMBER"
        ),
    ] = None,
    out: Annotated[str | None, option("Write the table here, with `shown`.", "FILE")] = None,
    as_json: Json = False,
    rate: Rates = None,
    encoding: Encoding = None,
    plugin: Plugins = None,
) -> None:
    """Which offers of each search to show, for the most bookings or commission."""
    from tripchoice.decisions.assortment import best_assortment

    guard_table(out, sessions, model)
    conditions = _conditions("--outside", outside)
    loaded = load_for_tables(model, rate, encoding)
    frame = _read(loaded, sessions, list(conditions or ()), [value], out)
    with naming_file(sessions):
        answer = best_assortment(
            loaded, frame, size=size, value=value, outside=conditions, dissimilarity=dissimilarity
        )
    _write(frame, {"shown": answer.shown}, out)
    tables = {"summary": answer.summary, "rules": answer.rules}
    typer.echo(tables_as_json(tables, notes=answer.notes) if as_json else answer.text())
