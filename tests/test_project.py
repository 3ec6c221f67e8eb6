"""The project's own rules: one-way imports, and a manual that matches the code."""

import ast
import re
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

import uctpt_core as uctpt
from tools import colab, mutants
from tools.options import option_rows
from uctpt_core.evaluation.records import SCHEMA

ROOT = Path(__file__).parents[1]
BASE = {"compat", "errors", "figure", "files", "seeds"}
# A module may import its own package and those of earlier layers.
LAYERS = [
    BASE,
    {"functions", "values"},
    {"data", "models", "method", "uc_tpt"},
    {"engine"},
    {"features", "prediction"},
    {"classifier"},
    {"evaluation"},
    {"report"},
    {"cli"},
    {"__main__"},
]


def imports(source):
    """Every module that ``source`` reaches, also through the package's public names."""
    tree, aliases = ast.parse(source), set()

    def through_the_package(name):
        is_public = name in uctpt.__all__ and name != "METHODS"
        return getattr(uctpt, name).__module__ if is_public else f"uctpt_core.{name}"

    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
            aliases |= {one.asname or one.name for one in node.names if one.name == "uctpt_core"}
        elif isinstance(node, ast.ImportFrom) and node.module == "uctpt_core":
            yield from (
                through_the_package(one.name) for one in node.names if one.name != "__version__"
            )
        elif isinstance(node, ast.ImportFrom):
            submodules = [f"{node.module}.{one.name}" for one in node.names]
            yield from [name for name in submodules if name in MODULES] or [node.module]
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in aliases:
            yield through_the_package(node.attr)


MODULES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in ROOT.glob("uctpt_*/**/*.py")
}
REACHED = {name: set(imports(file.read_text())) for name, file in MODULES.items()}


def test_imports_through_the_package_are_seen():
    source = "import uctpt_core as u\nfrom uctpt_core import compare, cli\nu.run()\n"
    source += "def later():\n    from uctpt_core.data import tiff"
    homes = {"evaluation.runner", "report.comparison", "cli", "data.tiff"}
    assert {f"uctpt_core.{home}" for home in homes} <= set(imports(source))


def test_imports_go_one_way():
    place = {name: index for index, layer in enumerate(LAYERS) for name in layer}
    for name in (name for name in MODULES if name.startswith("uctpt_core.")):
        own = name.split(".")[1]
        used = {one.split(".")[1] for one in REACHED[name] if one.startswith("uctpt_core.")}
        assert all(place[one] < place[own] or one in BASE for one in used - {own}), name


def test_no_circle_of_imports_even_inside_a_package():
    assert "uctpt_core.data.textfiles" in REACHED["uctpt_core.data.classlists"]
    TopologicalSorter(REACHED).prepare()  # It raises CycleError, which names the circle.


def test_the_library_leaves_the_book_alone_and_both_leave_their_old_names_alone():
    def importing(prefix):
        return {n for n, found in REACHED.items() if any(one.startswith(prefix) for one in found)}

    assert {name for name in importing("uctpt_book") if "uctpt_core" in name} == {"uctpt_core.cli"}
    assert importing("uctpt_core.compat") == {"uctpt_core"}
    assert all(".compat." in name for name in importing("uctpt_book.compat"))
    assert not importing("tools")


def test_method_knows_tensors_only():
    used = {one.split(".")[0] for n in MODULES if ".method." in n for one in REACHED[n]}
    plain = {"collections", "dataclasses", "functools", "math", "types", "typing"}
    assert used - plain == {"torch", "pydantic", "uctpt_core"}


def test_the_method_on_one_page_imports_only_torch():
    assert {one.split(".")[0] for one in REACHED["uctpt_core.uc_tpt"]} == {"collections", "torch"}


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
    wanted = map(
        Requirement, project["dependencies"] + project["optional-dependencies"]["notebooks"]
    )
    shipped = colab.listed()
    replaced = {
        one.name for one in wanted if one.name in shipped and shipped[one.name] not in one.specifier
    }
    assert replaced == {"timm"}
    assert [part for part in colab.command(shipped) if part.startswith("timm")] == []
    assert {*colab.LOADED, *colab.FOR_THE_GPU} <= set(shipped)
