"""Unbooked searches through the pipeline's stages, which run in this process."""

import json

import numpy as np
import pytest
from support import set_params

from tripchoice import MultinomialLogit, find_layout, load_model
from tripchoice.flights.simulator import simulate_sessions, true_probabilities
from tripchoice.stages import evaluate, extract, features, match, segment, source, train
from tripchoice.stages.common import read_params
from tripchoice.tables import read_table
from tripchoice.workspace import init_workspace

pytestmark = pytest.mark.filterwarnings(
    "ignore::tripchoice.errors.DataWarning", "ignore::tripchoice.errors.FitWarning"
)


def test_the_pipeline_learns_the_travellers_conversion_and_tastes(tmp_path, monkeypatch):
    init_workspace(tmp_path)
    world = {"sessions": 500, "days": 5, "markets": 5, "browsing": 3, "travellers": "logit"}
    set_params(
        tmp_path,
        simulator=world | {"walk_away": True},
        match={"unbooked": 0.3},
        segment={"enabled": False},
        models={"mnl": {"features": "given"}},
        evaluate={"pricing": {"where": {"stops": 0}, "cost": 40}, "shortlist": {"size": 5}},
    )
    monkeypatch.chdir(tmp_path)
    params = read_params()
    for stage in (source.source, extract.extract, match.match, features.features, segment.segment):
        stage(params)
    train.train(params, "mnl")
    evaluate.evaluate(params)
    assert json.loads((tmp_path / "work/features/layout.json").read_text())["no_purchase"]
    assert "mnl" in json.loads((tmp_path / "work/evaluation/metrics.json").read_text())
    report = (tmp_path / "work/evaluation/report.html").read_text()
    assert "Profit of the seller" in report and "against the cheapest" in report

    model = load_model(tmp_path / "work/models/mnl.model")
    test = read_table(tmp_path / "work/features/test.parquet")
    expected = true_probabilities(test, params.simulator) @ test.trip_weight
    assert model.predict_proba(test) @ test.trip_weight == pytest.approx(expected, rel=0.15)

    travellers = find_layout("flights").sets(simulate_sessions(params.simulator))
    true = MultinomialLogit(features="given").fit(travellers).summary().estimate
    tastes = ["price", "trip_minutes"]
    np.testing.assert_allclose(model.summary().estimate[tastes], true[tastes], rtol=0.2)


def test_the_truth_is_of_the_same_outcomes_as_the_models(tmp_path, monkeypatch):
    init_workspace(tmp_path)
    set_params(
        tmp_path,
        simulator={"sessions": 100, "days": 3, "markets": 3, "browsing": 3, "walk_away": True},
        segment={"enabled": False},
        models={"cheapest": {}},
    )
    monkeypatch.chdir(tmp_path)
    params = read_params()
    for stage in (source.source, extract.extract, match.match, features.features):
        stage(params)
    frame = read_table(tmp_path / "work/features/test.parquet")
    booked = find_layout("flights").sets(frame)
    np.testing.assert_allclose(booked.groups.sum(evaluate._truth(frame, booked, params)), 1)

    everyone_books = params.simulator.model_copy(update={"walk_away": False})
    with_unbooked = find_layout("flights").sets(frame.assign(trip_weight=1))
    params = params.model_copy(update={"simulator": everyone_books})
    assert evaluate._truth(frame, with_unbooked, params) is None
