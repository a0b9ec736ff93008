import json

import numpy as np
import pandas as pd
import pytest
from support import run


@pytest.fixture(scope="module")
def folder(tmp_path_factory, modes, mode_logit, families, few):
    folder = tmp_path_factory.mktemp("commands")
    modes.assign(line=np.where(modes["mode"] == "bus", "007", "7")).to_csv(
        folder / "modes.csv", index=False, sep=";"
    )
    few.to_parquet(folder / "flights.parquet")
    mode_logit.save(folder / "modes.model")
    families["lcm"].save(folder / "lcm.model")
    return folder


def test_explain_answers_for_flights(folder):
    text = run(
        "tripchoice", "explain", "lcm.model", "flights.parquet", "--markets", 2, cwd=folder
    ).stdout
    for words in (
        "in EUR",
        "an hour saved",
        "largest markets",
        "elasticities",
        "main reasons",
        "are associations",
    ):
        assert words in text


def test_explain_writes_json_and_contributions_for_any_table(folder, mode_logit):
    done = run(
        "tripchoice",
        "explain",
        "modes.model",
        "modes.csv",
        "--json",
        "--out",
        "why.csv",
        cwd=folder,
    )
    estimates, why = mode_logit.summary().estimate, pd.read_csv(folder / "why.csv")
    wait = next(
        row for row in json.loads(done.stdout)["willingness_to_pay"] if row["feature"] == "wait"
    )
    assert wait["value"] == pytest.approx(-estimates["wait"] / estimates["cost"])
    distance = why.cost - why.groupby("case").cost.transform("mean")
    np.testing.assert_allclose(why.cost_contribution, estimates["cost"] * distance, atol=1e-9)


def test_explain_one_session(folder):
    assert (
        "session 17 rank"
        in run(
            "tripchoice", "explain", "modes.model", "modes.csv", "--session", 17, cwd=folder
        ).stdout
    )


def test_what_if_reads_columns_that_the_model_does_not_use(folder):
    (folder / "cut.yaml").write_text("changes:\n  - {where: {line: 007}, price_percent: -20}")
    done = run(
        "tripchoice",
        "what-if",
        "modes.model",
        "modes.csv",
        "cut.yaml",
        "--out",
        "sales.csv",
        cwd=folder,
    )
    sales = pd.read_csv(folder / "sales.csv").set_index("mode")
    assert (sales.share_after > sales.share_before).to_dict() == {
        "NO": False,
        "bus": True,
        "car": False,
    }
    assert (
        f"{sales.share_after['bus']:.1%}" in done.stdout
        and "among travellers who book" in done.stdout
    )


def test_a_faulty_scenario_ends_with_one_message(folder):
    (folder / "typo.yaml").write_text("changes:\n  - {where: {mode: cars}, remove: true}")
    done = run(
        "tripchoice", "what-if", "modes.model", "modes.csv", "typo.yaml", cwd=folder, ok=False
    )
    assert "typo.yaml, change 1: no offer has mode 'cars'" in done.stderr


def test_train_takes_an_instrument(folder, modes):
    modes.assign(tax=modes.cost + np.random.default_rng(0).normal(0, 9, len(modes))).to_csv(
        folder / "taxed.csv"
    )
    columns = [
        "--session",
        "case",
        "--choice",
        "chosen",
        "--features",
        "cost,wait",
        "--instrument",
        "tax",
    ]
    run(
        "tripchoice",
        "train",
        "taxed.csv",
        "--model",
        "mnl",
        "--out",
        "taxed.model",
        *columns,
        cwd=folder,
    )
    assert (
        "causal if 'tax'"
        in run("tripchoice", "explain", "taxed.model", "taxed.csv", cwd=folder).stdout
    )
