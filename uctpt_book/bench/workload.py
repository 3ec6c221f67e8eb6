"""What a benchmark case is given."""

from dataclasses import dataclass, field
from typing import Any

from uctpt_core.method.presets import METHODS, PAPER_METHODS

SIX = PAPER_METHODS[1:]
DEFAULT_CASES = ("baseline", "tpt", "cached-tpt", "uc-tpt", "o-tpt", "six", "operations")
CASES = ("baseline", "baseline-six", "run", "six", "operations", *METHODS)
CASES += tuple(f"cached-{method}" for method in METHODS)


@dataclass(frozen=True)
class Workload:
    """A model, a number of classes, and method options such as ``views``."""

    model: str = "ViT-B-16:random"
    classes: int = 100
    images: int = 2
    device: str | None = None
    precision: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
