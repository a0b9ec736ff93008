"""The SQL that both engines run, word for word. It lives in sql/, and is written in the part of Spark SQL that
DuckDB understands once it has the few macros below.

Engines must agree to the last digit, so weights use only arithmetic that IEEE 754 fixes (no exp or ln), constants
are doubles (1e0, not 1.0, which is a decimal), and sums are taken over integers.
"""

from functools import cache
from importlib.resources import files

from tripchoice.flights.logs.weights import WEIGHTS

DUCKDB_MACROS = r"""
SET default_null_order = 'nulls_first_on_asc_last_on_desc';
CREATE MACRO to_timestamp_ltz(moment) AS moment;
CREATE MACRO unix_seconds(moment) AS epoch_us(moment) // 1000000;
CREATE MACRO regexp_like(text, pattern) AS regexp_matches(text, pattern);
CREATE MACRO regexp_replace(text, pattern, new) AS
    system.main.regexp_replace(text, pattern, replace(new, '$', '\'), 'g');
"""


@cache
def _text(name: str) -> str:
    return files(__package__).joinpath("sql", f"{name}.sql").read_text("utf-8")


def query(name: str, **parts: object) -> str:
    """The named query. Its `parts` are numbers, checked names or other SQL, never a user's text."""
    weights = {weight: f"{value:e}" for weight, value in WEIGHTS.items()}
    return _text(name).format(**weights, **parts)
