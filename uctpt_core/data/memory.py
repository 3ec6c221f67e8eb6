"""Datasets that another library has loaded: PyTorch's, torchvision's and Hugging Face's."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from uctpt_core.data.dataset import (
    UNLABELLED,
    Dataset,
    Item,
    check_classes,
    check_renaming,
    split_name,
)
from uctpt_core.data.own import spelled_out
from uctpt_core.errors import InputError

EXPECTED = (
    "A dataset is a name, a path, a torch Dataset of (image, label) pairs, an ImageFolder, or a "
    "Hugging Face dataset"
)


def dataset_in_memory(data: Any, classes: Sequence[str] | None, split: str | None) -> Dataset:
    """Items are named by their index, except an ``ImageFolder``'s, which are files."""
    if isinstance(data, Mapping) and hasattr(data, "column_names"):  # a DatasetDict
        parts = {split_name(name): part for name, part in data.items()}
        if (split or "test") not in parts:
            raise InputError(
                f"The dataset has no {split or 'test'} split, only {', '.join(parts)}."
            )
        return _hugging_face(parts[split or "test"], classes, split or "test")
    is_indexed = hasattr(data, "__len__") and hasattr(data, "__getitem__")
    is_array_or_table = hasattr(data, "ndim")
    if not is_indexed or is_array_or_table or isinstance(data, Mapping | bytes):
        raise InputError(f"{EXPECTED}; got {type(data).__name__}.")
    if not len(data):
        raise InputError("The dataset is empty.")
    if hasattr(data, "column_names"):
        return _hugging_face(data, classes, split)
    if hasattr(data, "samples") and hasattr(data, "class_to_idx") and _reads_plain_files(data):
        return _image_folder(data, classes, split)
    return _pairs(data, classes, split)


def _reads_plain_files(data: Any) -> bool:
    """Whether an ImageFolder's items are nothing but its files and their folders' labels."""
    is_usual_loader = getattr(data.loader, "__name__", "") in ("default_loader", "pil_loader")
    return is_usual_loader and data.transform is None and data.target_transform is None


def _image_folder(data: Any, classes: Sequence[str] | None, split: str | None) -> Dataset:
    root = Path(data.root).resolve()
    names = _names(classes, data.classes)
    items = [
        Item(Path(file).relative_to(data.root).as_posix(), label) for file, label in data.samples
    ]
    return Dataset(root.name, root, names, tuple(items), source=str(root), split=split or "all")


def _pairs(data: Any, classes: Sequence[str] | None, split: str | None) -> Dataset:
    def pair(index: int) -> Sequence[Any]:
        item = data[index]
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise InputError(f"{EXPECTED}; item {index} of this one is {type(item).__name__}.")
        return item

    pair(0)
    # Reading the labels from the items would decode every image.
    labels = None if getattr(data, "target_transform", None) else getattr(data, "targets", None)
    if labels is None or len(labels) != len(data):
        labels = [pair(index)[1] for index in range(len(data))]
    whole = getattr(data, "dataset", data)  # A Subset leaves the names with the dataset it is of.
    names = _names(classes, getattr(data, "classes", None) or getattr(whole, "classes", None))
    name = type(whole).__name__
    if hasattr(whole, "class_to_idx") and hasattr(whole, "samples"):  # Such a set is its folder.
        name = Path(whole.root).resolve().name
    return _indexed(name, names, labels, lambda index: pair(index)[0], split)


def _hugging_face(data: Any, classes: Sequence[str] | None, split: str | None) -> Dataset:
    def columns_of(kind: str) -> list[str]:
        return [name for name, feature in data.features.items() if type(feature).__name__ == kind]

    images = columns_of("Image")
    labels = ["label"] if "label" in data.features else columns_of("ClassLabel")
    if len(images) != 1 or len(labels) > 1:
        raise InputError(
            "A Hugging Face dataset needs one Image column, and one ClassLabel column or one named "
            f"'label'; this has {', '.join(data.features)}. See its select_columns."
        )
    values = list(data[labels[0]]) if labels else [UNLABELLED] * len(data)
    own = getattr(data.features[labels[0]], "names", None) if labels else None
    if own is None and classes is None and all(isinstance(value, str) for value in values):
        own = sorted(set(values))
    split = split or (split_name(str(data.split)) if data.split else None)
    name = data.info.dataset_name or "Hugging Face dataset"
    return _indexed(name, _names(classes, own), values, lambda at: data[at][images[0]], split)


def _names(given: Sequence[str] | None, own: Sequence[Any] | None) -> tuple[str, ...]:
    """The dataset's own class names, or those ``given`` in their place."""
    if given is None and own is None:
        raise InputError("This dataset does not name its classes. Pass classes=[...], by label.")
    if given is not None and own is not None:
        check_renaming("this dataset", own, given)
    # torchvision's ImageNet gives each class a tuple of synonyms.
    names = list(given or [name[0] if isinstance(name, tuple) else str(name) for name in own or ()])
    if given is None:
        meanings = spelled_out(Path(), list(dict.fromkeys(names)))
        names = [meanings[name] for name in names]
    if given is None and all(name.isdecimal() for name in names):
        warnings.warn("The class names are numbers. Pass classes=[...] to name them.", stacklevel=1)
    return check_classes(names)


def _indexed(
    name: str, classes: tuple[str, ...], labels: Any, image: Callable[[int], Any], split: str | None
) -> Dataset:
    items = []
    for index, label in enumerate(labels):
        label = label.item() if getattr(label, "shape", None) in ((), (1,)) else label
        label = classes.index(label) if isinstance(label, str) and label in classes else label
        if not isinstance(label, int) or not UNLABELLED <= label < len(classes):
            raise InputError(
                f"Item {index} has the label {label!r}, not one of {len(classes)} classes."
            )
        items.append(Item(f"{index:08d}", int(label)))
    return Dataset(
        name,
        Path(),
        classes,
        tuple(items),
        split=split or "all",
        fetch=lambda path: image(int(path)),
    )
