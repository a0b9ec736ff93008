import copy

import numpy as np
import pandas as pd
import pytest
from choice_data import as_sets, choose, logit_choices, offers, true_utility
from scipy import stats

from tripchoice import evaluate, make_model
from tripchoice.errors import DataWarning, TripchoiceError
from tripchoice.hotels import SimulatorSettings, simulate_events
from tripchoice.hotels.models.base import make_hotel_model
from tripchoice.lifecycle.promotion import judge, promote_version, register
from tripchoice.lifecycle.registry import Registry
from tripchoice.tables import write_table


class Arena:
    """A registry, with the files that its models and sessions need."""

    def __init__(self, folder):
        self.folder = folder
        self.registry = Registry(folder / "registry")

    def file(self, frame, name):
        write_table(frame, self.folder / f"{name}.parquet")
        return self.folder / f"{name}.parquet"

    def add(self, model, training=None, held_out=None, **lineage):
        model.save(self.folder / "added.model")
        if training is None:
            return self.registry.add(self.folder / "added.model", lineage=lineage)
        files = {"training": self.file(training, "learnt"), "held_out": self.file(held_out, "held")}
        return register(
            self.registry, self.folder / "added.model", **files, metrics={}, lineage=lineage
        )

    def with_live(self, model, *data, **lineage):
        self.registry.promote(self.add(model, *data, **lineage))
        return self

    def judge(self, candidates, recent, training=None, **options):
        if training is not None:
            options["training"] = self.file(training, "training")
        return judge(
            self.registry,
            {one.name: one for one in candidates},
            self.file(recent, "recent"),
            **options,
        )


@pytest.fixture
def arena(tmp_path):
    return Arena(tmp_path)


@pytest.fixture(scope="module")
def cheapest(week, fit):
    return fit(week(0), "cheapest")


@pytest.fixture(scope="module")
def own():
    """A model of other columns than the simulator's, with its test and training sessions."""
    training, recent = logit_choices(300), logit_choices(100, seed=1)
    return [make_model("mnl").fit(as_sets(training))], recent, training


def log_chances(model, frame, **options):
    return np.log(model.predict_proba(frame, **options)[frame.chosen == 1])


def test_a_better_model_passes_with_scipys_paired_interval(arena, model, cheapest, week):
    recent = week(1, sessions=300)
    test = arena.with_live(cheapest).judge([model], recent)
    expected = stats.ttest_rel(log_chances(model, recent), log_chances(cheapest, recent))
    assert (test["passed"], test["outcome"]) == (True, "better")
    assert test["interval"] == pytest.approx(tuple(expected.confidence_interval()))
    assert test["reason"].startswith(
        "It is better than version 1. On 300 unseen sessions its NLL is"
    )


def test_a_worse_or_equal_model_does_not_pass(arena, model, cheapest, week):
    arena.with_live(model)
    for challenger, words in [
        (cheapest, "It is worse than"),
        (model, "It is not clearly better than"),
    ]:
        test = arena.judge([challenger], week(1, sessions=300), replace=True)
        assert (test["passed"], test["outcome"]) == (False, "not_better")
        assert test["reason"].startswith(words)


def test_the_sessions_that_pick_a_challenger_do_not_test_it(arena, model, cheapest, week):
    test = arena.judge([cheapest, model], week(1, sessions=300))
    assert (test["challenger"], test["outcome"], test["sessions"]) == ("mnl", "first", 200)


def test_sessions_that_either_model_learnt_from_do_not_count(arena, model, cheapest, week, fit):
    first, second = week(1, sessions=300), week(2, sessions=300)
    both = pd.concat([first, second])
    assert arena.with_live(fit(first, "cheapest")).judge([model], both)["sessions"] == 300
    assert arena.with_live(cheapest).judge([fit(first)], both)["sessions"] == 300
    assert "Only 0 sessions" in arena.judge([fit(second)], both)["reason"]


