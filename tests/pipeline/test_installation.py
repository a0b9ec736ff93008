import subprocess
import sys

import yaml
from support import ENVIRONMENT, REPOSITORY, run


def test_a_built_wheel_makes_a_workspace_that_runs(tmp_path):
    """The wheel goes into a folder that comes before the checkout on the path; its dependencies are shared."""
    site, workspace = tmp_path / "site", tmp_path / "workspace"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        site,
        REPOSITORY,
    )

    def from_wheel(*command, cwd):
        subprocess.run(
            command,
            cwd=cwd,
            env=ENVIRONMENT | {"PYTHONPATH": str(site)},
            check=True,
            capture_output=True,
        )

    from_wheel(sys.executable, "-m", "tripchoice", "init", workspace, cwd=tmp_path)
    assert (workspace / "src/tripchoice").resolve() == (site / "tripchoice").resolve()
    assert {path.name for path in (workspace / "dags").rglob("*.py")} == {
        path.name for path in (REPOSITORY / "dags").rglob("*.py")
    }
    params = yaml.safe_load((workspace / "params.yaml").read_text()) | {
        "models": {"mnl": {}},
        "simulator": {"sessions": 150},
    }
    (workspace / "params.yaml").write_text(yaml.safe_dump(params))
    from_wheel("dvc", "repro", cwd=workspace)
    assert "mnl" in (workspace / "work/evaluation/report.html").read_text()
