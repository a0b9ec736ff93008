"""Recommending hotel clusters. Names load on first use, as in the top package."""

from importlib import import_module
from typing import Any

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


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
