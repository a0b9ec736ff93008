"""From raw search logs and bookings to sessions: extraction, matching and the incremental store."""

from importlib import import_module
from typing import Any

_HOMES = {
    "ExtractSettings": "settings",
    "LogLayout": "layouts",
    "MatchSettings": "settings",
    "amadeus_offers": "amadeus",
    "extract_logs": "extract",
    "ingest_day": "store",
    "match_files": "match",
    "match_logs": "match",
    "offers_to_sessions": "sessions",
    "score_matches": "accuracy",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Load on first use, so that reading the settings does not import DuckDB."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
