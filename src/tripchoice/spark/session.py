"""Starting, borrowing and stopping a SparkSession."""

import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException, PySparkRuntimeError
from pyspark.find_spark_home import _find_spark_home
from pyspark.sql import SparkSession

from tripchoice.errors import TripchoiceError, import_extra
from tripchoice.remote.faults import without_secrets

ONE_MACHINE = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": "16",
    "spark.driver.memory": "2g",
}
_FIRST_TRIES = 3


@contextmanager
def session_for(master: str, options: Mapping[str, Any], is_default: bool) -> Iterator[Any]:
    """A session of our own, so that the settings and views of the caller's stay as they are."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        # Only Arrow is used here.
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        warnings.filterwarnings("ignore", ".RETRIES_EXCEEDED")  # the error says so
        try:
            spark = _open(master, options, is_default, stack)
            for key, value in options.items():
                if spark.conf.isModifiable(key):
                    spark.conf.set(key, value)
            yield spark
        except (PySparkException, Py4JJavaError) as error:
            raise TripchoiceError(
                f"Spark's job failed: {_cause(error)}. Check that the executors have tripchoice and any plugin "
                "installed, reach the same files as the driver, and have memory and free space."
            ) from error


def _open(master: str, options: Mapping[str, Any], is_default: bool, stack: ExitStack) -> Any:
    active: Any = SparkSession.getActiveSession()
    if is_default and not active:
        master = os.environ.get("SPARK_REMOTE", master)
    if master.startswith("sc://"):
        spark = _connect(master)
    elif active and ".connect." not in type(active).__module__:
        return active.newSession()  # stopping this would stop the caller's too
    else:
        spark = active.cloneSession() if active else start_spark(master, options)
    stack.callback(spark.stop)
    return spark


def _connect(address: str) -> Any:
    """Left alone, the client would wait ten minutes for a server that is not there."""
    connect = import_extra("pyspark.sql.connect.session", "spark")
    from pyspark.sql.connect.client.retries import DefaultPolicy

    try:
        spark = connect.SparkSession(connection=address)
        patient = spark.client.get_retry_policies()
        spark.client.set_retry_policies([DefaultPolicy(max_retries=_FIRST_TRIES)])
        spark.conf.get("spark.sql.shuffle.partitions")
    except PySparkException:
        raise TripchoiceError(
            f"Spark Connect does not answer at {without_secrets(address)}. Check the address, the token, and that "
            "the server runs."
        ) from None
    spark.client.set_retry_policies(patient)
    return spark


def start_spark(master: str, options: Mapping[str, Any]) -> SparkSession:
    usual: dict[str, Any] = {
        "spark.log.level": "ERROR",
        "spark.ui.showConsoleProgress": sys.stderr.isatty(),
    }
    if master.startswith("local"):
        usual |= ONE_MACHINE
        local = {
            "SPARK_LOCAL_IP": "127.0.0.1",
            "PYSPARK_PYTHON": sys.executable,
            "SPARK_HOME": _find_spark_home(),
        }
        for name, value in local.items():
            os.environ.setdefault(name, value)
    builder = SparkSession.builder.appName("tripchoice").master(master)
    try:
        return builder.config(map={**usual, **options}).getOrCreate()
    except (PySparkRuntimeError, Py4JJavaError) as error:
        cause = error.java_exception.getMessage() if isinstance(error, Py4JJavaError) else error
        raise TripchoiceError(
            f"Spark did not start on '{master}': {cause}. Check the master URL and that Java 17 or later is "
            "installed."
        ) from None


def _cause(error: Exception) -> str:
    message = str(error).partition("JVM stacktrace:")[0]
    lines = [line.strip() for line in message.splitlines() if not line.startswith("\t")]
    return without_secrets([type(error).__name__, *filter(None, lines)][-1][:400].rstrip("."))
