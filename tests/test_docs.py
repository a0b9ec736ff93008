"""The examples of each page run, in order, in an empty folder."""

import re
import sys

import pytest
from support import REPOSITORY, need_program, run

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]

# The words by which an example shows that it needs a program which Python's packages do not bring.
PROGRAMS = {"git": r"\bgit |dvc exp ", "curl": r"\bcurl ", "java": r"engine\W+spark"}


def blocks(page):
    return re.findall(r"^```(python|bash|yaml)\n(.*?)^```", page.read_text(), flags=re.S | re.M)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if {"python", "bash"} & dict(blocks(page)).keys()],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, tmp_path):
    """One Python program runs them all, so that a block can use the names of earlier ones."""
    program = []
    for language, code in blocks(page):
        for name, words in PROGRAMS.items():
            if language != "yaml" and re.search(words, code):
                need_program(name)
        if language == "python":
            program.append(code)
        elif language == "bash":
            program.append(
                f"__import__('subprocess').run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True)"
            )
        elif named := re.match(r"# (\S+\.yaml)\n", code):
            program.append(f"__import__('pathlib').Path({named[1]!r}).write_text({code!r})")
    run(sys.executable, "-c", "\n".join(program), cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