def test_without_times_sessions_are_known_by_their_content(arena, week, fit, model):
    first, second = (week(number, sessions=300).drop(columns="searched_at") for number in (1, 2))
    renumbered = pd.concat([first, second]).sample(frac=1, random_state=0)
    renumbered["session_id"] = pd.factorize(renumbered.session_id)[0]
    arena.with_live(fit(first, "cheapest"), first, second)
    assert arena.judge([model], renumbered, training=week(0))["sessions"] == 300
    assert "--unseen" in arena.judge([model], second)["reason"]
    assert arena.judge([model], second, unseen=True)["passed"]


def test_a_survey_that_repeats_its_questions_is_tested_on_the_held_out_people(arena):
    questions = offers(10)
    asked = pd.concat(
        [questions.assign(session=questions.session + 10 * person) for person in range(40)]
    )
    survey = choose(asked.reset_index(drop=True), true_utility(asked))
    training, held_out = survey[survey.session < 300], survey[survey.session >= 300]
    arena.with_live(make_model("cheapest").fit(as_sets(training)), training, held_out)
    test = arena.judge([make_model("mnl").fit(as_sets(training))], survey, training)
    assert (test["outcome"], test["sessions"]) == ("better", 100)


def test_a_gain_that_comes_from_display_position_does_not_count(arena):
    def shown(sessions, seed):
        frame = offers(sessions, seed)
        frame["position"] = frame.groupby("session").cumcount() + 1
        return choose(frame, true_utility(frame) - 2.5 * np.log(frame.position), seed)

    training, recent = shown(600, 0), shown(600, 1)
    live = make_model("mnl").fit(as_sets(training))
    challenger = make_model("mnl").fit(as_sets(training, position="position"))
    assert (
        log_chances(challenger, recent, as_displayed=True).mean()
        > log_chances(live, recent).mean() + 0.2
    )
    test = arena.with_live(live).judge([challenger], recent, unseen=True)
    assert test["outcome"] == "not_better"
    assert test["score"] == pytest.approx(-log_chances(challenger, recent).mean())
    test = arena.with_live(challenger).judge([live], recent, unseen=True)
    assert test["rival_score"] == pytest.approx(-log_chances(challenger, recent).mean())


def test_hotels_go_by_map_at_5_whatever_their_nll(arena):
    world = {"destinations": 20, "booking_share": 0.6}
    events = simulate_events(SimulatorSettings(rows=3000, **world))
    recent = simulate_events(SimulatorSettings(rows=1500, seed=1, start="2015-01-02", **world))
    good = make_hotel_model("popularity").fit(events)
    poor = make_hotel_model("popularity").fit(events.sample(100, random_state=0))
    too_sure = copy.copy(good)
    too_sure.scale_ = 30 * good.scale_

    test = arena.with_live(poor).judge([too_sure], recent)
    bookings = recent[recent.is_booking == 1]
    hits = good.recommend(bookings) == bookings.hotel_cluster.to_numpy()[:, None]
    assert (test["outcome"], test["metric"]) == ("better", "map_5")
    assert test["score"] == pytest.approx((hits @ (1 / np.arange(1, 6))).mean(), abs=0.002)
    assert "bookings its MAP@5 is" in test["reason"]
    assert arena.with_live(too_sure).judge([good], recent)["outcome"] == "not_better"


def test_one_day_of_blank_fares_bars_a_model_that_would_win(arena, cheapest, week, fit):
    training = week(0).copy()
    training.loc[(training.searched_at.dt.day == 25) & (training.index % 20 > 0), "price"] = np.nan
    spoilt, recent = fit(training), week(1, sessions=300)
    assert arena.with_live(cheapest).judge([spoilt], recent)["passed"]
    for replace in (False, True):
        test = arena.judge([spoilt], recent, training, replace=replace)
        assert (test["passed"], test["outcome"]) == (False, "data_fault")
        assert "'price' is blank in 95% of the data on 2026-03-25" in test["reason"]


