"""The docs' examples run, their links lead somewhere, and the reference follows the config."""

import doctest
import inspect
import re
import runpy
import shlex
import sys

import numpy as np
import pytest
from helpers import BRIEF, ROOT, sensor_table, write_shapes
from typer.main import get_command

import lab
from lab import cli
from lab.jobs import sweeps
from lab.runs import api
from lab.training import resolve

sys.path.append(str(ROOT / "docs"))
PUBLIC = runpy.run_path(str(ROOT / "docs" / "docstrings.py"))["public"]()
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
pytestmark = pytest.mark.filterwarnings("ignore::lab.errors.DataWarning")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture
def example_files(tmp_path, monkeypatch):
    """The files that the examples name, and short runs."""
    monkeypatch.chdir(tmp_path)
    write_shapes(tmp_path / "old-camera", count=6)
    write_shapes(tmp_path / "new-camera", shifted=True, classes=("",))
    sensor_table().to_csv("last-year.csv", index=False)
    sensor_table(True).drop(columns="label").to_csv("this-year.csv", index=False)
    full = resolve.resolve
    for module in (api, resolve, sweeps):
        monkeypatch.setattr(module, "resolve", lambda *names, **given: full(*names, **BRIEF | given))
    monkeypatch.setattr("plotly.io.show", lambda *figure, **options: None)
    monkeypatch.setattr("warnings.showwarning", lambda *warning: None)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, example_files):
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    assert "lab" in names


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "bash")], ids=lambda page: page.name)
def test_commands_run_or_at_least_parse(page, example_files, monkeypatch):
    """Those on the example files or on moons run. The others need downloads or minutes, and are only parsed."""
    for line in (line for block in blocks(page, "bash") for line in block.splitlines() if line.startswith("uda-lab")):
        words = shlex.split(line, comments=True)
        assert get_command(cli.app).commands[words[1]].make_context(words[1], words[2:])
        if re.search(r"moons|-camera|-year|my-run", line) and words[1] != "sweep":
            monkeypatch.setattr(sys, "argv", words)
            with pytest.raises(SystemExit) as leaving:
                cli.main()
            assert leaving.value.code == 0, line


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_docstring_explains_its_parameters_and_result(name):
    thing, text = PUBLIC[name], inspect.getdoc(PUBLIC[name])
    assert ">>> " in text
    if inspect.isfunction(thing):
        signature = inspect.signature(thing)
        explained = re.findall(r"\w+", " ".join(re.findall(r"^([\w, *]+(?: :|$))", text, re.MULTILINE)))
        assert set(signature.parameters) - {"self"} <= set(explained)
        assert ("Returns\n---" in text) == (signature.return_annotation is not None)


def test_the_docstrings_examples_run(image_run, universal_run, example_files):
    x = np.random.default_rng(0).normal(size=(200, 4))
    given = {"lab": lab, "image_run": image_run, "universal_run": universal_run, "X": x, "X_new": x + 0.3}
    given |= {"run": lab.train("moons"), "y": x[:, 0] > 0}
    given["model"] = lab.AdaptiveClassifier("muda", settings=BRIEF).fit(x, given["y"])
    for thing in PUBLIC.values():
        exec("".join(example.source for example in doctest.DocTestParser().get_examples(thing.__doc__)), dict(given))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert not [target for target in targets if not (page.parent / target).exists()]


def test_the_generated_pages_are_current():
    for name, text in runpy.run_path(str(ROOT / "docs" / "generate.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text(encoding="utf-8") == text, "run: python docs/generate.py"
