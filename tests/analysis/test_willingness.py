import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tripchoice import (
    InputError,
    LatentClassLogit,
    Layout,
    Segmented,
    find_layout,
    make_model,
    willingness_to_pay,
)
from tripchoice.analysis.intervals import fieller
from tripchoice.errors import DataWarning
from tripchoice.flights.simulator import (
    SimulatorSettings,
    carrier_appeal,
    simulate_sessions,
    true_tastes,
)


def overall(values, of_class="(all)", market="(all)"):
    return values[(values["class"] == of_class) & (values.market == market)].set_index("attribute")


def covers(row, truth):
    return row.low < truth < row.high


def test_a_plain_logit_gives_the_ratio_of_coefficients_and_its_delta_interval(linear, few):
    hour = overall(willingness_to_pay(linear, few)).loc["an hour saved"]
    at = [linear.parameter_names_.index(name) for name in ("trip_minutes", "price")]
    minute, euro = linear.estimates_[at]
    gradient = 60 * np.array([1 / euro, -minute / euro**2])
    error = np.sqrt(gradient @ linear.covariances_["std_error"][np.ix_(at, at)] @ gradient)
    assert hour.value == pytest.approx(60 * minute / euro, rel=1e-6)
    assert hour.high - hour.low == pytest.approx(2 * 1.96 * error, rel=0.02)


def test_derived_price_terms_still_give_the_true_values(flights, world):
    model = make_model("mnl").fit(find_layout("flights").sets(flights))
    values, tastes = (
        overall(willingness_to_pay(model, flights, markets=0, sessions=300)),
        true_tastes(world)["everyone"],
    )
    hour = values.loc["an hour saved"]
    assert abs(hour.value - tastes.hour / tastes.euro) < 3 * (hour.high - hour.low) / (2 * 1.96)
    assert covers(values.loc["a connection avoided"], tastes.connection / tastes.euro)
    carriers, appeal = values[values.feature == "airline"], carrier_appeal(world)
    truth = [
        (appeal[name[-2:]] - appeal[name.split()[1][:2]]) / tastes.euro for name in carriers.index
    ]
    assert ((carriers.low < truth) & (truth < carriers.high)).mean() > 0.8
    assert set(values.currency) == {"EUR"}


