"""What every family checks and mends before it fits."""

import numpy as np
import pandas as pd
import pytest
from choice_data import QUICK, TASTES, as_sets, choose, logit_choices, offers, true_utility

from tripchoice import (
    ChoiceSets,
    InputError,
    Layout,
    MultinomialLogit,
    evaluate,
    load_model,
    make_model,
    read_sets,
    what_if,
    wide_to_long,
)
from tripchoice.choice.splits import split
from tripchoice.errors import CurrencyError

FRAME = logit_choices(600).assign(number=lambda f: f.groupby("session").cumcount() + 1)
NUMBERS = list(TASTES)


def chosen_number(frame):
    return (frame.number * frame.chosen).groupby(frame.session).transform("sum")


def ranks(frame):
    return (
        (true_utility(frame) + 100 * frame.chosen)
        .groupby(frame.session)
        .rank(ascending=False, method="first")
    )


@pytest.mark.parametrize(
    ("coding", "cause"),
    [
        (lambda f: 2 - f.chosen, "coded 1 and 2"),
        (lambda f: 1 + f.chosen, "coded 1 and 2"),
        (lambda f: 1 - f.chosen, "all the offers of a session but one"),
        (ranks, "ranks"),
        (lambda f: ranks(f) - 1, "ranks"),
        (lambda f: ranks(f).where(ranks(f) <= 2), "ranks|coded 1 and 2"),
        (chosen_number, "same on every row"),
        (lambda f: chosen_number(f) - 1, "same on every row"),
        (lambda f: f.number * f.chosen, "repeats 'number'"),
        (lambda f: f.carrier.map({"AF": 3, "BA": 1, "NA": 2}) * f.chosen, "repeats 'carrier'"),
        (lambda f: f.carrier, "no label or code"),
    ],
)
def test_other_codings_of_the_choice_are_refused_by_cause(coding, cause):
    with pytest.raises(InputError, match=cause):
        as_sets(FRAME.assign(chosen=coding), features=[*NUMBERS, "number", "carrier"])


def test_the_place_of_the_chosen_row_is_no_count():
    with pytest.raises(InputError, match="place of the chosen row"):
        as_sets(FRAME.assign(chosen=FRAME.number * FRAME.chosen))


