import numpy as np
import pandas as pd
import pytest

from tripchoice import InputError, Layout, MultinomialLogit, elasticities, offer_elasticities
from tripchoice.flights.simulator import true_probabilities


def test_offers_follow_the_logit_formula(mode_logit, modes):
    slope, chance = (
        mode_logit.summary().estimate["cost"] * modes.cost,
        mode_logit.predict_proba(modes),
    )
    found = offer_elasticities(mode_logit, modes, step=1e-4)
    np.testing.assert_allclose(found.own, slope * (1 - chance), rtol=1e-5)
    np.testing.assert_allclose(found.cross, -slope * chance, rtol=1e-5)


def test_groups_follow_the_logit_formula(mode_logit, modes):
    wide = modes.assign(p=mode_logit.predict_proba(modes)).pivot(index="case", columns="mode")
    slope, found = (
        mode_logit.summary().estimate["cost"] * wide.cost.car,
        elasticities(mode_logit, modes),
    )
    assert found.loc["car", "car"] == pytest.approx(
        np.average(slope * (1 - wide.p.car), weights=wide.p.car), rel=0.01
    )
    assert found.loc["car", "bus"] == pytest.approx(
        np.average(-slope * wide.p.car, weights=wide.p.bus), rel=0.01
    )


def test_they_match_the_simulator(linear, flights, world):
    found = elasticities(linear, flights, most=2)
    carrier, rival = found.columns

    def booked(factor):
        repriced = flights.assign(
            price=flights.price * np.where(flights.airline == carrier, factor, 1)
        )
        return pd.Series(true_probabilities(repriced, world)).groupby(flights.airline).sum()

    truth = (booked(1.05) - booked(0.95)) / (0.1 * booked(1))
    np.testing.assert_allclose(found.loc[carrier], truth[[carrier, rival]], rtol=0.12)


def test_every_family_loses_to_rivals_what_a_dearer_carrier_gives_up_or_says_why_not(
    any_model, few
):
    found = elasticities(any_model, few.assign(direct=few.connections == 0), by="direct")
    booked = (
        pd.Series(any_model.predict_proba(few)).groupby((few.connections == 0).astype(str)).sum()
    )
    given = found.dropna()
    np.testing.assert_allclose(given @ booked[found.columns], 0, atol=1e-6)
    assert not (np.diag(found) >= 0).any()
    assert bool(found.attrs["reasons"]) == (len(given) < 2)
    assert len(given) == 2 or not hasattr(any_model.pooled, "estimates_")


def test_a_table_with_no_category_is_grouped_by_price_and_one_with_no_price_is_refused(modes):
    def fitted(*features):
        return MultinomialLogit().fit(
            Layout(session="case", choice="chosen", features=features).sets(modes)
        )

    assert [*elasticities(fitted("cost"), modes).columns] == [
        "1st cheapest",
        "2nd cheapest",
        "3rd cheapest",
    ]
    assert set(elasticities(fitted("cost"), modes, by="mode").columns) == {"NO", "bus", "car"}
    with pytest.raises(InputError, match="which feature is the price"):
        elasticities(fitted("wait"), modes)