def test_the_liked_time_of_day_is_found():
    random, layout = (
        np.random.default_rng(0),
        Layout(session="id", choice="chosen", price="fare", departure="leaves"),
    )
    frame = pd.DataFrame({"id": np.arange(6000) // 6, "fare": random.uniform(50, 150, 6000)})
    frame["leaves"] = random.uniform(0, 1440, 6000)
    utility = (
        -0.02 * frame.fare + np.sin(frame.leaves / 1440 * 2 * np.pi) + random.gumbel(size=6000)
    )
    frame["chosen"] = utility == utility.groupby(frame.id).transform("max")
    values = overall(willingness_to_pay(make_model("mnl").fit(layout.sets(frame)), frame))
    assert covers(values.loc["leaving at 06:00, not 12:00"], 50)
    assert covers(values.loc["leaving at 18:00, not 12:00"], -50)


def test_each_class_has_its_own_values(linear):
    world = SimulatorSettings(sessions=2500, travellers="two_classes", markets=3)
    frame, layout = (
        simulate_sessions(world),
        linear.layout_.model_copy(update={"context": ("days_to_trip", "stays_saturday")}),
    )
    model = LatentClassLogit(n_classes=2, n_starts=1).fit(layout.sets(frame))
    values = willingness_to_pay(model, frame, markets=1, sessions=300, levels=1)
    leisure, business = (
        overall(values, name).loc["an hour saved"] for name in ("class1", "class2")
    )
    assert covers(leisure, true_tastes(world)["leisure"].hour / true_tastes(world)["leisure"].euro)
    # They hardly mind the price.
    assert np.isnan(business.value) and "too uncertain" in business.reason
    assert leisure.value < overall(values).loc["an hour saved"].value

    # The interval for all travellers, against drawing every estimate, class membership too, from their covariance.
    drawn = np.random.default_rng(0).multivariate_normal(
        model.estimates_, model.covariances_["std_error"], 4000
    )
    drawn, searches = (
        pd.DataFrame(drawn, columns=model.parameter_names_),
        frame.drop_duplicates("session_id")[:300],
    )
    context = searches[["days_to_trip", "stays_saturday"]].to_numpy(float)
    second = expit(
        drawn.filter(like="membership").to_numpy() @ np.vstack([np.ones(300), context.T])
    ).mean(axis=1)
    minute, euro = (
        (1 - second) * drawn[f"class1:{x}"] + second * drawn[f"class2:{x}"]
        for x in ("trip_minutes", "price")
    )
    found = overall(
        willingness_to_pay(
            model, frame[frame.session_id.isin(searches.session_id)], markets=0, levels=1
        )
    )
    np.testing.assert_allclose(
        found.iloc[0][["low", "high"]].tolist(),
        (60 * minute / euro).quantile([0.025, 0.975]),
        rtol=0.1,
    )


def test_each_market_has_its_own_values_and_a_thin_one_is_less_sure():
    random, sizes, truth = (
        np.random.default_rng(0),
        {"A": 1500, "B": 1500, "C": 30},
        {"A": 0.4, "B": 1.2, "C": 0.8},
    )
    frame = pd.DataFrame({"route": np.repeat([*sizes], [*sizes.values()]).repeat(4)})
    frame["id"], (frame["cost"], frame["wait"]) = (
        frame.index // 4,
        random.uniform(5, 60, (2, len(frame))),
    )
    utility = -0.06 * (frame.cost + frame.route.map(truth) * frame.wait) + random.gumbel(
        size=len(frame)
    )
    frame["chosen"] = utility == utility.groupby(frame.id).transform("max")
    layout = Layout(
        session="id",
        choice="chosen",
        features=("cost", "wait"),
        market=("route",),
        engineered=False,
    )
    values = willingness_to_pay(Segmented(model="mnl").fit(layout.sets(frame)), frame).set_index(
        "market"
    )
    assert all(covers(values.loc[market], -worth) for market, worth in truth.items())
    width = values.high - values.low
    assert width["C"] > 2 * width["A"]


def test_every_family_answers(any_model, few):
    values = willingness_to_pay(any_model, few, markets=1, levels=2, sessions=20)
    hour = overall(values).loc["an hour saved"]
    assert values.market.nunique() == 2
    if any_model.name in ("shortest", "cheapest") or (
        hour.reason and any_model.name in ("pointer", "attention")
    ):
        assert np.isnan([hour.value, hour.low, hour.high]).all() and "does not find" in hour.reason
    else:
        assert 0 <= hour.low < hour.value < hour.high < np.inf


def test_a_model_that_is_read_from_outside_gives_the_values_of_the_logit_inside(linear, flights):
    sets = linear.sets_from(flights)
    ensemble = make_model("ensemble", members={"mnl": {}}).fit(
        sets.span(0, 500), sets.span(500, 700)
    )
    outside, inside = (
        willingness_to_pay(model, sets.span(700, 1200), markets=1)
        for model in (ensemble, *ensemble.members_)
    )
    given = outside.value.notna() & inside.value.notna()
    assert given.mean() > 0.7
    np.testing.assert_allclose(outside.value[given], inside.value[given], rtol=1e-4)
    assert covers(overall(outside).loc["a connection avoided"], 40)


def test_trees_have_no_interval_without_choices(families, few):
    values = willingness_to_pay(families["rf"], few.drop(columns="chosen"), markets=0, levels=1)
    assert values.value.notna().any() and values.low.isna().all()


def test_row_order_changes_nothing(families, few):
    first, second = (
        willingness_to_pay(families["mnl by market"], rows, sessions=30)
        for rows in (few, few[::-1])
    )
    pd.testing.assert_frame_equal(first, second)


def test_currencies_are_not_mixed(families, few):
    mixed = few.assign(
        currency=np.where(few.session_id.isin(few.session_id.unique()[:9]), "JPY", "EUR")
    )
    with pytest.warns(
        DataWarning, match="9 of 60 sessions are priced in another currency than EUR"
    ):
        assert set(willingness_to_pay(families["mnl"], mixed, markets=0).currency) == {"EUR"}
    with pytest.raises(InputError, match="No session is priced in 'USD'"):
        willingness_to_pay(families["mnl"], mixed, currency="USD")


def test_fieller_covers_95_percent_and_is_unbounded_where_price_may_not_matter():
    covariance = np.array([[1, 0.3], [0.3, 0.25]])
    draws = np.random.default_rng(0).multivariate_normal([6, 3], covariance, 3000)
    ends = np.array([fieller(*draw, covariance) for draw in draws])
    assert ((ends[:, 0] < 2) & (ends[:, 1] > 2)).mean() == pytest.approx(0.95, abs=0.015)
    assert fieller(6, 0.5, covariance) == (-np.inf, np.inf)
