"""The Airflow DAG that trains, compares and promotes itinerary models. Its tasks are the stages of dvc.yaml."""

import sys
from pathlib import Path

from airflow.sdk import Param

sys.path.append(str(Path(__file__).parent))  # Airflow adds only the top of its DAG folder

from tripchoice_dags.forms import closing_fields, data_field, field, models_field
from tripchoice_dags.stages import read_params
from tripchoice_dags.tasks import WORKSPACE
from tripchoice_dags.training import training_dag

PARAMS = read_params(WORKSPACE)
FORM = {
    "data": data_field(
        "The source in params.yaml, the simulator, raw logs, matched sessions, or what flights_ingest has stored. "
        "A path below makes this choice for you.",
        *("simulator", "logs", "sessions", "ingested"),
    ),
    "sessions": field(
        "string",
        "Sessions",
        "A file or folder with a row per offer shown.",
        "Data",
        "source.sessions",
    ),
    "layout": field(
        "string",
        "Layout of the sessions",
        "flights, amadeus, the path or name of a YAML file, or your columns written out here: "
        "{session: search_id, choice: booked, price: fare, features: [carrier, minutes]}.",
        "Data",
        "source.layout",
        format="multiline",
    ),
    "since": field(
        "string", "Since", "The first day of searches to use.", "Data", "split.since", format="date"
    ),
    "until": field(
        "string", "Until", "The last day of searches to use.", "Data", "split.until", format="date"
    ),
    "searches": field(
        "string", "Search logs", "A file or folder of offers shown.", "Raw logs", "source.searches"
    ),
    "bookings": field(
        "string", "Bookings", "A file or folder of bookings.", "Raw logs", "source.bookings"
    ),
    "search_layout": field(
        "string",
        "Layout of the search logs",
        "standard, amadeus or a YAML file.",
        "Raw logs",
        "extract.search_layout",
    ),
    "booking_layout": field(
        "string",
        "Layout of the bookings",
        "standard, midt or a YAML file.",
        "Raw logs",
        "extract.booking_layout",
    ),
    "unbooked": field(
        "number",
        "Unbooked searches",
        "The share of the shopping trips without a booking to keep, so that the models learn conversion.",
        "Raw logs",
        "match.unbooked",
        minimum=0,
        maximum=1,
    ),
    "models": models_field(PARAMS),
    "segment": Param(
        (PARAMS.get("segment") or {}).get("enabled", True),
        "Add a model for each origin and destination, shrunk toward the pooled one.",
        type="boolean",
        title="Segment by market",
        section="Models",
        sets="segment.enabled",
    ),
    "min_sessions": field(
        "integer",
        "Smallest market",
        "Thinner markets use the pooled model.",
        "Models",
        "segment.min_sessions",
        minimum=1,
    ),
    "test_share": field(
        "number",
        "Test share",
        "The share of the latest sessions that is held out.",
        "Settings",
        "split.test_share",
        exclusiveMinimum=0,
        maximum=0.5,
    ),
    "simulated_sessions": field(
        "integer",
        "Simulated sessions",
        "How many the simulator makes.",
        "Settings",
        "simulator.sessions",
        minimum=1,
    ),
    **closing_fields(),
}

dag = training_dag(
    "flights",
    WORKSPACE,
    FORM,
    "Train itinerary models, and promote the best if it beats the live one",
)
