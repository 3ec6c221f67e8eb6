"""Datasets that another library has loaded: PyTorch's, torchvision's and Hugging Face's."""

import hashlib
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from uctpt_core.data.dataset import (
    SPLITS,
    SYNSET,
    UNLABELLED,
    Dataset,
    Item,
    check_classes,
    check_renaming,
    match_key,
    split_name,
)
from uctpt_core.data.digest import pixel_digest, same_draws, sample_digests
from uctpt_core.data.own import spelled_out
from uctpt_core.errors import InputError

EXPECTED = (
    "A dataset is a name, a path, a torch Dataset of (image, label) pairs, an ImageFolder, or a "
    "Hugging Face dataset"
)


def dataset_in_memory(data: Any, classes: Sequence[str] | None, split: str | None) -> Dataset:
    """Every item is read once, since only an item can say what its image and its label are."""
    if isinstance(data, Mapping) and hasattr(data, "column_names"):  # a DatasetDict
        parts = {split_name(name): part for name, part in data.items()}
        if (split or "test") not in parts:
            raise InputError(
                f"The dataset has no {split or 'test'} split, only {', '.join(parts)}."
            )
        # Its key names the split, though train_test_split leaves "train" on both parts.
        return replace(_hugging_face(parts[split or "test"], classes, None), split=split or "test")
    is_indexed = hasattr(data, "__len__") and hasattr(data, "__getitem__")
    is_array_or_table = hasattr(data, "ndim")
    if not is_indexed or is_array_or_table or isinstance(data, Mapping | bytes):
        raise InputError(f"{EXPECTED}; got {type(data).__name__}.")
    if not len(data):
        raise InputError("The dataset is empty.")
    if hasattr(data, "column_names"):
        return _hugging_face(data, classes, split)
    return _pairs(data, classes, split)


def _pairs(data: Any, classes: Sequence[str] | None, split: str | None) -> Dataset:
    def pair(index: int) -> Sequence[Any]:
        item = data[index]
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise InputError(f"{EXPECTED}; item {index} of this one is {type(item).__name__}.")
        return item

    with suppress(OSError):
        pair(0)
    whole = getattr(data, "dataset", data)  # A Subset leaves the names with the dataset it is of.
    parts = getattr(whole, "datasets", [data if hasattr(data, "classes") else whole])
    own, *others = (getattr(part, "classes", None) for part in parts)
    if any(other != own for other in others):
        message = "The parts of this dataset number their classes differently, so a label may "
        warnings.warn(f"{message}mean another class in each.", stacklevel=1)
    name, paths, source = type(whole).__name__, None, None
    if hasattr(whole, "class_to_idx") and hasattr(whole, "samples"):  # Such a set is its folder.
        name = Path(whole.root).resolve().name
    if _is_plain_folder(data):  # Its files lend the items their names, and nothing else.
        paths = [Path(file).relative_to(data.root).as_posix() for file, _ in data.samples]
        source = str(Path(data.root).resolve())
    found = _read_items(name, _names(classes, own), pair, paths or _numbers(len(data)), split)
    return replace(found, source=source)


def _is_plain_folder(data: Any) -> bool:
    """Whether it is torchvision's own ImageFolder, with nothing between its files and its items."""
    if (type(data).__module__, type(data).__name__) != (
        "torchvision.datasets.folder",
        "ImageFolder",
    ):
        return False
    is_usual_loader = getattr(data.loader, "__name__", "") in ("default_loader", "pil_loader")
    return is_usual_loader and data.transform is None and data.target_transform is None


