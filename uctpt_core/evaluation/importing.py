"""Logits from anyone's script, stored as a method of a run so that reports can pair them."""

import hashlib
import os
import warnings
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from uctpt_core.data.dataset import SPLITS, Dataset, Item, check_classes, split_name
from uctpt_core.data.loading import PathLike, load_dataset
from uctpt_core.errors import InputError, first_line
from uctpt_core.evaluation.manifest import FORMAT, MANIFEST, describe_dataset
from uctpt_core.evaluation.records import Run, load_run
from uctpt_core.evaluation.writer import Writer
from uctpt_core.functions import are_probabilities

UNKNOWN = "unknown"
EXPECTED = "arrays named logits [n, C] and labels [n], and perhaps paths [n]"


def import_logits(
    file: PathLike,
    out: PathLike,
    method: str | None = None,
    *,
    dataset: Any = None,
    data_root: PathLike | None = None,
    classes: Any = None,
) -> Run:
    """Add the logits in an ``.npz`` or ``.pt`` file to the run in ``out``, or start one there.

    No code in the file is run. Rows are matched to images by ``paths`` if the file has them, and
    otherwise by the order in which the dataset lists its images. Every label must agree.

    Args:
        file: It holds ``logits`` [n, C], ``labels`` [n] and, if possible, ``paths`` [n].
        out: The run's folder.
        method: The name of the new rows; by default the file's.
        dataset: What :func:`load_dataset` takes; by default the run's own.
        data_root: For :func:`load_dataset`.
        classes: The class names, for a new run with no dataset.
    """
    file, out = Path(file), Path(out)
    method = method or file.stem
    logits, labels, paths = _read(file)
    stored = load_run(out) if (out / MANIFEST).exists() else None
    if not stored and (inside := sorted(out.rglob(MANIFEST))):
        raise InputError(f"{out} holds several runs. Import into one, such as {inside[0].parent}.")
    if stored and (dataset is not None or stored.manifest["model"]["name"] != UNKNOWN):
        from uctpt_core.evaluation.resuming import check_images  # These import torch.
        from uctpt_core.evaluation.verify import dataset_of

        dataset = dataset_of(stored, data_root, dataset)
        if stored.manifest["model"]["name"] != UNKNOWN:
            check_images(stored, dataset)
        if {dataset.split, stored.split} <= set(SPLITS) and dataset.split != stored.split:
            raise InputError(f"{out} is of the {stored.split} split, not of {dataset.split}.")
    elif stored:  # Its first import is all that is known of the images.
        first = stored.records(stored.methods[0], ["label"])
        dataset = Dataset("", out, tuple(stored.classes), tuple(map(Item, first.path, first.label)))
        if paths is None and not first.path.str.isdecimal().all():
            raise InputError(f"{file} needs paths, or --dataset, to be matched to {out}.")
    elif dataset is None:
        names = check_classes(classes or [f"class {index}" for index in range(logits.shape[1])])
        paths = paths or [f"{index:08d}" for index in range(len(labels))]
        dataset = Dataset(out.resolve().name, out, names, tuple(map(Item, paths, labels.tolist())))
    elif not isinstance(dataset, Dataset):
        dataset = load_dataset(dataset, data_root, classes)
    if logits.shape[1] != len(dataset.classes):
        raise InputError(f"{file} has {logits.shape[1]} classes, not {len(dataset.classes)}.")
    items = _match(file, dataset, labels, paths)

    manifest = stored.manifest if stored else _new_manifest(dataset)
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    if manifest["methods"].get(method, {"imported": digest}).get("imported") != digest:
        raise InputError(f"{out} already has a method {method!r}. Give another name with --method.")
    entry = {"settings": {}, "random_mapper": False, "checkpoint_sha256": None, "imported": digest}
    writer = Writer(out, manifest | {"methods": {method: entry}})
    for item, row in zip(items, logits, strict=True):
        writer.add([{"method": method, "path": item.path, "label": item.label, "logits": row}])
    writer.flush()
    writer.merge()
    return load_run(out)


