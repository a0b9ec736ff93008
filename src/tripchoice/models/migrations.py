"""How the JSON of a saved model of an earlier format becomes today's."""

from typing import Any


def from_format_1(saved: Any) -> Any:
    """In format 1 a layout's `weight` counted copies, and the `amadeus` layout took its flights for stops."""
    if isinstance(saved, list):
        return [from_format_1(item) for item in saved]
    if not isinstance(saved, dict):
        return saved
    if saved.get("part") != "layout":
        return {key: from_format_1(value) for key, value in saved.items()}
    fields = saved["fields"]
    changes = {
        "weight": None,
        "copies": fields["weight"],
        "stops_are_flights": fields["stops"] == "nFlights",
    }
    return saved | {"fields": fields | changes}
