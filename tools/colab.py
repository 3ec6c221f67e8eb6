"""Install the project on Colab. With ``--check``, only ask pip whether that would succeed there."""

import subprocess
import sys
from collections.abc import Mapping
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
# Colab's kernel has these loaded before the first cell runs, and breaks if they are replaced.
LOADED = ("ipython", "matplotlib", "numpy", "pandas", "pillow", "protobuf", "psutil", "pyarrow")
# These are built for its GPU's driver, and take gigabytes to replace.
FOR_THE_GPU = ("torch", "torchvision")


def installed_here() -> dict[str, str]:
    """Each package's version. Of two copies, the one that Python imports counts."""
    return {one.name.lower(): one.version for one in reversed(list(distributions())) if one.name}


def listed() -> dict[str, str]:
    """The versions of ``colab-versions.txt``."""
    lines = (ROOT / "tools/colab-versions.txt").read_text().splitlines()
    return dict(line.split("==") for line in lines if not line.startswith("#"))


def command(installed: Mapping[str, str] | None = None) -> list[str]:
    """pip's command. It may raise any package that is not pinned here, as open_clip does timm."""
    installed = installed or installed_here()
    pins = [f"{name}=={installed[name]}" for name in (*LOADED, *FOR_THE_GPU) if name in installed]
    return [sys.executable, "-m", "pip", "install", "--quiet", f"{ROOT}[notebooks]", *pins]


def check() -> None:
    """Give that command to pip's resolver, with Colab's versions as the installed ones."""
    with TemporaryDirectory() as folder:
        # A bare record of each stands for the GPU's packages, which spares their download.
        for name in FOR_THE_GPU:
            record = Path(folder, f"{name}-{listed()[name]}.dist-info", "METADATA")
            record.parent.mkdir()
            record.write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {listed()[name]}\n")
        # Of this environment, pip is to see nothing but itself.
        empty = Path(folder, "empty")
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", empty], check=True)
        (packages,) = empty.glob("lib/*/site-packages")
        (packages / "colab.pth").write_text(folder)
        python, _, pip, *arguments = command(listed())
        asking = [python, "-m", pip, "--python", str(empty), *arguments, "--dry-run"]
        subprocess.run(asking, check=True)
    print("pip can install the project on Colab's versions.")


if __name__ == "__main__":
    if "--check" in sys.argv:
        check()
    else:
        subprocess.run(command(), check=True)
