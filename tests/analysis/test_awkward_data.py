import warnings

import numpy as np
import pytest

from tripchoice import Comparison, Report, what_if
from tripchoice.analysis.answers import Answers

AWKWARD = {
    "equal prices": lambda f: f.assign(price=100.0),
    "zero prices": lambda f: f.assign(price=f.price * (f.index % 4 > 0)),
    "some millions": lambda f: f.assign(price=f.price * np.where(f.index % 9, 1, 20_000)),
    "gaps": lambda f: f.assign(
        **{name: f[name].mask(f.index % 3 == 0) for name in ("price", "airline", "trip_minutes")}
    ),
    "no prices": lambda f: f.assign(price=np.nan),
    "unseen levels": lambda f: f.assign(airline="NA", origin="???"),
    "one session": lambda f: f[f.session_id == f.session_id[0]],
    "mostly one offer": lambda f: f[(f.chosen == 1) | (f.session_id == f.session_id[0])],
    "no choice or several": lambda f: f.assign(chosen=(f.index % 47 < 2).astype(int)),
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_the_report_and_the_answers_cope(kind, families, few, monkeypatch):
    # Drawing is most of the cost.
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    frame = AWKWARD[kind](few[few.session_id.isin(few.session_id.unique()[:12])])
    models = {name: families[name] for name in ("mnl by market", "rf")}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        warnings.simplefilter("error", RuntimeWarning)
        comparison = Comparison(models, models["rf"].sets_from(frame), draws=20)
        html = Report(comparison, {"description": kind}).html()
        text = Answers.of(models["rf"], frame, markets=1, levels=2).text()
        outcome = what_if(models["rf"], frame, {"changes": [{"price_percent": 5}]})
    assert np.isfinite(comparison.overall.value).all()
    assert outcome.by_carrier.share_after.sum() == pytest.approx(1)
    assert ">nan" not in html and " nan" not in text + outcome.text()
