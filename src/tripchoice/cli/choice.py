"""`tripchoice init`, `train` and `evaluate`."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tripchoice.cli.options import (
    Encoding,
    Engine,
    Json,
    Master,
    Model,
    Rates,
    Sessions,
    Set,
    option,
    parse_rates,
    parse_settings,
    parse_spark,
)
from tripchoice.cli.plugins import Plugins
from tripchoice.errors import InputError, naming_file

if TYPE_CHECKING:
    from tripchoice.choice.sets import Layout

app = typer.Typer()


@app.command()
def init(
    folder: Annotated[str, typer.Argument(help="It is made if need be.", metavar="DIR")],
) -> None:
    """Make a workspace with params.yaml, dvc.yaml and dags/."""
    from tripchoice.workspace import init_workspace

    added = init_workspace(folder)
    typer.echo(
        f"{folder} is ready, with {len(added)} new files. Edit params.yaml there, then run `dvc repro`."
    )


@app.command()
def train(
    call: typer.Context,
    sessions: Sessions,
    model: Annotated[
        str, option("The family, such as mnl. `tripchoice families` lists them.", "NAME")
    ],
    out: Annotated[str, typer.Option(help="The file to save the model in.", metavar="MODEL")],
    layout: Annotated[
        str | None, option("flights (the default), amadeus, or a YAML file.", "NAME")
    ] = None,
    formula: Annotated[
        str | None, option("The terms, as in 'C(alt) + log(fare):purpose'.", "TEXT")
    ] = None,
    session: Annotated[
        str | None, option("For any choice table: the column that groups offers.")
    ] = None,
    choice: Annotated[str | None, option("The column of 0/1, booleans or counts.")] = None,
    features: Annotated[str | None, option("Columns that describe the offer.", "A,B")] = None,
    context: Annotated[
        str | None, option("Columns that describe the traveller or search.", "C,D")
    ] = None,
    labels: Annotated[
        str | None, option("Columns of the offer that get no coefficient.", "A,B")
    ] = None,
    categorical: Annotated[
        str | None, option("Numeric columns that are categories.", "A,B")
    ] = None,
    market: Annotated[str | None, option("Columns that name the market.", "A,B")] = None,
    price: Annotated[str | None, option("The feature that is the price.")] = None,
    duration: Annotated[str | None, option("The feature that is the travel time.")] = None,
    instrument: Annotated[
        str | None, option("A cost that moves the price: adds a control function.")
    ] = None,
    weight: Annotated[
        str | None, option("Each session's sampling weight. Only the ratios count.")
    ] = None,
    copies: Annotated[
        str | None, option("How many identical sessions each one stands for.")
    ] = None,
    no_purchase: Annotated[
        bool, typer.Option("--no-purchase", help="A session with no chosen offer booked nothing.")
    ] = False,
    conversion_rate: Annotated[
        float | None,
        option("With bookings alone: the share of searches that are booked.", "SHARE"),
    ] = None,
    market_elasticity: Annotated[
        float | None,
        option("The % change in all bookings if every fare rises by 1%, as -1.2.", "NUMBER"),
    ] = None,
    travel_date: Annotated[
        str | None, option("The date of the trip. Conversion is learnt within dates.")
    ] = None,
    panel: Annotated[str | None, option("The person who made each choice.")] = None,
    history: Annotated[
        str | None, option("Who is choosing, for features from their earlier sessions.", "A,B")
    ] = None,
    clicks: Annotated[
        str | None, option("Which offers were clicked. Only training reads it.")
    ] = None,
    time: Annotated[
        str | None, option("When the search was made. Validation then uses the latest.")
    ] = None,
    position: Annotated[str | None, option("Where the offer was displayed.")] = None,
    known_before_choice: Annotated[
        str | None, option("Features that look like leaks and are none.", "A,B")
    ] = None,
    duration_unit: Annotated[
        str | None, option("minutes (the default), hours or seconds.", "UNIT")
    ] = None,
    currency: Annotated[str | None, option("The column that names each price's currency.")] = None,
    priced_in: Annotated[
        str | None, option("The currency that --rate converts to.", "CODE")
    ] = None,
    rate: Rates = None,
    encoding: Encoding = None,
    by_market: Annotated[
        bool, typer.Option("--by-market", help="Add a model for each market.")
    ] = False,
    set_: Set = None,
    tune: Annotated[
        float | None, option("Search the settings on validation data for this long.", "SECONDS")
    ] = None,
    engine: Engine = None,
    spark_master: Master = None,
    plugin: Plugins = None,
) -> None:
    """Train a choice model and save it."""
    from tripchoice.choice.files import read_sets
    from tripchoice.models.base import make_model
    from tripchoice.models.logit.base import Logit
    from tripchoice.models.logit.statistics import describe_fit
    from tripchoice.models.params import TuneSettings
    from tripchoice.models.training import require_spark_family, train_model
    from tripchoice.outputs import guard_output

    options = {
        "formula": formula or None,
        "conversion_rate": conversion_rate,
        "market_elasticity": market_elasticity,
    }
    settings = parse_settings(set_)
    settings |= {key: value for key, value in options.items() if value is not None}
    # A mistyped name or setting should not wait for a large file to be read.
    unfitted = make_model(model, **settings)
    spark = parse_spark(engine, spark_master)
    if spark and by_market:
        raise InputError("Only a pooled model is fitted on Spark. Leave out --by-market.")
    if spark:
        require_spark_family(unfitted)
    guard_output(out, tables=[sessions], files=[layout])
    budget = None if tune is None else TuneSettings.parse({"seconds": tune}, "--tune")
    sets = read_sets(sessions, _layout(layout, _layout_keys(call.params), unfitted.formula))
    with naming_file(sessions):
        fitted, _ = train_model(
            sets, model, settings, by_market={} if by_market else None, tune=budget, spark=spark
        )
    fitted.save(out)
    if isinstance(fitted, Logit):
        typer.echo(describe_fit(fitted))
    if fitted.conversion_ is not None:
        typer.echo(fitted.conversion_.describe())
    typer.echo(f"Saved {model} to {out}, version {fitted.version}.")


def _layout_keys(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given and are keys of a layout, in the form that a layout takes."""
    from tripchoice.choice.sets import Layout

    options = options | {"rates": parse_rates(options["rate"])}
    keys = {key: options[key] for key in Layout.model_fields if options.get(key)}
    for key, given in keys.items():
        if Layout.model_fields[key].annotation == tuple[str, ...]:
            keys[key] = [name.strip() for name in given.split(",") if name.strip()]
    return keys


