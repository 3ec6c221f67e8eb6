"""The project's own rules: one-way imports, and a manual that matches the code."""

import ast
import re
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

import uctpt_core as uctpt
from tools import mutants
from tools.options import option_rows
from uctpt_core.evaluation.records import SCHEMA

ROOT = Path(__file__).parents[1]
BASE = {"errors", "seeds", "files", "moved"}
# A module may import its own package and those of earlier layers.
LAYERS = [
    {"data", "models", "method"},
    {"engine", "uc_tpt"},
    {"features", "picture"},
    {"prediction"},
    {"classifier"},
    {"evaluation"},
    {"report"},
    {"bench"},
    {"study", "flags"},
    {"commands"},
    {"cli"},
    {"__main__"},
]


def imports(source):
    """Every module that ``source`` reaches, also through the package's public names."""
    tree, aliases = ast.parse(source), set()

    def through_the_package(name):
        return f"uctpt_core.{uctpt._HOMES.get(name, name)}"

    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
            aliases |= {one.asname or one.name for one in node.names if one.name == "uctpt_core"}
        elif isinstance(node, ast.ImportFrom) and node.module == "uctpt_core":
            yield from (
                through_the_package(one.name) for one in node.names if one.name != "__version__"
            )
        elif isinstance(node, ast.ImportFrom):
            yield node.module
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in aliases:
            yield through_the_package(node.attr)


def test_imports_through_the_package_are_seen():
    source = "import uctpt_core as u\nfrom uctpt_core import compare, cli\nu.run()"
    homes = {"uctpt_core.evaluation.runner", "uctpt_core.report.comparison", "uctpt_core.cli"}
    assert homes <= set(imports(source))


def test_imports_go_one_way():
    allowed, checked = set(BASE), 0
    for layer in LAYERS:
        for name in layer:
            for file in [
                *ROOT.glob(f"uctpt_core/{name}/*.py"),
                *ROOT.glob(f"uctpt_core/{name}.py"),
            ]:
                reached = set(imports(file.read_text()))
                used = {one.split(".")[1] for one in reached if one.startswith("uctpt_core.")}
                assert used <= allowed | {name}, file
                assert not any(one.split(".")[0] == "tools" for one in reached), file
                checked += 1
        allowed |= layer
    assert checked == len(list(ROOT.glob("uctpt_core/**/*.py"))) - len(BASE) - 1


def test_method_knows_no_files_or_plots():
    used = {
        one.split(".")[0]
        for file in ROOT.glob("uctpt_core/method/*.py")
        for one in imports(file.read_text())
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


def test_our_floors_admit_what_colab_ships():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    ours = {one.name.lower(): one.specifier for one in map(Requirement, project["dependencies"])}
    lines = (ROOT / "tools/colab-versions.txt").read_text().splitlines()
    shipped = dict(line.split("==") for line in lines if not line.startswith("#"))
    assert {name: version for name, version in shipped.items() if version not in ours[name]} == {}
