"""Install the project on Colab without replacing anything that Colab ships."""

import re
import subprocess
import sys
import tomllib
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def command() -> list[str]:
    """pip's arguments. Naming the installed versions keeps pip from choosing others.

    A package that is replaced under a running kernel, such as pyarrow, breaks that kernel.
    """
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = project["dependencies"] + project["optional-dependencies"]["notebooks"]
    wanted = {_plain(re.split("[<>=]", requirement)[0]) for requirement in requirements}
    # Reversed, so that of two copies of a package, the one that Python imports counts.
    installed = {
        _plain(one.name): one.version for one in reversed(list(distributions())) if one.name
    }
    kept = [f"{name}=={installed[name]}" for name in sorted(wanted & set(installed))]
    return [sys.executable, "-m", "pip", "install", "--quiet", f"{ROOT}[notebooks]", *kept]


def _plain(name: str) -> str:
    return name.lower().replace("_", "-")


if __name__ == "__main__":
    subprocess.run(command(), check=True)
