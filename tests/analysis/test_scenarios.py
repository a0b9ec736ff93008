import numpy as np
import pandas as pd
import pytest

from tripchoice import InputError, Layout, MultinomialLogit, what_if
from tripchoice.errors import DataWarning
from tripchoice.flights.simulator import true_probabilities


def sales(frame, chance):
    sold = frame.assign(bookings_after=chance, revenue_after=chance * frame.price)
    market = frame.origin + "-" + frame.destination
    return sold.groupby([market, "airline"])[["bookings_after", "revenue_after"]].sum()


def by_hand(frame, carrier):
    """Each kind of change, and the table as a user would edit it to the same end."""
    own, where = frame.airline == carrier, {"carrier": carrier}
    later = frame.assign(
        departure_minute=(frame.departure_minute + 300 * own) % 1440,
        arrival_minute=(frame.arrival_minute + 300 * own) % 1440,
        stay_minutes=frame.stay_minutes - 300 * own,
    )
    cheapest = frame[own][
        frame[own].price == frame[own].groupby("session_id").price.transform("min")
    ]
    added = cheapest.drop_duplicates("session_id", keep=False).assign(price=99.0, connections=0)
    late = frame.departure_minute > 660
    return {
        "fares": (
            {"where": where, "price_percent": -10},
            frame.assign(price=frame.price * (1 - 0.1 * own)),
        ),
        "retime": ({"where": where, "retime_minutes": 300}, later),
        "remove": (
            {"where": where | {"departure": {"max": "11:00"}}, "remove": True},
            frame[~own | late],
        ),
        "add": (
            {
                "where": where | {"session_id": added.session_id.tolist()},
                "add": {"price": 99, "stops": 0},
            },
            pd.concat([frame, added]),
        ),
    }


def test_a_scenario_equals_editing_the_table_and_scoring_it_again(any_model, few):
    for change, edited in by_hand(few, few.airline.mode()[0]).values():
        found = what_if(any_model, few, {"changes": [change]}).by_market
        expected = sales(edited, any_model.predict_proba(edited)).reindex(found.index, fill_value=0)
        np.testing.assert_allclose(found[expected.columns], expected, rtol=1e-4, atol=1e-6)
        np.testing.assert_allclose(found.share_after.groupby("market").sum(), 1)


@pytest.mark.parametrize("kind", ["fares", "remove", "add"])
def test_the_change_in_share_matches_the_simulator(kind, linear, flights, world):
    carrier = flights.airline.mode()[0]
    change, edited = by_hand(flights, carrier)[kind]
    if kind == "remove":  # this model has no time of day, so the column is a plain number
        change["where"] = {"carrier": carrier, "departure_minute": {"max": 660}}
    found = what_if(linear, flights, {"changes": [change]}).by_carrier.loc[carrier]
    before, after = (
        true_probabilities(frame, world)[frame.airline == carrier].sum()
        / frame.session_id.nunique()
        for frame in (flights, edited)
    )
    assert found.share_after - found.share_before == pytest.approx(after - before, rel=0.15)


def test_a_file_keeps_codes_and_times_as_text(mode_logit, modes, families, few, tmp_path):
    (path := tmp_path / "scenario.yaml").write_text(
        "changes:\n  - {where: {mode: NO}, remove: true}"
    )
    assert what_if(mode_logit, modes, path).by_carrier.share_after["NO"] == 0
    path.write_text(
        "changes:\n  - where: {departure: {min: 21:30, max: 06:00}}\n    set: {departure: 17:30}"
    )
    night = (few.departure_minute >= 1290) | (few.departure_minute <= 360)
    assert f"changes {night.sum():,} offers" in what_if(families["mnl"], few, path).notes[0]


def test_a_new_departure_moves_the_arrival(families, few):
    minute = int(few.departure_minute[few.departure_minute < 1200].mode()[0])
    where = {"departure": f"{minute // 60}:{minute % 60:02}"}
    moves = [
        {"set": {"departure": f"{minute // 60 + 3}:{minute % 60:02}"}},
        {"retime_minutes": 180},
    ]
    first, second = (
        what_if(families["mnl"], few, {"changes": [{"where": where} | move]}).by_market
        for move in moves
    )
    pd.testing.assert_frame_equal(first, second)
    assert not np.allclose(first.share_before, first.share_after)


def test_a_new_carrier_gets_a_row_and_lost_sessions_are_counted(mode_logit, modes):
    with pytest.warns(DataWarning, match="No offer in the table has mode 'tram'"):
        tram = what_if(mode_logit, modes, {"changes": [{"add": {"mode": "tram"}}]}).by_carrier.loc[
            "tram"
        ]
    assert tram.share_before == 0 < tram.share_after
    outcome = what_if(
        mode_logit, modes, {"changes": [{"where": {"case": {"max": 9}}, "remove": True}]}
    )
    assert "10 of 600 sessions are left with no offer" in outcome.text()
    assert outcome.by_carrier.bookings_after.sum() == pytest.approx(590)


def test_clicks_make_no_difference_to_an_added_offer(mode_logit, modes):
    layout = mode_logit.layout_.model_copy(update={"clicks": "clicked"})
    with_clicks = layout.sets(modes.assign(clicked=modes.chosen))
    scenario = {"changes": [{"add": {"mode": "bus"}}]}
    pd.testing.assert_frame_equal(
        what_if(mode_logit, with_clicks, scenario).by_carrier,
        what_if(mode_logit, modes, scenario).by_carrier,
    )


def test_counts_stand_for_that_many_travellers(modes):
    counted, layout = (
        modes.assign(chosen=modes.chosen * 7),
        Layout(session="case", choice="chosen", price="cost", engineered=False),
    )
    outcome = what_if(
        MultinomialLogit().fit(layout.sets(counted)),
        counted,
        {"changes": [{"price_amount": 1}]},
        by="mode",
    )
    total = outcome.by_carrier.sum()
    assert total.revenue_after - total.revenue_before == pytest.approx(7 * 600)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"where": {"mode": "cars"}, "remove": True},
            "change 1: no offer has mode 'cars'. Did you mean 'car'",
        ),
        ({"where": {"moda": "car"}, "remove": True}, "no column 'moda'. Did you mean 'mode'"),
        ({"where": {"cost": {"min": 1000}}, "remove": True}, "no offer meets"),
        ({"where": {"cost": {"mni": 1}}, "remove": True}, "Did you mean 'min'"),
        ({"price_precent": 5}, "Did you mean 'price_percent'"),
        ({"where": {"mode": "car"}}, "a change needs"),
        ({"remove": True}, "no offer would be left"),
        ({"price_amount": -30}, "would fall below 0"),
        ({"set": {"cost": "cheap"}}, "holds numbers, but got 'cheap'"),
        ({"set": {"case": 1}}, "not a feature"),
        ({"retime_minutes": 30}, "needs `departure`"),
    ],
)
def test_a_faulty_change_is_explained(change, message, mode_logit, modes):
    with pytest.raises(InputError, match=message):
        what_if(mode_logit, modes, {"changes": [change]})
