"""The book's sources, and the checks that guard its notebooks."""

import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import jupytext
import nbformat
import pytest
import yaml
from matplotlib.figure import Figure

from tools import colab
from tools.address import repository
from tools.notebooks import execute, problems
from uctpt_core.study import display
from uctpt_core.study.experiments import EXPERIMENTS
from uctpt_core.study.recording import Recorder

ROOT = Path(__file__).parents[1]
SCRIPTS = sorted((ROOT / "notebooks").glob("*.py"))
SLIDES = [
    *("Method", "Gradient norm", "Hypersphere", "Fine-grained table", "Natural-shift table"),
    *("CoOp table", "Calibration results", "Reliability diagrams", "Pareto front"),
]


def code_cells(script):
    return [cell for cell in jupytext.read(script).cells if cell.cell_type == "code"]


def test_the_coverage_page_is_complete_and_true():
    lines = (ROOT / "book/coverage.md").read_text().splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "{doc}" in line]
    numbered = [*(f"Table {n}" for n in range(1, 21)), *(f"Figure {n}" for n in range(1, 17))]
    assert [row[0] for row in rows] == numbered + SLIDES
    for item, shows, chapters, experiments, status in rows:
        names = re.findall("`(.+?)`", experiments)
        pages = [ROOT / "book" / f"{page}.py" for page in re.findall("`(../.+?)`", chapters)]
        text = "".join(page.read_text() for page in pages)
        assert all(f'"{name}"' in text or "study.costs(" in text for name in names), item
        if names == ["cost"]:
            assert status == "Measured on random weights"
            assert Recorder("cpu", ROOT / "results/measured").costs()
        elif names:
            wanted = "domainnet" if shows == "DomainNet" else ""
            stored, runnable = (
                [
                    job
                    for job in Recorder(p, ROOT / "results/measured").jobs(names)
                    if wanted in job.dataset
                ]
                for p in ("cpu", "colab")
            )
            measured = stored and all(job.folder.exists() for job in stored)
            assert runnable and status == (
                "Measured on `small`" if measured else "Awaiting a GPU run"
            )


def test_every_experiment_and_page_is_in_the_book():
    text = "".join(script.read_text() for script in SCRIPTS)
    assert [name for name in EXPERIMENTS if f'"{name}"' not in text] == []
    toc = yaml.safe_load((ROOT / "_toc.yml").read_text())
    listed = {toc["root"], *(page["file"] for part in toc["parts"] for page in part["chapters"])}
    assert listed == {
        f"{file.parent.name}/{file.stem}" for file in [*SCRIPTS, *ROOT.glob("book/*.md")]
    }


def test_every_notebook_opens_with_the_same_set_up_and_parameters():
    openings = {tuple((c.source, *c.metadata.tags) for c in code_cells(s)[:2]) for s in SCRIPTS}
    ((set_up, parameters),) = openings
    assert "google.colab" in set_up[0] and parameters[1] == "parameters"


def test_the_set_up_cell_on_a_pretend_colab(monkeypatch):
    calls = []
    monkeypatch.setitem(sys.modules, "google.colab", object())
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(subprocess, "run", lambda command, check: calls.append(command))
    monkeypatch.setattr("os.chdir", calls.append)
    for _ in range(2):  # Running it again must do nothing more.
        exec(code_cells(SCRIPTS[0])[0].source, {"input": lambda _: "typed"})
    clone, install, folder = calls
    assert clone[:2] == ["git", "clone"] and install[1] == f"{clone[-1]}/tools/colab.py"
    assert folder == f"{clone[-1]}/notebooks"
    assert f"torch=={version('torch')}" in colab.command()


@pytest.mark.parametrize(
    ("remote", "expected"),
    [
        ("git@github.com:owner/name.git", "https://github.com/owner/name"),
        ("https://secret@github.com/owner/my.book/", "https://github.com/owner/my.book"),
        ("../a/folder", ""),
    ],
)
def test_the_address_comes_from_the_remote_or_from_ci(tmp_path, monkeypatch, remote, expected):
    monkeypatch.chdir(tmp_path)
    for name in ("GITHUB_REPOSITORY", "UCTPT_REPOSITORY"):
        monkeypatch.delenv(name, raising=False)
    for command in (["init", "-q"], ["remote", "add", "origin", remote]):
        subprocess.run(["git", *command], check=True)
    assert repository() == expected
    monkeypatch.setenv("GITHUB_REPOSITORY", "a/b")
    assert repository() == "https://github.com/a/b"


def test_nbval_and_the_pairing_check_fail_when_something_changes(tmp_path):
    value, script, file = tmp_path / "value", tmp_path / "page.py", tmp_path / "page.ipynb"
    script.write_text(
        "# %%\nimport pandas as pd\nfrom uctpt_core.study.display import say, show\n"
        f"x = float(open({str(value)!r}).read())\n\n"
        "# %%\nshow(pd.DataFrame([x]), 'A table')\n\n# %%\nsay(f'{x:.2f}')\n"
    )
    value.write_text("0.51")
    nbformat.write(execute(script, file), file)
    nbval = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "-q", file]
    for text, outcome in [("0.51", "3 passed"), ("0.52", "2 failed, 1 passed")]:
        value.write_text(text)
        assert outcome in subprocess.run(nbval, capture_output=True, text=True, cwd=tmp_path).stdout
    assert problems(script) == []
    script.write_text(script.read_text().replace("A table", "Edited"))
    assert problems(script) == ["its cells differ from its notebook's"]


def test_a_figure_carries_its_alt_text(monkeypatch):
    monkeypatch.setattr(display, "display", (shown := []).append)
    display.draw(Figure(), "A caption", "An empty figure")
    assert shown[0]._repr_mimebundle_()[1] == {"image/png": {"alt": "An empty figure"}}
