"""`tripchoice explain` and `what-if`."""

import json
from typing import Annotated

import typer

from tripchoice.cli.options import Encoding, Json, Model, Rates, Sessions
from tripchoice.cli.plugins import Plugins
from tripchoice.cli.questions import (
    Currency,
    guard_table,
    load_for_tables,
    read_offers,
    records,
    tables_as_json,
)
from tripchoice.errors import naming_file

app = typer.Typer()

By = Annotated[
    str | None,
    typer.Option(
        help="Split travellers by a column of the search, such as the trip's purpose; or group offers by a column of "
        "their own, in place of the carrier.",
        metavar="COL",
    ),
]


@app.command()
def explain(
    model: Model,
    sessions: Sessions,
    session: Annotated[
        str | None, typer.Option(help="Show only why this session ranks as it does.", metavar="ID")
    ] = None,
    by: By = None,
    markets: Annotated[
        int, typer.Option(help="How many of the largest markets to value.", min=0)
    ] = 10,
    levels: Annotated[
        int, typer.Option(help="How many of the commonest carriers to value.", min=1)
    ] = 8,
    currency: Currency = None,
    out: Annotated[
        str | None, typer.Option(help="Write every offer's contributions here.", metavar="FILE")
    ] = None,
    as_json: Json = False,
    rate: Rates = None,
    encoding: Encoding = None,
    plugin: Plugins = None,
) -> None:
    """Willingness to pay, price elasticities, and why offers rank where they do."""
    from tripchoice.analysis.answers import Answers
    from tripchoice.analysis.contributions import contributions
    from tripchoice.tables import write_table

    guard_table(out, sessions, model)
    loaded = load_for_tables(model, rate, encoding)
    frame = read_offers(sessions, loaded.layout_, [by])
    with naming_file(sessions):
        answers = Answers.of(
            loaded, frame, session=session, by=by, markets=markets, levels=levels, currency=currency
        )
        if out:
            offers = frame[frame[loaded.layout_.session] == session] if session else frame
            write_table(offers.join(contributions(loaded, offers).add_suffix("_contribution")), out)
    if as_json:
        tables = {name: records(table) for name, table in answers.data.items()}
        typer.echo(
            json.dumps(tables | {"problems": answers.problems, "notes": answers.notes}, indent=2)
        )
    else:
        typer.echo(answers.text())


@app.command("what-if")
def what_if(
    model: Model,
    sessions: Sessions,
    scenario: Annotated[str, typer.Argument(help="A YAML file of changes.", metavar="SCENARIO")],
    by: By = None,
    currency: Currency = None,
    out: Annotated[
        str | None, typer.Option(help="Write every market and carrier here.", metavar="FILE")
    ] = None,
    extrapolate: Annotated[
        bool,
        typer.Option(
            "--extrapolate", help="Give figures even for prices unlike those in the data."
        ),
    ] = False,
    as_json: Json = False,
    rate: Rates = None,
    encoding: Encoding = None,
    plugin: Plugins = None,
) -> None:
    """Shares and revenue by carrier and market, before and after a scenario.

    \b
    changes:
      - {where: {carrier: AF}, price_percent: -10}
      - {where: {carrier: BA, departure: "07:30"}, retime_minutes: 60}
      - {where: {carrier: LH, stops: {min: 1}}, remove: true}
      - {where: {market: CDG-JFK}, add: {carrier: DL, price: 450}}
    """
    from tripchoice.analysis import outcomes
    from tripchoice.analysis.scenario import Scenario
    from tripchoice.tables import write_table

    guard_table(out, sessions, model, scenario)
    loaded = load_for_tables(model, rate, encoding)
    frame = read_offers(sessions, loaded.layout_, [by, *Scenario.from_yaml(scenario).columns])
    with naming_file(sessions):
        outcome = outcomes.what_if(
            loaded, frame, scenario, by=by, currency=currency, extrapolate=extrapolate
        )
    if out:
        write_table(outcome.by_market.reset_index(), out)
    if as_json:
        tables = {
            "by_carrier": outcome.by_carrier,
            "by_market": outcome.by_market,
            "by_group": outcome.by_group,
            "demand": outcome.demand,
        }
        total = records(outcome.total.to_frame().T)[0]
        words = {"currency": outcome.currency, "reason": outcome.reason, "notes": outcome.notes}
        typer.echo(tables_as_json(tables, total=total, **words))
    else:
        typer.echo(outcome.text())
