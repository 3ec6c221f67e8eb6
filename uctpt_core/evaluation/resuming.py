"""The guard on going on with a stored run."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from uctpt_core.classifier import Panel
from uctpt_core.data.dataset import Dataset, Item
from uctpt_core.errors import InputError
from uctpt_core.evaluation.manifest import check_same_settings
from uctpt_core.evaluation.recomputing import (
    FAR,
    USUAL,
    WORST,
    gaps_of,
    has_another_size,
    recompute,
)
from uctpt_core.evaluation.records import Run

CHECKED_ON_RESUMING = 3  # images
# Most of those few images must miss by more than this for a method to count as changed.
CHANGED = 1e-3


def name_on_resuming(stored: Run | None, dataset: Dataset) -> str:
    """Images that have moved keep the run's name for them, whatever their folder is called."""
    was = stored.manifest["dataset"] if stored else {}
    source = was.get("source")
    is_the_same = (
        source and dataset.source and (source == dataset.source or not Path(source).exists())
    )
    return was["name"] if is_the_same else dataset.name


def check_resumable(
    stored: Run, wanted: dict[str, Any], panel: Panel, dataset: Dataset, items: list[Item]
) -> None:
    """Refuse, before anything is written, to mix new rows with rows that are unlike them."""
    check_same_settings(stored.folder, stored.manifest, wanted)
    check_images(stored, dataset)
    was, now = stored.manifest["dataset"], wanted["dataset"]
    differs = was.get("digest", now["digest"]) != now["digest"]
    if differs and was["in_memory"] and was["size"] == now["size"]:  # No file has a size to tell.
        raise InputError(f"{stored.folder} was made from other images. Use another --out.")
    _check_still_recomputes(stored, panel, dataset, items)


def check_images(stored: Run, dataset: Dataset) -> None:
    """Refuse to mix rows from two versions of a dataset."""
    before = stored.manifest["dataset"]["source"]
    if before not in (None, dataset.source) and Path(before).exists():  # If not, it has moved.
        raise InputError(f"{stored.folder} was made from {before}. Use another --out.")
    labels = dict(dataset.items)
    for row in stored.records(columns=["label", "file_bytes"]).drop_duplicates("path").itertuples():
        if labels.get(row.path) != row.label:
            change = "has another label" if row.path in labels else "is no longer in the dataset"
        elif has_another_size(dataset.folder / row.path, row.file_bytes):
            change = "has changed"
        else:
            continue
        raise InputError(f"{row.path} {change} since {stored.folder} was made. Use another --out.")


def _check_still_recomputes(run: Run, panel: Panel, dataset: Dataset, items: list[Item]) -> None:
    """Refuse to go on with a run whose rows the present code would not give.

    The least confident images are tried, as a change shows most on them. A method with memory
    is left out, since it must see no image twice.
    """
    names = [name for name in run.methods if name in panel.methods and not run.has_memory(name)]
    index = run.records(None, ["confidence_before"], [item.path for item in items])
    by_path = (
        index[index.method.isin(names)].groupby("path").confidence_before.agg(["size", "mean"])
    )
    paths = by_path.sort_values(["size", "mean"], ascending=[False, True]).index
    present = [path for path in paths if dataset.fetch or (dataset.folder / path).is_file()]
    sample = present[:CHECKED_ON_RESUMING]
    gaps = recompute(run, panel, dataset, sample, names)
    devices = {one["device"] for one in run.manifest["environments"]}
    is_exact = run.manifest["precision"] == "float32" and devices == {
        panel.model.hardware.device.type
    }
    largest = {}
    for name in names:
        own = gaps_of(name, gaps)
        limit = CHANGED if is_exact else FAR
        if np.median(own) > limit or (is_exact and max(own) > WORST):
            largest[name] = max(own)
    if not largest:
        return
    # A user's dataset may draw random numbers, and then no two tries agree.
    again = recompute(run, panel, dataset, sample, largest)
    if random := {
        name for (name, path), gap in again.items() if abs(gap - gaps[name, path]) > USUAL
    }:
        message = f"Cannot check the stored rows of {', '.join(sorted(random))}: each try differs."
        warnings.warn(message, stacklevel=3)
    changed = [
        f"{name} (by up to {gap:.2g} in probability)"
        for name, gap in largest.items()
        if name not in random
    ]
    if changed:
        rounding = "" if is_exact else ", or this machine rounds too differently for the method"
        raise InputError(
            f"The rows stored in {run.folder} no longer recompute for {', '.join(changed)}. "
            f"The method's code or the images have changed{rounding}. Use another --out; "
            "`uctpt report` still shows the stored rows."
        )
