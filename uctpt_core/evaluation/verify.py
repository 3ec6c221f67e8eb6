"""Recomputing stored rows from their images: to verify a run, and before resuming one."""

import time
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from uctpt_core.classifier import Panel
from uctpt_core.data.dataset import Dataset, Item, balanced_order
from uctpt_core.data.loading import MissingDataset, PathLike, load_dataset
from uctpt_core.errors import InputError
from uctpt_core.evaluation.metrics import log_softmax
from uctpt_core.evaluation.records import STATE, Run
from uctpt_core.method.functions import PREFIX
from uctpt_core.method.settings import make_settings
from uctpt_core.models.model import Model
from uctpt_core.seeds import stream

# A sign step is discontinuous: another processor can flip a coordinate whose gradient is near 0.
USUAL, USUAL_SHARE, WORST = 1e-4, 0.95, 2e-2
CHECKED_ON_RESUMING = 3  # images
# Gaps that most of those few images must exceed for a method to count as changed. Half precision,
# and the rounding of pixels on another kind of device, move results further.
CHANGED, CHANGED_IF_ROUNDED = 1e-3, 0.2
Gaps = dict[tuple[str, str], float]  # the largest change in any probability, by (method, path)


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

    gaps: Gaps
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
    run: Run,
    model: Model,
    data_root: PathLike | None,
    images: int = 3,
    seed: int = 0,
    dataset: Any = None,
    seconds: float | None = None,
) -> Verdict:
    """Recompute every method on a seeded sample of the images, without the feature cache.

    ``dataset`` says where the images are now, if they have moved or were in memory. Once
    ``seconds`` have passed no further image is begun, but there is always one.
    """
    manifest = run.manifest
    if model.fingerprint != manifest["model"]["fingerprint"]:
        raise InputError(f"{model.name} does not have the weights that {run.folder} was made with.")
    dataset = dataset_of(run, data_root, dataset)
    names = repeatable_methods(run)
    if others := [name for name in run.methods if name not in names]:
        message = f"Not verifying {', '.join(others)}: it uses a function, or was imported."
        warnings.warn(message, stacklevel=2)
    settings = {name: make_settings(manifest["methods"][name]["settings"]) for name in names}
    panel = Panel(model, run.classes, settings, manifest["seed"])
    index = run.records(columns=[])
    counts = index[index.method.isin(names)].groupby("path").size()
    if counts.empty:
        raise InputError(f"{run.folder} has no records that can be verified.")
    counts = counts[counts.index.isin([item.path for item in dataset.items])]
    if counts.empty:  # Part of a set is enough to check a run on all of it.
        raise MissingDataset(f"None of the images of {run.folder} is in {dataset.folder}.")
    # Images with every method first, so that no method goes unchecked.
    sample = sorted(counts.index, key=lambda path: (-counts[path], stream(seed, path).random()))
    gaps: Gaps = {}
    start = time.monotonic()
    for path in sample[:images]:
        gaps |= recompute(run, panel, dataset, [path], names)
        if seconds is not None and time.monotonic() - start >= seconds:
            break
    return Verdict(gaps, manifest["precision"])


def repeatable_methods(run: Run) -> list[str]:
    """A user's function is stored by name only, and is never looked up from a run's files."""

    def has_function(settings: dict[str, Any]) -> bool:
        parts = [settings.get(key) for key in ("gate", "objective", "prediction")]
        return any(
            str(part).startswith(PREFIX) for part in parts + settings.get("regularisers", [])
        )

    methods = run.manifest["methods"].items()
    return [
        n for n, entry in methods if "imported" not in entry and not has_function(entry["settings"])
    ]


def dataset_of(run: Run, data_root: PathLike | None, given: Any = None) -> Dataset:
    """The dataset behind a run: the one ``given``, or where it was, or under ``data_root``."""
    if isinstance(given, Dataset):
        return given
    described, split = run.manifest["dataset"], None if run.split == "all" else run.split
    if given is None and described.get("in_memory"):
        raise InputError(f"{run.folder} was not made from files; pass its dataset from Python.")
    if given is None and described["source"] and not Path(described["source"]).exists():
        was = Path(described["source"])
        places = [Path(data_root) / was.name, Path(data_root)] if data_root else []
        given = next((place for place in places if place.exists()), None)
        if given is None or (was.suffix and given.is_dir() and given.name != was.name):
            raise InputError(f"{run.folder} was made from {was}, which has gone. Give --dataset.")
        data_root = None if given.is_dir() else data_root
    if given is None:
        given = described["source"] or described["name"]
    return load_dataset(given, data_root, run.classes, split, described.get("encoding"))


def recompute(
    run: Run, panel: Panel, dataset: Dataset, paths: Sequence[str], names: Collection[str]
) -> Gaps:
    """How far the panel's methods ``names`` now lie from their stored rows on ``paths``."""
    stored, labels, gaps = run.records(None, ["label", "logits"], paths), dict(dataset.items), {}
    for path in paths:
        rows = stored[(stored.path == path) & stored.method.isin(names)].set_index("method")
        for name in rows.index:
            if panel.methods[name].depends_on_order:
                panel.restore_state(name, _state_before(run, dataset, name, path))
        for name, prediction in panel(dataset.image(path), list(rows.index)).items():
            gap = np.abs(np.exp(log_softmax(rows.logits[name])) - prediction.probabilities.numpy())
            agrees = rows.label[name] == labels.get(path) and np.isfinite(gap).all()
            gaps[name, path] = float(gap.max()) if agrees else 1.0
    for name in names:
        panel.restore_state(name, None)
    return gaps


def check_still_recomputes(run: Run, panel: Panel, dataset: Dataset, items: list[Item]) -> None:
    """Refuse to go on with a run whose rows the present code would not give.

    The least confident images are tried, as a change shows most on them.
    """
    names = [name for name in run.methods if name in panel.methods]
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
        own = [gap for (method, _), gap in gaps.items() if method == name] or [0.0]
        limit = CHANGED if is_exact else CHANGED_IF_ROUNDED
        if np.median(own) > limit or (is_exact and max(own) > WORST):
            largest[name] = max(own)
    if not largest:
        return
    # A user's function or dataset may draw random numbers, and then no two tries agree.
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
        raise InputError(
            f"The rows stored in {run.folder} no longer recompute for {', '.join(changed)}. "
            "The method's code or the images have changed. Use another --out; "
            "`uctpt report` still shows the stored rows."
        )


def _state_before(run: Run, dataset: Dataset, method: str, path: str) -> Any:
    """What the method carried over from the last stored image before ``path``."""
    rows = run.records(method, [STATE])
    states, state = dict(zip(rows.path, rows[STATE], strict=True)), None
    for item in balanced_order(dataset.items, run.manifest["subset_seed"]):
        if item.path == path:
            break
        state = states.get(item.path, state)
    return state
