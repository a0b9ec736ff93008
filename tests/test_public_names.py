"""The public names keep their types in an editor, and say how they are used."""

import ast
import inspect
import re
import textwrap
from importlib import import_module

import pytest
from support import REPOSITORY

PACKAGES = [
    "tripchoice",
    "tripchoice.flights.logs",
    "tripchoice.flights.simulator",
    "tripchoice.hotels",
    "tripchoice.ranking",
    "tripchoice.tables",
]


def public_names():
    for package in map(import_module, PACKAGES):
        for name in package.__all__:
            yield f"{package.__name__}.{name}", getattr(package, name)


def public_members(kind):
    """The methods and properties that our own classes give it, each with the docstring that `help` shows."""
    for name in dir(kind):
        owner = next((base for base in kind.__mro__ if name in vars(base)), object)
        member = inspect.getattr_static(kind, name)
        is_ours = owner.__module__.startswith("tripchoice") and not name.startswith("_")
        if is_ours and (inspect.isroutine(member) or isinstance(member, property)):
            texts = [
                getattr(vars(base)[name], "__doc__", None)
                for base in kind.__mro__
                if name in vars(base)
            ]
            yield f"{owner.__name__}.{name}", getattr(kind, name), next(filter(None, texts), "")


def gaps(member, text):
    """What the docstring of a function, a class or a property leaves out."""
    if not text:
        return ["a docstring"]
    if not inspect.isfunction(member) and not inspect.ismethod(member):
        return []
    signature = inspect.signature(member)
    arguments = [name for name in signature.parameters if name != "self"]
    found = []
    if not re.search(r"other arguments are those of `\w+`", text):
        found += [
            f"Args: {name}"
            for name in arguments
            if not re.search(rf"^ +\**{name}:", text, re.MULTILINE)
        ]
    # For a function without arguments, the one sentence says what it gives.
    if (
        arguments
        and signature.return_annotation is not None
        and not re.search("Returns:|Yields:", text)
    ):
        found.append("Returns:")
    body = ast.parse(textwrap.dedent(inspect.getsource(member)))
    raised = [
        ast.unparse(node.exc) for node in ast.walk(body) if isinstance(node, ast.Raise) and node.exc
    ]
    if set(raised) - {"NotImplementedError"} and "Raises:" not in text:
        found.append("Raises:")
    return found


def test_public_names_document_their_arguments_results_and_errors():
    lacking = {}
    for name, value in public_names():
        lacking[name] = gaps(value, value.__doc__)
        if inspect.isclass(value):
            lacking |= {label: gaps(member, text) for label, member, text in public_members(value)}
    lines = [f"{name} lacks {', '.join(missing)}" for name, missing in lacking.items() if missing]
    assert not lines, "\n".join(lines)


def test_the_check_of_docstrings_finds_each_gap():
    def halve(number: int) -> int:
        """Half of it."""
        raise ValueError(number)

    assert gaps(halve, halve.__doc__) == ["Args: number", "Returns:", "Raises:"]


def test_public_names_keep_their_types(tmp_path, monkeypatch):
    mypy = pytest.importorskip("mypy.api")
    names = [name for name, _ in public_names()]
    script = [f"import {package}" for package in PACKAGES] + [
        f"reveal_type({name})" for name in names
    ]
    (tmp_path / "user.py").write_text("\n".join(script))
    # Other libraries are left unread, which is several times quicker.
    settings = (
        "[mypy]\nno_site_packages = True\nignore_missing_imports = True\nfollow_imports = silent\n"
    )
    (tmp_path / "mypy.ini").write_text(f"{settings}mypy_path = {REPOSITORY / 'src'}\n")
    monkeypatch.chdir(tmp_path)
    report, errors, status = mypy.run(["user.py"])
    assert status == 0, report + errors
    types = dict(zip(names, re.findall(r'Revealed type is "(.*)"', report), strict=True))
    assert [name for name, kind in types.items() if kind == "Any"] == []
