"""Saved models. Those in fixtures/models are of format 1, and every later release must open them as they are."""

import json

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from choice_data import as_sets, logit_choices
from support import REPOSITORY

from tripchoice import InputError, MultinomialLogit, load_model
from tripchoice.models.storage import FORMAT_VERSION

RELEASED = [
    "cheapest",
    "shortest",
    "mnl",
    "nested",
    "lcm",
    "rf",
    "boosted",
    "pointer",
    "attention",
    "ensemble",
]
FIXTURES = REPOSITORY / "tests/fixtures/models"


@pytest.mark.parametrize("name", [*RELEASED, "segmented"])
def test_a_model_of_format_1_gives_the_predictions_that_it_gave(name):
    offers = pd.read_parquet(FIXTURES / "simulated_offers.parquet")
    np.testing.assert_allclose(
        load_model(FIXTURES / f"{name}.model").predict_proba(offers), offers[name], atol=1e-5
    )


@pytest.fixture
def saved(tmp_path):
    MultinomialLogit().fit(as_sets(logit_choices(50))).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        lambda data: data.replace(b"price", b"prize"),
        lambda data: safetensors.numpy.save({"weights": np.ones(3)}),
    ],
)
def test_a_damaged_model_is_refused(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(InputError, match="is not a tripchoice model, or is damaged"):
        load_model(saved)


def test_a_newer_format_is_refused(saved):
    saved.write_bytes(
        safetensors.numpy.save(
            {}, metadata={"tripchoice": json.dumps({"format": FORMAT_VERSION + 1})}
        )
    )
    with pytest.raises(InputError, match="Upgrade tripchoice"):
        load_model(saved)
