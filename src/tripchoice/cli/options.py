"""The arguments and options that several commands have, and how their text is read."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tripchoice.errors import InputError

if TYPE_CHECKING:
    from tripchoice.config import Settings
    from tripchoice.spark.settings import SparkSettings


def option(help: str, metavar: str = "COL") -> Any:
    """An option that takes a value, by default the name of a column."""
    return typer.Option(help=help, metavar=metavar)


Model = Annotated[str, typer.Argument(help="A saved model.", metavar="MODEL")]
Sessions = Annotated[
    str,
    typer.Argument(help="A table with a row per offer: file, folder or glob.", metavar="SESSIONS"),
]
Rates = Annotated[
    list[str] | None,
    option(
        "What one unit of another currency is worth, as USD=0.92. May be repeated.", "CODE=RATE"
    ),
]
Encoding = Annotated[str | None, option("Of text files that are not Unicode, as cp1251.", "NAME")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", help="Any other setting. May be repeated.", metavar="KEY=VALUE"),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Engine = Annotated[
    Literal["local", "spark"] | None, typer.Option(help="Where the work is done.  [default: local]")
]
Master = Annotated[
    str | None, typer.Option(help="Spark's master URL, or sc://HOST:PORT.  [default: local[*]]")
]


def parse_spark(engine: str | None, master: str | None) -> "SparkSettings | None":
    """The Spark that --engine and --spark-master ask for. The second is enough."""
    from tripchoice.spark.settings import SparkSettings

    if engine == "local" and master:
        raise InputError("--spark-master is for --engine spark. Leave one of them out.")
    if master:
        return SparkSettings(master=master)
    return SparkSettings() if engine == "spark" else None


def parse_settings(pairs: list[str] | None) -> dict[str, Any]:
    """Settings from the values of --set."""
    import yaml

    split = [pair.split("=", 1) for pair in pairs or []]
    try:
        return {key: yaml.safe_load(value) for key, value in split}
    except (ValueError, yaml.YAMLError):
        raise InputError(
            f"--set takes KEY=VALUE, such as --set ridge=2, but got {' '.join(pairs or [])}."
        ) from None


def parse_rates(pairs: list[str] | None) -> dict[str, float]:
    """Exchange rates from the values of --rate."""
    split = [pair.split("=") for pair in pairs or []]
    try:
        return {code.strip().upper(): float(rate) for code, rate in split}
    except ValueError:
        raise InputError(
            f"--rate takes CURRENCY=RATE, such as --rate USD=0.92, but got {' '.join(pairs or [])}."
        ) from None


def overridden(settings: "Settings", options: dict[str, Any]) -> dict[str, Any]:
    """The settings, but for those that an option of the same name was given for."""
    return {key: value if options.get(key) is None else options[key] for key, value in settings}