def _layout(name: str | None, columns: dict[str, Any], formula: str | None) -> "Layout":
    """The layout that the options describe. A column that only the formula names is a label."""
    from tripchoice.choice.formulas.formula import Formula
    from tripchoice.choice.sets import Layout
    from tripchoice.flights.layouts import find_layout

    fields: dict[str, Any] = {"engineered": False} | columns
    if name is None and ("features" in columns or (formula and "session" in columns)):
        lacking = [f"--{key}" for key in ("session", "choice") if key not in columns]
        if lacking:
            raise InputError(
                f"--features also needs {' and '.join(lacking)}, to say which columns those are."
            )
    else:
        fields = find_layout(name or "flights").model_dump() | columns
    if formula:
        listed = [
            *fields.get("features", ()),
            *fields.get("context", ()),
            *fields.get("labels", ()),
        ]
        unlisted = [column for column in Formula(formula).columns if column not in listed]
        fields["labels"] = [*fields.get("labels", ()), *unlisted]
    return Layout.parse(fields, "The column options")


@app.command()
def evaluate(
    model: Model,
    sessions: Sessions,
    as_json: Json = False,
    as_displayed: Annotated[
        bool, typer.Option("--as-displayed", help="Let display position count.")
    ] = False,
    rate: Rates = None,
    encoding: Encoding = None,
    plugin: Plugins = None,
) -> None:
    """Score a model on sessions with known choices."""
    from tripchoice.models import scoring
    from tripchoice.models.base import ChoiceModel

    loaded = ChoiceModel.load(model)
    sets = loaded.read_sets(sessions, parse_rates(rate), encoding)
    with naming_file(sessions):
        result = scoring.evaluate(loaded, sets, as_displayed=as_displayed)
    if as_json:
        typer.echo(json.dumps(result, indent=2))
        return
    scored = result["sessions"] - result["sessions_with_no_choice"]
    typer.echo(f"{result['model']} on {scored:,} sessions, with 95% intervals")
    for metric, (low, high) in result["intervals"].items():
        style = "6.1%" if metric.startswith("top") else "6.3f"
        typer.echo(
            f"{metric.replace('_', '-'):7}{result[metric]:{style}}   {low:{style}} to {high:{style}}"
        )
    if "conversion" in result:
        typer.echo(scoring.describe_conversion(result["conversion"]))
