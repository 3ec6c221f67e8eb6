"""The user's own images: a folder, a CSV of paths and labels, or a split file."""

import unicodedata
import warnings
from collections.abc import Sequence
from pathlib import Path

from uctpt_core.data.dataset import UNLABELLED, Dataset, Item, check_classes, match_key
from uctpt_core.data.layouts import images_by_folder, split_file
from uctpt_core.data.textfiles import read_labels
from uctpt_core.errors import InputError, unknown

Labelled = tuple[str, str, str]  # where it was read, the image's path, and its label or ""


def own_dataset(path: Path, images: Path | None, classes: Sequence[str] | None) -> Dataset:
    """Read ``path``. A file's image paths start from ``images``, or else from its own folder."""
    if path.is_dir():
        rows = _folder_rows(path, classes)
    elif path.suffix.lower() == ".json":
        names, listed = split_file(path)
        rows = [(str(path), item.path, names[item.label]) for item in listed]
    else:
        rows = [(f"{path}, line {line}", file, label) for line, file, label in read_labels(path)]
    if not rows:
        raise InputError(f"No images in {path}.")
    folder = path if path.is_dir() else _image_folder(path, images, [row[1] for row in rows])
    if path.suffix.lower() == ".json" and path.is_file() and classes is None:
        checked, labels = check_classes(names), [item.label for item in listed]
    else:
        checked = check_classes(_classes_of(rows, path) if classes is None else classes)
        labels = _indices(rows, checked)
    items: dict[str, int] = {}
    for (where, file, _), label in zip(rows, labels, strict=True):
        if items.setdefault(_as_on_disk(folder, file), label) != label:
            raise InputError(f"{where}: {file} is listed twice, with different labels.")
    name = path.resolve().name if path.is_dir() else path.stem
    return Dataset(name, folder, checked, tuple(Item(*item) for item in items.items()))


def _folder_rows(folder: Path, classes: Sequence[str] | None) -> list[Labelled]:
    groups = images_by_folder(folder)
    named = {match_key(name) for name in groups if name}
    # Subfolders of which none is in the class list are albums, not labels.
    labelled = classes is None or named & {match_key(name) for name in classes}
    if labelled and named and "" in groups:
        loose = len(groups[""])
        warnings.warn(
            f"{loose} images in {folder} are in no class folder: unlabelled.", stacklevel=1
        )
    return [
        (str(folder), file, name if labelled else "")
        for name, files in groups.items()
        for file in files
    ]


def _classes_of(rows: list[Labelled], path: Path) -> list[str]:
    spellings: dict[str, str] = {}
    for _, _, label in rows:
        if label:
            spellings.setdefault(match_key(label), label)
    if not spellings:
        raise InputError(
            f"{path} has no labels. Name the classes with --classes or --classes-file."
        )
    if not path.is_dir() and all(key.isdecimal() for key in spellings):
        raise InputError(
            f"{path} has numbers for labels. Name them with --classes or --classes-file."
        )
    return [spellings[key] for key in sorted(spellings)]


def _indices(rows: list[Labelled], classes: Sequence[str]) -> list[int]:
    """Each label's place in ``classes``: by name, or as an index if none is a name."""
    places = {match_key(name): index for index, name in reversed(list(enumerate(classes)))}
    if not any(match_key(label) in places for _, _, label in rows):
        places = {str(index): index for index in range(len(classes))}
    places[""] = UNLABELLED
    for where, _, label in rows:
        if match_key(label) not in places:
            raise InputError(f"{where}: {unknown('label', label, classes)}")
    return [places[match_key(label)] for _, _, label in rows]


def _image_folder(index: Path, given: Path | None, files: list[str]) -> Path:
    """The folder given; or the file's own, or the only one beside it that holds the images."""

    def holds(folder: Path) -> bool:
        return any((folder / _as_on_disk(folder, file)).is_file() for file in files[:50])

    if holds(given or index.parent):
        return given or index.parent
    beside = [] if given else [path for path in sorted(index.parent.iterdir()) if holds(path)]
    if len(beside) == 1:
        return beside[0]
    where = f"in both {beside[0]} and {beside[1]}" if beside else f"not in {given or index.parent}"
    raise InputError(
        f"{index} lists images such as {files[0]}, which are {where}. "
        "Give their folder with --data-root."
    )


def _as_on_disk(folder: Path, file: str) -> str:
    """macOS stores accents decomposed, and most editors write them composed."""
    file = Path(file).as_posix()
    if file.isascii():
        return file
    forms = (file, unicodedata.normalize("NFC", file), unicodedata.normalize("NFD", file))
    return next((form for form in forms if (folder / form).exists()), file)
