"""What a new run stores of itself: the content of its ``run.json``."""

import hashlib
import json
import sys
from collections.abc import Collection
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from uctpt_core import __version__
from uctpt_core.classifier import Panel
from uctpt_core.data.dataset import Dataset
from uctpt_core.evaluation.behaviour import behaviour_of
from uctpt_core.evaluation.manifest import FORMAT, describe_dataset

LIBRARIES = ("torch", "torchvision", "open_clip_torch", "timm", "transformers", "numpy", "pillow")


def describe_run(
    panel: Panel, dataset: Dataset, keep: Collection[str], subset_seed: int
) -> dict[str, Any]:
    """The manifest of the panel's methods on ``dataset``."""
    model = panel.model
    versions = {"uctpt": __version__, "python": sys.version.split()[0]}
    versions |= {name: version(name) for name in LIBRARIES}
    return {
        "format": FORMAT,
        "dataset": describe_dataset(replace(dataset, classes=panel.classes)),
        "model": {key: getattr(model, key) for key in ("name", "label", "fingerprint", "scale")},
        "preprocessing": json.loads(json.dumps(model.preprocessing)),  # Tuples become lists.
        "precision": model.hardware.precision,
        "seed": panel.seed,
        "subset_seed": subset_seed,
        "keep": sorted(set(keep)),
        "environments": [
            {
                "device": model.hardware.device.type,
                "hardware": model.hardware.describe(),
                "versions": versions,
            }
        ],
        "skipped": {},
        "methods": {name: describe_method(panel, name) for name in panel.methods},
    }


def describe_method(panel: Panel, name: str) -> dict[str, Any]:
    """What a run stores of one method."""
    settings, checkpoint = panel.methods[name], None
    if settings.checkpoint:
        checkpoint = hashlib.sha256(Path(settings.checkpoint).expanduser().read_bytes()).hexdigest()
    entry = {
        "settings": settings.describe(),
        "random_mapper": panel.conditioned(name),
        "checkpoint_sha256": checkpoint,
    }
    if settings.own_functions:
        entry["behaviour"] = behaviour_of(settings, panel.model, len(panel.classes))
    return entry | {"order": "shuffled"} if settings.depends_on_order else entry
