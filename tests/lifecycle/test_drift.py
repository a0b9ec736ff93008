import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import run
from typer.testing import CliRunner

from tripchoice import ChoiceSets, MultinomialLogit, Segmented, evaluate, find_layout, read_sets
from tripchoice.cli import app
from tripchoice.lifecycle.drift import as_text, check_drift
from tripchoice.lifecycle.sessions import clustered_means
from tripchoice.tables import write_table


def table(sessions, seed=0, shift=0.0, cost_taste=-1.0, offers=5):
    random, rows = np.random.default_rng(seed), sessions * offers
    frame = pd.DataFrame(
        {"case": np.arange(sessions).repeat(offers), "cost": random.normal(shift, size=rows)}
    )
    frame = frame.assign(
        time=random.normal(size=rows),
        brand=np.array(["a", "b", "c"])[random.integers(3, size=rows)],
    )
    utility = (
        (cost_taste * frame.cost - 0.5 * frame.time + random.gumbel(size=rows))
        .to_numpy()
        .reshape(-1, offers)
    )
    return frame.assign(chosen=(utility == utility.max(axis=1, keepdims=True)).ravel())


def fit_table(frame):
    sets = ChoiceSets.from_frame(
        frame, session="case", choice="chosen", features=["cost", "time", "brand"]
    )
    return MultinomialLogit().fit(sets)


@pytest.fixture(scope="module")
def plain():
    return fit_table(table(5000))


def test_a_tiny_shift_is_stable_however_many_rows_show_it(plain):
    report = check_drift(plain, table(40_000, seed=1, shift=0.02))
    assert report["verdict"] == "stable"
    assert report["inputs"]["cost"]["shift"] == pytest.approx(0.02, abs=0.04)


def test_a_large_shift_has_scipys_effect_size_and_needs_no_choices(plain):
    new = table(2000, seed=1, shift=1)
    report = check_drift(plain, new.drop(columns="chosen"))
    assert (report["verdict"], report["performance"]) == ("retrain", None)
    assert [name for name, row in report["inputs"].items() if row["drifted"]] == ["cost"]
    assert report["inputs"]["cost"]["effect"] == pytest.approx(
        stats.ks_2samp(table(5000).cost, new.cost)[0], abs=0.02
    )


@pytest.mark.parametrize("shift", [0, 3])
def test_eight_sessions_are_too_few_however_many_offers_they_have(plain, shift):
    assert (
        check_drift(plain, table(8, seed=1, shift=shift, offers=1000))["verdict"]
        == "too_little_data"
    )


def test_false_alarms_are_rare_and_halved_sensitivity_is_caught(plain):
    for taste, verdict in [(-1, "stable"), (-0.5, "retrain")]:
        verdicts = [
            check_drift(plain, table(2000, seed, cost_taste=taste))["verdict"]
            for seed in range(1, 201)
        ]
        assert verdicts.count(verdict) >= 198


def test_travellers_who_grow_more_predictable_are_drift_too(plain):
    assert check_drift(plain, table(2000, seed=1, cost_taste=-3))["verdict"] == "retrain"


def test_unseen_categories_are_named(plain):
    report = check_drift(plain, table(2000, seed=1).replace({"brand": {"c": "NA"}}))
    brand = report["inputs"]["brand"]
    assert (report["verdict"], brand["unseen_examples"]) == ("retrain", ["NA"])
    assert brand["unseen"] == pytest.approx(1 / 3, abs=0.02)


def test_ids_too_many_to_remember_are_not_called_new():
    frame = table(4000)
    frame["hotel"] = [f"H{row % 8_000}" for row in frame.index]
    sets = ChoiceSets.from_frame(frame, session="case", choice="chosen", features=["cost", "hotel"])
    report = check_drift(MultinomialLogit(ridge=1).fit(sets), frame)
    assert "unseen" not in report["inputs"]["hotel"]
    rest = report["inputs"]["hotel"]["bins"][-1]
    assert rest["before"] == pytest.approx(rest["now"], abs=0.01)
    assert report["verdict"] == "stable"
    assert "hotel" in as_text(report)


