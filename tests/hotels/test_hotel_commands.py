import json

import pandas as pd
import pytest
import yaml
from support import run

from tripchoice import load_model
from tripchoice.hotels.simulator import as_searches
from tripchoice.workspace import init_workspace


@pytest.fixture(scope="module")
def folder(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hotels")
    (folder / "events.csv").write_text(frame.to_csv()[:-30])
    done = run(
        "tripchoice",
        "hotels",
        "train",
        "events.csv",
        "--model",
        "jaccard",
        "--out",
        "model",
        cwd=folder,
    )
    assert "1 rows that are cut short" in done.stderr
    return folder


def test_recommend_keeps_ids_or_numbers_the_rows(folder, later):
    searches = as_searches(later[:6]).assign(id=["007", "b", "c", "d", "e", "f"])
    searches.to_csv(folder / "named.csv")
    lines = searches.drop(columns="id").to_csv(index=False).splitlines()
    (folder / "plain.csv").write_text("\n".join([*lines[:3], "cut,short", *lines[3:]]))
    expected = [" ".join(map(str, row)) for row in load_model(folder / "model").recommend(searches)]
    for name, ids in {"named": searches.id, "plain": [0, 1, 3, 4, 5, 6]}.items():
        run(
            "tripchoice",
            "hotels",
            "recommend",
            "model",
            f"{name}.csv",
            "--out",
            "out.csv",
            cwd=folder,
        )
        rows = [f"{key},{clusters}" for key, clusters in zip(ids, expected, strict=True)]
        assert (folder / "out.csv").read_text().splitlines() == ["id,hotel_cluster", *rows]


def test_drift_reads_events(folder, later):
    later.to_csv(folder / "later.csv")
    result = json.loads(
        run("tripchoice", "drift", "model", "later.csv", "--json", cwd=folder).stdout
    )
    assert result["sessions"] == later.is_booking.sum() and "nights" in result["inputs"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train events.csv --model jacard --out other", "Did you mean 'jaccard'"),
        ("recommend model events.csv --out events.csv", "one of the inputs"),
    ],
)
def test_mistakes_get_one_message(folder, words, message):
    assert message in run("tripchoice", "hotels", *words.split(), cwd=folder, ok=False).stderr


def test_the_pipeline_runs_under_dvc(tmp_path):
    init_workspace(tmp_path)
    models = {
        "popularity": {},
        "svm-rbf": {"gamma": [0.05, 0.2], "C": 1, "landmarks": 10, "sweep_rows": 200},
    }
    params = yaml.safe_load((tmp_path / "hotels/params.yaml").read_text())
    (tmp_path / "hotels/params.yaml").write_text(
        yaml.safe_dump(params | {"simulator": {"rows": 1500}, "models": models})
    )
    run("dvc", "repro", "hotels/dvc.yaml", cwd=tmp_path)
    work = tmp_path / "hotels/work"
    metrics = json.loads((work / "evaluation/metrics.json").read_bytes())
    # Chance is 0.023.
    assert all(0.023 < metrics[name]["map_5"] < metrics[name]["map_5_high"] for name in models)
    assert "SIMULATED" in (work / "evaluation/report.html").read_text()
    figures = {path.stem for path in (work / "evaluation/figures").iterdir()}
    assert figures == {"priors", "energy", "projection_2d", "projection_3d", "sweeps"}
    # With three components of the destination.
    assert len(pd.read_csv(work / "study/energy.csv")) == 21
