"""The project's own rules: one-way imports, and a manual that matches the code."""

import ast
import re
import tomllib
from pathlib import Path

import pytest
import yaml

import uctpt_core as uctpt
from tools import mutants
from tools.options import option_rows
from uctpt_core.evaluation.records import SCHEMA

ROOT = Path(__file__).parents[1]
BASE = {"errors", "seeds", "files"}
LAYERS = [
    {"data", "models", "method"},  # none of which may import another
    *({name} for name in ("features", "prediction", "classifier", "evaluation", "report")),
    *({name} for name in ("bench", "study", "commands", "cli", "__main__")),
]


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_imports_go_one_way():
    allowed, checked = set(BASE), 0
    for layer in LAYERS:
        for name in layer:
            for file in [
                *ROOT.glob(f"uctpt_core/{name}/*.py"),
                *ROOT.glob(f"uctpt_core/{name}.py"),
            ]:
                used = {one.split(".")[1] for one in imports(file) if one.startswith("uctpt_core.")}
                assert used <= allowed | {name}, file
                checked += 1
        allowed |= layer
    assert checked == len(list(ROOT.glob("uctpt_core/**/*.py"))) - len(BASE) - 1


def test_method_knows_no_files_or_plots():
    used = {
        one.split(".")[0] for file in ROOT.glob("uctpt_core/method/*.py") for one in imports(file)
    }
    assert "torch" in used and not used & {"pathlib", "PIL", "pandas", "matplotlib", "open_clip"}


def test_the_manual_has_every_option_method_and_column():
    methods, runs = ((ROOT / "book" / page).read_text() for page in ("methods.md", "runs.md"))
    assert [row for row in option_rows() if row not in methods] == []
    assert [name for name in uctpt.METHODS if f"| `{name}` |" not in methods] == []
    assert [name for name in SCHEMA.names if f"`{name}`" not in runs] == []


def test_every_dependency_has_a_tested_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = [
        *project["dependencies"],
        *(r for g in project["optional-dependencies"].values() for r in g),
    ]
    pins = (ROOT / "constraints.txt").read_text().lower().replace("_", "-").splitlines()
    names = {re.match(r"[\w-]+", one)[0].lower().replace("_", "-") for one in wanted}
    assert names - {pin.split("==")[0] for pin in pins} == {"uctpt"}
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == uctpt.__version__


@pytest.mark.parametrize("mutant", mutants.MUTANTS, ids=lambda mutant: mutant[2])
def test_each_mutant_still_has_a_place_in_the_code(mutant):
    assert (ROOT / "uctpt_core" / mutant[0]).read_text().count(mutant[1]) == 1
