"""Install the project on Colab without replacing Colab's own PyTorch."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path


def command() -> list[str]:
    """pip's arguments. Naming the installed versions keeps pip from choosing others."""
    kept = [f"{name}=={version(name)}" for name in ("torch", "torchvision")]
    project = f"{Path(__file__).resolve().parents[1]}[notebooks]"
    return [sys.executable, "-m", "pip", "install", "--quiet", project, *kept]


if __name__ == "__main__":
    subprocess.run(command(), check=True)
