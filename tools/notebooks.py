"""Execute the notebooks: ``python -m tools.notebooks book | refresh | rehearse | check [NAME...]``.

Only ``refresh`` writes to ``notebooks/``. The others work on copies under ``_build``.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jupytext
import nbformat
import papermill
import yaml
from traitlets.config import Config

from tools.address import repository

ROOT = Path(__file__).resolve().parents[1]
NOTEBOOKS, BUILD = ROOT / "notebooks", ROOT / "_build"
TABLE_MARK = "<!-- `make refresh` writes this table. -->"
KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}


def cells_of(notebook: Any) -> list[tuple[str, str, list[str]]]:
    """What the two files of a pair must share."""
    return [(cell.cell_type, cell.source, cell.metadata.get("tags", [])) for cell in notebook.cells]


def problems(script: Path) -> list[str]:
    """Why a script and its notebook are not an executed pair."""
    if not script.with_suffix(".ipynb").exists():
        return ["it has no notebook"]
    notebook = nbformat.read(script.with_suffix(".ipynb"), 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    checks = {
        "its cells differ from its notebook's": cells_of(jupytext.read(script))
        != cells_of(notebook),
        "a cell was never executed": any(cell.execution_count is None for cell in code),
        "a cell's output escapes nbval": any(
            "nbval" in str(cell.metadata) or "NBVAL_" in cell.source for cell in code
        ),
    }
    return [problem for problem, found in checks.items() if found]


def execute(script: Path, target: Path, first: str = "", **parameters: str) -> Any:
    """Run any code ``first``, then a script's cells. Returns the notebook, less its timings."""
    notebook = jupytext.read(script)
    if first:
        notebook.cells.insert(0, nbformat.v4.new_code_cell(first))
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"
    target.parent.mkdir(parents=True, exist_ok=True)
    notebook.metadata = {"kernelspec": KERNEL}
    nbformat.write(notebook, target)
    quiet = {
        "progress_bar": False,
        "request_save_on_cell_execute": False,
        "extra_arguments": ["--log-level=ERROR"],
    }
    # Kernels that start together can choose the same TCP port, so each gets socket files instead.
    with TemporaryDirectory() as sockets:
        config = Config(KernelManager={"transport": "ipc", "ip": f"{sockets}/kernel"})
        notebook = papermill.execute_notebook(
            target, target, parameters, cwd=NOTEBOOKS, config=config, **quiet
        )
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    for cell in notebook.cells:
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.get("tags") else {}
    print(f"executed {script.stem} {parameters or ''}", flush=True)
    return notebook


def refresh(script: Path) -> None:
    """Rewrite a committed pair: the repository's address in the script, then the outputs."""
    if address := repository():
        script.write_text(
            re.sub(r'REPOSITORY = ".*"', f'REPOSITORY = "{address}"', script.read_text())
        )
    notebook = execute(script, BUILD / "refresh" / f"{script.stem}.ipynb")
    nbformat.write(notebook, script.with_suffix(".ipynb"))


def with_roles(markdown: str) -> str:
    """The notebooks hold plain Markdown, which reads well anywhere. The book gets MyST's roles.

    A link's title says what it stands for: a name in the API, an equation or a reference.
    """
    link = r'\[([^\]]+)\]\([^ )]+\s+"({})"\)'
    markdown = re.sub(link.format(r"uctpt_(?:core|book)[\w.]+"), _api_role, markdown)
    markdown = re.sub(link.format(r"eq-[\w-]+"), r"{ref}`\1 <\2>`", markdown)
    markdown = re.sub(r"\(" + link.format(r"\w+") + r"\)", r"{cite:p}`\2`", markdown)
    equation = r"(\$\$[^$]+\$\$) <!-- (eq-[\w-]+) -->"
    return re.sub(equation, r"(\2)=\n\1 (\2)", markdown)


def _api_role(link: re.Match[str]) -> str:
    return f"{{py:obj}}`{link[1].strip('`')} <{link[2]}>`"


def refresh_headline() -> None:
    """Redo the table and the figure of the README and the front page from the stored records."""
    from uctpt_book.headline import effects_figure, table_1
    from uctpt_book.study import Study  # Slow to import, and only `refresh` needs them.

    study = Study().stored
    effects_figure(study).savefig(ROOT / "book/effects.png", dpi=130, metadata={"Software": None})
    table = f"\n\n{table_1(study)}\n\n"
    for file in (ROOT / "README.md", ROOT / "book/intro.md"):
        before, _, after = file.read_text().split(TABLE_MARK)
        file.write_text(TABLE_MARK.join([before, table, after]))


