import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tripchoice import find_layout
from tripchoice.lifecycle.promotion import fingerprints, judge
from tripchoice.lifecycle.registry import Registry
from tripchoice.tables import write_table


@pytest.fixture
def contest(tmp_path):
    def judged(live, candidates, recent, training=None, trained_on=None, **options):
        registry = Registry(tmp_path / live.version if live else tmp_path)
        if live:
            live.save(tmp_path / "live.model")
            registry.promote(registry.add(tmp_path / "live.model", trained_on=trained_on))
        write_table(recent, tmp_path / "recent.parquet")
        if training is not None:
            write_table(training, options.setdefault("training", tmp_path / "training.parquet"))
        return judge(registry, {one.name: one for one in candidates}, tmp_path / "recent.parquet", **options)

    return judged


@pytest.fixture(scope="module")
def cheapest(week, fit):
    return fit(week(0), "cheapest")


def test_a_better_model_passes_with_scipys_paired_interval(contest, model, cheapest, week):
    recent = week(1, sessions=300)
    test = contest(cheapest, [model], recent)
    logs = [np.log(one.predict_proba(recent)[recent.chosen == 1]) for one in (model, cheapest)]
    assert test["passed"]
    assert test["interval"] == pytest.approx(tuple(stats.ttest_rel(*logs).confidence_interval()), abs=0.002)


def test_a_worse_or_equal_model_does_not_pass(contest, model, cheapest, week):
    assert not any(contest(model, [one], week(1, sessions=300))["passed"] for one in (cheapest, model))


def test_the_sessions_that_pick_a_challenger_do_not_test_it(contest, model, cheapest, week):
    test = contest(None, [cheapest, model], week(1, sessions=300))
    assert (test["challenger"], test["passed"], test["sessions"]) == ("mnl", True, 200)


def test_sessions_that_either_model_learnt_from_do_not_count(contest, model, cheapest, week, fit):
    first, second = week(1, sessions=300), week(2, sessions=300)
    both = pd.concat([first, second])
    assert contest(fit(first, "cheapest"), [model], both)["sessions"] == 300
    assert contest(cheapest, [fit(first)], both)["sessions"] == 300
    assert "Only 0 sessions" in contest(fit(second, "cheapest"), [model], both)["reason"]


def test_without_times_sessions_are_known_by_their_content(contest, week, fit, model):
    first, second = (week(number, sessions=300).drop(columns="searched_at") for number in (1, 2))
    live, known = fit(first, "cheapest"), fingerprints(find_layout("flights").sets(first))
    renumbered = pd.concat([first, second]).sample(frac=1, random_state=0)
    renumbered["session_id"] = pd.factorize(renumbered.session_id)[0]
    assert contest(live, [model], renumbered, training=week(0), trained_on=known)["sessions"] == 300
    assert "--unseen" in contest(live, [model], second)["reason"]
    assert contest(live, [model], second, unseen=True)["passed"]


def test_one_day_of_blank_fares_bars_a_model_that_would_win(contest, cheapest, week, fit):
    training = week(0).copy()
    training.loc[(training.searched_at.dt.day == 25) & (training.index % 20 > 0), "price"] = np.nan
    spoilt, recent = fit(training), week(1, sessions=300)
    assert contest(cheapest, [spoilt], recent)["passed"]
    test = contest(cheapest, [spoilt], recent, training)
    assert not test["passed"]
    assert "'price' is blank in 95% of the data on 2026-03-25" in test["reason"]


def test_a_first_model_is_barred_by_blank_fares_too(contest, week, fit):
    training, recent = (week(number, sessions=300) for number in (1, 2))
    training, recent = (part.assign(price=part.price.where(part.index % 20 == 0)) for part in (training, recent))
    assert contest(None, [fit(training)], recent, training)["data_fault"]


def test_a_simulated_model_never_replaces_a_real_one(contest, model, cheapest, week):
    assert not contest(cheapest, [model], week(1, sessions=300), simulated=True)["passed"]
