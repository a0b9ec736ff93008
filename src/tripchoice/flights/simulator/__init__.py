"""A seeded simulator of flight searches and bookings, which knows its travellers' true choice probabilities."""

from importlib import import_module
from typing import Any

_HOMES = {
    "SimulatorSettings": "settings",
    "simulate_logs": "logs",
    "simulate_sessions": "sessions",
    "carrier_appeal": "truth",
    "true_class_shares": "truth",
    "true_probabilities": "truth",
    "true_tastes": "truth",
    "true_utilities": "truth",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Load on first use, so that reading the settings does not import pandas."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
