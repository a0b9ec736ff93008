"""Events to learn from, and bookings to test on."""

import numpy as np

from tripchoice.errors import InputError
from tripchoice.hotels.events import Events
from tripchoice.hotels.layout import BOOKED
from tripchoice.hotels.params import SplitSettings


def split_events(events: Events, settings: SplitSettings) -> tuple[Events, Events, dict[str, int]]:
    """The training events, the test bookings, and counts of the rows in neither."""
    booked, time = events[BOOKED] > 0, events["time"]
    dated = time[booked & (time >= 0)]
    if settings.by == "user":
        folds = round(1 / settings.test_share)
        test = events.people() % folds == settings.fold % folds
        train = ~test
    elif dated.size:
        # A row without a time may lie in the future, so it cannot be trained on.
        cut = np.quantile(dated, 1 - settings.test_share, method="higher")
        train, test = (time >= 0) & (time < cut), time >= cut
    else:
        raise InputError(
            "No booking has a date_time, so there is no split by time. Set split.by to user."
        )
    if not train.any() or not (test & booked).any():
        raise InputError(
            f"The split by {settings.by} leaves no rows to train on or no bookings to test on. Change it."
        )
    unused = {
        "test_clicks": int((test & ~booked).sum()),
        "undated_rows": int((~train & ~test).sum()),
    }
    return events.take(train), events.take(test & booked), unused
