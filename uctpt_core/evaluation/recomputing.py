"""Computing stored rows again from their images, to see how far they now differ."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from uctpt_core.classifier import Panel
from uctpt_core.data.dataset import Dataset
from uctpt_core.evaluation.metrics import log_softmax
from uctpt_core.evaluation.records import Run

# A sign step is discontinuous: another processor can flip a coordinate whose gradient is near 0.
USUAL, USUAL_SHARE, WORST = 1e-4, 0.95, 2e-2
# Half precision, and the rounding of pixels on another kind of device, seldom move one this far.
FAR = 0.2
Gaps = dict[tuple[str, str], float]  # the largest change in any probability, by (method, path)


def recompute(
    run: Run, panel: Panel, dataset: Dataset, paths: Sequence[str], names: Collection[str]
) -> Gaps:
    """How far the panel's methods ``names`` now lie from their stored rows on ``paths``."""
    stored, labels, gaps = run.records(None, ["label", "logits"], paths), dict(dataset.items), {}
    for path in paths:
        rows = stored[(stored.path == path) & stored.method.isin(names)].set_index("method")
        if rows.empty:
            continue
        for name, prediction in panel(dataset.image(path), list(rows.index)).items():
            gap = np.abs(np.exp(log_softmax(rows.logits[name])) - prediction.probabilities.numpy())
            agrees = rows.label[name] == labels.get(path) and np.isfinite(gap).all()
            gaps[name, path] = float(gap.max()) if agrees else 1.0
    return gaps


def gaps_of(method: str, gaps: Gaps) -> list[float]:
    """One method's gaps, an image each; a single zero if none of its rows was recomputed."""
    return [gap for (name, _), gap in gaps.items() if name == method] or [0.0]


def has_another_size(file: Path, file_bytes: int) -> bool:
    """Whether an image's file lacks the size in its row. An image in memory has none there."""
    return file_bytes >= 0 and file.is_file() and file.stat().st_size != file_bytes
