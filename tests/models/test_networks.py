"""What the networks promise beyond the contract of every family."""

import os
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from choice_data import as_sets, choose, logit_choices, offers
from support import run

from tripchoice import InputError, evaluate, find_layout, make_model, read_sets
from tripchoice.choice.metrics import nll
from tripchoice.models.networks.batches import Batch, Batches

NAMES = ["pointer", "attention"]
TRAIN = logit_choices(300)


def fit(name, frame=TRAIN, layout=(), **settings):
    return make_model(name, **{"max_epochs": 3, "width": 8} | settings).fit(
        as_sets(frame, **dict(layout))
    )


@pytest.fixture(scope="module", params=NAMES)
def model(request):
    return fit(request.param)


def test_the_pointer_follows_equation_11():
    model, session = (
        fit("pointer"),
        as_sets(TRAIN[TRAIN.session == 0].drop_duplicates("price").sort_values("price")),
    )
    network, batch = model._module, Batch.of(model._encoder.encode(session, 0.0)[0], np.array([0]))
    weights = {name: weight.astype(float) for name, weight in model.weights_.items()}
    inputs = network.offer(batch.numbers, batch.codes) + network.context(
        batch.context_numbers, batch.context_codes
    )

    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    state, cell, states = np.zeros(8), np.zeros(8), []
    for offer in inputs[0].detach().numpy():
        gates = weights["encoder.weight_ih_l0"] @ offer + weights["encoder.weight_hh_l0"] @ state
        enter, forget, new, leave = np.split(
            gates + weights["encoder.bias_ih_l0"] + weights["encoder.bias_hh_l0"], 4
        )
        cell = sigmoid(forget) * cell + sigmoid(enter) * np.tanh(new)
        states.append(state := sigmoid(leave) * np.tanh(cell))
    decoder = np.tanh(weights["w2.weight"] @ states[-1] + weights["w2.bias"])
    odds = np.exp([model.scale_ * decoder @ weights["w1.weight"] @ state for state in states])
    np.testing.assert_allclose(model.predict_proba(session), odds / odds.sum(), atol=1e-6)


def test_padding_changes_nothing(model):
    alone = np.concatenate(
        [model.predict_proba(TRAIN[TRAIN.session == session]) for session in range(12)]
    )
    np.testing.assert_allclose(model.predict_proba(TRAIN)[: len(alone)], alone, atol=1e-6)


def test_batches_hold_each_session_once_with_little_padding(model):
    sequences = model._sequences(as_sets(logit_choices(4000, most=50)))
    batches = Batches(sequences, 2000, np.random.default_rng(0))
    assert np.sort(np.concatenate(batches.members())).tolist() == list(range(4000))
    assert sum(batch.copies.numel() for batch in batches) < 1.03 * sequences.groups.n_rows


def test_identical_offers_are_equally_likely(model):
    frame = pd.concat([TRAIN, TRAIN.drop_duplicates("session")])
    probabilities = pd.Series(model.predict_proba(frame), frame.index)
    assert (probabilities.groupby(level=0).nunique() == 1).all()


def test_a_session_of_5000_offers_is_learnt_from_and_scored(model):
    large = (
        offers(1000, seed=3)
        .head(5000)
        .assign(session=-1, income=50.0, chosen=lambda f: (f.index == 7) * 1)
    )
    frame = pd.concat([TRAIN[TRAIN.session < 40], large, large.assign(session=-2)])
    probabilities = fit(model.name, frame, max_epochs=1).predict_proba(large)
    assert len(probabilities) == 5000
    assert probabilities.sum() == pytest.approx(1)


