"""How matches compare with the truth, where it is known: in a simulation, or in a sample checked by other means."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from tripchoice.tables import read_table

IDS = ["booking_id", "search_id", "offer_id"]
BANDS = [0, 0.2, 0.5, 0.7, 0.9, 0.99, 1]


class Accuracy(NamedTuple):
    precision: float
    """Of the matches that name an offer, the share with the right search and the right offer."""
    recall: float
    """The share of bookings with a true search that were matched rightly."""
    calibration: pd.DataFrame
    """By band of confidence: the number of `matches`, their mean `confidence` and the share that is `right`."""

    @property
    def calibration_error(self) -> float:
        """The mean of |confidence - share right| over the bands, weighted by their matches."""
        bands = self.calibration
        return float(
            (bands["matches"] * (bands["confidence"] - bands["right"]).abs()).sum()
            / bands["matches"].sum()
        )


def score_matches(matches: str | Path, truth: str | Path) -> Accuracy:
    """Compare the matches that name an offer with the truth.

    Args:
        matches: The matches.parquet of a run.
        truth: It has booking_id, search_id and offer_id, and a blank search for a booking that must stay unmatched.

    Returns:
        The precision, the recall, and how often the matches of each band of confidence are right.

    Raises:
        InputError: A file cannot be read, or lacks a column.
    """
    found = read_table(matches, [*IDS, "confidence"], text=IDS).dropna(
        subset="offer_id", ignore_index=True
    )
    true = read_table(truth, IDS, text=IDS).dropna().drop_duplicates()
    right = found.merge(true, how="left", on=IDS, indicator=True)["_merge"] == "both"
    bands = found.assign(right=right).groupby(
        pd.cut(found["confidence"], BANDS, include_lowest=True), observed=True
    )
    calibration = bands.agg(
        matches=("right", "size"), confidence=("confidence", "mean"), right=("right", "mean")
    )
    return Accuracy(
        float(right.mean()), int(right.sum()) / max(len(true), 1), calibration.rename_axis("band")
    )
