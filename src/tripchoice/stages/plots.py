"""Stage: copy the figures, and the tables that the command line names, to where Git carries them for `dvc plots`.

DVC never takes a stage from its cache if Git carries an output, so `evaluate` does not write these itself.
"""

import shutil
import sys
from pathlib import Path

from tripchoice.atomic import atomic_path
from tripchoice.console import user_messages

_EVALUATION = Path("work/evaluation")
_PLOTS = Path("plots")


def plots(tables: list[str]) -> None:
    for name in tables:
        with atomic_path(_PLOTS / name / "models.csv") as draft:
            shutil.copyfile(_EVALUATION / "tables" / f"{name}.csv", draft)
    with atomic_path(_PLOTS / "figures" / "report") as draft:
        shutil.copytree(_EVALUATION / "figures", draft, copy_function=shutil.copyfile)


if __name__ == "__main__":
    with user_messages():
        plots(sys.argv[1:])