def test_the_seed_decides_the_model_and_nothing_else_is_touched(
    model, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    random, threads = torch.manual_seed(123).get_state(), torch.get_num_threads()
    assert fit(model.name).version == model.version
    assert not np.allclose(
        fit(model.name, seed=1).predict_proba(TRAIN), model.predict_proba(TRAIN), atol=1e-4
    )
    assert torch.equal(torch.get_rng_state(), random)
    assert (torch.get_num_threads(), os.listdir(), capfd.readouterr()) == (threads, [], ("", ""))  # noqa: PTH208


def test_training_stops_early_and_goes_back_to_a_good_epoch():
    contrary = as_sets(choose(offers(200, seed=2), offers(200, seed=2).price))
    model = make_model("pointer", max_epochs=30, patience=2, width=8).fit(as_sets(TRAIN), contrary)
    assert len(model.history_) == model.epoch_ + 3 < 10
    uncalibrated = model.utilities(contrary) / model.scale_
    assert nll(contrary, uncalibrated) == pytest.approx(model.history_[model.epoch_], abs=1e-5)
    assert evaluate(model, contrary)["nll"] < model.history_[model.epoch_]
    assert model.history_[model.epoch_] < model.history_[-1]


@pytest.mark.parametrize("name", NAMES)
def test_weights_and_counts_decide_whose_taste_is_learnt(name):
    frame = offers(300)
    thrifty = frame.session % 2 == 0
    frame = choose(frame, np.where(thrifty, -0.03, 0.03) * frame.price).assign(
        weight=np.where(thrifty, 2e9, 1e8)
    )
    weighted = fit(name, frame, {"weight": "weight"}, max_epochs=8, dropout=0).predict_proba(frame)
    counted = fit(
        name, frame.assign(chosen=frame.chosen * np.where(thrifty, 1, 20)), max_epochs=8, dropout=0
    ).predict_proba(frame)
    assert weighted @ frame.price / 300 < frame.price.mean() - 25
    assert counted @ frame.price / 300 > frame.price.mean() + 25


def test_attention_learns_tastes_that_depend_on_the_traveller():
    def travellers(sessions, seed):
        frame = offers(sessions, seed)
        return choose(
            frame, np.where(frame.income > 50, -0.03 * frame.duration, -0.04 * frame.price), seed
        )

    train, test = as_sets(travellers(800, 0)), as_sets(travellers(400, 1))
    logit, attention = (
        evaluate(make_model(name).fit(train), test)["nll"] for name in ("mnl", "attention")
    )
    assert attention < logit - 0.2


def test_attention_learns_an_effect_of_the_rivals_that_no_feature_describes():
    def compromisers(sessions, seed):
        frame = offers(sessions, seed)
        frame["price"] += np.random.default_rng(seed).uniform(0, 600, sessions)[frame.session]
        distance = abs(frame.price - frame.groupby("session").price.transform("mean"))
        return as_sets(choose(frame, -0.05 * distance, seed), features=["price"], context=[])

    train, test = compromisers(1500, 0), compromisers(400, 1)
    network = make_model("attention", features="given", dropout=0).fit(train)
    assert (
        evaluate(network, test)["nll"] < evaluate(make_model("mnl").fit(train), test)["nll"] - 0.2
    )


def test_display_position_is_a_control(model):
    frame = offers(400).assign(slot=lambda f: f.groupby("session").cumcount())
    frame = choose(frame, -3 * np.log1p(frame.slot) - 0.01 * frame.price)
    fitted, first = (
        fit(model.name, frame, {"position": "slot"}, max_epochs=12, learning_rate=0.05),
        frame.slot == 0,
    )
    assert fitted.predict_proba(frame, as_displayed=True)[first].mean() > 0.55
    np.testing.assert_array_equal(
        fitted.predict_proba(frame), fitted.predict_proba(frame.assign(slot=-frame.slot))
    )


def test_predicting_does_not_import_lightning(tmp_path):
    fit("attention").save(tmp_path / "model")
    TRAIN.to_parquet(tmp_path / "offers.parquet")
    script = """
import sys, pandas, tripchoice
tripchoice.load_model("model").predict_proba(pandas.read_parquet("offers.parquet"))
print([name for name in ("torch", "pytorch_lightning", "lightning_fabric") if name in sys.modules])
"""
    assert run(sys.executable, "-c", script, cwd=tmp_path).stdout.strip() == "['torch']"


@pytest.mark.skipif(
    torch.cuda.is_available() or torch.backends.mps.is_available(), reason="there is a GPU"
)
def test_asking_for_a_missing_gpu_says_so():
    with pytest.raises(InputError, match="finds none"):
        fit("pointer", device="gpu")


def test_the_pointer_on_real_itineraries(real_data):
    sets = read_sets(real_data / "choice/itineraries.csv.gz", find_layout("amadeus"))
    folds = [sets.ids % 5 == fold for fold in range(5)]
    losses = [
        evaluate(make_model("pointer").fit(sets.take(~test)), sets.take(test))["nll"]
        for test in folds
    ]
    assert np.mean(losses) <= 2.58
