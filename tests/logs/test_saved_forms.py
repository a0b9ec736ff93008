"""Logs as other programs save them."""

import pandas as pd
import pytest

from tripchoice.errors import InputError

MATCHED = {"B1": ("S1", "1")}


@pytest.mark.parametrize("extension", ["parquet", "csv"])
def test_partition_columns_are_read(desk, extension):
    desk.write([{"office": "007"}, {"search_id": "S2", "office": "7"}], [{"office": "007"}])
    offers = pd.read_csv(desk.searches, dtype=str)
    desk.searches = desk.folder / "searches"
    for (office, currency), part in offers.groupby(["office", "currency"]):
        folder = desk.searches / f"office={office}" / f"currency={currency}"
        folder.mkdir(parents=True)
        getattr(part.drop(columns=["office", "currency"]), f"to_{extension}")(
            folder / f"0.{extension}", index=False
        )
    assert desk.match() == MATCHED
    assert desk.read("sessions")["currency"].tolist() == ["EUR"]


def test_line_breaks_in_cells_and_an_unclosed_quote_lose_no_row_of_a_log_in_pieces(
    desk, monkeypatch
):
    monkeypatch.setattr("tripchoice.flights.logs.files.PIECE_BYTES", (1500, 1500))
    rules = "Fare rules:\n" + "bag, " * 14 + "wifi"
    notes = {
        row: "STRAY" if row == 40 else rules if row % 7 == 0 else "none" for row in range(1, 100)
    }
    desk.write(
        [{"offer_id": row, "price": 511.4 + row, "note": note} for row, note in notes.items()]
    )
    desk.searches.write_text(desk.searches.read_text().replace("STRAY", '"oops'))
    assert desk.match() == MATCHED
    assert len(desk.read("sessions")) == 98
    assert desk.read("rejects.csv")[["row", "reason"]].to_numpy().tolist() == [
        [41, "the row has a quote that is not closed"]
    ]


def test_a_log_that_changes_its_date_order_is_refused(desk):
    days = ["25/03/2026"] + ["05/03/2026"] * 40 + ["03/25/2026"]
    desk.write(
        [{"search_id": f"S{row}", "searched_at": f"{day} 10:00"} for row, day in enumerate(days)]
    )
    with pytest.raises(InputError, match=r"searched_at.*ambiguous.*in one order.*--date-order"):
        desk.match()
