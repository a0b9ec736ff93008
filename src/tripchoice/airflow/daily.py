"""The daily tasks, on the source that the current workspace's params.yaml names."""

from datetime import date
from typing import Any

from tripchoice.flights.logs import deliveries
from tripchoice.flights.logs.settings import LogSettings
from tripchoice.params import Params
from tripchoice.remote import as_path


def ingest(until: date) -> list[str]:
    """Bring the store up to that day, and return what is new."""
    params = Params.from_yaml("params.yaml")
    source = params.source
    settings = LogSettings(extract=params.extract, match=params.match)
    if source.kind == "sessions":
        return [source.sessions]
    if source.kind == "simulator":
        return deliveries.ingest_simulated_day(until, params.simulator, settings)
    return deliveries.ingest_logs(
        as_path(source.searches), as_path(source.bookings), until, settings
    )


def monitor(name: str, **form: Any) -> dict[str, Any]:
    """Check the live model as the form of flights_monitor says, and return the record."""
    from tripchoice.lifecycle import monitoring

    params = Params.from_yaml("params.yaml")
    if params.source.kind == "sessions":
        form.setdefault("sessions", params.source.sessions)
    settings = monitoring.MonitorSettings.parse(form, "The monitor's settings")
    return monitoring.monitor(name, settings, params.models)