@pytest.mark.parametrize("value", [np.nan, 0])
def test_lost_fares_are_a_data_fault_and_no_reason_to_retrain(model, week, value):
    frame = week(1)
    report = check_drift(model, frame.assign(price=frame.price.where(frame.index % 20 == 0, value)))
    assert report["verdict"] == "data_fault"
    assert [fault["column"] for fault in report["data_faults"]] == ["price"]
    assert "95%" in as_text(report)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda frame: {"price": frame.price * 160, "currency": "JPY"}, "JPY"),
        (lambda frame: {"currency": np.where(frame.index % 2, "USD", "EUR")}, "several currencies"),
        (lambda frame: {"price": frame.price * 100}, "another unit"),
        (
            lambda frame: {"trip_minutes": frame.trip_minutes.where(frame.index % 3 > 0, -1)},
            "is negative in 33%",
        ),
    ],
)
def test_a_table_that_the_model_would_misread_is_a_data_fault(model, week, change, named, tmp_path):
    frame = week(1, sessions=300)
    frame = frame.assign(**change(frame))
    report = check_drift(model, frame)
    assert (report["verdict"], report["performance"]) == ("data_fault", None)
    assert named in report["reasons"][0]
    model.save(tmp_path / "m.model")
    write_table(frame, tmp_path / "new.parquet")
    said = (
        CliRunner()
        .invoke(app, ["drift", str(tmp_path / "m.model"), str(tmp_path / "new.parquet")])
        .stdout
    )
    assert said.startswith("Verdict: data_fault")


def test_a_rate_cures_another_currency(model, week, tmp_path):
    model.save(tmp_path / "m.model")
    frame = week(1, sessions=300)
    write_table(frame.assign(price=frame.price * 160, currency="JPY"), tmp_path / "yen.parquet")
    words = [
        "drift",
        str(tmp_path / "m.model"),
        str(tmp_path / "yen.parquet"),
        "--rate",
        "JPY=0.00625",
    ]
    assert CliRunner().invoke(app, words).stdout.startswith("Verdict: stable")


@pytest.mark.parametrize("name", ["cheapest", "mnl", "rf"])
def test_each_kind_of_model_tells_a_change_of_taste_from_none(week, fit, model, name):
    fitted = (
        model if name == "mnl" else fit(week(0), name, **({"trees": 20} if name == "rf" else {}))
    )
    windows = [week(0), week(1), week(1, price_sensitivity=0.5)]
    assert [check_drift(fitted, frame)["verdict"] for frame in windows] == [
        "stable",
        "stable",
        "retrain",
    ]


def test_a_change_in_one_market_is_named(model, week):
    frame = week(1).copy()
    market = frame.origin + "-" + frame.destination
    name = market[frame.chosen == 1].value_counts().index[3]
    inside = frame[market == name]
    frame.loc[inside.index, "chosen"] = (
        ~inside.sample(frac=1, random_state=0).session_id.duplicated()
    ).astype("int8")
    report = check_drift(model, frame)
    assert report["verdict"] == "retrain"
    assert [
        market for market, row in report["performance"]["markets"].items() if row["drifted"]
    ] == [name]


def test_the_day_of_a_change_is_found(model, week):
    report = check_drift(model, pd.concat([week(1), week(2, price_sensitivity=0.2)]))
    assert report["performance"]["since"] == "2026-04-06"


def test_accuracy_by_day_is_what_evaluate_gives_and_lies_in_its_band(model, week):
    frame = week(1)
    days = check_drift(model, frame)["performance"]["days"]
    assert len(days) == 7
    for day, row in days.items():
        outside = evaluate(model, frame[frame.searched_at.dt.strftime("%Y-%m-%d") == day])
        assert (row["top_1"], row["nll"]) == pytest.approx(
            (outside["top_1"], outside["nll"]), abs=1e-4
        )
        assert abs(row["top_1"] - row["expected_top_1"]) < 3 * row["top_1_error"] < 0.1


