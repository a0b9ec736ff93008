"""Recommending hotel clusters."""

from tripchoice.lazy import loader

_HOMES = {
    "Events": "events",
    "SimulatorSettings": "settings",
    "evaluate": "scoring",
    "make_hotel_model": "models",
    "read_destinations": "destinations",
    "read_events": "files",
    "simulate_events": "simulator",
}
__all__ = sorted(_HOMES)
__getattr__ = loader(__name__, _HOMES)
