"""The tutorial, whose data is not shipped, so that the other pages' test cannot run it."""

import re
import shutil
from pathlib import Path

from support import REPOSITORY


def test_the_tutorial_runs_and_its_decision_holds(real_data, tmp_path, monkeypatch):
    page = (REPOSITORY / "docs" / "tutorial.md").read_text()
    monkeypatch.chdir(tmp_path)
    shutil.copy(real_data / "choice" / "mode_canada.csv.gz", "ModeCanada.csv.gz")
    Path("trips.yaml").write_text(re.search(r"^```yaml\n(.*?)^```", page, flags=re.S | re.M)[1])
    names = {}
    exec("\n".join(re.findall(r"^```py\n(.*?)^```", page, flags=re.S | re.M)), names)

    assert "come from mnl" in names["report"].basis
    assert 9 < float(names["report"].conclusions[1].answer) < 12  # the plain logit gives 10.4
    train = names["outcome"].by_carrier.loc["train"]
    assert train.revenue_change_low > 0 and train.revenue_change > train.revenue_before / 4