def test_the_taste_that_changed_is_named_in_plain_words(plain):
    frame = table(2000, seed=1, cost_taste=-0.3)
    report = check_drift(plain, frame)
    cheap = frame.cost < frame.groupby("case").cost.transform("mean")
    name, row = next(iter(report["performance"]["tastes"].items()))
    assert (name, row["observed"]) == ("cost", pytest.approx(cheap[frame.chosen].mean(), abs=1e-4))
    assert "worse than it should" in report["reasons"][0]
    assert "lower 'cost'" in report["reasons"][1]


def test_bins_hold_the_shares_that_their_labels_say(plain):
    new = table(2000, seed=1, shift=1).replace({"brand": {"c": "d"}})
    inputs = check_drift(plain, new)["inputs"]
    first, *_, last = inputs["cost"]["bins"]
    assert first["now"] == pytest.approx(
        (new.cost <= float(first["label"].removeprefix("up to "))).mean(), abs=0.002
    )
    assert last["now"] == pytest.approx(
        (new.cost > float(last["label"].removeprefix("over "))).mean(), abs=0.002
    )
    brands = {
        one["label"]: (round(one["before"], 1), round(one["now"], 1))
        for one in inputs["brand"]["bins"]
    }
    assert brands == {"a": (0.3, 0.3), "b": (0.3, 0.3), "d": (0, 0.3), "(no longer seen)": (0.3, 0)}


def test_a_count_has_a_bin_for_each_value_and_every_column_sums_to_one(model, week):
    inputs = check_drift(model, week(1))["inputs"]
    assert [one["label"] for one in inputs["stays_saturday"]["bins"]] == ["0", "1"]
    for row in inputs.values():
        sums = [sum(one[when] for one in row["bins"]) for when in ("before", "now")]
        assert sums == pytest.approx([1, 1], abs=0.001)


def test_errors_count_each_person_once_as_statsmodels_does():
    import statsmodels.api as sm

    random = np.random.default_rng(0)
    people, weight = random.integers(40, size=300), random.uniform(1, 3, 300)
    values = random.normal(size=40)[people] + random.normal(size=300)
    outside = sm.WLS(values, np.ones(300), weight).fit(
        cov_type="cluster", cov_kwds={"groups": people}
    )
    np.testing.assert_allclose(
        clustered_means(values, weight, people)[:2], [outside.params, outside.bse]
    )


def test_the_profile_ignores_row_order_and_keeps_no_text(week, fit, model):
    shuffled = fit(week(0).sample(frac=1, random_state=0))
    np.testing.assert_equal(shuffled.profile_, model.profile_)
    assert week(0).office[0] not in repr(model.profile_)
    assert pd.Timestamp(model.profile_["latest"]) == week(0).searched_at.max().tz_localize(None)


def test_only_the_whole_model_has_a_profile(week):
    segmented = Segmented(model="mnl").fit(find_layout("flights").sets(week(0, sessions=200)))
    assert (hasattr(segmented, "profile_"), hasattr(segmented.pooled_, "profile_")) == (True, False)


def test_real_sessions_that_were_held_out_are_stable(real_data):
    sets = read_sets(real_data / "choice" / "itineraries.csv.gz", find_layout("amadeus"))
    held = sets.people % 2 == 0
    assert (
        check_drift(MultinomialLogit().fit(sets.take(~held)), sets.take(held))["verdict"]
        == "stable"
    )


def test_a_hotel_model_is_stable_on_other_real_users(real_data):
    from tripchoice.hotels import make_hotel_model

    events = pd.read_csv(real_data / "hotels" / "events.csv.gz")
    held = events.user_id % 10 == 3
    assert (
        check_drift(make_hotel_model("popularity").fit(events[~held]), events[held])["verdict"]
        == "stable"
    )


def test_the_command(plain, tmp_path):
    plain.save(tmp_path / "m.model")
    write_table(table(2000, seed=1, cost_taste=-0.5), tmp_path / "new.csv")
    assert (
        json.loads(run("tripchoice", "drift", "m.model", "new.csv", "--json", cwd=tmp_path).stdout)[
            "verdict"
        ]
        == "retrain"
    )