def page(script: Path) -> None:
    """Execute a copy for the book, moving each figure's alt text to where MyST looks for it."""
    target = BUILD / "source" / "notebooks" / f"{script.stem}.ipynb"
    notebook = execute(script, target)
    (BUILD / "downloads").mkdir(exist_ok=True)
    nbformat.write(notebook, BUILD / "downloads" / target.name)
    # The Colab set-up and the parameters stay in the download, but would clutter the page.
    for cell in [cell for cell in notebook.cells if cell.cell_type == "code"][:2]:
        cell.metadata["tags"] = [*cell.metadata["tags"], "remove-cell"]
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = with_roles(cell.source)
        for output in cell.get("outputs", []):
            if alt := output.get("metadata", {}).get("image/png", {}).get("alt"):
                cell.metadata["mystnb"] = {"image": {"alt": alt}}
    nbformat.write(notebook, target)


def rehearse(job: tuple[Path, str]) -> None:
    """Run a notebook under a GPU profile with random weights and generated data."""
    script, profile = job
    # A folder for each process, so that two never record the same run at once.
    folder = BUILD / "rehearsal" / str(os.getpid())
    first = f"import sys; sys.path.append({str(ROOT)!r})\n"
    first += f"from uctpt_book.rehearsal import stand_in; stand_in({str(folder)!r})"
    execute(script, BUILD / "rehearsal" / f"{script.stem}-{profile}.ipynb", first, profile=profile)


def book_config() -> dict[str, Any]:
    """The book's settings, with the repository's and Colab's buttons if its address is known."""
    config = yaml.safe_load((ROOT / "_config.yml").read_text())
    if address := repository():
        config["repository"] = {"url": address, "branch": "main"}
        config["launch_buttons"] = {"colab_url": "https://colab.research.google.com"}
        config["html"]["use_repository_button"] = True
    return config


def render() -> None:
    """Lay the prose beside the executed notebooks and build, with warnings as errors."""
    source = BUILD / "source"
    shutil.copytree(ROOT / "book", source / "book", dirs_exist_ok=True)
    shutil.copy(ROOT / "_toc.yml", source)
    (source / "_config.yml").write_text(yaml.safe_dump(book_config()))
    shutil.rmtree(BUILD / "html", ignore_errors=True)
    program = Path(sys.executable).with_name("jupyter-book")
    flags = ["--path-output", str(ROOT), "-W", "--keep-going", "--all", "-q"]
    subprocess.run([program, "build", source, *flags], check=True)
    # A reader downloads the notebooks in plain Markdown, since Jupyter cannot show MyST's roles.
    shutil.copytree(BUILD / "downloads", BUILD / "html/_sources/notebooks", dirs_exist_ok=True)


def in_parallel(work: Callable[[Any], None], jobs: list[Any]) -> None:
    """Two notebooks at a time, with one thread each."""
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(work, jobs))


def main(action: str, *names: str) -> None:
    """Do ``action`` for the notebooks whose names contain one of ``names``, or for all."""
    scripts = [s for s in sorted(NOTEBOOKS.glob("*.py")) if any(n in s.stem for n in names or [""])]
    if not scripts:
        sys.exit(f"No notebook's name contains {' or '.join(names)}.")
    if action == "check":
        found = [f"{script.name}: {problem}" for script in scripts for problem in problems(script)]
        found += [
            f"{n.name}: it has no script"
            for n in NOTEBOOKS.glob("*.ipynb")
            if not n.with_suffix(".py").exists()
        ]
        sys.exit("\n".join([*found, "Run `make refresh`."]) if found else 0)
    elif action == "refresh":
        in_parallel(refresh, scripts)
        refresh_headline()
    elif action == "rehearse":
        shutil.rmtree(BUILD / "rehearsal", ignore_errors=True)
        # The two profiles run the same cells; paper only adds images and one dataset.
        jobs = [(script, "colab") for script in scripts if "Study(profile" in script.read_text()]
        in_parallel(
            rehearse, jobs + [(script, "paper") for script in scripts if "main" in script.stem]
        )
    elif action == "book":
        if not names:
            shutil.rmtree(BUILD / "source", ignore_errors=True)
        in_parallel(page, scripts)
        render()
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:] or [""])
