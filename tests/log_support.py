import pandas as pd

from tripchoice.tables import read_table

KEYS = {
    "matches": "booking_id",
    "unmatched": "booking_id",
    "funnel": ["day", "office"],
    "sessions": "session_id",
    "conversion": ["day", "office"],
}


def assert_same(store, whole):
    """A store holds what one run wrote."""
    for name, key in KEYS.items():
        if name == "conversion" and not (whole / "conversion.json").exists():
            continue
        kept, fresh = (read_table(path) for path in (store / name, whole / f"{name}.parquet"))
        pd.testing.assert_frame_equal(
            *(frame.sort_values(key, kind="stable", ignore_index=True) for frame in (kept, fresh)),
            check_exact=True,
        )