def _read(file: Path) -> tuple[np.ndarray, np.ndarray, list[str] | None]:
    if file.suffix.lower() not in (".npz", ".pt", ".pth"):
        raise InputError(f"Cannot read {file}: logits come as .npz or .pt, with {EXPECTED}.")
    try:
        content = _load(file)
        logits, labels = np.asarray(content["logits"], np.float32), np.asarray(content["labels"])
        paths = [os.fsdecode(path) for path in content["paths"]] if "paths" in content else None
    except Exception as error:  # Missing, damaged, a pickle of objects, or laid out otherwise.
        cause = f"it has no {error}" if isinstance(error, KeyError) else first_line(error)
        raise InputError(f"Cannot read {file} as {EXPECTED}: {cause}") from error
    count = len(logits) if logits.ndim == 2 else 0
    if paths is not None and (len(paths) != count or not all(paths)):
        raise InputError(
            f"{file} must name an image for each of its {count} rows, or have no paths."
        )
    if not count or labels.shape != (count,):
        shapes = f"logits {list(logits.shape)} and labels {list(labels.shape)}"
        raise InputError(f"{file} must hold {EXPECTED}; it has {shapes}.")
    if not np.isfinite(logits).all():
        raise InputError(f"{file} has logits that are not finite.")
    if not np.isin(labels, np.arange(logits.shape[1])).all():
        raise InputError(f"{file} has labels that are not indices from 0 to {logits.shape[1] - 1}.")
    if are_probabilities(logits, rounding=1e-2):
        zeros = " Their zeros make the NLL meaningless." if (logits == 0).any() else ""
        warnings.warn(f"{file} holds probabilities; taking their logarithms.{zeros}", stacklevel=1)
        logits = np.log(logits.clip(min=np.finfo(np.float32).tiny))
    elif np.abs(logits).max() <= 1:
        message = f"{file} may hold cosines or separate probabilities, but is read as logits."
        warnings.warn(message, stacklevel=1)
    return logits, labels.astype(int), paths


def _load(file: Path) -> dict[str, Any]:
    if file.suffix.lower() == ".npz":
        with np.load(file, allow_pickle=False) as archive:
            return dict(archive)
    import torch

    content = torch.load(file, map_location="cpu", weights_only=True)
    return {
        key: value.detach().float().numpy() if isinstance(value, torch.Tensor) else value
        for key, value in content.items()
    }


def _match(file: Path, dataset: Dataset, labels: np.ndarray, paths: list[str] | None) -> list[Item]:
    """The dataset's item for each row of the file."""
    advice = "Save each image's path too, as `paths`."
    if paths is None and len(labels) != len(dataset.items):
        raise InputError(f"{file} has {len(labels)} rows for {len(dataset.items)} images. {advice}")
    items = list(dataset.items) if paths is None else _items_at(file, dataset, paths)
    for row, (item, label) in enumerate(zip(items, labels, strict=True)):
        if item.label != label:
            cause = "The class orders differ." if paths else f"Were the images shuffled? {advice}"
            raise InputError(
                f"{file}, row {row}: label {label}, but {item.path} has {item.label}. {cause}"
            )
    if paths is None and dataset.name and (np.diff(labels) >= 0).all():
        message = f"{file} has no paths, and sorted labels cannot confirm the order within a class."
        warnings.warn(message, stacklevel=1)
    if len(set(items)) < len(items):
        raise InputError(f"{file} has two rows for one image.")
    return items


def _items_at(file: Path, dataset: Dataset, paths: list[str]) -> list[Item]:
    """Another script's paths start from another folder, so they are matched by their ends."""
    by_name = defaultdict(list)
    for item in dataset.items:
        by_name[PurePosixPath(item.path).name].append(item)
    items = []
    for path in (path.replace("\\", "/") for path in paths):
        fitting = [
            item
            for item in by_name[PurePosixPath(path).name]
            if f"/{path}".endswith(f"/{item.path}") or item.path.endswith(f"/{path}")
        ]
        if len(fitting) != 1:
            raise InputError(f"{file}: {path} matches {len(fitting)} of the dataset's images.")
        # Splits often name their files alike, and then only the folder above tells them apart.
        above = split_name(PurePosixPath(path.removesuffix(fitting[0].path)).name)
        if above in SPLITS and above not in (dataset.split, split_name(dataset.folder.name)):
            raise InputError(f"{file}: {path} is of the {above} split, and these images are not.")
        items += fitting
    return items


def _new_manifest(dataset: Dataset) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "dataset": describe_dataset(dataset),
        "model": {"name": UNKNOWN, "label": "not stated", "fingerprint": UNKNOWN, "scale": None},
        "precision": "imported logits",
        "seed": 0,
        "subset_seed": 0,
        "keep": [],
        "environments": [{"device": UNKNOWN, "hardware": "unstated hardware", "versions": {}}],
        "skipped": {},
        "methods": {},
    }
