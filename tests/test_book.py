"""The book's sources, and the checks that guard its notebooks."""

import re
import shutil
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
from tools.notebooks import book_config, execute, problems, with_roles
from uctpt_book import display
from uctpt_book.claims import CLAIMS, address
from uctpt_book.experiments import EXPERIMENTS
from uctpt_book.headline import table_1
from uctpt_book.study import Study

ROOT = Path(__file__).parents[1]
SCRIPTS = sorted((ROOT / "notebooks").glob("*.py"))
SLIDES = [
    *("Method", "Gradient norm", "Hypersphere", "Fine-grained table", "Natural-shift table"),
    *("CoOp table", "Calibration results", "Reliability diagrams", "Pareto front"),
]


def code_cells(script):
    return [cell for cell in jupytext.read(script).cells if cell.cell_type == "code"]


def test_the_coverage_page_is_complete_and_true(monkeypatch):
    monkeypatch.chdir(ROOT)
    study, page = Study().stored, (ROOT / "book/coverage.md").read_text()
    rows = re.findall(r"^\| \[(.+?)\]\((.+?)\) \| .+? \|(.*)\| (.+) \|$", page, re.MULTILINE)
    figures = [1, 2, 3, "4a", "4b", *range(5, 17)]
    numbered = [*(f"Table {n}" for n in range(1, 21)), *(f"Figure {n}" for n in figures)]
    assert [row[0] for row in rows] == numbered + SLIDES
    for item, link, experiments, data in rows:
        assert set(re.findall("`(.+?)`", experiments)) <= {*EXPERIMENTS, "cost"}
        if claims := [claim for claim in CLAIMS if claim.item == item]:
            assert link == f"../notebooks/{address(item)}"
            found = [results for claim in claims for results in study.evidence(claim)]
            assert data.startswith("Needs") == (not found), item
            for title in found[0].titles.values() if found else ():
                assert title.split()[0] in data, item


def test_every_claim_has_a_block_under_its_heading():
    for item in {claim.item for claim in CLAIMS}:
        chapter = (ROOT / "notebooks" / address(item).split("#")[0]).with_suffix(".py").read_text()
        block = chapter.partition(f"# ### {item}\n")[2].partition("# ###")[0]
        assert f'study.claims("{item}"' in block, item


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_notebooks_hold_plain_markdown_whose_links_lead_somewhere(script):
    text = "\n".join(line for line in script.read_text().splitlines() if line.startswith("#"))
    assert re.findall(r"\{[\w:]+\}`\S|\$\$ \(", text) == []
    for target in re.findall(r"\]\(([\w./]+)", text):
        assert (script.parent / target).is_file(), target
    assert "references.bib" not in with_roles(text), "a citation needs brackets of its own"


def test_links_become_the_books_roles():
    plain = (
        '[`ece`](../m.py "uctpt_core.m.ece") ([Guo, 2017](../r.bib "guo2017")), '
        '[the loss](01.ipynb "eq-total"), [a page](02.ipynb) $$ x $$ <!-- eq-x -->'
    )
    assert with_roles(plain) == (
        "{py:obj}`ece <uctpt_core.m.ece>` {cite:p}`guo2017`, "
        "{ref}`the loss <eq-total>`, [a page](02.ipynb) (eq-x)=\n$$ x $$ (eq-x)"
    )


def test_a_build_that_knows_its_address_has_colab_buttons(tmp_path, monkeypatch):
    monkeypatch.setenv("UCTPT_REPOSITORY", "https://github.com/owner/name")
    (tmp_path / "notebooks").mkdir()
    shutil.copy(SCRIPTS[0].with_suffix(".ipynb"), tmp_path / "notebooks")
    (tmp_path / "_toc.yml").write_text(f"format: jb-book\nroot: notebooks/{SCRIPTS[0].stem}")
    config = book_config()
    del config["bibtex_bibfiles"]
    (tmp_path / "_config.yml").write_text(yaml.safe_dump(config))
    subprocess.run(
        [Path(sys.executable).with_name("jupyter-book"), "build", tmp_path],
        check=True,
        capture_output=True,
    )
    page = (tmp_path / f"_build/html/notebooks/{SCRIPTS[0].stem}.html").read_text()
    assert (
        f"colab.research.google.com/github/owner/name/blob/main/notebooks/{SCRIPTS[0].stem}.ipynb"
        in page
    )


