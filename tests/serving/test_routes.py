"""One id for the searches of two routes, in the library, `rank` and HTTP."""

import numpy as np
import pytest

from tripchoice import InputError, find_layout, load_model, make_model, rank_table
from tripchoice.ranking import rank_file

CAUSE = "different cities, with CDG, JFK, ORY in 'destination'"


def going_to(sessions, *places):
    """One search, whose offers go to these places in turn."""
    search = next(rows for _, rows in sessions.groupby("session_id") if len(rows) == 50)
    return search.assign(destination=np.resize(places, len(search)))


def test_an_id_for_two_routes_is_refused(flight_sessions, served_models, client, as_rows, tmp_path):
    model = load_model(served_models["mnl"])
    reused = going_to(flight_sessions, "ORY", "JFK", "CDG").sort_values("destination")
    with pytest.raises(InputError, match=CAUSE):
        model.predict_proba(reused)
    with pytest.raises(InputError, match=CAUSE):
        rank_table(model, reused)

    reused.to_csv(tmp_path / "offers.csv", index=False)
    with pytest.raises(InputError, match=CAUSE):
        rank_file(model, tmp_path / "offers.csv", tmp_path / "ranked.csv")
    assert not (tmp_path / "ranked.csv").exists()

    answer = client.post("/rank", json={"offers": as_rows(reused)})
    assert answer.status_code == 422 and CAUSE in answer.json()["detail"]


@pytest.mark.parametrize("places", [("CDG", "ory", "PAR"), ("CDG", None), ("Heathrow", "Gatwick")])
def test_airports_of_one_city_are_one_route(
    places, flight_sessions, served_models, client, as_rows
):
    search = going_to(flight_sessions, *places)
    assert load_model(served_models["mnl"]).predict_proba(search).sum() == pytest.approx(1)
    assert client.post("/rank", json={"offers": as_rows(search)}).status_code == 200


def test_a_model_of_searches_for_several_cities_scores_them(flight_sessions):
    anywhere = flight_sessions.assign(destination=np.resize(["CDG", "JFK"], len(flight_sessions)))
    model = make_model("cheapest").fit(find_layout("flights").sets(anywhere))
    assert model.predict_proba(anywhere).sum() == pytest.approx(anywhere.session_id.nunique())
