import pandas as pd
import pytest
from typer.testing import CliRunner

from tripchoice.cli import app
from tripchoice.ranking import blocks, sessions


@pytest.fixture
def rank(tmp_path, monkeypatch):
    """Runs the command in an empty folder, and reads its CSV output as text."""
    monkeypatch.chdir(tmp_path)

    def call(model, source, *options, out="ranked.csv"):
        done = CliRunner().invoke(
            app, ["rank", str(model), str(source), "--out", out, *options], catch_exceptions=False
        )
        assert done.exit_code == 0, done.output
        assert not list(tmp_path.glob(".partial-*"))
        if out.endswith(".csv"):
            ranked = pd.read_csv(out, dtype=str, keep_default_na=False)
            return (
                ranked.astype({"probability": float})
                if "predicted_probability" not in ranked
                else ranked
            )
        return out

    return call


@pytest.fixture(params=[40, 250_000], ids=["many blocks", "one block"])
def any_block_size(request, monkeypatch):
    for module in (blocks, sessions):
        monkeypatch.setattr(module, "BLOCK_ROWS", request.param)
