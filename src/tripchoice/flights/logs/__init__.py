"""From raw search logs and bookings to sessions: extraction, matching and the incremental store."""

from tripchoice.lazy import loader

_HOMES = {
    "ExtractSettings": "settings",
    "LogLayout": "layouts",
    "MatchSettings": "settings",
    "amadeus_offers": "amadeus",
    "extract_logs": "extract",
    "ingest_day": "store",
    "match_files": "match",
    "match_logs": "match",
    "offers_to_sessions": "offers",
    "score_matches": "accuracy",
}
__all__ = list(_HOMES)
__getattr__ = loader(__name__, _HOMES)
