"""`tripchoice rank`."""

from typing import Annotated

import typer

from tripchoice.cli.logs import DateOrder, SearchLayout
from tripchoice.cli.options import Encoding, Engine, Master, Model, Rates, parse_rates, parse_spark
from tripchoice.cli.plugins import Plugins

app = typer.Typer()


@app.command()
def rank(
    model: Model,
    offers: Annotated[
        str,
        typer.Argument(
            help="Sessions, a search log or Amadeus responses: file, folder or glob.",
            metavar="OFFERS",
        ),
    ],
    out: Annotated[str, typer.Option(help="Its extension picks the format.", metavar="FILE")],
    rate: Rates = None,
    currency: Annotated[
        str | None,
        typer.Option(help="The currency of a model that does not record its own.", metavar="CODE"),
    ] = None,
    encoding: Encoding = None,
    search_layout: SearchLayout = None,
    date_order: DateOrder = None,
    engine: Engine = None,
    spark_master: Master = None,
    plugin: Plugins = None,
) -> None:
    """Write the input's rows in their order, plus `probability` and `rank`."""
    from tripchoice.models.base import ChoiceModel
    from tripchoice.outputs import guard_output
    from tripchoice.ranking import rank_file

    guard_output(out, files=[model])
    rank_file(
        ChoiceModel.load(model),
        offers,
        out,
        rates=parse_rates(rate),
        currency=currency and currency.strip().upper(),
        encoding=encoding,
        search_layout=search_layout,
        date_order=date_order,
        spark=parse_spark(engine, spark_master),
    )