@pytest.mark.parametrize("travellers", [2, 3, 8, 500])
def test_real_counts_are_not_refused(travellers):
    counts = sum(
        choose(FRAME, true_utility(FRAME), seed).chosen for seed in range(min(travellers, 8))
    )
    counts = counts + np.random.default_rng(0).poisson(travellers // 10, len(FRAME))
    assert as_sets(FRAME.assign(chosen=counts)).choices.sum() == counts.sum()


LEAKS = {
    "filled": lambda f: f.price.where(f.chosen == 1),
    "zero elsewhere": lambda f: f.price * f.chosen,
    "filled for some": lambda f: f.price.where((f.chosen == 1) & (f.session % 5 == 0)),
    "blank": lambda f: f.price.where(f.chosen == 0),
    "text": lambda f: ("T" + f.session.astype(str)).where(f.chosen == 1),
    "status": lambda f: np.where(f.chosen, "booked", "shown"),
    "order after booking": ranks,
    "click": lambda f: f.chosen | (f.index % 60 == 0),
}


@pytest.mark.parametrize("name", QUICK)
def test_every_family_refuses_a_leak(name):
    sets = as_sets(FRAME.assign(paid=LEAKS["filled"]), features=[*NUMBERS, "paid"])
    with pytest.raises(InputError, match="'paid' leaks the choice"):
        make_model(name, **QUICK[name]).fit(sets)


@pytest.mark.parametrize("kind", LEAKS)
def test_leaks_of_every_kind_are_refused_unless_vouched_for(kind):
    frame, features = FRAME.assign(paid=LEAKS[kind]), [*NUMBERS, "paid"]
    with pytest.raises(InputError, match="'paid' leaks the choice"):
        make_model("cheapest").fit(as_sets(frame, features=features))
    assert (
        make_model("cheapest")
        .fit(as_sets(frame, features=features, known_before_choice=["paid"]))
        .steepness_
        > 0
    )


def test_a_strong_feature_and_availability_are_no_leaks():
    frame = offers(600).assign(
        loyal=lambda f: ~f.session.duplicated() * 1, sold=lambda f: (f.index % 9 > 0) * 1
    )
    frame = choose(frame, true_utility(frame) + 7 * frame.loyal + 50 * frame.sold)
    model = MultinomialLogit(ridge=0.1).fit(as_sets(frame, features=[*NUMBERS, "loyal", "sold"]))
    assert model.summary().estimate["loyal"] > 4


@pytest.mark.filterwarnings("ignore::tripchoice.errors.DataWarning")
def test_the_real_hotel_searches_leak_only_what_was_paid_and_clicked(real_data):
    frame = pd.read_csv(real_data / "choice/hotel_searches_wide.csv.gz")
    leaks = ["gross_bookings_usd", "click_bool"]
    clean = [name for name in frame if name not in ("srch_id", "date_time", "booking_bool", *leaks)]

    def fit(features):
        sets = ChoiceSets.from_frame(
            frame, session="srch_id", choice="booking_bool", features=features
        )
        return make_model("rf", trees=3).fit(sets)

    assert np.isfinite(fit(clean).predict_proba(frame)).all()
    for leak in leaks:
        with pytest.raises(InputError, match=f"'{leak}' leaks"):
            fit([*clean, leak])


WEIGHTED = FRAME.assign(weight=np.random.default_rng(3).lognormal(0, 0.6, 600)[FRAME.session])


@pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
@pytest.mark.parametrize("name", ["mnl", "nested", "lcm", "rf", "boosted"])
def test_the_scale_of_weights_changes_nothing(name):
    small, large = (
        make_model(name, **QUICK[name]).fit(
            as_sets(
                WEIGHTED.assign(weight=WEIGHTED.weight * scale), weight="weight", engineered=True
            )
        )
        for scale in (2.0**-10, 2.0**10)
    )
    np.testing.assert_allclose(small.predict_proba(FRAME), large.predict_proba(FRAME), atol=1e-6)
    if hasattr(small, "summary"):
        pd.testing.assert_frame_equal(small.summary(), large.summary())


def test_errors_under_sampling_weights_match_the_spread_of_estimates():
    weight = np.random.default_rng(3).lognormal(7, 0.8, 600)[FRAME.session]
    tables = [
        MultinomialLogit()
        .fit(
            as_sets(choose(FRAME, true_utility(FRAME), seed).assign(weight=weight), weight="weight")
        )
        .summary()
        .loc["price"]
        for seed in range(80)
    ]
    fits = pd.DataFrame(tables)
    assert fits.std_error.mean() == pytest.approx(fits.estimate.std(), rel=0.2)


@pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
@pytest.mark.parametrize("panel", [None, "person"])
@pytest.mark.parametrize("name", ["mnl", "lcm"])
def test_copies_equal_repeated_sessions_in_every_error(name, panel):
    frame = FRAME.assign(copies=1 + FRAME.session % 2, person=FRAME.session // 4)
    repeated = pd.concat(
        [frame, frame[frame.copies == 2].assign(session=lambda f: f.session + 1000)]
    )
    model = make_model(name, **{"n_classes": 1} if name == "lcm" else {})
    expected = model.fit(as_sets(repeated, panel=panel, context=[])).summary()
    found = model.fit(as_sets(frame, copies="copies", panel=panel, context=[])).summary()
    pd.testing.assert_frame_equal(found, expected, rtol=2e-3)


def with_none_row(sessions):
    flights = offers(sessions)
    none = flights.drop_duplicates("session").assign(
        price=0.0, duration=0.0, stops=0, carrier="none"
    )
    frame = pd.concat([flights, none]).sort_values("session", kind="stable", ignore_index=True)
    return choose(frame, true_utility(frame) - 5 * (frame.carrier == "none"))


@pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
@pytest.mark.parametrize("engineered", [False, True])
@pytest.mark.parametrize("name", ["mnl", "lcm", "boosted"])
def test_a_none_row_with_a_blank_price_works_as_with_zeros(name, engineered, tmp_path):
    zeros = with_none_row(500)
    is_none = zeros.carrier == "none"
    blanks = zeros.assign(price=zeros.price.mask(is_none))
    make_model(name, **QUICK[name]).fit(as_sets(blanks, engineered=engineered)).save(
        tmp_path / "model"
    )
    model = load_model(tmp_path / "model")
    expected = make_model(name, **QUICK[name]).fit(as_sets(zeros, engineered=engineered))
    dearer = model.predict_proba(blanks.assign(price=blanks.price + 50))
    np.testing.assert_allclose(
        dearer, expected.predict_proba(zeros.assign(price=zeros.price + 50 * ~is_none))
    )
    assert dearer[is_none].mean() > model.predict_proba(blanks)[is_none].mean() + 0.1
    outcome = what_if(model, blanks, {"changes": [{"price_amount": 50}]})
    assert outcome.by_carrier.share_after["none"] == pytest.approx(dearer[is_none].mean())


def test_a_none_row_that_no_column_names_gets_its_own_constant():
    frame = with_none_row(1500)
    frame.loc[frame.carrier == "none", ["price", "duration"]] = np.nan
    table = MultinomialLogit().fit(as_sets(frame, features=NUMBERS)).summary()
    assert abs(table.estimate["price (missing)"] + 5.2) < 3 * table.std_error["price (missing)"]


def test_a_carrier_that_hides_its_fares_is_not_free():
    hidden = FRAME.assign(price=FRAME.price.mask(FRAME.carrier == "NA"))
    model = MultinomialLogit(ridge=1).fit(as_sets(hidden))
    priced = hidden.groupby("session").price.transform("count") > 0
    dearer = model.predict_proba(hidden.assign(price=hidden.price + 50))
    np.testing.assert_allclose(dearer[priced], model.predict_proba(hidden)[priced])


def with_hotel_ids(frame):
    """No session has one of the 100 hotels twice."""
    place = frame.groupby("session").cumcount()
    return frame.assign(hotel=((7 * frame.session + place) % 100).map("H{}".format))


def test_a_hotel_that_hides_its_price_is_not_free():
    frame = with_hotel_ids(FRAME)
    hidden = frame.assign(price=frame.price.mask(frame.hotel.str.endswith("3")))
    model = MultinomialLogit(ridge=1).fit(as_sets(hidden, features=[*NUMBERS, "hotel"]))
    priced = hidden.groupby("session").price.transform("count") > 0
    dearer = model.predict_proba(hidden.assign(price=hidden.price + 50))
    np.testing.assert_allclose(dearer[priced], model.predict_proba(hidden)[priced])


def test_a_none_row_among_many_ids_is_free():
    frame = with_hotel_ids(with_none_row(500))
    frame.loc[frame.carrier == "none", "hotel"] = "none"
    frame["price"] = frame.price.mask(frame.hotel.isin(["none", "H3", "H4"]))
    model = MultinomialLogit(ridge=1).fit(as_sets(frame, features=[*NUMBERS, "hotel"]))
    assert [(absence.column, absence.levels) for absence in model.absences_] == [
        ("price", ["none"])
    ]


def test_doubt_about_the_fare_booked_does_not_weaken_the_taste_for_price():
    frame = logit_choices(4000)
    alike = frame.groupby(["session", "carrier"]).chosen
    doubted = frame.assign(chosen=alike.transform("mean"))
    true = MultinomialLogit().fit(as_sets(frame)).summary().estimate[NUMBERS]
    split_evenly = MultinomialLogit().fit(as_sets(doubted)).summary().estimate[NUMBERS]
    resolved = (
        MultinomialLogit().fit(as_sets(doubted, fractions="doubt")).summary().estimate[NUMBERS]
    )
    assert (split_evenly / true < 0.6).all()
    np.testing.assert_allclose(resolved, true, rtol=0.1)


def test_prices_in_several_currencies_are_converted_or_refused():
    in_yen = FRAME.session % 3 == 0
    mixed = FRAME.assign(
        price=FRAME.price * np.where(in_yen, 160, 1), currency=np.where(in_yen, "jpy", "EUR")
    )
    with pytest.raises(CurrencyError, match="in JPY, but the model's are in EUR"):
        MultinomialLogit().fit(as_sets(mixed, currency="currency"))
    model = MultinomialLogit().fit(
        as_sets(mixed, currency="currency", priced_in="EUR", rates={"JPY": 1 / 160})
    )
    assert model.log_likelihood_ == pytest.approx(
        MultinomialLogit().fit(as_sets(FRAME)).log_likelihood_
    )
    with pytest.raises(CurrencyError, match="session 0 are priced in several"):
        as_sets(
            FRAME.assign(currency=np.where(FRAME.index == 0, "USD", "EUR")), currency="currency"
        )


def test_a_panel_with_times_holds_out_whole_people_who_came_last():
    frame = FRAME.assign(
        person=FRAME.session % 50,
        at=pd.Timestamp("2026-01-01") + pd.to_timedelta(FRAME.session, "h"),
    )
    train, test = split(as_sets(frame, time="at", panel="person"))
    assert set(test.panel) == set(range(40, 50))
    assert set(train.panel) == set(range(40))


WIDE = FRAME[FRAME.groupby("session").number.transform("max") >= 3].query("number <= 3")
WIDE = WIDE.pivot(index="session", columns="number", values="price").add_prefix("price_")
WIDE["mode"] = (
    WIDE.to_numpy() * -0.02 + [0, 1, 0] + np.random.default_rng(0).gumbel(size=WIDE.shape)
).argmax(1) + 1
ALTERNATIVES = {number: {"price": f"price_{number}"} for number in (1, 2, 3)}


def test_numbered_alternatives_keep_their_constants_through_a_csv(tmp_path):
    long = wide_to_long(WIDE, choice="mode", alternatives=ALTERNATIVES)
    long.to_csv(tmp_path / "long.csv", index=False)
    layout = Layout(
        session="session", choice="chosen", features=("alternative", "price"), engineered=False
    )
    expected = MultinomialLogit().fit(layout.sets(long))
    for sets in (
        read_sets(tmp_path / "long.csv", layout),
        layout.sets(pd.read_csv(tmp_path / "long.csv")),
    ):
        model = MultinomialLogit().fit(sets)
        pd.testing.assert_frame_equal(model.summary(), expected.summary())
        assert evaluate(model, sets)["nll"] == pytest.approx(evaluate(expected, long)["nll"])


def test_a_wide_table_needs_no_choice_and_keeps_its_own_columns():
    long = wide_to_long(
        WIDE.drop(columns="mode").assign(session="morning"), alternatives=ALTERNATIVES
    )
    assert list(long) == ["session_wide", "session", "alternative", "price"]
    assert long.price.tolist() == WIDE.drop(columns="mode").to_numpy().ravel().tolist()
