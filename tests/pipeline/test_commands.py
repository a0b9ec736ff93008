"""`train`, `rank` and `evaluate`, with good and bad input."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from choice_data import as_sets, logit_choices
from support import run

from tripchoice import MultinomialLogit, load_model
from tripchoice.cli import main

COLUMNS = [
    "--session",
    "session",
    "--choice",
    "chosen",
    "--features",
    "price,duration,stops,carrier",
]
FRAME = logit_choices(200).assign(note="=keep me")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("offers.csv", index=False)
    MultinomialLogit().fit(as_sets(FRAME, context=[])).save("model")
    return tmp_path


@pytest.fixture
def tripchoice(monkeypatch):
    """Runs the command in this process, and gives its error message or None."""

    def call(*words):
        monkeypatch.setattr(sys, "argv", ["tripchoice", *words])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or None

    return call


def test_train_rank_and_evaluate_agree_with_the_library(folder):
    trained = run("tripchoice", "train", "offers.csv", "--model", "mnl", "--out", "new", *COLUMNS)
    model = load_model("model")
    assert f"Log-likelihood: {model.log_likelihood_:.4f}" in trained.stdout
    FRAME.drop(columns="chosen").to_parquet("unlabelled.parquet")
    run("tripchoice", "rank", "new", "unlabelled.parquet", "--out", "ranked.parquet")
    ranked = pd.read_parquet("ranked.parquet")
    pd.testing.assert_frame_equal(
        ranked.drop(columns=["probability", "rank"]), FRAME.drop(columns="chosen")
    )
    np.testing.assert_allclose(ranked.probability, model.predict_proba(FRAME))
    np.testing.assert_array_equal(
        ranked["rank"], ranked.groupby("session").probability.rank("first", ascending=False)
    )
    result = json.loads(run("tripchoice", "evaluate", "new", "offers.csv", "--json").stdout)
    assert result["nll"] == pytest.approx(-model.log_likelihood_ / 200)
    assert result["top_1"] == pytest.approx((ranked["rank"][FRAME.chosen == 1] == 1).mean())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train", "offers.csv", "--model", "mln", "--out", "out"], "Did you mean 'mnl'"),
        (["train", "offers.csv", "--model", "mnl", "--out", "out"], "session_id"),
        (
            ["train", "offers.csv", "--model", "rf", "--out", "out", "--set", "tres=3", *COLUMNS],
            "Did you mean 'trees'",
        ),
        (
            ["train", "offers.csv", "--model", "mnl", "--out", "out", "--features", "price"],
            "--session and --choice",
        ),
        (
            ["train", "offers.csv", "--model", "mnl", "--out", "offers.csv", *COLUMNS],
            "one of the inputs",
        ),
        (
            ["train", "offers.csv", "--model", "mnl", "--out", "out", "--by-market", *COLUMNS],
            "--market",
        ),
        (["train", "nowhere.csv", "--model", "mnl", "--out", "out", *COLUMNS], "nowhere.csv"),
        (["train", "empty.csv", "--model", "mnl", "--out", "out", *COLUMNS], "empty.csv"),
        (["train", "header.csv", "--model", "mnl", "--out", "out", *COLUMNS], "header.csv"),
        (["train", "model", "--model", "mnl", "--out", "out", *COLUMNS], "model"),
        (
            ["rank", "offers.csv", "offers.csv", "--out", "out.csv"],
            "offers.csv is not a tripchoice model",
        ),
        (["rank", "model", "offers.csv", "--out", "out.doc"], "out.doc"),
        (["rank", "model", "cut.parquet", "--out", "out.csv"], "cut.parquet"),
        (["rank", "model", "priceless.csv", "--out", "out.csv"], "'price'"),
        (["evaluate", "model", "unlabelled.csv"], "no column 'chosen'"),
    ],
)
def test_bad_input_ends_on_one_message_and_writes_nothing(folder, tripchoice, words, message):
    (folder / "empty.csv").touch()
    (folder / "cut.parquet").write_bytes(FRAME.to_parquet()[:2_000])
    FRAME[:0].to_csv("header.csv", index=False)
    FRAME.drop(columns="price").to_csv("priceless.csv", index=False)
    FRAME.drop(columns="chosen").to_csv("unlabelled.csv", index=False)
    before = set(folder.iterdir())
    assert message in tripchoice(*words)
    assert set(folder.iterdir()) == before


def test_a_missing_extra_is_named(folder):
    without_torch = (
        "import sys; sys.modules['torch'] = None; from tripchoice.cli import main; main()"
    )
    done = run(
        "python",
        "-c",
        without_torch,
        "train",
        "offers.csv",
        "--model",
        "pointer",
        "--out",
        "x",
        *COLUMNS,
        ok=False,
    )
    assert "tripchoice[networks]" in done.stderr


def test_help_loads_no_heavy_library():
    loaded = run("python", "-c", "import sys, tripchoice.cli; print(*sys.modules)").stdout.split()
    assert not {"numpy", "pandas", "pydantic", "pyarrow"} & set(loaded)
