"""Stage: the study's view of the training events: the downsample's priors, PCA's energy, and the projections."""

import numpy as np
import pandas as pd

from tripchoice.atomic import atomic_path
from tripchoice.hotels.files import read_events
from tripchoice.hotels.layout import CLUSTER
from tripchoice.hotels.params import HotelParams
from tripchoice.hotels.preparation import Preparation, downsample
from tripchoice.stages.common import FEATURES, run_stage
from tripchoice.stages.hotels.common import STUDY, prepared_destinations
from tripchoice.tables import write_table

_POINTS_DRAWN = 1_200


def study(params: HotelParams) -> None:
    events = read_events(FEATURES / "train.parquet")
    sample = downsample(events, params.study.rows, params.study.seed)
    preparation = Preparation(components=3).fit(sample, prepared_destinations())
    shares = {"all": events[CLUSTER], "downsampled": sample[CLUSTER]}
    priors = pd.DataFrame(
        {name: pd.Series(values).value_counts(normalize=True) for name, values in shares.items()}
    )
    components = np.arange(1, len(preparation.energy_) + 1)
    drawn = sample.sample(_POINTS_DRAWN)
    points = pd.DataFrame(preparation.transform(drawn), columns=["first", "second", "third"])
    tables = {
        "priors": priors.fillna(0).sort_index().reset_index(names=CLUSTER),
        "energy": pd.DataFrame({"components": components, "energy": preparation.energy_}),
        "projections": points.assign(**{CLUSTER: drawn[CLUSTER]}),
    }
    with atomic_path(STUDY) as folder:
        for name, table in tables.items():
            write_table(table.round(6), folder / f"{name}.csv")


if __name__ == "__main__":
    run_stage(study, HotelParams.for_stage)
