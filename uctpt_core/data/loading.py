"""From a dataset's name, or a path, to a :class:`Dataset`."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from uctpt_core.data import layouts
from uctpt_core.data.catalogue import DATASETS, Entry, canonical
from uctpt_core.data.dataset import Dataset, match_key
from uctpt_core.data.own import own_dataset
from uctpt_core.errors import InputError, unknown

PathLike = str | os.PathLike[str]
INDEXED = {"split": layouts.split_file, "aircraft": layouts.aircraft, "list": layouts.domain_list}


class MissingDataset(InputError):
    """A named dataset is not under the data root."""


def root_folder(data_root: PathLike | None) -> Path:
    """The folder given, or ``$UCTPT_DATA``, or ``data``."""
    return Path(data_root or os.environ.get("UCTPT_DATA") or "data").expanduser()


def load_dataset(
    dataset: PathLike, data_root: PathLike | None = None, classes: Sequence[str] | None = None
) -> Dataset:
    """List a dataset's images and classes; no image is read.

    Args:
        dataset: A name from ``uctpt data list``, or a folder, CSV or split file. A folder
            that shares a dataset's name is written ``./pets``.
        data_root: Where named datasets lie, or where a file's image paths start.
        classes: Names for unlabelled images, or the full list that labels are drawn from.
            For a named dataset, new names in its own order.
    """
    path = Path(dataset).expanduser()
    if isinstance(dataset, str) and canonical(dataset) in DATASETS:
        try:
            return _named(canonical(dataset), root_folder(data_root), classes)
        except MissingDataset as error:
            hint = f" For your own folder of that name, write ./{dataset}." * path.exists()
            raise MissingDataset(f"{error}{hint}") from None
    if path.exists():
        own = own_dataset(path, Path(data_root).expanduser() if data_root else None, classes)
        return replace(own, source=str(path.resolve()))
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"There is no file or folder {path}.")
    raise unknown("dataset or folder", os.fspath(dataset), DATASETS)


def _named(name: str, root: Path, renamed: Sequence[str] | None) -> Dataset:
    entry = DATASETS[name]
    folder, (classes, items) = _read(name, entry, root)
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
    if renamed is not None and len(renamed) != len(classes):
        raise InputError(f"{name} has {len(classes)} classes, but {len(renamed)} names were given.")
    names, keys = tuple(renamed or classes), [match_key(name) for name in classes]
    for new, old in zip(names, keys, strict=True):
        if match_key(new) != old and match_key(new) in keys:
            raise InputError(
                f"Names for {name} must follow its own order; {new!r} is out of place."
            )
    return Dataset(name, folder, names, tuple(items), entry.size, entry.augmix, entry.natural_shift)


def _read(name: str, entry: Entry, root: Path) -> tuple[Path, layouts.Listing]:
    usual = root / entry.home / entry.images
    folders = [f for f in (usual, *(root / other for other in entry.elsewhere)) if f.is_dir()]
    if not folders:
        raise MissingDataset(f"{name} is not in {usual}. {_how_to_get(name, entry)}")
    folder = folders[0]
    # TPT keeps the split files with its code, in data/data_splits.
    places = [root / entry.home, folder, folder.parent, folder.parent / "splits", root]
    places += [root / "data_splits", root / "data/data_splits", Path("data/data_splits")]
    index = next((p / entry.index for p in places if (p / entry.index).is_file()), None)
    if index:
        classes, items = INDEXED.get(entry.layout, layouts.split_file)(index)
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
    return folder, layouts.class_folders(folder, last_fifth=entry.layout == "last-fifth")


def _how_to_get(name: str, entry: Entry) -> str:
    route = f"run `uctpt data get {name}`" if entry.source else f"get it from {entry.manual}"
    return f"Point --data-root at it, or {route}."
