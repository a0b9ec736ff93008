from itertools import permutations

import numpy as np
import pytest

from tripchoice import BoostedTrees, Layout, contributions, main_reasons


def centred(values, sessions):
    return values - values.groupby(sessions).transform("mean")


def test_a_plain_logit_gives_coefficient_times_distance_from_the_mean(mode_logit, modes):
    found, estimates = contributions(mode_logit, modes), mode_logit.summary().estimate
    constants = modes["mode"].map(lambda mode: estimates.get(f"mode={mode}", 0))
    np.testing.assert_allclose(
        found.cost, estimates["cost"] * centred(modes.cost, modes.case), atol=1e-9
    )
    np.testing.assert_allclose(found["mode"], centred(constants, modes.case), atol=1e-9)


def test_they_sum_to_the_log_probability_in_any_row_order(any_model, few):
    offers = few[few.session_id.isin(few.session_id.unique()[:6])]
    found = contributions(any_model, offers)
    logs = offers.assign(log=np.log(any_model.predict_proba(offers))).log
    assert set(found.columns) <= set(offers.columns)
    np.testing.assert_allclose(found.sum(axis=1), centred(logs, offers.session_id), atol=1e-4)
    shuffled = contributions(any_model, offers.sample(frac=1, random_state=1))
    np.testing.assert_allclose(shuffled.sort_index(), found, atol=1e-4)


def test_derived_features_are_credited_to_their_column(families, few):
    found = contributions(families["cheapest"], few)
    assert found.price.abs().max() > 0.1
    np.testing.assert_allclose(found.drop(columns="price"), 0, atol=1e-12)


def test_trees_come_close_to_exact_shapley_values(modes):
    layout = Layout(
        session="case", choice="chosen", features=("cost", "wait", "mode"), engineered=False
    )
    model = BoostedTrees(max_trees=20, patience=20, learning_rate=0.3).fit(layout.sets(modes))
    offers = modes[modes.case < 20]
    typical = offers.assign(
        mode=min(offers["mode"], key=str.casefold),
        **offers.groupby("case")[["cost", "wait"]].transform("median"),
    )

    def worth(restored):
        return centred(
            offers.assign(p=np.log(model.predict_proba(typical.assign(**offers[[*restored]])))).p,
            offers.case,
        )

    orders = list(permutations(layout.features))
    exact = sum(
        worth(o[: o.index("cost") + 1]) - worth(o[: o.index("cost")]) for o in orders
    ) / len(orders)
    np.testing.assert_allclose(contributions(model, offers, orders=30).cost, exact, atol=0.02)
    assert np.corrcoef(contributions(model, offers).cost, exact)[0, 1] > 0.995


def test_main_reasons_are_the_largest_contributions(mode_logit):
    offers = {
        "case": [1, 2, 1],
        "cost": [10, 7, 40],
        "wait": [20, 7, 10],
        "mode": ["bus", "car", "bus"],
    }
    cheap, alone, dear = main_reasons(mode_logit, offers)
    assert [reason["feature"] for reason in cheap] == ["cost", "wait"]
    assert cheap[0]["contribution"] == pytest.approx(
        -15 * mode_logit.summary().estimate["cost"], abs=1e-4
    )
    assert dear[0]["contribution"] < 0
    assert alone == []


def test_missing_values_and_empty_tables(families, few):
    gaps = few.assign(price=few.price.mask(few.index % 3 == 0), stay_minutes=np.nan)
    assert np.isfinite(contributions(families["boosted"], gaps)).all(axis=None)
    assert contributions(families["mnl"], few[:0]).empty
