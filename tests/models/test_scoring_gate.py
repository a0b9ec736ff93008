"""A model scores a table that is like the one it learnt from, however it is spelt, and no other."""

import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
from choice_data import QUICK, as_sets, choose, logit_choices, offers, true_utility
from support import REPOSITORY
from typer.testing import CliRunner

from tripchoice import (
    ChoiceSets,
    InputError,
    MultinomialLogit,
    evaluate,
    find_layout,
    load_model,
    make_model,
    rank_table,
    read_sets,
    what_if,
)
from tripchoice.cli import app
from tripchoice.errors import CurrencyError, UnlikeTableError

FRAME = offers(400).assign(bag=lambda f: f.index % 2, currency="EUR")
FRAME = choose(FRAME, true_utility(FRAME) + 2 * FRAME.bag)
COLUMNS = {
    "features": ["price", "duration", "carrier", "bag"],
    "categorical": ["bag"],
    "currency": "currency",
}
SPELLINGS = [
    lambda bag: bag,
    lambda bag: bag.astype(float).astype(str),
    lambda bag: bag.astype(bool),
    lambda bag: bag.map({0: "FALSE", 1: "TRUE"}),
]


@pytest.fixture(scope="module", params=["mnl", "rf", "boosted", "attention"])
def model(request):
    return make_model(request.param, **QUICK[request.param]).fit(as_sets(FRAME, **COLUMNS))


@pytest.mark.parametrize("trained", SPELLINGS)
@pytest.mark.parametrize("name", ["mnl", "rf"])
def test_the_spellings_of_a_level_are_one_level(name, trained):
    model = make_model(name, **QUICK[name]).fit(
        as_sets(FRAME.assign(bag=trained(FRAME.bag)), **COLUMNS)
    )
    results = [evaluate(model, FRAME.assign(bag=spell(FRAME.bag)))["nll"] for spell in SPELLINGS]
    assert results == [results[0]] * len(SPELLINGS)
    assert results[0] < evaluate(model, FRAME.assign(bag=1 - FRAME.bag))["nll"] - 0.5


@pytest.mark.parametrize("sessions", [1, 400])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bag": lambda f: f.bag.map({0: "no", 1: "yes"})}, "knows no value of column 'bag'"),
        ({"carrier": lambda f: f.carrier + " airways"}, "knows no value of column 'carrier'"),
        ({"price": lambda f: f.price * 100}, "'price' seems to be in another unit"),
        ({"duration": lambda f: f.duration * 60}, "'duration' seems to be in another unit"),
        ({"currency": "USD"}, "in USD, but the model's are in EUR"),
    ],
)
def test_an_unlike_table_is_refused(model, change, cause, sessions):
    frame = FRAME[FRAME.session < sessions].assign(**change)
    for score in model.predict_proba, lambda f: rank_table(model, f), lambda f: evaluate(model, f):
        with pytest.raises(UnlikeTableError, match=cause):
            score(frame)
    with pytest.raises(UnlikeTableError, match=cause):
        model.predict_proba(as_sets(frame, **COLUMNS))


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"duration": lambda f: f.duration / 60}, "another unit"), ({"price": np.nan}, "blank")],
)
def test_a_whole_table_is_held_to_more_than_one_search(model, change, cause):
    with pytest.raises(UnlikeTableError, match=cause):
        model.predict_proba(FRAME.assign(**change))


@pytest.mark.parametrize(
    "change", [{"price": lambda f: f.price * 4}, {"carrier": "ZZ"}, {"currency": None}]
)
def test_dear_fares_and_a_new_carrier_are_ordinary(model, change):
    assert model.predict_proba(FRAME.assign(**change)).sum() == pytest.approx(400)


def test_a_renamed_alternative_is_refused_and_a_further_one_is_not():
    modes = FRAME.drop_duplicates(["session", "carrier"])
    modes = choose(modes, true_utility(modes))
    model = MultinomialLogit().fit(as_sets(modes))
    with pytest.raises(
        UnlikeTableError, match="has rail, which the model does not know, in place of AF"
    ):
        model.predict_proba(modes.replace({"carrier": {"AF": "rail"}}))
    further = pd.concat([modes, modes.drop_duplicates("session").assign(carrier="rail")])
    assert model.predict_proba(further).sum() == pytest.approx(400)