def test_a_first_model_is_barred_by_blank_fares_too(arena, week, fit):
    training, recent = (week(number, sessions=300) for number in (1, 2))
    training, recent = (
        part.assign(price=part.price.where(part.index % 20 == 0)) for part in (training, recent)
    )
    assert arena.judge([fit(training)], recent, training)["data_fault"]


def test_a_real_model_of_other_columns_or_older_dates_replaces_a_simulated_one(
    arena, model, own, week, fit
):
    arena.with_live(model, simulated=True)
    older = [fit(week(-2, sessions=300))], week(-1, sessions=300), week(-2, sessions=300)
    for challenge in (own, older):
        test = arena.judge(*challenge)
        assert (test["passed"], test["outcome"]) == (True, "replaces_simulated")
        assert "takes the place of version 1, which learnt from simulated data" in test["reason"]


def test_a_real_model_must_still_beat_equal_chances(arena, model, own):
    noise = choose(offers(300), np.zeros(len(offers(300))))
    test = arena.with_live(model, simulated=True).judge(own[0], noise, own[2])
    assert (test["passed"], test["outcome"]) == (False, "no_better_than_chance")


def test_a_real_model_is_replaced_without_a_comparison_only_on_request(
    arena, model, own, week, fit
):
    arena.with_live(model, simulated=False)
    older = [fit(week(-2, sessions=300))], week(-1, sessions=300), week(-2, sessions=300)
    for challenge, obstacle in [
        (own, "reads columns that this data lacks: 'session_id'"),
        (older, "up to 2026-03-29"),
    ]:
        test = arena.judge(*challenge)
        assert (test["passed"], test["outcome"]) == (False, "incomparable")
        assert obstacle in test["reason"]
        test = arena.judge(*challenge, replace=True)
        assert (test["passed"], test["outcome"]) == (True, "replaces_incomparable")


def test_a_model_of_another_currency_cannot_be_compared(arena, model, week, fit):
    training, recent = (week(number, sessions=300) for number in (1, 2))
    training, recent = (
        part.assign(price=part.price * 160, currency="JPY") for part in (training, recent)
    )
    test = arena.with_live(model).judge([fit(training)], recent, training)
    assert (test["outcome"], "JPY" in test["reason"]) == ("incomparable", True)


def test_impossible_offers_count_as_in_evaluate(arena, model, cheapest, week):
    recent = week(1, sessions=300).copy()
    recent.loc[(recent.index % 97 == 0) & (recent.chosen == 0), "price"] = 0
    with pytest.warns(DataWarning):
        assert arena.with_live(cheapest).judge([model], recent)["score"] == pytest.approx(
            evaluate(model, recent)["nll"]
        )


def test_too_few_sessions_are_said_to_be_so(arena, own):
    candidates, recent, training = own
    test = arena.judge(candidates, recent[recent.session < 10], training)
    assert (test["passed"], test["outcome"]) == (False, "too_few_sessions")
    assert "Only 10 sessions" in test["reason"]


def test_a_simulated_model_never_replaces_a_real_one_in_silence(arena, model, cheapest, week):
    registry = arena.with_live(cheapest, simulated=False).registry
    assert (
        arena.judge([model], week(1, sessions=300), simulated=True, replace=True)["outcome"]
        == "simulated"
    )
    recent = arena.file(week(1, sessions=300), "recent")
    marked, unmarked = arena.add(model, simulated=True), arena.add(model)
    (arena.folder / "SIMULATED.txt").touch()
    for version in (marked, unmarked):
        with pytest.raises(
            TripchoiceError, match=r"simulated data does not replace version 1.*--force"
        ):
            promote_version(registry, version, recent)
    assert "learnt from SIMULATED data, unlike version 1" in promote_version(
        registry, marked, force=True
    )
    assert "SIMULATED" not in promote_version(registry, 1, force=True)
    registry.rollback()
    assert "learnt from SIMULATED data, unlike version 1" in registry.history()[-1]["reason"]
