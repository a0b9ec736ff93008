"""A seeded simulator of flight searches and bookings, which knows its travellers' true choice probabilities."""

from tripchoice.lazy import loader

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
__getattr__ = loader(__name__, _HOMES)
