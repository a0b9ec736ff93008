"""The pipeline, the `rank` command and HTTP agree, for every family."""

import json
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from tripchoice import load_model
from tripchoice.cli import app
from tripchoice.models.catalogue import family_names
from tripchoice.params import Params
from tripchoice.stages import evaluate, extract, features, match, segment, source, train
from tripchoice.stages.common import EVALUATION, FEATURES, MODELS, SOURCE, read_split

NETWORK = {"max_epochs": 1, "width": 8}
SMALL = {
    "lcm": {"n_classes": 2, "n_starts": 1},
    "rf": {"trees": 3, "max_depth": 4},
    "boosted": {"max_trees": 4},
    "pointer": NETWORK,
    "attention": NETWORK,
    "ensemble": {"folds": 2, "members": {"mnl": {}, "rf": {"trees": 2, "max_depth": 3}}},
}
TOLERANCE = {"rtol": 1e-5, "atol": 1e-9}  # trees and networks compute in single precision


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """After every stage of the pipeline, from raw logs to the evaluation."""
    folder = tmp_path_factory.mktemp("pipeline")
    given = {
        "simulator": {"sessions": 120, "markets": 8, "days": 4, "noise": False, "browsing": 0},
        "segment": {"min_sessions": 12},
        "models": {name: SMALL.get(name, {}) for name in family_names()},
        "evaluate": {"bootstrap_draws": 100},
    }
    params = Params.parse(given, "the test")
    with chdir(folder):
        for stage in (
            source.source,
            extract.extract,
            match.match,
            features.features,
            segment.segment,
        ):
            stage(params)
        for name in params.models:
            train.train(params, name)
        evaluate.evaluate(params)
    return folder


def probabilities(response):
    assert response.status_code == 200, response.text
    return pd.DataFrame(response.json()["offers"])


@pytest.mark.parametrize("name", family_names())
def test_pipeline_command_and_server_agree(name, workspace, client_of, as_rows, monkeypatch):
    monkeypatch.chdir(workspace)
    path, table = MODELS / f"{name}.model", FEATURES / "test.parquet"
    sessions, model = pd.read_parquet(table), load_model(path)
    in_pipeline = model.predict_proba(read_split("test"))

    done = CliRunner().invoke(
        app, ["rank", str(path), str(table), "--out", f"{name}.parquet"], catch_exceptions=False
    )
    assert done.exit_code == 0, done.output
    from_command = pd.read_parquet(f"{name}.parquet")

    shown = sessions.drop(columns="chosen")
    with client_of(path) as client:
        at_once = probabilities(client.post("/rank", json={"offers": as_rows(shown)}))
        one_by_one = pd.concat(
            probabilities(
                client.post("/rank", json={"offers": as_rows(rows.drop(columns="session_id"))})
            )
            for _, rows in shown.groupby("session_id", sort=False)
        )
        assert client.get("/health").json()["model"] == model.version

    for answer in (from_command, at_once, one_by_one):
        np.testing.assert_allclose(answer.probability, in_pipeline, **TOLERANCE)
    assert at_once["rank"].tolist() == from_command["rank"].tolist()
    reported = json.loads((EVALUATION / "metrics.json").read_text())[name]["nll"]
    served = -np.log(one_by_one.probability.to_numpy()[sessions.chosen == 1]).mean()
    assert served == pytest.approx(reported, abs=1e-4)


def test_offers_as_logged_get_the_probabilities_of_their_matched_sessions(
    workspace, client_of, as_rows
):
    sessions = pd.read_parquet(workspace / FEATURES / "test.parquet").drop_duplicates(
        ["search_id", "offer_id"]
    )
    logged = pd.read_parquet(workspace / SOURCE / "searches.parquet").astype(
        {"search_id": str, "offer_id": str}
    )
    logged = sessions[["search_id", "offer_id"]].merge(logged)
    assert logged.inbound_flights.isna().any() and logged.inbound_flights.notna().any()
    expected = load_model(workspace / MODELS / "boosted.model").predict_proba(sessions)
    mixed = np.random.default_rng(0).permutation(len(logged))
    with client_of(workspace / MODELS / "boosted.model") as client:
        answer = probabilities(client.post("/rank", json={"offers": as_rows(logged.iloc[mixed])}))
    np.testing.assert_allclose(answer.probability, expected[mixed], **TOLERANCE)
