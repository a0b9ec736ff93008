"""Stage of either pipeline: check the models, and link in the code of users' families, so that DVC sees a change.

dvc.yaml cannot name those files, since only Python knows where they are. Each train stage depends on a folder of links
instead, which has none if the model is all ours.
"""

import json
import re
import sys
from pathlib import Path
from pkgutil import resolve_name

from tripchoice.atomic import atomic_path, write_text
from tripchoice.models.catalogue import family, family_names, is_ours
from tripchoice.models.params import PipelineParams
from tripchoice.models.plugins import plugin_files
from tripchoice.stages.common import stage_messages

_LINKS = Path("work/plugins")


def plugins(params: PipelineParams) -> None:
    theirs = {
        name for name in family_names(params.domain) if not is_ours(family(name, params.domain))
    }
    files = plugin_files(Path(), installed=True)
    with atomic_path(_LINKS) as folder:
        for name in params.models:
            variant = params.variant(name)
            write_text(folder / name / "family.txt", f"{variant.family}\n")
            # Its settings may name other families.
            words = re.findall(r"[\w-]+", json.dumps(variant, default=str))
            if theirs.intersection(words):
                for module, file in files.items():
                    (folder / name / f"{module}{file.suffix}").symlink_to(file)
    # The first stage depends on this, so a mistake stops the pipeline before any work. Its text never changes.
    write_text("work/checked.txt", "The models in params.yaml have been checked.\n")


if __name__ == "__main__":
    with stage_messages():
        plugins(resolve_name(sys.argv[1]).from_yaml("params.yaml"))
