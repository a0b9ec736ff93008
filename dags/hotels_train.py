"""The Airflow DAG that trains, compares and promotes hotel models. Its tasks are the stages of hotels/dvc.yaml."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent))  # Airflow adds only the top of its DAG folder

from tripchoice_dags.forms import closing_fields, data_field, field, models_field
from tripchoice_dags.stages import read_params
from tripchoice_dags.tasks import WORKSPACE
from tripchoice_dags.training import training_dag

FOLDER = WORKSPACE / "hotels"
FORM = {
    "data": data_field(
        "The source in params.yaml, the simulator, or your events.", "simulator", "events"
    ),
    "events": field(
        "string", "Events", "A file or folder in the layout of train.csv.", "Data", "source.events"
    ),
    "destinations": field(
        "string", "Destinations", "A file like destinations.csv.", "Data", "source.destinations"
    ),
    "models": models_field(read_params(FOLDER)),
    "simulated_rows": field(
        "integer",
        "Simulated events",
        "How many the simulator makes.",
        "Settings",
        "simulator.rows",
        minimum=1,
    ),
    **closing_fields(),
}

dag = training_dag(
    "hotels", FOLDER, FORM, "Train hotel models, and promote the best if it beats the live one"
)