def _hugging_face(data: Any, classes: Sequence[str] | None, split: str | None) -> Dataset:
    def columns_of(kind: str) -> list[str]:
        return [name for name, feature in data.features.items() if type(feature).__name__ == kind]

    def pair(index: int) -> Sequence[Any]:
        row = data[index]
        return row[images[0]], row[labels[0]] if labels else UNLABELLED

    images, columns = columns_of("Image"), ", ".join(data.features)
    labels = [name for name in ("label", "labels") if name in data.features]
    labels = labels or columns_of("ClassLabel")
    if len(images) != 1 or len(labels) > 1:
        raise InputError(
            "A Hugging Face dataset needs one Image column, and one ClassLabel column or one named "
            f"'label'; this has {columns}. See its select_columns."
        )
    if not labels and len(data.features) > 1:
        warnings.warn(
            f"None of {columns} is named 'label': the images are unlabelled.", stacklevel=1
        )
    own = getattr(data.features[labels[0]], "names", None) if labels else None
    if labels and own is None and classes is None and isinstance(pair(0)[1], str):
        own = sorted(set(data[labels[0]]))
    its_split = split_name(str(data.split).partition("[")[0]) if data.split else None
    if split and its_split in SPLITS and its_split != split:
        raise InputError(f"This is the dataset's {its_split} part, and not its {split} part.")
    name = data.info.dataset_name or "Hugging Face dataset"
    return _read_items(name, _names(classes, own), pair, _numbers(len(data)), split or its_split)


def _names(given: Sequence[str] | None, own: Sequence[Any] | None) -> tuple[str, ...]:
    """The dataset's own class names, or those ``given`` in their place."""
    if given is None and own is None:
        raise InputError("This dataset does not name its classes. Pass classes=[...], by label.")
    if given is not None and own is not None:
        check_renaming("this dataset", own, given)
        are_words = not all(str(name).isdecimal() or SYNSET.match(str(name)) for name in own)
        if are_words and not {match_key(str(name)) for name in own} & set(map(match_key, given)):
            message = f"classes= renames all of this dataset's own: {own[0]!r} to {given[0]!r}, ..."
            warnings.warn(message, stacklevel=1)
    # torchvision's ImageNet gives each class a tuple of synonyms.
    names = list(given or [name[0] if isinstance(name, tuple) else str(name) for name in own or ()])
    if given is None:
        meanings = spelled_out(Path(), list(dict.fromkeys(names)))
        names = [meanings[name] for name in names]
    if given is None and all(name.isdecimal() for name in names):
        warnings.warn("The class names are numbers. Pass classes=[...] to name them.", stacklevel=1)
    return check_classes(names)


def _numbers(count: int) -> list[str]:
    return [f"{index:08d}" for index in range(count)]


def _read_items(
    name: str,
    classes: tuple[str, ...],
    pair: Callable[[int], Sequence[Any]],
    paths: list[str],
    split: str | None,
) -> Dataset:
    items, pixels = [], hashlib.sha256()
    with same_draws():
        for index, path in enumerate(tqdm(paths, "reading the labels", delay=5, leave=False)):
            try:
                image, label = pair(index)
            except OSError:  # A damaged file. The run names it, and passes over it.
                image, label = None, UNLABELLED
            items.append(Item(path, _index_of(label, classes, index)))
            pixels.update(pixel_digest(image).encode())
    place = {path: index for index, path in enumerate(paths)}
    found = Dataset(name, Path(), classes, tuple(items), split=split or "all")
    found = replace(found, fetch=lambda path: pair(place[path])[0])
    if sample_digests(found):
        return replace(found, pixels=pixels.hexdigest())
    message = "This dataset's images change from one reading to the next, so only its name can tell"
    warnings.warn(f"{message} it from another. See name=.", stacklevel=1)
    return found


def _index_of(label: Any, classes: tuple[str, ...], item: int) -> int:
    label = label.item() if getattr(label, "shape", None) in ((), (1,)) else label
    label = classes.index(label) if isinstance(label, str) and label in classes else label
    if not isinstance(label, int) or not UNLABELLED <= label < len(classes):
        raise InputError(f"Item {item} has the label {label!r}, not one of {len(classes)} classes.")
    return int(label)