def test_every_experiment_and_page_is_in_the_book():
    text = "".join(script.read_text() for script in SCRIPTS)
    assert [name for name in EXPERIMENTS if f'"{name}"' not in text] == []
    toc = yaml.safe_load((ROOT / "_toc.yml").read_text())
    listed = {toc["root"], *(page["file"] for part in toc["parts"] for page in part["chapters"])}
    assert listed == {
        f"{file.parent.name}/{file.stem}" for file in [*SCRIPTS, *ROOT.glob("book/*.md")]
    }


def test_the_contents_follow_the_files_numbers():
    listed = re.findall(r"notebooks/(\w+)", (ROOT / "_toc.yml").read_text())
    assert listed == [script.stem for script in SCRIPTS]


def test_the_readme_the_front_page_and_the_findings_give_one_answer(monkeypatch):
    def answer(text):
        found = re.search(r"\*\*What does not reproduce.*?(?=\n\n(?!\*\*What|- ))", text, re.DOTALL)
        return " ".join(re.sub(r"\]\(.*?\)", "]", found[0]).split())

    monkeypatch.chdir(ROOT)
    pages = [(ROOT / name).read_text() for name in ("README.md", "book/intro.md")]
    findings = jupytext.read(ROOT / "notebooks/17_findings.py").cells[0].source + "\n\n"
    (text,) = {answer(page) for page in (*pages, findings)}
    assert "What reproduces" in text and "What we could not settle" in text
    assert all(table_1(Study().stored) in page for page in pages)


def test_the_readmes_speeds_are_the_stored_benchmarks(monkeypatch):
    monkeypatch.chdir(ROOT)
    (costs,) = Study().stored.costs()
    costs = costs.query("series in ('targets', 'imagenet')").set_index(["case", "classes"])
    seconds, peak = costs.seconds, costs.peak_gb
    readme = (ROOT / "README.md").read_text()
    for figures in (
        f"| {seconds['baseline', 300]:.0f} | {seconds['tpt', 300]:.0f}, "
        f"or {seconds['cached-tpt', 300]:.1f} with cached features |",
        f"| {6 * seconds['baseline', 300]:.0f} (estimated as six times its TPT) "
        f"| {seconds['six', 300]:.0f} |",
        f"| {seconds['baseline', 1000]:.0f}, in {peak['baseline', 1000]:.0f} GB (extrapolated) "
        f"| {seconds['tpt', 1000]:.0f}, in {peak['tpt', 1000]:.1f} GB |",
        f"| | {seconds['uc-tpt', 1000]:.0f}, in {peak['uc-tpt', 1000]:.1f} GB |",
    ):
        assert figures in readme


def test_no_chapter_uses_the_small_model_or_what_is_kept_for_old_programs():
    for script in SCRIPTS:
        assert not re.search(r'"small"|small model|compat', script.read_text()), script.name


def test_an_equation_of_the_paper_has_the_papers_number():
    text = "".join(script.read_text() for script in SCRIPTS)
    numbers = dict(re.findall(r"\\tag\{(\d+)\} \$\$ <!-- (eq-[\w-]+) -->", text))
    assert numbers["13"] == "eq-jacobian"
    source = "".join(file.read_text() for file in ROOT.glob("uctpt_core/**/*.py"))
    cited = re.findall(r"(\d+), :eq:`(eq-[\w-]+)`", source)
    assert len(cited) > 10 and [pair for pair in cited if numbers[pair[0]] != pair[1]] == []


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
    with pytest.raises(SystemExit, match="give the repository's address"):
        exec(code_cells(SCRIPTS[0])[0].source, {"input": lambda _: " "})
    monkeypatch.setattr("os.access", lambda *_: True)
    for _ in range(2):  # Running it again must do nothing more.
        exec(code_cells(SCRIPTS[0])[0].source, {"input": lambda _: "typed"})
    clone, install, folder = calls
    assert clone[:2] == ["git", "clone"] and install[1] == f"{clone[-1]}/tools/colab.py"
    assert folder == f"{clone[-1]}/notebooks"
    assert {f"{name}=={version(name)}" for name in ("torch", "pyarrow")} <= set(colab.command())


def test_the_set_up_cell_says_how_to_install(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(SystemExit, match="Clone the project"):
        exec(code_cells(SCRIPTS[0])[0].source, {})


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
        "# %%\nimport pandas as pd\nfrom uctpt_book.display import say, show\n"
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
