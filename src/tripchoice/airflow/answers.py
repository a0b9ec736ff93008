"""How a `tripchoice task` command answers the Airflow task that called it."""

import json
from collections.abc import Callable
from typing import Any

from tripchoice.airflow.project import RemoteUnavailable, StageFailed
from tripchoice.console import sentence_for
from tripchoice.errors import TripchoiceError
from tripchoice.lifecycle.outages import is_outage


def answer(work: Callable[[], Any], mark: str | None) -> None:
    """Do the work, and print a line of JSON.

    Args:
        work: The task's work. Its errors are raised again.
        mark: Text to put first, by which the line is found among whatever else is printed. The JSON is then an object
            with the `result`, or with the `error` and whether a `retry` could help. With no mark, it is the result.
    """
    try:
        result = work()
    except (TripchoiceError, OSError) as error:
        if mark:
            failure = {"error": sentence_for(error), "retry": worth_retrying(error)}
            print(mark + json.dumps(failure), flush=True)
        raise
    print(mark + json.dumps({"result": result}) if mark else json.dumps(result), flush=True)


def worth_retrying(error: Exception) -> bool:
    """Whether an error may pass by itself. Bad input does not."""
    if isinstance(error, StageFailed) and not error.refused:
        return True
    return isinstance(error, RemoteUnavailable) or is_outage(error)
