import pandas as pd
from support import REPOSITORY
from typer.testing import CliRunner

from tripchoice.cli import app

FIXTURES = REPOSITORY / "tests/fixtures/hotels"


def test_hotels_recommend_gives_ids_back_as_they_were(tmp_path):
    ids = ["+33123456", "1E5", "-VIP", "007", "NA", "=1+1", "Москва"]
    searches = pd.read_csv(FIXTURES / "searches.csv")[: len(ids)].assign(id=ids)
    searches.to_csv(tmp_path / "in.csv", index=False, encoding="cp1251")
    words = [
        "hotels",
        "recommend",
        FIXTURES / "popularity.model",
        tmp_path / "in.csv",
        "--encoding",
        "cp1251",
    ]
    CliRunner().invoke(
        app, list(map(str, [*words, "--out", tmp_path / "out.csv"])), catch_exceptions=False
    )
    assert pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False).id.tolist() == [
        "'=1+1" if given == "=1+1" else given for given in ids
    ]
