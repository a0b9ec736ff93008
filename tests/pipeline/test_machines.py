"""What differs on other machines, as far as this one can show it: macOS, GPUs and missing programs."""

import json
import os
import sys

import pytest
from support import need_program

from tripchoice import openmp
from tripchoice.airflow.reproducing import differences
from tripchoice.atomic import write_json, write_text


@pytest.mark.parametrize(
    ("platform", "chosen", "limited", "allowed"),
    [("darwin", None, "1", None), ("darwin", "4", "4", "4"), ("linux", None, None, None)],
)
def test_openmp_has_one_thread_on_macos_unless_the_user_chose(
    monkeypatch, platform, chosen, limited, allowed
):
    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": chosen} if chosen else {})
    monkeypatch.setattr(sys, "platform", platform)
    openmp.limit_threads()
    assert os.environ.get("OMP_NUM_THREADS") == limited
    openmp.allow_threads()
    assert os.environ.get("OMP_NUM_THREADS") == allowed


def test_only_a_network_that_trained_on_a_gpu_may_differ_within_its_interval(tmp_path):
    write_json(
        tmp_path / "work/evaluation/metrics.json", {"mnl": {"nll": 2.5}, "pointer": {"nll": 2.4}}
    )
    write_text(
        tmp_path / "work/evaluation/tables/overall.csv",
        "model,metric,value,low,high\npointer,nll,2.4,2.3,2.5\n",
    )

    def differing(mnl, pointer, **record):
        found = differences(
            {"metrics": {"mnl": {"nll": mnl}, "pointer": {"nll": pointer}}} | record, tmp_path
        )
        return [phrase.split(".")[1] for phrase in found]

    assert differing(2.5, 2.41) == ["pointer"]
    assert differing(2.51, 2.41, on_gpu=["pointer"]) == ["mnl"]
    write_text(tmp_path / "work/training/pointer.json", json.dumps({"gpu": True}))
    assert (differing(2.5, 2.41), differing(2.5, 2.6)) == ([], ["pointer"])


@pytest.mark.parametrize(
    ("in_ci", "outcome"), [("", pytest.skip.Exception), ("1", pytest.fail.Exception)]
)
def test_a_missing_program_skips_a_test_but_fails_it_in_ci(monkeypatch, tmp_path, in_ci, outcome):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TRIPCHOICE_TEST_EVERYTHING", in_ci)
    with pytest.raises(outcome, match="git is not installed"):
        need_program("git")
