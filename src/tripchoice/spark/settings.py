"""Which Spark to use. This module is light: it imports no PySpark."""

from contextlib import AbstractContextManager
from typing import Any

from pydantic import Field

from tripchoice.config import Settings
from tripchoice.errors import import_extra

ANY_MASTER = "local[*]"


class SparkSettings(Settings):
    """Where Spark runs. Its executors must have tripchoice installed."""

    master: str = ANY_MASTER
    """A master URL, or sc://HOST:PORT for Spark Connect. An active session is used in place of the first kind."""
    options: dict[str, str | int | bool] = Field(default_factory=dict)
    """More Spark configuration, such as `spark.executor.memory`."""


def open_spark(settings: SparkSettings) -> AbstractContextManager[Any]:
    """A context that gives a SparkSession, and puts its failures in words."""
    return import_extra("tripchoice.spark.session", "spark").session_for(
        settings.master, settings.options, is_default=settings.master == ANY_MASTER
    )