def test_a_model_knows_its_currency_and_converts_others(model, tmp_path):
    model.save(tmp_path / "model")
    loaded, in_yen = (
        load_model(tmp_path / "model"),
        FRAME.assign(price=FRAME.price * 128, currency="JPY"),
    )
    assert loaded.currency == "EUR"
    converted = rank_table(loaded, in_yen, rates={"jpy": 1 / 128})
    np.testing.assert_allclose(converted.probability, model.predict_proba(FRAME))
    assert converted.price.equals(in_yen.price)


def test_the_commands_take_rates(tmp_path):
    FRAME.assign(price=FRAME.price * 128, currency="JPY").to_csv(tmp_path / "yen.csv", index=False)
    model = MultinomialLogit().fit(as_sets(FRAME, **COLUMNS))
    model.save(tmp_path / "model")
    command = ["evaluate", str(tmp_path / "model"), str(tmp_path / "yen.csv")]
    assert isinstance(CliRunner().invoke(app, command).exception, CurrencyError)
    assert (
        f"{evaluate(model, FRAME)['nll']:.3f}"
        in CliRunner().invoke(app, [*command, "--rate", "JPY=0.0078125"]).stdout
    )


@pytest.mark.parametrize("convert", [polars.from_pandas, pa.Table.from_pandas, pd.DataFrame])
def test_tables_of_other_libraries_are_ranked_and_keep_their_own_rank(convert):
    model, frame = (
        MultinomialLogit().fit(as_sets(convert(FRAME))),
        convert(FRAME.assign(rank="captain")),
    )
    ranked = rank_table(model, frame)
    assert type(ranked) is type(frame)
    ranked = pd.DataFrame.from_arrow(ranked)
    np.testing.assert_allclose(ranked.probability, model.predict_proba(FRAME))
    assert set(ranked["rank"]) == {"captain"}
    assert (ranked.predicted_rank == 1).sum() == 400


def test_stops_are_stops_in_the_real_itineraries(real_data):
    sets = read_sets(real_data / "choice/itineraries.csv.gz", find_layout("amadeus"))
    outcome = what_if(
        MultinomialLogit().fit(sets),
        sets,
        {"changes": [{"where": {"stops": {"min": 1}}, "remove": True}]},
    )
    assert f"removes {np.count_nonzero(sets.features['nFlights'] > 2):,} offers" in outcome.notes[0]


def test_a_released_model_keeps_its_version_when_saved_again(tmp_path):
    model = load_model(REPOSITORY / "tests/fixtures/models/mnl.model")
    model.save(tmp_path / "again")
    assert model.version == load_model(tmp_path / "again").version == "7b271e287539"


def test_a_released_model_s_weight_still_counts_copies():
    """The fixture was trained on these simulated sessions, with `weight` as the layout's weight."""
    model = load_model(REPOSITORY / "tests/fixtures/models/weighted_mnl.model")
    frame = logit_choices(200).assign(weight=lambda f: 1 + f.session % 3)
    outcome = what_if(model, frame, {"changes": [{"price_percent": 1}]})
    assert outcome.by_carrier.bookings_before.sum() == pytest.approx(399)


def test_rates_need_a_price():
    table = {"search": [1, 1], "amount": [100.0, 120.0], "currency": ["USD", "USD"]}
    money = {"currency": "currency", "priced_in": "EUR", "rates": {"USD": 0.9}}
    with pytest.raises(InputError, match="no price to convert"):
        ChoiceSets.from_frame(table, session="search", features=["amount"], **money)
    sets = ChoiceSets.from_frame(table, session="search", price="amount", **money)
    assert sets.features["amount"].tolist() == [90, 108]


def test_display_position_counts_in_evaluation_only_on_request(tmp_path):
    frame = offers(400).assign(place=lambda f: f.groupby("session").cumcount(), at="2026-03-02")
    frame = choose(frame, true_utility(frame) - 2 * np.log1p(frame.place))
    frame.to_csv(tmp_path / "offers.csv", index=False)
    columns = "--session session --choice chosen --features price --position place --time at"
    command = ["train", str(tmp_path / "offers.csv"), "--model", "mnl", *columns.split()]
    CliRunner().invoke(app, [*command, "--out", str(tmp_path / "model")], catch_exceptions=False)
    model = load_model(tmp_path / "model")
    assert model.profile_["latest"].startswith("2026-03-02")
    assert evaluate(model, frame, as_displayed=True)["nll"] < evaluate(model, frame)["nll"] - 0.2
