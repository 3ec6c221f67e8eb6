"""From a dataset's name, or a path, to a :class:`Dataset`."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from uctpt_core.data import layouts
from uctpt_core.data.catalogue import DATASETS, Entry, canonical
from uctpt_core.data.dataset import (
    SPLITS,
    Dataset,
    check_classes,
    check_renaming,
    descriptions_in,
    split_name,
)
from uctpt_core.data.memory import dataset_in_memory
from uctpt_core.data.own import own_dataset
from uctpt_core.errors import InputError, unknown

PathLike = str | os.PathLike[str]
INDEXED: dict[str, Any] = {
    "split": layouts.split_file,
    "aircraft": layouts.aircraft,
    "list": layouts.domain_list,
}


class MissingDataset(InputError):
    """A named dataset is not under the data root."""


def root_folder(data_root: PathLike | None) -> Path:
    """The folder given, or ``$UCTPT_DATA``, or ``data``."""
    return Path(data_root or os.environ.get("UCTPT_DATA") or "data").expanduser()


def load_dataset(
    dataset: Any,
    data_root: PathLike | None = None,
    classes: Any = None,
    split: str | None = None,
    encoding: str | None = None,
    name: str | None = None,
) -> Dataset:
    """List a dataset's images and classes.

    Args:
        dataset: A name from ``uctpt data list``; a folder, CSV or split file; or a torch
            ``Dataset``, an ``ImageFolder`` or a Hugging Face dataset. A folder that shares a
            dataset's name is written ``./pets``.
        data_root: Where named datasets lie, or where a file's image paths start.
        classes: Names for unlabelled images, or the full list that labels are drawn from.
            For a named dataset, new names in its own order. It may be a dictionary, as for
            :class:`Classifier`.
        split: ``test``, ``val`` or ``train``. By default ``test``, where the data is divided.
        encoding: That of a CSV or split file, if it is not UTF-8, UTF-16 or Windows-1252.
        name: What runs and tables call it. By default its own, its folder's or its type's.
    """
    split = split and split_name(split)
    if split not in (None, *SPLITS):
        raise unknown("split", split, SPLITS)
    descriptions = descriptions_in(classes) or None
    names = classes if classes is None or isinstance(classes, list) else check_classes(classes)
    if isinstance(dataset, str | os.PathLike):
        found = _on_disk(dataset, data_root, names, split, encoding)
    else:
        found = dataset_in_memory(dataset, names, split)
    return replace(found, name=name or found.name, descriptions=descriptions)


def _on_disk(
    dataset: PathLike,
    data_root: PathLike | None,
    classes: Sequence[str] | None,
    split: str | None,
    encoding: str | None,
) -> Dataset:
    path = Path(dataset).expanduser()
    if isinstance(dataset, str) and canonical(dataset) in DATASETS:
        try:
            return _named(canonical(dataset), root_folder(data_root), classes, split or "test")
        except MissingDataset as error:
            if not path.exists():
                raise
            hint = f"For your own folder of that name, write ./{dataset}."
            raise MissingDataset(f"{error} {hint}") from None
    if path.exists():
        images = Path(data_root).expanduser() if data_root else None
        own = own_dataset(path, images, classes, split, encoding)
        return replace(own, source=str(path.resolve()), encoding=encoding)
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"There is no file or folder {path}.")
    raise unknown("dataset or folder", os.fspath(dataset), DATASETS)


def _named(name: str, root: Path, renamed: Sequence[str] | None, split: str) -> Dataset:
    entry = DATASETS[name] if split == "test" else _entry_of_split(name, split)
    folder, (classes, items) = _read(name, entry, root, split)
    if not items and split != "test":
        raise InputError(f"{name} has no {split} images in {folder}.")
    if not items:
        raise MissingDataset(f"No images of {name} in {folder}. {_how_to_get(name, entry)}")
    if entry.swapped and max(entry.swapped) < len(classes):
        a, b = entry.swapped
        classes[a], classes[b] = classes[b], classes[a]
    if len(classes) != entry.classes or len(items) > (entry.size or len(items)):
        warnings.warn(
            f"{name} should have {entry.classes} classes and {entry.size} test images; "
            f"{folder} has {len(classes)} and {len(items)}.",
            stacklevel=3,
        )
    if renamed is not None:
        check_renaming(name, classes, renamed)
    names = tuple(renamed or classes)
    protocol = entry.size, entry.augmix, entry.natural_shift
    return Dataset(name, folder, names, tuple(items), *protocol, split=split)


def _entry_of_split(name: str, split: str) -> Entry:
    """Where the images of ``val`` or ``train`` lie, going by where the test images do."""
    entry = replace(DATASETS[name], size=None, source=None)
    if entry.layout in ("split", "last-fifth") or name.startswith("pacs-"):
        return entry  # One index or folder holds every split.
    if entry.layout in ("aircraft", "list"):
        return replace(entry, index=entry.index.replace("test", split))
    if entry.images == "test":
        return replace(entry, images=split)
    if name == "imagenet" and split == "train":
        return replace(entry, images="images/train", elsewhere=("ImageNet/train", "imagenet/train"))
    raise InputError(f"{name} has no {split} split apart from the images that it is tested on.")


def _read(name: str, entry: Entry, root: Path, split: str) -> tuple[Path, layouts.Listing]:
    usual = root / entry.home / entry.images
    folders = [f for f in (usual, *(root / other for other in entry.elsewhere)) if f.is_dir()]
    # With a folder for each split, the advice below would be about the wrong one.
    if not folders and entry.images != DATASETS[name].images:
        raise MissingDataset(f"{name} has no {split} images in {usual}.")
    if not folders:
        raise MissingDataset(f"{name} is not in {usual}. {_how_to_get(name, entry)}")
    folder = folders[0]
    # TPT keeps the split files with its code, in data/data_splits.
    places = [root / entry.home, folder, folder.parent, folder.parent / "splits", root]
    places += [root / "data_splits", root / "data/data_splits", Path("data/data_splits")]
    index = next((p / entry.index for p in places if (p / entry.index).is_file()), None)
    if index:
        is_json = index.suffix == ".json"
        classes, items = (
            layouts.split_file(index, split) if is_json else INDEXED[entry.layout](index)
        )
        # Some lists start their paths at the domain's folder, not inside it.
        for start in (*folders, folder.parent, folder / entry.images):
            if any((start / item.path).is_file() for item in items[:50]):
                return start, (classes, items)
        return folder, (classes, [])
    if entry.layout in INDEXED:
        raise MissingDataset(
            f"{name} needs {entry.index} in {folder.parent if entry.images else folder} "
            f"or {root / 'data_splits'}. {_how_to_get(name, entry)}"
        )
    if entry.layout == "imagenet":
        return folder, layouts.imagenet_folders(folder, name)
    if entry.layout == "prefix":
        return folder, layouts.name_prefixes(folder)
    if split != "test" and entry.layout == "folders" and entry.images != split:
        return folder, ([], [])  # The whole folder is the test set.
    return folder, layouts.class_folders(folder, entry.layout == "last-fifth", split)


def _how_to_get(name: str, entry: Entry) -> str:
    route = f"run `uctpt data get {name}`" if entry.source else f"get it from {entry.manual}"
    return f"Point --data-root at it, or {route}."
