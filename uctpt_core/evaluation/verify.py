"""Recomputing a sample of a stored run from its images."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch

from uctpt_core.classifier import Panel
from uctpt_core.data.dataset import balanced_order
from uctpt_core.data.loading import PathLike, load_dataset
from uctpt_core.errors import InputError
from uctpt_core.evaluation.metrics import log_softmax
from uctpt_core.evaluation.records import Run
from uctpt_core.method.functions import PREFIX
from uctpt_core.method.settings import make_settings
from uctpt_core.models.model import Model
from uctpt_core.seeds import stream

# A sign step is discontinuous: another processor can flip a coordinate whose gradient is near 0.
USUAL, USUAL_SHARE, WORST = 1e-4, 0.95, 2e-2


def same_result(gaps: np.ndarray, precision: str = "float32") -> bool:
    """Whether probabilities agree within 1e-4 for 95% of the rows, and within 2e-2 for all.

    Half precision has three digits or fewer, so there only the median must be within 2e-2.
    """
    if precision != "float32":
        return bool(np.median(gaps) <= WORST)
    return bool((gaps <= USUAL).mean() >= USUAL_SHARE and gaps.max() <= WORST)


@dataclass(frozen=True)
class Verdict:
    """The largest change in any probability, for each (method, path) that was recomputed."""

    gaps: dict[tuple[str, str], float]
    precision: str

    @property
    def passed(self) -> bool:
        """See :func:`same_result`."""
        return same_result(np.array(list(self.gaps.values())), self.precision)

    def __str__(self) -> str:
        method, path = worst = max(self.gaps, key=lambda key: self.gaps[key])
        close = sum(gap <= USUAL for gap in self.gaps.values())
        return (
            f"{'ok' if self.passed else 'MISMATCH'}: {close} of {len(self.gaps)} rows within "
            f"{USUAL:g}; the largest gap is {self.gaps[worst]:.1e} ({method}, {path})"
        )


def verify(
    run: Run, model: Model, data_root: PathLike | None, images: int = 3, seed: int = 0
) -> Verdict:
    """Recompute every method on a seeded sample of the images, without the feature cache."""
    manifest = run.manifest
    if model.fingerprint != manifest["model"]["fingerprint"]:
        raise InputError(f"{model.name} does not have the weights that {run.folder} was made with.")
    described = manifest["dataset"]
    dataset = load_dataset(described["source"] or described["name"], data_root, run.classes)
    # A reader's own function is not in the records, so its method cannot be repeated.
    own = [n for n, entry in manifest["methods"].items() if f"'{PREFIX}" in str(entry["settings"])]
    if own:
        warnings.warn(f"Not verifying {', '.join(own)}: it uses a function.", stacklevel=2)
    names = [name for name in run.methods if name not in own]
    settings = {name: make_settings(manifest["methods"][name]["settings"]) for name in names}
    panel = Panel(model, run.classes, settings, manifest["seed"])
    index = run.records(columns=["label", "running_range"])
    index = index[index.method.isin(names)]
    if index.empty:
        raise InputError(f"{run.folder} has no records that can be verified.")
    # Images with every method first, so that no method goes unchecked.
    counts = index.groupby("path").size()
    sample = sorted(counts.index, key=lambda path: (-counts[path], stream(seed, path).random()))[
        :images
    ]
    order = {
        item.path: at
        for at, item in enumerate(balanced_order(dataset.items, manifest["subset_seed"]))
    }
    labels, stored, gaps = dict(dataset.items), run.records(columns=["label", "logits"]), {}
    for path in sample:
        rows = stored[(stored.path == path) & stored.method.isin(names)].set_index("method")
        for name in rows.index:  # Running normalisation starts from the image before.
            ranged = index[(index.method == name) & index.running_range.notna()]
            earlier = ranged[ranged.path.map(order) < order.get(path, 0)]
            last = earlier.running_range[earlier.path.map(order).idxmax()] if len(earlier) else None
            device = model.hardware.device
            panel.running[name].bounds = None if last is None else torch.tensor(last, device=device)
        for name, prediction in panel(dataset.folder / path, list(rows.index)).items():
            gap = np.abs(np.exp(log_softmax(rows.logits[name])) - prediction.probabilities.numpy())
            agrees = rows.label[name] == labels.get(path) and np.isfinite(gap).all()
            gaps[name, path] = float(gap.max()) if agrees else 1.0
    return Verdict(gaps, manifest["precision"])
